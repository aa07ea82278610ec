"""The `control` topic as a small dictionary that every process follows."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from typing import TypeVar

from aiokafka import TopicPartition

from headrace.clock import now_ms
from headrace.errors import Unavailable
from headrace.events import Event, Payload
from headrace.events.codec import FromNewerRelease, Undecodable
from headrace.kafka.log import WRITE_TIMEOUT_SECONDS, Log
from headrace.kafka.records import SCHEMA_HEADER, Fetched, Record, header, record_of
from headrace.retry import persist

FETCH_WAIT_MS = 2000

logger = logging.getLogger(__name__)
_P = TypeVar("_P", bound=Payload)


class Control:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._entries: dict[str, Payload] = {}
        self._next_offset = 0
        self._changed = asyncio.Event()
        self.watchers: list[Callable[[str, Payload | None], None]] = []
        """Told of each change: the key, and its new value or None."""

    def get(self, key: str, kind: type[_P]) -> _P | None:
        value = self._entries.get(key)
        return value if isinstance(value, kind) else None

    def entries(self, kind: type[_P]) -> Iterator[tuple[str, _P]]:
        return ((key, value) for key, value in list(self._entries.items()) if isinstance(value, kind))

    async def put(self, key: str, value: Payload | None, provenance: str) -> None:
        """Set or delete a key. Returns once this process sees the change."""
        record = Record(key.encode(), None)
        if value is not None:
            event = Event(time=now_ms(), provenance=provenance, payload=value)
            record = record_of(self._log.codec, record.key, event)
        lane = self._log.shared_lane(self._log.topics.control, 0)
        lane.add(record)
        try:
            async with asyncio.timeout(WRITE_TIMEOUT_SECONDS):
                offset = await lane.written()
                while self._next_offset <= offset:
                    await self.changed()
        except TimeoutError:
            raise Unavailable("Kafka did not confirm the write in time; it may be down") from None

    async def changed(self) -> None:
        await self._changed.wait()

    async def catch_up(self) -> None:
        async for batch in self._log.reader.read(self._log.topics.control, 0, self._next_offset):
            for record in batch:
                self._apply(record)

    async def follow(self) -> None:
        await persist(self._follow)

    async def _follow(self) -> None:
        place = TopicPartition(self._log.topics.control, 0)
        options = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": FETCH_WAIT_MS}
        async with self._log.reader.consumer(place, **options) as consumer:
            consumer.seek(place, self._next_offset)
            async for record in consumer:
                self._apply(record)

    def _apply(self, record: Fetched) -> None:
        self._next_offset = record.offset + 1
        key = (record.key or b"").decode(errors="replace")
        if record.value is None:
            self._entries.pop(key, None)
        else:
            try:
                self._entries[key] = self._log.codec.decode(
                    record.value, header(record, SCHEMA_HEADER)
                ).payload
            except (Undecodable, FromNewerRelease) as error:
                logger.warning("ignoring control entry %r: %s", key, error)
        for watcher in self.watchers:
            watcher(key, self._entries.get(key))
        self._changed.set()
        self._changed = asyncio.Event()
