"""The worker's small HTTP server, where ingest reads the sessions that this worker owns.

It shows committed events only, and answers 421 for a partition that is not served here.
"""

import asyncio
import hmac
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import orjson
from aiohttp import web

from headrace.errors import HeadraceError, Unavailable
from headrace.events.public import as_json, iso_time
from headrace.events.steps import Ending
from headrace.owners import POLL_SECONDS, Cursor
from headrace.settings import Environment
from headrace_agent import changes, history
from headrace_agent.core.overview import approvals_of, schedules_of
from headrace_agent.core.state import Session
from headrace_agent.journal.loading import load_session
from headrace_agent.memory import views
from headrace_agent.partition import Partition
from headrace_agent.replaying import replay
from headrace_agent.responses import json_response
from headrace_agent.scopes import local_view
from headrace_agent.search import search
from headrace_agent.tracing.turns import opening_of, trace_id
from headrace_agent.worker import Worker

Handler = Callable[[web.Request, Partition], Awaitable[web.StreamResponse]]


class ReadSettings(Environment):
    agent_host: str | None = None
    agent_port: int = 0


async def _events(request: web.Request, partition: Partition) -> web.StreamResponse:
    path, rows = request.query["path"], []
    if head := partition.store.head(path):
        cursor = Cursor.parse(request.query["after"], head.incarnation)
        after = cursor.offset if cursor.incarnation == head.incarnation else 0
        rows = partition.store.rows(path, head.incarnation, after, int(request.query["limit"]))
    events = [as_json(await partition.lease.read(row)) for row in rows]
    return json_response(
        {"events": events, "has_more": bool(head and rows and rows[-1].number < head.number)}
    )


async def _sessions(request: web.Request, partition: Partition) -> web.StreamResponse:
    query = request.query
    if query["order"] == "recent":
        heads = partition.store.recent_heads(query["prefix"], int(query["limit"]))
    else:
        heads = partition.store.heads(query["prefix"], query["after"], int(query["limit"]))
    statuses = {None: "idle", 0: "working"}
    return json_response(
        [
            {
                "path": h.path,
                "offset": h.number,
                "time": iso_time(h.time),
                "status": statuses.get(h.due, "waiting"),
            }
            for h in heads
        ]
    )


async def _scope(request: web.Request, partition: Partition) -> web.StreamResponse:
    return json_response((await local_view(partition, request.query["path"])).model_dump())


async def _trace(request: web.Request, partition: Partition) -> web.StreamResponse:
    """The id of the trace that an event belongs to."""
    query = request.query
    opening = await opening_of(
        partition.lease, query["path"], int(query["incarnation"]), int(query["offset"])
    )
    return json_response(opening and f"{trace_id(opening):032x}")


async def _memory(request: web.Request, partition: Partition) -> web.StreamResponse:
    path, session = request.query["path"], Session()
    if partition.store.head(path):
        session = (await partition.sessions.runner(path)).session
    answer = await views.describe(session, request.query["part"], request.query.get("query", ""))
    await partition.sessions.committed()
    return json_response(answer)


async def _pending(request: web.Request, partition: Partition) -> web.StreamResponse:
    """A page of the sessions that wait for something, each with its schedules or its approvals."""
    query = request.query
    describe = {"schedules": schedules_of, "approvals": approvals_of}[query["kind"]]
    found = []
    heads = partition.store.waiting_heads(query["prefix"], query["after"], int(query["limit"]))
    for head in heads:
        session, _ = await load_session(partition.lease, head)
        found.append({"path": head.path, "items": describe(session)})
        await asyncio.sleep(0)
    return json_response(found)


async def _outcome(request: web.Request, partition: Partition) -> web.StreamResponse:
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


async def _follow(request: web.Request, partition: Partition) -> web.StreamResponse:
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


def _routed(worker: Worker, handler: Handler) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    async def handle(request: web.Request) -> web.StreamResponse:
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(offered, worker.pass_phrase.encode()):
            return web.Response(status=401)
        partition = worker.partitions.get(int(request.match_info["partition"]))
        try:
            if partition and partition.is_open:
                return await handler(request, partition)
        except Exception as error:
            if partition and partition.is_open and not isinstance(error, Unavailable):
                if isinstance(error, HeadraceError):
                    return web.Response(status=500, text=str(error))
                raise
        return web.Response(status=421)

    return handle


@asynccontextmanager
async def serving_reads(worker: Worker, settings: ReadSettings, broker: str) -> AsyncIterator[str]:
    """Yields the server's URL."""
    app = web.Application()
    for name, handler in {
        "scope": _scope,
        "memory": _memory,
        "pending": _pending,
        "trace": _trace,
        "events": _events,
        "sessions": _sessions,
        "outcome": _outcome,
        "follow": _follow,
        "end": changes.end,
        "changes": changes.changes,
        "extent": history.extent,
        "portable": history.portable,
        "prompt": history.prompt,
        "request": history.model_request,
        "replay": replay,
        "search": search,
    }.items():
        app.router.add_get(rf"/{{partition:\d+}}/{name}", _routed(worker, handler))
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            host = settings.agent_host or _address_towards(broker)
            await web.TCPSite(runner, host, settings.agent_port, backlog=4096).start()
        except OSError as error:
            raise HeadraceError(
                f"the agent can't listen; check HEADRACE_AGENT_HOST and _PORT: {error}"
            ) from None
        port = runner.addresses[0][1]
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        await runner.cleanup()


def _address_towards(broker: str) -> str:
    """Loopback beside a local broker, and the container's or pod's own address otherwise."""
    host, _, port = broker.rpartition(":")
    family, *_, address = min(socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_DGRAM))
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)  # only picks a route; nothing is sent
        return str(probe.getsockname()[0])
