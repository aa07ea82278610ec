"""The worker's small HTTP server, where ingest reads the sessions that this worker owns.

It shows committed events only, and answers 421 for a partition that is not served here. The one request
that changes anything is `release`, with which a partition's next owner asks for it.
"""

import asyncio
import hmac
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from headrace.errors import HeadraceError, Unavailable
from headrace.settings import Environment, http_url
from headrace_agent.partition import Partition
from headrace_agent.reads import changes, history, state, stream
from headrace_agent.reads.replaying import replay
from headrace_agent.reads.search import search
from headrace_agent.worker import Worker

Handler = Callable[[web.Request, Partition], Awaitable[web.StreamResponse]]


class ReadSettings(Environment):
    agent_host: str | None = None
    agent_port: int = 0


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


async def _release(request: web.Request, partition: Partition) -> web.StreamResponse:
    """For the partition's next owner. The response begins at once, and ends with this worker's lease."""
    partition.must_leave.set()
    response = web.StreamResponse()
    await response.prepare(request)
    await asyncio.shield(partition.lease.lane.broken)
    return response


@asynccontextmanager
async def serving_reads(worker: Worker, settings: ReadSettings, broker: str) -> AsyncIterator[str]:
    """Yields the server's URL."""
    app = web.Application()
    for name, handler in {
        "scope": state.scope,
        "memory": state.memory,
        "pending": state.pending,
        "trace": state.trace,
        "events": stream.events,
        "sessions": state.sessions,
        "outcome": stream.outcome,
        "follow": stream.follow,
        "end": changes.end,
        "changes": changes.changes,
        "extent": history.extent,
        "portable": history.portable,
        "prompt": history.prompt,
        "request": history.model_request,
        "replay": replay,
        "search": search,
        "release": _release,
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
        yield http_url(host, runner.addresses[0][1])
    finally:
        await runner.cleanup()


def _address_towards(broker: str) -> str:
    """Loopback beside a local broker, and the container's or pod's own address otherwise."""
    host, _, port = broker.rpartition(":")
    family, *_, address = min(socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_DGRAM))
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)  # only picks a route; nothing is sent
        return str(probe.getsockname()[0])
