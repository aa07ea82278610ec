"""The FastAPI application: its routes, who may call them, and how errors look."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from headrace.errors import Unavailable
from headrace.owners import Owners
from headrace.rights import Forbidden
from headrace.runtime import Runtime
from headrace.timezone import owner_timezone
from headrace_ingest.api.feed import feed_router
from headrace_ingest.api.late_context import late_context_router
from headrace_ingest.api.memory import MemoryRoutes
from headrace_ingest.api.overview import overview_router
from headrace_ingest.api.pending import pending_router
from headrace_ingest.api.schemas import schemas_router
from headrace_ingest.api.shapes import Problem
from headrace_ingest.api.streams import Streams
from headrace_ingest.api.tokens import tokens_router
from headrace_ingest.auth import Authenticator, owner_only
from headrace_ingest.console.routes import add_console
from headrace_ingest.deployed import Deployed
from headrace_ingest.lag_metric import LagMetric
from headrace_ingest.time_travel import TimeTravelRoutes

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request is at fault, and nothing was stored."},
    503: {"model": Problem, "description": "Kafka or the agent service is down. Try again."},
}


def build_app(
    runtime: Runtime, owners: Owners, deployed: Deployed, webhooks: APIRouter, channel_admin: APIRouter
) -> FastAPI:
    # FastAPI's documentation pages load scripts from other sites.
    app = FastAPI(title="Headrace", version=version("headrace"), docs_url=None, redoc_url=None)
    owner_timezone()  # a bad setting stops start-up
    app.include_router(webhooks)
    app.state.authenticator = Authenticator(runtime)
    owner = [Depends(owner_only)]
    for router in (pending_router(owners), tokens_router(runtime.control), channel_admin):
        app.include_router(router, dependencies=owner, responses=_PROBLEMS)
    app.include_router(TimeTravelRoutes(runtime, owners).router, dependencies=owner, responses=_PROBLEMS)
    app.include_router(MemoryRoutes(runtime.log, owners).router, dependencies=owner, responses=_PROBLEMS)
    # These take a caller, and check its rights themselves.
    for router in (
        Streams(runtime, owners).router,
        feed_router(runtime, owners),
        late_context_router(runtime.log),
    ):
        app.include_router(router, responses=_PROBLEMS)
    app.include_router(overview_router(runtime.log, owners), dependencies=owner, responses=_PROBLEMS)
    add_console(app, app.state.authenticator.sign_in)
    app.state.deployed = deployed
    app.include_router(deployed.router, dependencies=owner, responses=_PROBLEMS)
    app.include_router(_probes(runtime))
    app.include_router(schemas_router(runtime.log.codec))

    @app.exception_handler(Unavailable)
    async def unavailable(_: Request, error: Unavailable) -> Response:
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})

    @app.exception_handler(Forbidden)
    async def forbidden(_: Request, error: Forbidden) -> Response:
        return JSONResponse({"detail": str(error)}, 403)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        faults = (f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return JSONResponse({"detail": "; ".join(faults)}, 422)

    return app


def _probes(runtime: Runtime) -> APIRouter:
    router = APIRouter(tags=["operations"])
    runtime.before_scrape.append(LagMetric(runtime.log).refresh)

    @router.get("/healthz")
    async def alive() -> dict[str, str]:
        return {"status": "ok"}

    @router.get("/readyz", responses={503: {"model": Problem}})
    async def ready() -> JSONResponse:
        status, body = runtime.readiness()
        return JSONResponse(body, status)

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(await runtime.metrics(), media_type=CONTENT_TYPE_LATEST)

    return router
