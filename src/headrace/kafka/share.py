"""One partition, for as long as this member of a consumer group holds it.

1. Records are handed out in order, and may be finished in any order.
2. The committed offset never passes a record that is not finished.
3. Fetching pauses while too much is in hand.
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from aiokafka import ConsumerRecord

from headrace.events import Event
from headrace.events.codec import FromNewerRelease, Undecodable
from headrace.kafka import large
from headrace.kafka.log import Log
from headrace.retry import persist

MAX_RECORDS_IN_HAND = 5000
MAX_BYTES_IN_HAND = 32 * 2**20

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Unfinished:
    note: str
    size: int | None
    """None once the record is shelved."""


class Share:
    def __init__(self, log: Log, topic: str, partition: int, set_paused: Callable[[bool], None]) -> None:
        self._log, self._set_paused = log, set_paused
        self.topic, self.partition = topic, partition
        self.start = 0
        """The offset at which this member took over."""
        self.note = ""
        """Committed beside the offset, as it stood when the record at that offset was handed out.

        So the next holder starts with what was known about all the records that it won't see.
        """
        self.problem: str | None = None
        self.revoked = asyncio.Event()
        self._fetched: deque[ConsumerRecord] = deque()
        self._arrived = asyncio.Event()
        self._unfinished: dict[int, _Unfinished] = {}
        self._next_offset = 0
        self._records_in_hand = self._bytes_in_hand = 0
        self._is_paused = False

    async def records(self) -> AsyncIterator[ConsumerRecord]:
        """Each record, until the partition is revoked. The caller must `finish` every one."""
        while not self.revoked.is_set():
            if not self._fetched:
                self._arrived.clear()
                await self._arrived.wait()
                continue
            record = self._fetched.popleft()
            self._unfinished[record.offset] = _Unfinished(self.note, _size(record))
            self._next_offset = record.offset + 1
            if large.is_part(record):
                self.finish(record.offset)
            else:
                yield record

    async def events(self) -> AsyncIterator[tuple[ConsumerRecord, Event]]:
        """Like `records`, less those that can't be decoded."""
        async for record in self.records():
            if event := await self.decode(record):
                yield record, event

    async def decode(self, record: ConsumerRecord) -> Event | None:
        """None if the record became a dead letter, or was left for a newer release."""
        try:
            return await persist(partial(self._log.decode, record))
        except Undecodable as error:
            await self.reject(record, str(error))
        except FromNewerRelease as error:
            self.problem = f"{self.topic}[{self.partition}] is waiting: {error}"
            logger.error("%s", self.problem)
            await self.revoked.wait()
        return None

    async def reject(self, record: ConsumerRecord, reason: str) -> None:
        await persist(partial(self._log.reject, record, reason))
        self.finish(record.offset)

    def finish(self, offset: int) -> None:
        self.shelve(offset)
        del self._unfinished[offset]

    def shelve(self, offset: int) -> None:
        """Stop counting a record as in hand. The caller keeps only its offset, for `fetch_again`."""
        entry = self._unfinished[offset]
        if entry.size is not None:
            self._count(-1, -entry.size)
            entry.size = None

    async def fetch_again(self, offset: int) -> ConsumerRecord | None:
        """None if the record has expired meanwhile, which finishes it."""

        async def read() -> list[ConsumerRecord]:
            batches = self._log.reader.read(self.topic, self.partition, offset, offset + 1)
            return [record async for batch in batches for record in batch]

        for record in await persist(read):
            return record
        self.finish(offset)
        return None

    async def sleep(self, seconds: float) -> None:
        """Wake early if the partition is revoked."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.revoked.wait()

    def begin(self, position: int, note: str) -> None:
        """`position` is the client's, which has passed whatever it has fetched already."""
        self.start = self._next_offset = self._fetched[0].offset if self._fetched else position
        self.note = note

    def feed(self, records: list[ConsumerRecord]) -> None:
        self._fetched.extend(records)
        self._count(len(records), sum(map(_size, records)))
        self._arrived.set()

    def revoke(self) -> None:
        self.revoked.set()
        self._arrived.set()

    def progress(self) -> tuple[int, str]:
        """The offset and note to commit."""
        for offset, entry in self._unfinished.items():
            return offset, entry.note
        return self._next_offset, self.note

    def _count(self, records: int, size: int) -> None:
        self._records_in_hand += records
        self._bytes_in_hand += size
        is_full = self._records_in_hand > MAX_RECORDS_IN_HAND or self._bytes_in_hand > MAX_BYTES_IN_HAND
        if is_full != self._is_paused and not self.revoked.is_set():
            self._is_paused = is_full
            self._set_paused(is_full)


def _size(record: ConsumerRecord) -> int:
    return len(record.value or b"")
