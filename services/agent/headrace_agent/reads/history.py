"""What ingest asks an owner in order to copy a session, or to show a request of its past."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import orjson
from aiohttp import web

from headrace.events import Event
from headrace.events.plumbing import PromptStored
from headrace.events.portable import to_portable
from headrace.events.steps import ModelAnswered
from headrace.owners import POLL_SECONDS, Cursor
from headrace_agent.core.fold import fold
from headrace_agent.core.prompting import thinking_request
from headrace_agent.core.request import Prompt, Request
from headrace_agent.core.state import Session
from headrace_agent.core.work import Think
from headrace_agent.partition import EVENTS_PER_READ, Partition
from headrace_agent.reads.responses import json_response


async def extent(request: web.Request, partition: Partition) -> web.StreamResponse:
    """How long a session is, and which transfer began it. Waits a while for it to reach `offset`."""
    path, store = request.query["path"], partition.store
    with partition.feed.watch(path) as watcher, suppress(TimeoutError):
        async with asyncio.timeout(POLL_SECONDS):
            while (head.number if (head := store.head(path)) else 0) < int(request.query["offset"]):
                await partition.changed(watcher)
    if not (head := store.head(path)):
        return json_response({"incarnation": 0, "offset": 0, "transfer": None})
    first = [await partition.lease.read(row) for row in store.rows(path, head.incarnation, 0, 1)]
    transfer = first[0].transfer if first else None
    return json_response({"incarnation": head.incarnation, "offset": head.number, "transfer": transfer})


async def portable(request: web.Request, partition: Partition) -> web.StreamResponse:
    """The next events of one incarnation, up to the offset `through`."""
    query = request.query
    after = int(query["after"])
    limit = min(EVENTS_PER_READ, int(query["through"]) - after)
    rows = partition.store.rows(query["path"], int(query["incarnation"]), after, limit)
    return json_response([to_portable(await partition.lease.read(row)) for row in rows])


async def prompt(request: web.Request, partition: Partition) -> web.StreamResponse:
    stored = await stored_prompt(partition, request.query["sha256"])
    return json_response(stored and stored.model_dump())


async def model_request(request: web.Request, partition: Partition) -> web.StreamResponse:
    """The body that was sent for the answer at offset `at`."""
    path, at = request.query["path"], int(request.query["at"])
    async for session, event, answer in answers(partition, path, at - 1, at):
        if not (stored := await stored_prompt(partition, answer.prompt)):
            return web.Response(status=409, text=f"the prompt of that answer, {answer.prompt}, is not stored")
        body = partition.crew.models.body_of(request_for(session, event, answer, stored))
        return web.Response(body=body, content_type="application/json")
    return web.Response(status=409, text=f"{path} has no {ModelAnswered.TYPE} at offset {at}")


async def answers(
    partition: Partition, path: str, after: int, through: int
) -> AsyncIterator[tuple[Session, Event, ModelAnswered]]:
    """Each answer between two offsets, with the state just before it."""
    if not (head := partition.store.head(path)):
        return
    session = Session()
    async for event in partition.events_after(path, Cursor(head.incarnation, 0), through):
        if event.incarnation != head.incarnation:
            return
        if event.offset > after and isinstance(event.payload, ModelAnswered):
            yield session, event, event.payload
        fold(session, event)


def request_for(session: Session, event: Event, answer: ModelAnswered, stored: PromptStored) -> Request:
    prompt = Prompt(stored.system, tuple(orjson.loads(stored.tools)), orjson.loads(stored.parameters))
    return thinking_request(session, prompt, Think(event.cause or 0, answer.model, answer.room_tokens))


async def stored_prompt(partition: Partition, sha256: str) -> PromptStored | None:
    row = partition.store.prompt(sha256)
    stored = (await partition.lease.read(row)).payload if row else None
    return stored if isinstance(stored, PromptStored) else None
