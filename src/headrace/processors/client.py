"""The HTTP API, as a processor calls it."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import httpx
import orjson

from headrace.errors import HeadraceError, Unavailable
from headrace.events import Custom, Payload
from headrace.events.late_context import ContextContributed
from headrace.processors.definition import Event
from headrace.processors.engine import CannotGoOn
from headrace.retry import persist
from headrace.rights import PROCESSOR_HEADER, Forbidden
from headrace.settings import Settings

# The server pings an idle stream every 15 seconds.
TIMEOUT = httpx.Timeout(40, connect=5, pool=None)
MAX_CONNECTIONS = 32


class CursorRefused(HeadraceError):
    """The cursor is not from this server's journal."""


class Message(NamedTuple):
    kind: str
    """Empty for an event."""
    cursor: str
    data: bytes


class Client:
    """An `Outlet`, and the reads that go with it."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._url = settings.url
        limits = httpx.Limits(max_connections=MAX_CONNECTIONS)
        self._http = httpx.AsyncClient(**settings.client_options(), timeout=TIMEOUT, limits=limits)
        self._http.headers.update({PROCESSOR_HEADER: name, "Content-Type": "application/json"})

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def append(self, cause: Event, payload: Payload, key: str) -> None:
        if isinstance(payload, Custom):
            body: dict[str, Any] = {"type": payload.type, "payload": orjson.Fragment(payload.body)}
        else:
            body = {"type": payload.TYPE, "payload": payload.model_dump(mode="json")}
        await self._post(f"/streams{quote(cause.path)}", body | _naming(cause) | {"idempotency_key": key})

    async def contribute(self, message: Event, answer: ContextContributed) -> None:
        await self._post(
            f"/late-context{quote(message.path)}", answer.model_dump(exclude={"name"}) | _naming(message)
        )

    async def announce(self, prefixes: Sequence[str]) -> None:
        await self._post("/late-context", {"prefixes": prefixes})

    async def history(self, event: Event) -> AsyncIterator[Event]:
        after = 0
        while page := await persist(partial(self._page, event.path, after)):
            for earlier in map(Event.from_json, page):
                if earlier.incarnation != event.incarnation or earlier.offset >= event.offset:
                    return
                after = earlier.offset
                yield earlier

    async def feed(
        self, prefixes: Sequence[str], types: Sequence[str], cursor: str
    ) -> AsyncGenerator[Message]:
        query = {"prefix": prefixes, "type": types, **({"after": cursor} if cursor else {})}
        async with self._open("GET", "/feed", params=query) as response:
            pending, fields = bytearray(), {}
            # Not by httpx's lines, which also end at characters that JSON leaves as they are.
            async for chunk in response.aiter_bytes():
                pending += chunk
                if b"\n" not in chunk:
                    continue
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    name, _, value = bytes(line).partition(b": ")
                    fields[name] = value
                    if not line:
                        if b"id" in fields:
                            yield Message(
                                fields.get(b"event", b"").decode(), fields[b"id"].decode(), fields[b"data"]
                            )
                        fields = {}

    async def _page(self, path: str, after: int) -> Any:
        async with self._open("GET", f"/streams{quote(path)}", params={"after": after}) as response:
            return orjson.loads(await response.aread())["events"]

    async def _post(self, route: str, body: Any) -> None:
        async with self._open("POST", route, content=orjson.dumps(body)) as response:
            await response.aread()

    @asynccontextmanager
    async def _open(self, method: str, route: str, **options: Any) -> AsyncIterator[httpx.Response]:
        try:
            async with self._http.stream(method, route, **options) as response:
                if not response.is_success:
                    await response.aread()
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            raise Unavailable(
                f"can't reach Headrace at {self._url} ({str(error) or type(error).__name__})"
            ) from None

    def _refusal(self, response: httpx.Response) -> HeadraceError:
        status = response.status_code
        is_json = response.headers.get("content-type") == "application/json"
        detail = (is_json and response.json().get("detail")) or f"{self._url} answered {status}"
        if status == 401:
            return CannotGoOn(f"{self._url} refused HEADRACE_TOKEN: {detail}")
        if status == 429 or response.is_server_error:
            return Unavailable(detail)
        return {403: Forbidden, 409: CursorRefused}.get(status, HeadraceError)(detail)


def _naming(cause: Event) -> dict[str, Any]:
    return {"cause": cause.offset, "incarnation": cause.incarnation}
