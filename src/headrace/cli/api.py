"""The HTTP API, as the command line calls it."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from headrace.errors import HeadraceError, Unavailable
from headrace.paths import checked_path
from headrace.settings import Settings, load

if TYPE_CHECKING:
    import httpx

CONNECT_TIMEOUT_SECONDS = 5
RECONNECT_PAUSE_SECONDS = 1
# The server sends a comment every 15 s, so this much silence means a dead connection.
STREAM_SILENCE_SECONDS = 45

_TEMPORARY_STATUSES = (502, 503, 504)


class Api:
    def __init__(self) -> None:
        import httpx

        settings = load(Settings)
        self._url = settings.url
        timeout = httpx.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS)
        self._client = httpx.Client(**settings.client_options(), timeout=timeout)

    def call(self, method: str, route: str, *, body: Any = None, **query: Any) -> Any:
        """The answer's JSON, or None if it has no body."""
        params = {name: value for name, value in query.items() if value is not None}
        # Escaped, so that the server can name what is wrong with text that is not Unicode.
        content = None if body is None else json.dumps(body)
        with self.open(
            method, route, params=params, content=content, headers={"Content-Type": "application/json"}
        ) as response:
            return json.loads(response.read() or "null")

    def last_offset(self, path: str) -> int:
        found = self.call("GET", "/streams", prefix=path, limit=1)["sessions"]
        return int(found[0]["offset"]) if found and found[0]["path"] == path else 0

    def live(
        self, path: str, after: int, on_connection: Callable[[bool], None] = lambda _: None
    ) -> Iterator[dict[str, Any]]:
        """Events and tokens for ever, across restarts of the server. Only events have an `offset`."""
        cursor = str(after)
        options = {"headers": {"Accept": "text/event-stream"}, "timeout": STREAM_SILENCE_SECONDS}
        while True:
            with (
                suppress(Unavailable),
                self.open("GET", stream_route(path), params={"after": cursor}, **options) as response,
            ):
                on_connection(True)
                place = cursor
                for line in lines_of(response):
                    if line.startswith(b"id: "):
                        place = line[4:].decode()
                    elif line.startswith(b"data: "):
                        cursor = place
                        yield json.loads(line[6:])
            on_connection(False)
            time.sleep(RECONNECT_PAUSE_SECONDS)

    @contextmanager
    def open(self, method: str, route: str, **options: Any) -> Iterator["httpx.Response"]:
        import httpx

        try:
            with self._client.stream(method, route, **options) as response:
                if not response.is_success:
                    response.read()
                    raise (Unavailable if response.status_code in _TEMPORARY_STATUSES else HeadraceError)(
                        detail_of(response)
                    )
                yield response
        except httpx.TransportError as error:
            raise Unavailable(
                f"can't reach Headrace at {self._url} ({error}); is `headrace up` running?"
            ) from None


def lines_of(response: "httpx.Response") -> Iterator[bytes]:
    """httpx's own lines also end at characters that JSON leaves as they are."""
    pending = b""
    for chunk in response.iter_bytes():
        *lines, pending = (pending + chunk).split(b"\n")
        yield from lines


def detail_of(refusal: "httpx.Response") -> str:
    is_json = refusal.headers.get("content-type") == "application/json"
    detail = refusal.json().get("detail") if is_json else None
    return str(detail or f"{refusal.url.netloc.decode()} answered {refusal.status_code}")


def session_path(typed: str) -> str:
    try:
        return checked_path("/" + typed.strip().strip("/"))
    except ValueError as error:
        raise HeadraceError(str(error)) from None


def stream_route(path: str, route: str = "/streams") -> str:
    return route + quote(session_path(path))
