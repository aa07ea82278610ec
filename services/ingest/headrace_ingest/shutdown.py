"""A request that a shutdown cuts short is told to try again. uvicorn would answer 500."""

import asyncio

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_STOPPING = JSONResponse({"detail": "Headrace is stopping; try again"}, 503, {"Retry-After": "1"})


def unavailable_when_cut_short(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def answer(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            await send(message)

        try:
            await app(scope, receive, answer)
        except asyncio.CancelledError:
            if not has_answered:
                await _STOPPING(scope, receive, send)

    return serve
