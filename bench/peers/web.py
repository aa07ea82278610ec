"""A peer's HTTP: one pooled client, and the webhook as bare ASGI."""

import os
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

import aiohttp
import orjson

Json = dict[str, Any]
Receive = Callable[[], Awaitable[Json]]
Send = Callable[[Json], Awaitable[None]]
App = Callable[[Json, Receive, Send], Awaitable[None]]
Accept = Callable[[str, int, str], Awaitable[None]]
"""Takes an update's id, chat and text, and returns once the turn is durable."""

_SECRET_HEADER = (b"x-telegram-bot-api-secret-token", os.environ["PEER_WEBHOOK_SECRET"].encode())


async def post(url: str, body: Json, headers: dict[str, str] | None = None) -> bytes:
    async with _client().post(url, data=orjson.dumps(body), headers=headers) as response:
        return await response.read()


def webhook_app(accept: Accept, on_start: Callable[[], None] | None = None, rest: App | None = None) -> App:
    async def app(scope: Json, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await receive()
            if on_start:
                on_start()
            await send({"type": "lifespan.startup.complete"})
            await receive()
        elif scope["path"] == "/webhooks/telegram" and _SECRET_HEADER in scope["headers"]:
            update = orjson.loads(await _read_body(receive))
            await accept(str(update["update_id"]), update["message"]["chat"]["id"], update["message"]["text"])
            await _respond(send, 200)
        elif scope["path"] == "/readyz":
            await _respond(send, 200)
        else:
            await (rest(scope, receive, send) if rest else _respond(send, 404))

    return app


@cache
def _client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Content-Type": "application/json"},
        raise_for_status=True,
    )


async def _read_body(receive: Receive) -> bytes:
    body, has_more = b"", True
    while has_more:
        message = await receive()
        body, has_more = body + message.get("body", b""), message.get("more_body", False)
    return body


async def _respond(send: Send, status: int) -> None:
    await send({"type": "http.response.start", "status": status, "headers": []})
    await send({"type": "http.response.body", "body": b""})
