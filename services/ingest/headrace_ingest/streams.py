"""`/streams`: append to a session, read it, follow it, list sessions, erase one."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from sse_starlette import EventSourceResponse, ServerSentEvent

from headrace.clock import now_ms
from headrace.errors import Unavailable
from headrace.events import Event, Payload
from headrace.events.inputs import AgentTriggered, SessionErased, Utterance
from headrace.owners import Cursor, Owners
from headrace.runtime import Runtime
from headrace_ingest import shapes
from headrace_ingest.appending import MAX_KEY_CHARS, YAML_TYPES, Appended, read_input
from headrace_ingest.documents import as_yaml
from headrace_ingest.queries import MAX_PAGE_LENGTH, AfterPath, PageLength, Prefix, SessionPath

DEFAULT_WAIT_SECONDS = 300
MAX_WAIT_SECONDS = 3600
ERASE_WAIT_SECONDS = 15

_TEXT_FORM = {"schema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}}
_APPEND_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": Appended.model_json_schema()},
        "application/yaml": {"schema": Appended.model_json_schema()},
        "text/plain": {"schema": {"type": "string"}},
        "application/x-www-form-urlencoded": _TEXT_FORM,
        "multipart/form-data": _TEXT_FORM,
    },
}


class Streams:
    def __init__(self, runtime: Runtime, owners: Owners) -> None:
        self._log, self._owners = runtime.log, owners
        self.router = router = APIRouter(prefix="/streams", tags=["sessions"])
        router.get("", response_model=shapes.SessionPage)(self.list_sessions)
        router.post(
            "/{path:path}",
            status_code=202,
            response_model=shapes.Accepted,
            responses={200: {"model": shapes.StoredEvent | shapes.Reply}},
            openapi_extra={"requestBody": _APPEND_BODY},
        )(self.append)
        other_forms: dict[str, Any] = {"content": {"application/yaml": {}, "text/event-stream": {}}}
        router.get("/{path:path}", response_model=shapes.EventPage, responses={200: other_forms})(self.read)
        router.delete("/{path:path}", status_code=204, responses={202: {"model": shapes.Accepted}})(
            self.erase
        )

    async def append(
        self,
        request: Request,
        path: SessionPath,
        wait: Literal["commit", "reply"] | None = None,
        seconds: Annotated[float, Query(alias="timeout", gt=0, le=MAX_WAIT_SECONDS)] = DEFAULT_WAIT_SECONDS,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=MAX_KEY_CHARS)] = None,
    ) -> Response:
        """Append an event. 202 means that Kafka has it, also when a wait ran out of time."""
        payload, envelope = await read_input(request)
        if wait == "reply" and not isinstance(payload, Utterance | AgentTriggered):
            raise HTTPException(422, "this event starts no turn, so it gets no reply; use wait=commit")
        key = await self._store(path, payload, envelope.idempotency_key or idempotency_key, envelope.cause)
        if wait and (outcome := await self._outcome(path, key, wait, seconds)):
            return _negotiated(request, outcome)
        return _accepted(request, path, key)

    async def read(
        self,
        request: Request,
        path: SessionPath,
        after: Annotated[
            str, Query(pattern=Cursor.PATTERN, description="The last offset that you have.")
        ] = "0",
        limit: PageLength = MAX_PAGE_LENGTH,
        last_event_id: Annotated[str | None, Header(pattern=Cursor.PATTERN)] = None,
    ) -> Response:
        """A page of events or, with `Accept: text/event-stream`, all of them and then live ones."""
        if "text/event-stream" in request.headers.get("accept", "").lower():
            cursor = Cursor.pinned(last_event_id) if last_event_id else after
            return EventSourceResponse(self._follow(path, cursor), sep="\n")
        _, page = await self._owners.ask_about(path, "events", after=after, limit=limit)
        return _negotiated(request, page)

    async def list_sessions(
        self,
        request: Request,
        prefix: Prefix = "",
        after: AfterPath = "",
        limit: PageLength = MAX_PAGE_LENGTH,
        order: Literal["path", "recent"] = "path",
    ) -> Response:
        """Sessions whose path starts with `prefix`."""
        found = await self._owners.ask_all(
            "sessions", prefix=prefix, after=after, limit=limit + 1, order=order
        )
        found.sort(
            key=lambda session: session["time" if order == "recent" else "path"], reverse=order == "recent"
        )
        return _negotiated(request, orjson.dumps({"sessions": found[:limit], "has_more": len(found) > limit}))

    async def erase(self, request: Request, path: SessionPath) -> Response:
        """Erase a session and its sub-agents for good. 202 means that it waits for an agent service."""
        key = await self._store(path, SessionErased())
        if not await self._outcome(path, key, "commit", ERASE_WAIT_SECONDS):
            return _accepted(request, path, key)
        return Response(status_code=204)

    async def _store(
        self, path: str, payload: Payload, key: str | None = None, cause: int | None = None
    ) -> str:
        key = key or uuid.uuid4().hex
        event = Event(
            path=path, time=now_ms(), idempotency_key=key, cause=cause, provenance="owner", payload=payload
        )
        await self._log.store(self._log.topics.inbox, event)
        return key

    async def _outcome(self, path: str, key: str, wait: str, seconds: float) -> bytes | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    try:
                        status, body = await self._owners.ask_about(path, "outcome", key=key, wait=wait)
                    except Unavailable:  # the input is safe in Kafka, so an error now would mislead
                        await asyncio.sleep(1)
                        continue
                    if status == 410:
                        raise HTTPException(410, "the session was erased before it replied")
                    if status == 200:
                        return body
        return None

    async def _follow(self, path: str, cursor: str) -> AsyncIterator[ServerSentEvent]:
        async for place, data in self._owners.follow(path, cursor):
            # Only durable events have ids, so that a reader resumes from one.
            yield (
                ServerSentEvent(data, id=place, sep="\n")
                if place
                else ServerSentEvent(data, event="token", sep="\n")
            )


def _accepted(request: Request, path: str, key: str) -> Response:
    return _negotiated(request, orjson.dumps({"path": path, "idempotency_key": key}), 202)


def _negotiated(request: Request, json: bytes, status: int = 200) -> Response:
    accepted = request.headers.get("accept", "").lower()
    if any(media_type in accepted for media_type in YAML_TYPES):
        return Response(as_yaml(json), status, media_type="application/yaml")
    return Response(json, status, media_type="application/json")
