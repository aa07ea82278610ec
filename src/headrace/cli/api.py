"""The HTTP API, as the command line calls it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from headrace.errors import HeadraceError, Unavailable
from headrace.paths import checked_path
from headrace.settings import Settings, load

if TYPE_CHECKING:
    import httpx

CONNECT_TIMEOUT_SECONDS = 5


class Api:
    def __init__(self) -> None:
        import httpx

        settings = load(Settings)
        self._url = settings.url
        self._client = httpx.Client(
            base_url=settings.url,
            headers={b"Authorization": f"Bearer {settings.owner_token()}".encode()},
            timeout=httpx.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS),
            # A proxy from the environment must not get the token of a local server.
            trust_env=settings.url.startswith("https:"),
        )

    def call(self, method: str, route: str, *, body: Any = None, **query: Any) -> Any:
        """The answer's JSON, or None if it has no body."""
        params = {name: value for name, value in query.items() if value is not None}
        # Escaped, so that the server can name what is wrong with text that is not Unicode.
        content = None if body is None else json.dumps(body)
        with self.open(
            method, route, params=params, content=content, headers={"Content-Type": "application/json"}
        ) as response:
            return json.loads(response.read() or "null")

    def follow(self, path: str, cursor: str) -> Iterator[tuple[str, Any]]:
        """Events and tokens, each with the cursor to resume from, until the server hangs up."""
        headers = {"Accept": "text/event-stream"}
        with self.open("GET", stream_route(path), params={"after": cursor}, headers=headers) as response:
            pending = b""
            for chunk in response.iter_bytes():
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"id: "):
                        cursor = line[4:].decode()
                    elif line.startswith(b"data: "):
                        yield cursor, json.loads(line[6:])

    @contextmanager
    def open(self, method: str, route: str, **options: Any) -> Iterator["httpx.Response"]:
        import httpx

        try:
            with self._client.stream(method, route, **options) as response:
                if not response.is_success:
                    response.read()
                    is_json = response.headers.get("content-type") == "application/json"
                    detail = response.json().get("detail") if is_json else None
                    raise HeadraceError(detail or f"{self._url} answered {response.status_code}")
                yield response
        except httpx.TransportError as error:
            raise Unavailable(
                f"can't reach Headrace at {self._url} ({error}); is `headrace up` running?"
            ) from None


def stream_route(path: str, route: str = "/streams") -> str:
    try:
        return route + quote(checked_path("/" + path.strip().strip("/")))
    except ValueError as error:
        raise HeadraceError(str(error)) from None
