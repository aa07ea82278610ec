"""What has become of each reply, kept in the inbox so that a takeover resends nothing (G6).

One waiting chat holds back the committed offset, so the next holder sees replies that went out long
ago. The note beside that offset says where their receipts begin, and no other part of the inbox is read.
"""

import asyncio
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from headrace.clock import now_ms
from headrace.events import PAYLOADS, Event, catalog
from headrace.events.codec import Undecodable
from headrace.events.delivery import Receipt, ReplyDelayed, ReplyDelivered
from headrace.kafka.log import Log
from headrace.kafka.records import SCHEMA_HEADER, header
from headrace.kafka.share import Share
from headrace.retry import persist

PROVENANCE = "service:reply"

_NOTE = re.compile(r"position=(-?\d+) receipts=(\d+)")


@dataclass(slots=True)
class Progress:
    """How far one reply has got. The counts are of its next part."""

    part: int = 0
    failures: int = 0
    unknown_outcomes: int = 0
    retry_at: int = 0
    is_settled: bool = False

    def apply(self, receipt: Receipt) -> None:
        if receipt.part < self.part:
            return  # from a former holder that woke up late
        if isinstance(receipt, ReplyDelayed):
            self.failures += 1
            self.unknown_outcomes += receipt.outcome_unknown
            self.retry_at = receipt.retry_at
        elif isinstance(receipt, ReplyDelivered) and receipt.part + 1 < receipt.parts:
            self.part, self.failures, self.unknown_outcomes, self.retry_at = receipt.part + 1, 0, 0, 0
        else:
            self.is_settled = True


class Receipts:
    def __init__(self, log: Log, share: Share) -> None:
        self._log, self._share = log, share
        note = _NOTE.fullmatch(share.note)
        self._last_position, self._inherited_start = (int(note[1]), int(note[2])) if note else (-1, 0)
        self._inherited: dict[int, Progress] | None = None
        self._backlog_end = self._inbox_end = 0
        self._is_in_backlog = True

    async def take_over(self) -> None:
        log, share = self._log, self._share
        self._backlog_end, self._inbox_end = await asyncio.gather(
            persist(partial(log.reader.end, share.topic, share.partition)),
            persist(partial(log.reader.end, log.topics.inbox, share.partition)),
        )
        self.advance(share.start - 1, self._last_position)

    def is_repeat(self, position: int) -> bool:
        """After a crash, the agent's relay publishes its latest replies again."""
        return position <= self._last_position

    async def progress_of(self, position: int) -> Progress:
        if not self._is_in_backlog:
            return Progress()
        if self._inherited is None:
            self._inherited = await persist(self._read_inherited)
        return self._inherited.pop(position, None) or Progress()

    def advance(self, offset: int, position: int) -> None:
        """The record at this offset has been taken in hand."""
        self._last_position = max(self._last_position, position)
        self._is_in_backlog = offset + 1 < self._backlog_end
        self._update_note()

    async def store(self, reply: Event, receipt: Receipt, progress: Progress) -> None:
        event = Event(
            path=reply.path,
            incarnation=reply.incarnation,
            time=now_ms(),
            idempotency_key=f"{receipt.TYPE}:{receipt.position}:{receipt.part}:{progress.failures}",
            cause=reply.offset,
            provenance=PROVENANCE,
            payload=receipt,
        )
        offset = await persist(partial(self._log.publish, self._log.topics.inbox, event))
        progress.apply(receipt)
        self._inbox_end = max(self._inbox_end, offset + 1)
        self._update_note()

    def _update_note(self) -> None:
        start = self._inherited_start if self._is_in_backlog else self._inbox_end
        self._share.note = f"position={self._last_position} receipts={start}"

    async def _read_inherited(self) -> dict[int, Progress]:
        log = self._log
        schemas = {
            known.fingerprint for known in catalog.bundled() if issubclass(PAYLOADS[known.type], Receipt)
        }
        found: dict[int, Progress] = defaultdict(Progress)
        async for batch in log.reader.read(log.topics.inbox, self._share.partition, self._inherited_start):
            for record in batch:
                if header(record, SCHEMA_HEADER) in schemas:
                    with suppress(Undecodable):
                        event = await log.decode(record)
                        is_ours = event.provenance == PROVENANCE and not event.origin
                        if is_ours and isinstance(event.payload, Receipt):
                            found[event.payload.position].apply(event.payload)
        return found
