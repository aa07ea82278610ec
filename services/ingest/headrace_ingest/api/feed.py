"""`/feed`: the events of whole subtrees, as one SSE stream.

A cursor is the next journal position of every partition, with dots between them.
"""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Header, HTTPException, Query, Response
from pydantic import AfterValidator
from sse_starlette import EventSourceResponse, ServerSentEvent

from headrace.errors import Unavailable
from headrace.events.late_context import MAX_PREFIXES
from headrace.owners import Owners
from headrace.paths import checked_prefix
from headrace.retry import persist
from headrace.runtime import Runtime
from headrace_ingest.api.tokens import MAX_TYPES
from headrace_ingest.auth import AnyCaller
from headrace_ingest.callers import Caller

CURSOR_PATTERN = r"^(start|\d{1,18}(\.\d{1,18})*)$"

_Prefixes = Annotated[
    list[Annotated[str, AfterValidator(checked_prefix)]],
    Query(alias="prefix", default_factory=lambda: ["/"], max_length=MAX_PREFIXES),
]
_Types = Annotated[list[str], Query(alias="type", default_factory=list, max_length=MAX_TYPES)]
_After = Annotated[
    str | None, Query(pattern=CURSOR_PATTERN, description="An SSE id, or `start`. Default: the present.")
]


def feed_router(runtime: Runtime, owners: Owners) -> APIRouter:
    router = APIRouter(tags=["processors"])

    @router.get("/feed", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
    async def follow_subtrees(
        caller: AnyCaller,
        prefixes: _Prefixes,
        types: _Types,
        after: _After = None,
        last_event_id: Annotated[str | None, Header(pattern=CURSOR_PATTERN)] = None,
    ) -> Response:
        """Each session's events come in order. `cursor` and `caught-up` messages carry only an id."""
        caller.must_be_able_to_read(*types)
        allowed = caller.narrowed(prefixes)
        ends = await owners.ask_all("end")
        feed = _Feed(runtime, owners, caller, allowed, types)
        return EventSourceResponse(feed.messages(_positions(last_event_id or after, ends), ends), sep="\n")

    return router


def _positions(cursor: str | None, ends: list[int]) -> list[int]:
    if cursor is None:
        return list(ends)
    positions = [0] * len(ends) if cursor == "start" else list(map(int, cursor.split(".")))
    if len(positions) != len(ends) or any(
        position > end for position, end in zip(positions, ends, strict=True)
    ):
        raise HTTPException(409, "the cursor is from another deployment's journal")
    return positions


class _Feed:
    def __init__(
        self, runtime: Runtime, owners: Owners, caller: Caller, prefixes: Sequence[str], types: Sequence[str]
    ) -> None:
        self._control, self._owners, self._caller = runtime.control, owners, caller
        self._filter = {"prefixes": orjson.dumps(prefixes).decode(), "types": orjson.dumps(types).decode()}

    async def messages(self, positions: list[int], ends: list[int]) -> AsyncGenerator[ServerSentEvent]:
        def message(data: str = "{}", kind: str | None = None) -> ServerSentEvent:
            return ServerSentEvent(data, event=kind, id=".".join(map(str, positions)), sep="\n")

        asking = {self._ask(partition, position): partition for partition, position in enumerate(positions)}
        is_behind = True
        try:
            yield message(kind="cursor")
            while not self._caller.is_revoked(self._control):
                if is_behind and all(position >= end for position, end in zip(positions, ends, strict=True)):
                    is_behind = False
                    yield message(kind="caught-up")
                answered, _ = await asyncio.wait(asking, return_when=asyncio.FIRST_COMPLETED)
                for task in answered:
                    partition, page = asking.pop(task), task.result()
                    asking[self._ask(partition, page["next"])] = partition
                    for position, event in page["events"]:
                        if self._caller.may_read(event["type"]) and not self._caller.is_revoked(
                            self._control
                        ):
                            positions[partition] = position + 1
                            yield message(orjson.dumps(event).decode())
                    if page["next"] > positions[partition] and not self._caller.is_revoked(self._control):
                        positions[partition] = page["next"]
                        yield message(kind="cursor")
        finally:
            for task in asking:
                task.cancel()

    def _ask(self, partition: int, position: int) -> asyncio.Task[Any]:
        async def ask() -> Any:
            status, body = await self._owners.ask(partition, "changes", {"from": position, **self._filter})
            if status != 200:
                raise Unavailable(f"the owner of partition {partition} answered {status}")
            return orjson.loads(body)

        return asyncio.create_task(persist(ask))
