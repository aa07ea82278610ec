"""`/streams`: append to a session, read it, follow it, list sessions, erase one."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from sse_starlette import EventSourceResponse, ServerSentEvent

from headrace.clock import now_ms
from headrace.errors import Unavailable
from headrace.events import PAYLOADS, Event, Payload
from headrace.events.deployed import Configured
from headrace.events.inputs import AgentTriggered, SessionErased, Utterance
from headrace.events.steps import Ending, ModelAnswered
from headrace.owners import Cursor, Owners
from headrace.rights import Forbidden
from headrace.runtime import Runtime
from headrace_ingest.api import shapes
from headrace_ingest.api.appending import MAX_KEY_CHARS, YAML_TYPES, Appended, Envelope, read_input
from headrace_ingest.api.documents import as_yaml
from headrace_ingest.auth import AnyCaller, owner_only
from headrace_ingest.callers import Caller
from headrace_ingest.queries import MAX_PAGE_LENGTH, AfterPath, PageLength, Prefix, SessionPath

DEFAULT_WAIT_SECONDS = 300
MAX_WAIT_SECONDS = 3600
ERASE_WAIT_SECONDS = 15

_ENDINGS = [name for name, kind in PAYLOADS.items() if issubclass(kind, Ending)]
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
        self._log, self._control, self._owners = runtime.log, runtime.control, owners
        self.router = router = APIRouter(prefix="/streams", tags=["sessions"])
        owner = [Depends(owner_only)]
        router.get("", response_model=shapes.SessionPage, dependencies=owner)(self.list_sessions)
        router.post(
            "/{path:path}",
            status_code=202,
            response_model=shapes.Accepted,
            responses={200: {"model": shapes.StoredEvent | shapes.Reply}},
            openapi_extra={"requestBody": _APPEND_BODY},
        )(self.append)
        other_forms: dict[str, Any] = {"content": {"application/yaml": {}, "text/event-stream": {}}}
        router.get("/{path:path}", response_model=shapes.EventPage, responses={200: other_forms})(self.read)
        router.delete(
            "/{path:path}", status_code=204, dependencies=owner, responses={202: {"model": shapes.Accepted}}
        )(self.erase)

    async def append(
        self,
        request: Request,
        caller: AnyCaller,
        path: SessionPath,
        wait: Literal["commit", "reply"] | None = None,
        seconds: Annotated[float, Query(alias="timeout", gt=0, le=MAX_WAIT_SECONDS)] = DEFAULT_WAIT_SECONDS,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=MAX_KEY_CHARS)] = None,
    ) -> Response:
        """Append an event. 202 means that Kafka has it, also when a wait ran out of time."""
        payload, envelope = await read_input(request)
        caller.must_be_able_to_append(path, payload)
        if wait == "reply":
            caller.must_be_able_to_read(*_ENDINGS)
        if wait == "reply" and not isinstance(payload, Utterance | AgentTriggered):
            raise HTTPException(422, "this event starts no turn, so it gets no reply; use wait=commit")
        if isinstance(payload, Configured):
            await request.app.state.deployed.check(path, payload)
        key = envelope.idempotency_key or idempotency_key or uuid.uuid4().hex
        await self._store(path, payload, caller, key, envelope)
        if wait and (outcome := await self._outcome(path, caller.stored_key(key), wait, seconds)):
            if caller.is_revoked(self._control):
                raise Forbidden("the token was revoked meanwhile")
            if isinstance(payload, Configured):
                await request.app.state.deployed.deployments.taken_effect(path, payload, key)
            return _negotiated(request, outcome)
        return _accepted(request, path, key)

    async def read(
        self,
        request: Request,
        caller: AnyCaller,
        path: SessionPath,
        after: Annotated[
            str, Query(pattern=Cursor.PATTERN, description="The last offset that you have.")
        ] = "0",
        limit: PageLength = MAX_PAGE_LENGTH,
        last_event_id: Annotated[str | None, Header(pattern=Cursor.PATTERN)] = None,
    ) -> Response:
        """A page of events or, with `Accept: text/event-stream`, all of them and then live ones."""
        caller.must_reach(path)
        caller.must_be_able_to_read()
        if "text/event-stream" in request.headers.get("accept", "").lower():
            cursor = Cursor.pinned(last_event_id) if last_event_id else after
            return EventSourceResponse(self._follow(path, cursor, caller), sep="\n")
        return _negotiated(request, await self._page(path, after, limit, caller))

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
        key = uuid.uuid4().hex
        await self._store(path, SessionErased(), Caller(), key, Envelope())
        if not await self._outcome(path, key, "commit", ERASE_WAIT_SECONDS):
            return _accepted(request, path, key)
        return Response(status_code=204)

    async def _store(self, path: str, payload: Payload, caller: Caller, key: str, envelope: Envelope) -> None:
        event = Event(
            path=path,
            incarnation=envelope.incarnation,
            time=now_ms(),
            idempotency_key=caller.stored_key(key),
            cause=envelope.cause,
            provenance=caller.provenance,
            payload=payload,
        )
        await self._log.store(self._log.topics.inbox, event)

    async def _page(self, path: str, after: str, limit: int, caller: Caller) -> bytes:
        while True:
            _, body = await self._owners.ask_about(path, "events", after=after, limit=limit)
            if not caller.token:
                return body
            page = orjson.loads(body)
            readable = [event for event in page["events"] if caller.may_read(event["type"])]
            # An empty page would give the reader no offset to go on from.
            if readable or not page["has_more"]:
                return orjson.dumps(page | {"events": readable})
            after = "{offset}@{incarnation}".format_map(page["events"][-1])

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

    async def _follow(self, path: str, cursor: str, caller: Caller) -> AsyncIterator[ServerSentEvent]:
        async for place, data in self._owners.follow(path, cursor):
            if caller.is_revoked(self._control):
                return
            if caller.token and not caller.may_read(
                orjson.loads(data)["type"] if place else ModelAnswered.TYPE
            ):
                continue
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
