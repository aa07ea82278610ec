"""`/forks`, `/replays`, `/requests`, `/export` and `/import`."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from tempfile import TemporaryFile
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from headrace.channels import Channels
from headrace.events.codec import FromNewerRelease
from headrace.owners import Owners
from headrace.paths import RESERVED, checked_path, parent_of
from headrace.runtime import Runtime
from headrace_ingest.bodies import read_model
from headrace_ingest.queries import Prefix, SessionPath
from headrace_ingest.time_travel.archive import Unreadable
from headrace_ingest.time_travel.exporting import export, paths_under
from headrace_ingest.time_travel.forking import fork
from headrace_ingest.time_travel.histories import Conflict, Histories
from headrace_ingest.time_travel.importing import Imported, Importer
from headrace_ingest.time_travel.replaying import ReplayOrder, replay

MAX_ORDER_BYTES = 2**20
MAX_OFFSET = 2**62
MAX_OUTAGE_SECONDS = 120

_GZIP: dict[str, Any] = {"content": {"application/gzip": {}}}
_ORDER = {"required": True, "content": {"application/json": {"schema": ReplayOrder.model_json_schema()}}}


class Forked(BaseModel):
    path: str
    source: str
    at: int


class TimeTravelRoutes:
    def __init__(self, runtime: Runtime, owners: Owners) -> None:
        self._log, self._settings, self._channels = runtime.log, runtime.settings, Channels(runtime.config)
        self._owners = owners.with_patience(MAX_OUTAGE_SECONDS)
        self._histories, self._impatient = Histories(self._owners), Histories(owners)
        self.router = router = APIRouter(tags=["time travel"], dependencies=[Depends(self._agent_is_up)])
        router.post("/forks/{path:path}", status_code=201)(self.fork_session)
        router.get("/requests/{path:path}", response_class=Response)(self.show_request)
        router.post("/replays/{path:path}", response_class=Response, openapi_extra={"requestBody": _ORDER})(
            self.replay_session
        )
        router.get("/export", response_class=Response, responses={200: _GZIP})(self.export_sessions)
        router.post("/import", openapi_extra={"requestBody": {"required": True, **_GZIP}})(
            self.import_sessions
        )

    async def fork_session(
        self,
        path: SessionPath,
        at: Annotated[int | None, Query(ge=1, lt=MAX_OFFSET, description="Default: the last offset.")] = None,
        to: Annotated[str | None, Query(description="The new path. Default: one under /forks.")] = None,
    ) -> Forked:
        """Start a new session from the events up to an offset."""
        if path.startswith(RESERVED):
            raise HTTPException(422, "Headrace's own sessions can't be forked")
        target = _fork_path(
            to or f"/forks{path.removeprefix('/forks')}/{secrets.token_hex(3)}", self._channels
        )
        try:
            return Forked(
                path=target, source=path, at=await fork(self._log, self._histories, path, at, target)
            )
        except Conflict as error:
            raise HTTPException(409, str(error)) from None

    async def show_request(
        self, path: SessionPath, at: Annotated[int, Query(ge=1, lt=MAX_OFFSET)]
    ) -> Response:
        """The request that the model saw when it gave the answer at this offset."""
        status, body = await self._owners.ask_about(path, "request", at=at)
        if status != 200:
            raise HTTPException(404, body.decode())
        return Response(body, media_type="application/json")

    async def replay_session(self, request: Request, path: SessionPath) -> Response:
        """Send each recorded request again. Streams a line of JSON for each, then `done` or `error`."""
        order = await read_model(request, ReplayOrder, MAX_ORDER_BYTES)
        if not (last := (await self._histories.extent(path)).offset):
            raise HTTPException(404, f"{path} has no events")
        steps = replay(self._owners, path, order.model_copy(update={"through": order.through or last}))
        lines = (orjson.dumps(step, option=orjson.OPT_APPEND_NEWLINE) async for step in steps)
        return StreamingResponse(lines, media_type="application/x-ndjson")

    async def export_sessions(
        self,
        roots: Annotated[
            list[Prefix],
            Query(alias="path", default_factory=list, description="Only this and what is below."),
        ],
    ) -> Response:
        """Sessions, memory and their prompts. A failure breaks the connection, and the file won't import."""
        paths = paths_under(self._owners, [root.rstrip("/") or "/" for root in roots])
        first = await anext(paths, None)
        if roots and not first:
            raise HTTPException(404, f"there is no session at or below {' or '.join(roots)}")

        async def all_paths() -> AsyncIterator[str]:
            if first:
                yield first
            async for path in paths:
                yield path

        headers = {"Content-Disposition": 'attachment; filename="headrace.jsonl.gz"'}
        return StreamingResponse(export(self._histories, all_paths()), 200, headers, "application/gzip")

    async def import_sessions(self, request: Request) -> Imported:
        """Restore an export. Sessions that exist stay as they are, so it is safe to repeat."""
        try:
            with TemporaryFile(dir=self._settings.folder()) as file:
                async for chunk in request.stream():
                    await asyncio.to_thread(file.write, chunk)
                return await Importer(self._log, self._histories, file).run()
        except ClientDisconnect:
            raise HTTPException(400, "the connection closed before the body ended") from None
        except OSError as error:
            raise HTTPException(507, f"the data folder can't hold the file: {error.strerror}") from None
        except (Unreadable, FromNewerRelease) as error:
            raise HTTPException(422, f"{error}. Nothing was imported") from None
        except Conflict as error:
            raise HTTPException(409, f"{error}; run the import again") from None

    async def _agent_is_up(self) -> None:
        """Work that is under way waits for a restart. Work that has not begun need not."""
        await self._impatient.extent("/")


def _fork_path(asked: str, channels: Channels) -> str:
    try:
        path = checked_path("/" + asked.strip().strip("/"))
    except ValueError as error:
        raise HTTPException(422, f"to: {error}") from None
    if channels.claims(path) or parent_of(path) or path.startswith(RESERVED):
        raise HTTPException(422, "to: a fork can't take the path of a chat, a sub-agent or Headrace's own")
    return path
