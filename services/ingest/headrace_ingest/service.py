"""Runs the application on uvicorn, inside the process's own event loop."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager

import uvicorn
from sse_starlette.sse import AppStatus

from headrace.errors import HeadraceError
from headrace.owners import Owners
from headrace.redaction import protect
from headrace.runtime import Runtime
from headrace.settings import Settings
from headrace_ingest.app import build_app
from headrace_ingest.channels import open_channels
from headrace_ingest.deployed import Deployed
from headrace_ingest.shutdown import unavailable_when_cut_short

BACKLOG = 4096
# Longer than the usual proxy's, so that the proxy is the one to close an idle connection.
KEEP_ALIVE_SECONDS = 75
SHUTDOWN_SECONDS = 1


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the host's."""
        yield


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    protect(runtime.settings.owner_token())
    with _listen(runtime.settings) as listener:
        async with (
            Owners(runtime.control, runtime.log.topics) as owners,
            open_channels(runtime) as routers,
            aclosing(Deployed(runtime)) as deployed,
        ):
            config = uvicorn.Config(
                unavailable_when_cut_short(build_app(runtime, owners, deployed, *routers)),
                http="httptools",
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                backlog=BACKLOG,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            )
            server = _Server(config)
            runtime.checks["ingest"] = lambda: None if server.started else "starting"
            serving = runtime.spawn(server.serve([listener]))
            try:
                yield
            finally:
                server.should_exit = AppStatus.should_exit = True
                await serving


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=BACKLOG)
    except OSError as error:
        where = f"{settings.host}:{settings.port}"
        raise HeadraceError(
            f"can't listen on {where}; check HEADRACE_HOST and HEADRACE_PORT: {error}"
        ) from None
