"""Compares each journal partition with its inbox, replies and dead letters.

The journal is read first. Whatever it says was handled or published is then surely in the other
topics, and anything beyond that is work in progress, so a live deployment raises no false alarm.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from headrace.audit.deliveries import Deliveries
from headrace.audit.journal import Journal
from headrace.audit.report import Report, Violation
from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.codec import Undecodable
from headrace.events.delivery import POSITION_HEADER, Receipt
from headrace.events.plumbing import RecordRejected
from headrace.kafka.large import is_part
from headrace.kafka.log import Log
from headrace.kafka.records import Fetched, header
from headrace.kafka.topics import MIN_QUEUE_RETENTION_MS


async def audit(log: Log, has_chat: Callable[[str], bool], *, settled: bool = False) -> Report:
    """With `settled`, work in progress is a violation too."""
    report = Report()
    for partition in range(log.topics.partitions):
        await _Partition(log, partition, report, settled).check(has_chat)
    return report


class _Partition:
    def __init__(self, log: Log, number: int, report: Report, settled: bool) -> None:
        self._log, self._number, self._report, self._settled = log, number, report, settled
        self._journal = Journal(log, number, report)
        # An older record's counterpart in another topic may have expired.
        self._horizon = now_ms() - MIN_QUEUE_RETENTION_MS
        self._deliveries = Deliveries(self._journal, report, self._horizon)

    async def check(self, has_chat: Callable[[str], bool]) -> None:
        topics = self._log.topics
        await self._journal.read_on()
        # Compaction may have overtaken the first read, and then the erasure that explains it is here.
        await self._journal.read_on()
        self._check_histories()
        rejected = await self._rejected()
        async for record, event in self._events(topics.replies):
            position = header(record, POSITION_HEADER)
            if event and position.isdecimal() and (topics.replies, record.offset) not in rejected:
                self._deliveries.published(event, int(position), self._locate(record))
            elif position.isdecimal():
                self._deliveries.given_up(int(position))
        await self._check_inbox(rejected)
        self._deliveries.check(has_chat, settled=self._settled)

    def _check_histories(self) -> None:
        counts, locate = self._report.counts, self._journal.locate
        for path, history in self._journal.histories.items():
            counts.sessions += history.last > 0
            counts.events += history.last
            for place, (guarantee, detail) in history.findings:
                self._report.add(Violation(guarantee, path, place.offset, detail, locate(place.position)))
            if history.is_being_copied or (history.owes_work and not self._settled):
                counts.turns_in_progress += bool(history.unanswered)
                continue
            for place in history.unanswered.values():
                detail = "no ending answers this input" + (
                    "" if history.owes_work else ", and no work is due"
                )
                self._report.add(Violation("G5", path, place.offset, detail, locate(place.position)))

    async def _rejected(self) -> set[tuple[str, int]]:
        rejected = {
            (event.payload.topic, event.payload.offset)
            async for _, event in self._events(self._log.topics.dead_letters)
            if event and isinstance(event.payload, RecordRejected)
        }
        self._report.counts.dead_letters += len(rejected)
        return rejected

    async def _check_inbox(self, rejected: set[tuple[str, int]]) -> None:
        journal, counts = self._journal, self._report.counts
        seen: set[tuple[str, str | None]] = set()
        async for record, event in self._events(self._log.topics.inbox):
            counts.inputs += 1
            path = event.path if event else (record.key or b"").decode(errors="replace")
            key = event.idempotency_key if event else None
            if event and isinstance(event.payload, Receipt):
                self._deliveries.receipted(event.payload, self._locate(record))
            # A copy is no accepted input: its fork or import answers only once the journal has it.
            if (record.topic, record.offset) in rejected or (event and event.transfer):
                continue
            history = journal.histories.get(path)
            if record.offset in journal.sources:
                pass
            elif record.offset > journal.watermark and not self._settled:
                counts.inputs_in_progress += 1
            elif key and ((path, key) in seen or (history and key in history.keys)):
                counts.repeated_inputs += 1
            elif record.timestamp > self._horizon and not (event and self._was_erased(event, record)):
                detail = f"the input with key {key!r} is neither in the journal nor a dead letter"
                self._report.add(Violation("G1", path, None, detail, self._locate(record)))
            seen.add((path, key))

    def _was_erased(self, event: Event, record: Fetched) -> bool:
        history = self._journal.histories.get(event.path)
        is_for_another = event.incarnation not in (None, history.incarnation if history else 0)
        return is_for_another or (history is not None and record.offset < history.erased_by)

    async def _events(self, topic: str) -> AsyncIterator[tuple[Fetched, Event | None]]:
        async for batch in self._log.reader.read(topic, self._number):
            for record in batch:
                if not is_part(record):
                    event = None
                    with suppress(Undecodable):
                        event = await self._log.decode(record)
                    yield record, event

    def _locate(self, record: Fetched) -> str:
        return f"{record.topic}[{self._number}]@{record.offset}"
