"""Reads go to the worker that owns the session's partition. Owners say where they are in `control`."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import aiohttp
import orjson

from headrace.errors import Unavailable
from headrace.events.plumbing import OwnerAnnounced
from headrace.kafka.control import Control
from headrace.kafka.topics import Topics

POLL_SECONDS = 4
"""How long an owner holds a request for something that has not happened yet."""
SILENCE_SECONDS = 6
"""An owner that says nothing for this long may be frozen, so its successor is looked for."""
PATIENCE_SECONDS = 15
"""Long enough for a failover."""
RETRY_PAUSE_SECONDS = 0.1
RELEASE_ANSWER_SECONDS = 1
"""A former owner that is slower to answer is taken for dead or frozen."""

_NO_OWNER = "no agent service is serving this session's partition; it may be starting, or down"


@dataclass
class Cursor:
    """A reader's place in a session: `12`, or `12@1` once the path has been erased once."""

    incarnation: int
    offset: int

    PATTERN = r"^\d{1,18}(@\d{1,18})?$"

    @classmethod
    def parse(cls, text: str, default_incarnation: int) -> Self:
        offset, _, incarnation = text.partition("@")
        return cls(int(incarnation) if incarnation else default_incarnation, int(offset))

    def __str__(self) -> str:
        return f"{self.offset}@{self.incarnation}" if self.incarnation else str(self.offset)

    @staticmethod
    def pinned(text: str) -> str:
        """An id that was sent out names its incarnation, even where it leaves out the 0."""
        return text if "@" in text else f"{text}@0"


async def announce(control: Control, address: OwnerAnnounced) -> None:
    # A key for each lease, so that a zombie's late announcement can't replace its successor's.
    await control.put(f"owner/{address.partition}/{address.lease}", address, "agent")
    for key, other in control.entries(OwnerAnnounced):
        if other.partition == address.partition and other.lease < address.lease:
            await control.put(key, None, "agent")


class Owners:
    def __init__(self, control: Control, topics: Topics) -> None:
        self._control, self._topics = control, topics
        self.patience_seconds: float = PATIENCE_SECONDS

    def with_patience(self, seconds: float) -> Self:
        """Shares this one's connections."""
        patient = copy(self)
        patient.patience_seconds = seconds
        return patient

    async def __aenter__(self) -> Self:
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def ask(self, partition: int, question: str, query: Mapping[str, str | int]) -> tuple[int, bytes]:
        """The owner's status and body. Waits out a failover, and then raises Unavailable."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self.patience_seconds
        while loop.time() < deadline:
            with suppress(aiohttp.ClientError, TimeoutError):
                url, headers = self._address(partition, question)
                async with self._http.get(url, params=query, headers=headers) as response:
                    if response.status == 500:
                        raise Unavailable(f"the session can't be read: {await response.text()}")
                    if response.status not in (401, 404, 421):  # the first two: another process has the port
                        return response.status, await response.read()
            await asyncio.sleep(RETRY_PAUSE_SECONDS)
        raise Unavailable(_NO_OWNER)

    async def ask_about(self, path: str, question: str, **query: str | int) -> tuple[int, bytes]:
        return await self.ask(self._topics.partition_of(path), question, {"path": path, **query})

    async def ask_all(self, question: str, **query: str | int) -> list[Any]:
        """Every partition's list, joined."""
        partitions = range(self._topics.partitions)
        answers = await asyncio.gather(*(self.ask(number, question, query) for number in partitions))
        return [item for _, body in answers for item in orjson.loads(body)]

    async def ask_to_release(self, partition: int) -> None:
        """Wait while its last owner finishes running tools. Only a courtesy: the lease is what fences."""
        with suppress(aiohttp.ClientError, TimeoutError):
            url, headers = self._address(partition, "release")
            async with (
                asyncio.timeout(RELEASE_ANSWER_SECONDS) as limit,
                self._http.get(url, headers=headers, timeout=aiohttp.ClientTimeout()) as response,
            ):
                limit.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS)
                await response.read()

    async def follow(self, path: str, cursor: str) -> AsyncIterator[tuple[str, str]]:
        """Each event as its cursor and JSON, and each token with an empty cursor. Outlasts any failover."""
        while True:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self.connect(path, "follow", after=cursor) as connection:
                    async for message in connection:
                        if message.type is not aiohttp.WSMsgType.BINARY:
                            break
                        place, _, data = message.data.decode().partition(" ")
                        cursor = Cursor.pinned(place) if place else cursor
                        if data:
                            yield place, data
            await asyncio.sleep(RETRY_PAUSE_SECONDS)

    def connect(
        self, path: str, question: str, **query: str
    ) -> AbstractAsyncContextManager[aiohttp.ClientWebSocketResponse]:
        """One try at a WebSocket to the session's owner."""
        url, headers = self._address(self._topics.partition_of(path), question)
        return self._http.ws_connect(
            url, params={"path": path, **query}, headers=headers, heartbeat=SILENCE_SECONDS, max_msg_size=0
        )

    def _address(self, partition: int, question: str) -> tuple[str, dict[str, str]]:
        known = [owner for _, owner in self._control.entries(OwnerAnnounced) if owner.partition == partition]
        if not known:
            raise aiohttp.ClientConnectionError
        owner = max(known, key=lambda owner: owner.lease)
        return f"{owner.url}/{partition}/{question}", {"Authorization": owner.pass_phrase}
