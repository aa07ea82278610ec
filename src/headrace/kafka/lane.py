"""An ordered queue of writes to one partition.

1. Records reach the log in the order of `add`, which never waits.
2. One batch is in flight at a time, and whatever arrives meanwhile shares the next.
3. After a failure nothing more is written, so the log always holds a prefix of what was added.
"""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable
from itertools import takewhile

from headrace.events.codec import Codec
from headrace.kafka import large
from headrace.kafka.producer import Producer
from headrace.kafka.records import Record

OnWritten = Callable[[int, list[Record]], Awaitable[None]]
"""Gets each batch with its first offset, before anyone waiting for it. Raising breaks the lane."""


class Lane:
    def __init__(
        self,
        producer: Producer,
        codec: Codec,
        topic: str,
        partition: int,
        *,
        parts_topic: str | None = None,
        on_written: OnWritten | None = None,
    ) -> None:
        self._producer, self._codec = producer, codec
        self._topic, self._partition = topic, partition
        self._parts_topic = parts_topic or topic
        self._on_written = on_written
        self._queue: deque[Record] = deque()
        self._waiters: deque[tuple[int, asyncio.Future[int]]] = deque()
        self._writer: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._last_offset = -1
        self._attempted_at = 0.0
        self.confirmed_at = -math.inf
        """When the latest batch that succeeded set out, on the loop's clock."""
        self.added = 0
        self.done = 0
        self.queued_bytes = 0
        self.failure: Exception | None = None
        self.broken: asyncio.Future[Exception] = self._loop.create_future()

    def add(self, record: Record) -> None:
        """Queue a record. It leaves with the next `send` or `written`."""
        if self.failure:
            raise self.failure
        self._queue.append(record)
        self.added += 1
        self.queued_bytes += _size(record)

    def send(self) -> None:
        if self._queue and not self._writer:
            self._attempted_at = self._loop.time()
            self._writer = self._loop.create_task(self._write_all())

    def written(self) -> asyncio.Future[int]:
        """The offset of the last record added so far, once it is in the log. Safe to cancel."""
        future: asyncio.Future[int] = self._loop.create_future()
        if self.failure:
            future.set_exception(self.failure)
        elif self.done == self.added:
            future.set_result(self._last_offset)
        else:
            self._waiters.append((self.added, future))
            self.send()
        return future

    @property
    def stalled_seconds(self) -> float:
        """How long the batch in flight has been waiting for the broker."""
        return self._loop.time() - self._attempted_at if self._writer else 0

    def close(self, failure: Exception) -> None:
        self.failure = self.failure or failure
        self._queue.clear()
        if not self.broken.done():
            self.broken.set_result(self.failure)
        # The batch in flight is left alone: cancelling it would not call it back from the broker.
        while self._waiters:
            _, future = self._waiters.popleft()
            if not future.done():
                future.set_exception(self.failure)

    async def _write_all(self) -> None:
        try:
            while self._queue:
                await self._write_batch()
                self._attempted_at = self._loop.time()
        except Exception as error:
            self.close(error)
        finally:
            self._writer = None

    async def _write_batch(self) -> None:
        stand_in = None
        if not _fits(first := self._queue[0]):
            stand_in = await large.split(
                self._producer, self._codec, first, self._parts_topic, self._partition
            )
        with self._producer.rounds.joined() as has_begun:
            await has_begun.wait()
            if self.failure:
                return
            candidates = [stand_in] if stand_in else list(takewhile(_fits, self._queue))
            first_offset, count = await self._producer.write(self._topic, self._partition, candidates)
        if self._on_written and not self.failure:
            await self._on_written(first_offset, candidates[:count])
        if self.failure:
            return
        for _ in range(count):
            self.queued_bytes -= _size(self._queue.popleft())
        self.done += count
        self.confirmed_at = self._attempted_at
        self._last_offset = first_offset + count - 1
        while self._waiters and self._waiters[0][0] <= self.done:
            place, future = self._waiters.popleft()
            if not future.done():
                future.set_result(self._last_offset - (self.done - place))


def _fits(record: Record) -> bool:
    return _size(record) <= large.MAX_VALUE_BYTES


def _size(record: Record) -> int:
    return len(record.value or b"")
