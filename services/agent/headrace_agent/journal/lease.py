"""A worker's tenure of one journal partition, fenced by log order (G4).

1. A tenure starts with a claim record, whose offset is the lease.
2. The owner's writes land at consecutive offsets. After a gap it reads the gap: a claim there
   means that it is fenced, and anything else was a zombie's.
3. A write is committed once Kafka has it and rule 2 has passed it.
4. That vouches for the lease only briefly, since a frozen worker may get the answer much later.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Self

from headrace.clock import now_ms
from headrace.errors import HeadraceError, Unavailable
from headrace.events import Event, Payload
from headrace.events.codec import current_fingerprint
from headrace.events.plumbing import PartitionCheckpointed, PartitionClaimed, PromptStored, RecordSplit
from headrace.kafka.large import part_key
from headrace.kafka.log import Log
from headrace.kafka.records import SCHEMA_HEADER, Header, Record, record_of
from headrace_agent.journal import layout
from headrace_agent.journal.store import Row, Store

TOMBSTONES_PER_SWEEP = 5000
# A freeze can catch a probe too. With no limit, a slow broker would keep every step from starting.
MAX_PROBES = 3

OnCommitted = Callable[[set[str], list[Row]], None]
"""Gets the paths that have new events, and those of the events that must be relayed."""


class LeaseLost(Unavailable):
    """Another worker owns the partition now, or may."""


class Lease:
    def __init__(self, log: Log, partition: int, store: Store) -> None:
        self._log, self.partition, self.store = log, partition, store
        self.on_committed: OnCommitted = lambda *_: None
        self.number = store.progress.lease
        self.lane = log.journal_lane(partition, self._settle)
        self._header = (layout.LEASE_HEADER, b"%d" % self.number)
        self._prompts: set[str] = set()

    @classmethod
    async def take(cls, log: Log, partition: int, store: Store, worker: str) -> Self:
        """Claim the partition, and bring the store up to the claim."""
        topics = log.topics
        if not await _mirrors_journal(log, partition, store):
            store.reset()
        claim = PartitionClaimed(worker=worker, partitions=topics.partitions)
        record = record_of(log.codec, layout.claim_key(), _bookkeeping(claim))
        claimed_at, _ = await log.producer.write(topics.journal, partition, [record])
        await _catch_up(log, partition, store, claimed_at + 1)
        if store.progress.claim_key != record.key:
            raise LeaseLost(f"the claim on partition {partition} could not be read back")
        if store.progress.partitions != topics.partitions:
            raise HeadraceError(
                f"{topics.journal} had {store.progress.partitions} partitions, not {topics.partitions}. "
                "That would part sessions from their history; the count must never change"
            )
        if store.progress.watermark >= await log.reader.end(topics.inbox, partition):
            raise HeadraceError(
                f"{topics.inbox} is shorter than the journal remembers, so new input would pass for old. "
                "Restore the topics together, or import an export under another HEADRACE_TOPIC_PREFIX"
            )
        return cls(log, partition, store)

    def append(
        self, event: Event, encoded: tuple[bytes, str], source: int | None, due: int | None, relay: bool
    ) -> None:
        value, fingerprint = encoded
        headers: list[Header] = [(SCHEMA_HEADER, fingerprint.encode()), self._header]
        if source is not None:
            headers.append((layout.SOURCE_HEADER, b"%d" % source))
        if due is not None:
            headers.append((layout.DUE_HEADER, b"%d" % due))
        if event.idempotency_key:
            headers.append((layout.KEY_HEADER, event.idempotency_key.encode()))
        if relay:
            headers.append((layout.RELAY_HEADER, b"1"))
        key = layout.event_key(event.path, event.incarnation or 0, event.offset, self.number)
        self.lane.add(Record(key, value, headers))

    def keep_prompt(self, sha256: str, prompt: PromptStored) -> None:
        if sha256 not in self._prompts:
            self._prompts.add(sha256)
            if not self.store.prompt(sha256):
                self._add_bookkeeping(layout.prompt_key(sha256), prompt)

    async def cleared_to_act(self) -> None:
        """Wait until all is committed, and no other worker can have gone on from there (G2)."""
        await self.lane.written()
        for _ in range(MAX_PROBES):
            age_seconds = asyncio.get_running_loop().time() - self.lane.confirmed_at
            if age_seconds <= self._log.cluster.session_timeout_seconds / 2:
                return
            self.lane.add(Record(layout.PROBE, None, [self._header]))
            await self.lane.written()

    async def checkpoint(self, watermark: int, relayed: int, processed: int = -1) -> None:
        # Readers trust even a zombie's checkpoint, so what it states must be committed first.
        await self.lane.written()
        checkpoint = PartitionCheckpointed(watermark=watermark, relayed=relayed, processed=processed)
        self._add_bookkeeping(layout.checkpoint_key(self.number), checkpoint)
        await self.lane.written()

    async def bury(self, doomed: Sequence[tuple[bytes, bytes | None]]) -> None:
        """Tombstone erased and rejected records. Parts go first, while their stand-in still names them."""
        for key, value in doomed:
            stand_in = value and self._log.codec.decode(value, current_fingerprint(RecordSplit)).payload
            if isinstance(stand_in, RecordSplit):
                blobs = self._log.shared_lane(stand_in.topic, self.partition)
                for index in range(len(stand_in.offsets)):
                    blobs.add(Record(part_key(key, stand_in.sha256, index), None))
                await blobs.written()
        for key, _ in doomed:
            self.lane.add(Record(key, None, [self._header]))
        await self.lane.written()
        self.store.scrub()

    async def read(self, row: Row) -> Event:
        return await self._log.whole(self._log.codec.decode(row.value, row.fingerprint), self.partition)

    def close(self) -> None:
        self.lane.close(LeaseLost(f"partition {self.partition} has moved"))

    def _add_bookkeeping(self, key: bytes, payload: Payload) -> None:
        self.lane.add(record_of(self._log.codec, key, _bookkeeping(payload), [self._header]))

    async def _settle(self, first: int, records: list[Record]) -> None:
        progress = self.store.progress
        if first > progress.position + 1:
            await _catch_up(self._log, self.partition, self.store, first)
        if progress.lease != self.number or first <= progress.position or self.lane.failure:
            raise LeaseLost(f"another worker has claimed partition {self.partition}")
        now = now_ms()
        paths = self.store.apply((first + index, now, record) for index, record in enumerate(records))
        to_relay = [
            Row(first + index, 0, dict(record.headers)[SCHEMA_HEADER].decode(), record.value or b"")
            for index, record in enumerate(records)
            if (layout.RELAY_HEADER, b"1") in record.headers
        ]
        self.on_committed(paths, to_relay)


async def _mirrors_journal(log: Log, partition: int, store: Store) -> bool:
    """Whether the store was filled from this topic, and not from an earlier one of the same name."""
    progress = store.progress
    if progress.position < 0:
        return True
    batches = log.reader.read(log.topics.journal, partition, progress.lease, progress.lease + 1)
    return [record.key async for batch in batches for record in batch] == [progress.claim_key]


async def _catch_up(log: Log, partition: int, store: Store, stop: int) -> None:
    async for batch in log.reader.read(log.topics.journal, partition, store.progress.position + 1, stop):
        store.apply((record.offset, record.timestamp, record) for record in batch)
        store.save()
        await asyncio.sleep(0)  # other partitions are serving meanwhile


def _bookkeeping(payload: Payload) -> Event:
    return Event(time=now_ms(), provenance="agent", payload=payload)
