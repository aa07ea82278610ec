"""Listing dead letters, and sending them to their sessions again."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from headrace.clock import now_ms
from headrace.errors import HeadraceError
from headrace.events import Custom, Event
from headrace.events.codec import FromNewerRelease, Undecodable
from headrace.events.delivery import LetterRedriven, ReplyRequested
from headrace.events.inputs import Input
from headrace.events.plumbing import RecordRejected
from headrace.kafka import large
from headrace.kafka.log import Log
from headrace.kafka.records import record_of

MAX_LISTED_RECORDS_PER_PARTITION = 1000


class NotRedrivable(HeadraceError):
    """The letter holds nothing that a session could take."""


@dataclass(frozen=True)
class Letter:
    id: str
    """Its partition and offset in `dead-letters`."""
    time: datetime
    topic: str
    path: str
    reason: str


class DeadLetters:
    def __init__(self, log: Log) -> None:
        self._log, self._topic = log, log.topics.dead_letters

    async def recent(self) -> list[Letter]:
        """Those that have not been redriven, oldest first."""
        by_partition = await asyncio.gather(*map(self._recent_in, range(self._log.topics.partitions)))
        return sorted(
            (letter for letters in by_partition for letter in letters), key=lambda letter: letter.time
        )

    async def redrive(self, partition: int, offset: int) -> str | None:
        """Returns the session's path, or None if there is no such letter. Doing it twice does it once."""
        log = self._log
        if partition >= log.topics.partitions:
            return None
        found = [event.payload async for _, event in self._read(partition, offset, offset + 1)]
        if not found or not isinstance(rejected := found[0], RecordRejected):
            return None
        try:
            event = await log.whole(
                log.codec.decode(rejected.value, rejected.fingerprint), rejected.partition
            )
        except (Undecodable, FromNewerRelease) as error:
            raise NotRedrivable(f"the record still can't be read: {error}") from None
        if not isinstance(event.payload, Input | Custom):
            raise NotRedrivable(f"a session doesn't take {event.type} events")
        # A reply goes through its session again, which journals the new attempt and its receipts.
        key = f"redrive:{rejected.topic}:{rejected.partition}:{rejected.offset}"
        if rejected.topic == log.topics.inbox:
            key = event.idempotency_key or key
        if isinstance(reply := event.payload, ReplyRequested) and rejected.delivered_parts:
            rest = reply.model_copy(update={"first_part": rejected.delivered_parts})
            event = event.model_copy(update={"payload": rest})
        again = {"offset": 0, "time": now_ms(), "idempotency_key": key, "cause": event.offset or event.cause}
        await log.store(log.topics.inbox, event.model_copy(update=again))
        mark = Event(
            path=event.path, time=now_ms(), provenance="owner", payload=LetterRedriven(offset=offset)
        )
        lane = log.shared_lane(self._topic, partition)
        lane.add(record_of(log.codec, event.path.encode(), mark))
        await lane.written()
        return event.path

    async def _recent_in(self, partition: int) -> list[Letter]:
        end = await self._log.reader.end(self._topic, partition)
        letters = {}
        async for offset, event in self._read(partition, max(end - MAX_LISTED_RECORDS_PER_PARTITION, 0), end):
            match event.payload:
                case RecordRejected(topic=topic, key=key, reason=reason):
                    time, path = datetime.fromtimestamp(event.time // 1000, UTC), key.decode(errors="replace")
                    letters[offset] = Letter(f"{partition}-{offset}", time, topic, path, reason)
                case LetterRedriven(offset=redriven):
                    letters.pop(redriven, None)
        return list(letters.values())

    async def _read(self, partition: int, start: int, stop: int) -> AsyncIterator[tuple[int, Event]]:
        async for batch in self._log.reader.read(self._topic, partition, start, stop):
            for record in batch:
                if not large.is_part(record):
                    with suppress(Undecodable, FromNewerRelease):
                        yield record.offset, await self._log.decode(record)
