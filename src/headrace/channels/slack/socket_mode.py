"""Socket Mode. An envelope is acknowledged once it is stored, and Slack sends the others again (G1)."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import orjson
from aiohttp import ClientWebSocketResponse, WSMsgType
from yarl import URL

from headrace.channels.errors import ChannelError, PermanentError, TransientError
from headrace.channels.http import Http
from headrace.channels.interface import Intake
from headrace.channels.listening import Listener
from headrace.channels.slack.api import WebApi
from headrace.errors import Unavailable

PING_SECONDS = 20
MAX_ENVELOPES_IN_HAND = 256

logger = logging.getLogger(__name__)


class SocketMode:
    def __init__(
        self, http: Http, api: WebApi, intake: Intake, store: Callable[[Any], Awaitable[None]]
    ) -> None:
        self._http, self._api, self._store = http, api, store
        self._listener = Listener("Slack's Socket Mode", intake)
        self._slots = asyncio.Semaphore(MAX_ENVELOPES_IN_HAND)

    async def run(self) -> None:
        while True:
            await self._listener.persist(self._hold_socket)

    async def _hold_socket(self) -> None:
        url = URL((await self._api.ask("apps.connections.open", {}))["url"], encoded=True)
        socket = await self._http.websocket(url, PING_SECONDS)
        async with socket, asyncio.TaskGroup() as handlers:
            reason = await self._read(socket, handlers)
        if reason is None:
            raise TransientError("the socket closed")
        if reason == "link_disabled":
            raise PermanentError("Socket Mode is switched off in the app's settings")

    async def _read(self, socket: ClientWebSocketResponse, handlers: asyncio.TaskGroup) -> str | None:
        """Returns Slack's reason for disconnecting, if it gave one."""
        async for message in socket:
            frame: Any = {}
            if message.type is WSMsgType.TEXT:
                with suppress(orjson.JSONDecodeError):
                    frame = orjson.loads(message.data)
            match frame:
                case {"type": "hello"}:
                    self._listener.heard()
                case {"type": "disconnect"}:
                    return str(frame.get("reason"))
                case {"envelope_id": envelope_id}:
                    await self._slots.acquire()
                    handlers.create_task(self._handle(socket, envelope_id, frame.get("payload")))
        return None

    async def _handle(self, socket: ClientWebSocketResponse, envelope_id: object, payload: Any) -> None:
        try:
            await self._store(payload)
            await socket.send_json({"envelope_id": envelope_id})
        except (ChannelError, Unavailable, ConnectionError) as error:
            logger.warning("leaving a Slack event to be sent again: %s", error)
        finally:
            self._slots.release()
