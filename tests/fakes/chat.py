"""What the fake chat platforms share: a server, a record of calls, and scripted faults."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeVar

import aiohttp
from aiohttp import web

Json = dict[str, Any]

WAIT_LIMIT_SECONDS = 60
MAX_REQUEST_BYTES = 64 * 2**20

_T = TypeVar("_T")


@dataclass
class Call:
    method: str
    chat: str
    arguments: Json
    text: str = ""
    """What a reader sees, once the platform has accepted the call."""
    is_accepted: bool = False
    message_id: str = ""
    buttons: dict[str, str] = field(default_factory=dict)
    """The data of each button that the message has now, by label."""


@dataclass
class Refusal(Exception):
    description: str
    status: int = 400
    retry_after: int = 0
    """The chat refuses every message until this has passed."""
    parameters: Json = field(default_factory=dict)


Fault = Refusal | asyncio.Event | Literal["drop before", "drop after"]
"""An Event holds the call until it is set. A drop breaks the connection before or after accepting."""


class FakeChat:
    """Subclasses add `routes`, `perform` and `respond`."""

    SENDS: tuple[str, ...] = ()

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.rejections: list[str] = []
        """Calls that broke the platform's own rules."""
        self.early_calls: list[Call] = []
        """Messages sent to a chat that had been told to wait."""
        self.fault: Callable[[Call], Fault | None] = lambda call: None
        self._scripted: dict[tuple[str, str], list[Fault | None]] = {}
        self._sent: dict[str, list[Call]] = {}
        self._blocked_until: dict[str, float] = {}
        self._waiters: dict[str | None, set[asyncio.Future[None]]] = {}

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.client.close()
        await self._runner.cleanup()

    def fail(self, method: str, chat: object, *faults: Fault | None) -> None:
        """Script the next calls of a method for a chat. None lets one through."""
        self._scripted.setdefault((method, str(chat)), []).extend(faults)

    def sent(self, chat: object) -> list[Call]:
        """The messages in a chat."""
        return self._sent.get(str(chat), [])

    def texts(self, chat: object) -> list[str]:
        return [call.text for call in self.sent(chat)]

    def calls_of(self, method: str, chat: object = "") -> list[Call]:
        return [call for call in self.calls if call.method == method and call.chat == str(chat)]

    def message(self, chat: str, message_id: object) -> Call | None:
        """Slack names a message by its channel, whichever thread it is in."""
        sent = (call for name, calls in self._sent.items() if name.split("/")[0] == chat for call in calls)
        return next((call for call in sent if call.message_id == str(message_id)), None)

    async def wait_for_buttons(self, chat: object) -> Call:
        return await self.until(lambda: next((call for call in self.sent(chat) if call.buttons), None), chat)

    async def wait_for_texts(self, chat: object, count: int = 1) -> list[str]:
        """All the chat's messages, once there are at least `count`."""
        await self.until(lambda: len(self.sent(chat)) >= count, chat)
        return self.texts(chat)

    async def wait_for_calls(self, method: str, chat: object = "", count: int = 1) -> list[Call]:
        await self.until(lambda: len(self.calls_of(method, chat)) >= count, chat)
        return self.calls_of(method, chat)

    async def until(self, condition: Callable[[], _T], chat: object = None) -> _T:
        """Look again after each call, or each call for `chat`."""
        async with asyncio.timeout(WAIT_LIMIT_SECONDS):
            while not (result := condition()):
                changed = asyncio.get_running_loop().create_future()
                self._waiters.setdefault(None if chat is None else str(chat), set()).add(changed)
                await changed
        return result

    def notify(self, chat: str = "") -> None:
        for waiter in (*self._waiters.pop(chat, ()), *self._waiters.pop(None, ())):
            if not waiter.done():
                waiter.set_result(None)

    async def answer(self, request: web.Request, call: Call) -> web.Response:
        self.calls.append(call)
        self.notify(call.chat)
        is_send = call.method in self.SENDS
        if is_send and (remaining := self._blocked_until.get(call.chat, 0) - time.monotonic()) > 0:
            self.early_calls.append(call)
            return self.respond(Refusal("Too Many Requests", 429, math.ceil(remaining)))
        scripted = self._scripted.get((call.method, call.chat))
        fault = scripted.pop(0) if scripted else self.fault(call)
        if isinstance(fault, Refusal):
            if is_send:
                self._blocked_until[call.chat] = time.monotonic() + fault.retry_after
            return self.respond(fault)
        if isinstance(fault, asyncio.Event):
            await fault.wait()
        outcome = None if fault == "drop before" else await self._accept(call)
        if isinstance(fault, str):
            request.transport.abort()
        return self.respond(outcome)

    async def _accept(self, call: Call) -> Any:
        try:
            result = await self.perform(call)
        except Refusal as refusal:
            self.rejections.append(f"{call.method}: {refusal.description}")
            return refusal
        call.is_accepted = True
        if call.method in self.SENDS:
            self._sent.setdefault(call.chat, []).append(call)
        self.notify(call.chat)
        return result
