"""A partition's events in journal order, for ingest's feed."""

import asyncio
from contextlib import suppress

import orjson
from aiohttp import web

from headrace.events.public import as_json
from headrace.owners import POLL_SECONDS
from headrace.paths import is_within
from headrace_agent.partition import Partition
from headrace_agent.reads.feed import EVERY_PATH
from headrace_agent.reads.responses import json_response

EVENTS_PER_PAGE = 200


async def end(_: web.Request, partition: Partition) -> web.StreamResponse:
    return json_response([partition.store.progress.position + 1])


async def changes(request: web.Request, partition: Partition) -> web.StreamResponse:
    """Matching events from a position on, and where to go on. At the journal's end it waits for one."""
    prefixes, types = orjson.loads(request.query["prefixes"]), orjson.loads(request.query["types"])
    store, start, events = partition.store, int(request.query["from"]), []
    was_behind = start <= store.progress.position
    deadline = asyncio.get_running_loop().time() + POLL_SECONDS
    with partition.feed.watch(EVERY_PATH) as watcher, suppress(TimeoutError):
        while True:
            rows, start = store.rows_from(start, EVENTS_PER_PAGE)
            for path, row in rows:
                if is_within(path, prefixes):
                    event = await partition.lease.read(row)
                    if not types or event.type in types:
                        events.append((row.position, as_json(event)))
            if events or was_behind or start <= store.progress.position:
                break
            async with asyncio.timeout_at(deadline):
                await partition.changed(watcher)
    return json_response({"events": events, "next": start})
