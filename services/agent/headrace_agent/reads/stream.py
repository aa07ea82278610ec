"""One session's events: a page of them, the outcome of an input, or each as it is committed."""

import asyncio
from contextlib import suppress

import orjson
from aiohttp import web

from headrace.errors import Unavailable
from headrace.events.public import as_json
from headrace.events.steps import Ending
from headrace.owners import POLL_SECONDS, Cursor
from headrace_agent.partition import Partition
from headrace_agent.reads.responses import json_response


async def events(request: web.Request, partition: Partition) -> web.StreamResponse:
    path, rows = request.query["path"], []
    if head := partition.store.head(path):
        cursor = Cursor.parse(request.query["after"], head.incarnation)
        after = cursor.offset if cursor.incarnation == head.incarnation else 0
        rows = partition.store.rows(path, head.incarnation, after, int(request.query["limit"]))
    events = [as_json(await partition.lease.read(row)) for row in rows]
    return json_response(
        {"events": events, "has_more": bool(head and rows and rows[-1].number < head.number)}
    )


async def outcome(request: web.Request, partition: Partition) -> web.StreamResponse:
    """The event with an idempotency key, or the ending that settles it. 204 if it is not there yet."""
    path, key = request.query["path"], request.query["key"]
    with partition.feed.watch(path) as watcher, suppress(TimeoutError):
        async with asyncio.timeout(POLL_SECONDS):
            while not (row := partition.store.row_with_key(path, key)):
                await partition.changed(watcher)
            if request.query["wait"] == "commit":
                return json_response(as_json(await partition.lease.read(row)))
            head = partition.store.head(path)
            cursor = Cursor(head.incarnation if head else 0, row.number)
            while partition.store.row_with_key(path, key):
                async for event in partition.events_after(path, cursor):
                    if isinstance(event.payload, Ending) and key in event.payload.settles:
                        return json_response(
                            {"text": event.payload.text, "type": event.type, "offset": event.offset}
                        )
                await partition.changed(watcher)
            return web.Response(status=410)
    return web.Response(status=204)


async def follow(request: web.Request, partition: Partition) -> web.StreamResponse:
    """Sends `cursor json` for each event, and ` json` for each token."""
    path = request.query["path"]
    head = partition.store.head(path)
    cursor = Cursor.parse(request.query["after"], head.incarnation if head else 0)
    connection = web.WebSocketResponse(compress=False)
    await connection.prepare(request)

    async def send_events(through: int | None = None) -> None:
        async for event in partition.events_after(path, cursor, through):
            await connection.send_bytes(b"%s %s" % (str(cursor).encode(), orjson.dumps(as_json(event))))

    # Answers the reader's pings, and notices when it leaves.
    listening = asyncio.create_task(connection.receive())
    try:
        with partition.feed.watch(path, wants_tokens=True) as watcher:
            listening.add_done_callback(lambda _: watcher.changed.set())
            await connection.send_bytes(str(cursor).encode())
            if (runner := partition.sessions.runners.get(path)) and runner.draft:
                watcher.tokens.appendleft((runner.draft_after, "".join(runner.draft)))
            while not listening.done():
                while watcher.tokens:
                    after, text = watcher.tokens.popleft()
                    if after > cursor.offset:
                        await send_events(after)
                    await connection.send_bytes(
                        b" " + orjson.dumps({"type": "token", "text": text, "after": after})
                    )
                await send_events()
                await partition.changed(watcher)
    except (Unavailable, ConnectionError):
        pass  # the reader finds the next owner, and resumes from its cursor
    finally:
        listening.cancel()
    return connection
