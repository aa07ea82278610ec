"""One journal partition, read with a fence of the audit's own (G4)."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from headrace.audit.history import History, Place
from headrace.audit.report import Report, Violation
from headrace.events import Event
from headrace.events.codec import Undecodable
from headrace.events.delivery import OfferWithdrawn, ReplyRequested
from headrace.events.memory import CheckInReported
from headrace.events.plumbing import PartitionCheckpointed
from headrace.events.steps import Ending
from headrace.kafka.log import Log
from headrace.kafka.records import Fetched, header
from headrace.paths import parent_of

_EVENT_KEY = re.compile(r"(/[^#]*)#([0-9]{1,18})#([0-9]{1,18})#([0-9]{1,18})")


class _Key(NamedTuple):
    path: str
    incarnation: int
    offset: int
    lease: int


@dataclass(frozen=True, slots=True)
class Spoken:
    """A committed event that has something to tell the user."""

    path: str
    incarnation: int
    offset: int
    written_at: int


class Journal:
    def __init__(self, log: Log, partition: int, report: Report) -> None:
        self._log, self._partition, self._report = log, partition, report
        self._lease = -1
        self.position = -1
        self.watermark = -1
        self.relayed = -1
        self.histories: dict[str, History] = {}
        self.sources: set[int] = set()
        self.spoken: dict[int, Spoken] = {}
        self._counted: set[_Key] = set()

    async def read_on(self) -> None:
        async for batch in self._log.reader.read(
            self._log.topics.journal, self._partition, self.position + 1
        ):
            for record in batch:
                self.position = record.offset
                await self._take(record)

    def is_erased(self, path: str, incarnation: int | None) -> bool:
        history = self.histories.get(path)
        return history is not None and (incarnation or 0) < history.incarnation

    def locate(self, position: int) -> str:
        return f"{self._log.topics.journal}[{self._partition}]@{position}"

    async def _take(self, record: Fetched) -> None:
        name = (record.key or b"").decode(errors="replace")
        if parts := _EVENT_KEY.fullmatch(name):
            await self._take_event(record, _Key(parts[1], *map(int, parts.groups()[1:])))
        elif name.startswith("claim#") and record.value:
            self._lease = record.offset
            self._report.counts.takeovers += 1
        elif name.startswith("checkpoint#") and record.value:
            try:
                checkpoint = (await self._log.decode(record)).payload
            except Undecodable as error:
                self._stray("", None, record, f"a checkpoint can't be read: {error}")
                return
            if isinstance(checkpoint, PartitionCheckpointed):
                self.watermark = max(self.watermark, checkpoint.watermark)
                self.relayed = max(self.relayed, checkpoint.relayed)

    async def _take_event(self, record: Fetched, key: _Key) -> None:
        place = Place(key.offset, record.offset)
        if record.value is None:
            if key in self._counted and not self.is_erased(key.path, key.incarnation):
                self._stray(key.path, key.offset, record, "a tombstone removes an event that was not erased")
        elif key.lease < self._lease:
            self._report.counts.fenced_records += 1
        elif key.lease > self._lease:
            self._stray(
                key.path, key.offset, record, f"written under lease {key.lease}, which nobody claimed"
            )
        elif self._log.topics.partition_of(key.path) != self._partition:
            self._stray(key.path, key.offset, record, "written to a partition that is not the session's")
        elif self.is_erased(key.path, key.incarnation):
            self._stray(key.path, key.offset, record, "written to a history that had been erased")
        else:
            self._counted.add(key)
            await self._count(record, key, place)

    async def _count(self, record: Fetched, key: _Key, place: Place) -> None:
        try:
            event = await self._log.decode(record)
        except Undecodable as error:
            history = self._follow(record, key, place, is_copy=False)
            history.findings.append((place, ("G4", f"the event can't be read: {error}")))
            return
        history = self._follow(record, key, place, is_copy=event.origin is not None)
        if (event.path, event.incarnation or 0, event.offset) != key[:3]:
            history.findings.append((place, ("G4", "the event and its key name different places")))
        history.add(event, place, key.lease)
        if _speaks(event):
            self.spoken[record.offset] = Spoken(key.path, key.incarnation, key.offset, record.timestamp)

    def _follow(self, record: Fetched, key: _Key, place: Place, *, is_copy: bool) -> History:
        """Check what the key and headers say."""
        stated = header(record, "source")
        source = int(stated) if stated.isdecimal() else -1
        history = self.histories.get(key.path)
        is_new = history is None or history.incarnation < key.incarnation
        if history is None or is_new:
            history = self.histories[key.path] = History(
                key.incarnation, history.erased_by if history else -1
            )
        # A later incarnation begins with the marker of the erasure, unless it was imported.
        expected = 0 if is_new and key.incarnation and not is_copy else history.last + 1
        if key.offset != expected:
            history.findings.append((place, ("G4", f"the next offset should have been {expected}")))
        if key.offset == 0:
            history.erased_by = source
        if source in self.sources:
            history.findings.append((place, ("G1", f"inbox record {source} took effect a second time")))
        elif source >= 0:
            self.sources.add(source)
        self.watermark = max(self.watermark, source)
        history.last, history.owes_work = key.offset, bool(header(record, "due"))
        return history

    def _stray(self, path: str, offset: int | None, record: Fetched, detail: str) -> None:
        self._report.add(Violation("G4", path, offset, detail, self.locate(record.offset)))


def _speaks(event: Event) -> bool:
    payload = event.payload
    if isinstance(payload, ReplyRequested):
        has_content = bool(payload.text or payload.files)
    elif isinstance(payload, OfferWithdrawn):
        has_content = True
    elif isinstance(payload, CheckInReported):
        has_content = payload.to == event.path
    else:
        has_content = isinstance(payload, Ending) and bool(payload.text)
    return has_content and not event.origin and not parent_of(event.path)
