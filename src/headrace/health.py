"""Probes and metrics for a process without ingest, which serves its own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from headrace.errors import HeadraceError
from headrace.runtime import Runtime


@asynccontextmanager
async def serving_health(runtime: Runtime, port: int) -> AsyncIterator[None]:
    async def alive(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def ready(_: web.Request) -> web.Response:
        status, body = runtime.readiness()
        return web.json_response(body, status=status)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=await runtime.metrics(), content_type="text/plain")

    app = web.Application()
    app.add_routes([web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, runtime.settings.host, port).start()
        except OSError as error:
            raise HeadraceError(f"HEADRACE_HEALTH_PORT: can't listen on {port}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
