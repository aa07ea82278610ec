"""An HTTP server with no routing, middleware or task for each request."""

import asyncio
from collections.abc import Callable
from typing import cast

import httptools

BACKLOG = 16_384
JSON = b"application/json"
EVENT_STREAM = b"text/event-stream"

_RESPONSE = b"HTTP/1.1 %d -\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n%b"


class Connection(asyncio.Protocol):
    def __init__(self, handle: "Handler") -> None:
        self._handle = handle
        self._parser = httptools.HttpRequestParser(self)
        self._url = b""
        self._body: list[bytes] = []

    def respond(self, body: bytes, content_type: bytes = JSON, status: int = 200) -> None:
        if not self._transport.is_closing():
            self._transport.write(_RESPONSE % (status, content_type, len(body), body))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        url, body = self._url, b"".join(self._body)
        self._url, self._body = b"", []
        self._handle(self, url.partition(b"?")[0], body)


Handler = Callable[[Connection, bytes, bytes], None]
"""Takes a request's path and body, and responds now or later."""


async def listen(handle: Handler) -> asyncio.Server:
    loop = asyncio.get_running_loop()
    return await loop.create_server(lambda: Connection(handle), "127.0.0.1", 0, backlog=BACKLOG)


def url_of(server: asyncio.Server) -> str:
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
