"""Follows each reply from its journal event, through `replies`, to its receipts (G2, G5, G6)."""

from collections.abc import Callable

from headrace.audit.journal import Journal, Spoken
from headrace.audit.report import Guarantee, Report, Violation
from headrace.events import Event
from headrace.events.delivery import Receipt, ReplyDelivered, ReplyFailed


class Deliveries:
    def __init__(self, journal: Journal, report: Report, horizon: int) -> None:
        self._journal, self._report, self._horizon = journal, report, horizon
        self._published: set[int] = set()
        self._newest_published = -1
        self._next_part: dict[int, int] = {}
        self._ended: set[int] = set()
        self._newest_delivered: dict[str, int] = {}

    def published(self, reply: Event, position: int, record: str) -> None:
        journal = self._journal
        if position in self._published or position > journal.position:
            return
        self._published.add(position)
        is_late, self._newest_published = (
            position < self._newest_published,
            max(position, self._newest_published),
        )
        if journal.is_erased(reply.path, reply.incarnation):
            return
        self._report.counts.replies += 1
        spoken = journal.spoken.get(position)
        if not spoken or (spoken.path, spoken.offset) != (reply.path, reply.offset):
            detail = "a reply was published for an event that is not committed"
            self._report.add(Violation("G2", reply.path, reply.offset, detail, record))
        elif is_late:
            self._flag("G6", spoken, "the reply was published after a later one, so it is dropped", record)

    def given_up(self, position: int) -> None:
        """The reply is a dead letter."""
        self._published.add(position)
        self._ended.add(position)

    def receipted(self, receipt: Receipt, record: str) -> None:
        position, spoken = receipt.position, self._journal.spoken.get(receipt.position)
        if isinstance(receipt, ReplyFailed):
            self._ended.add(position)
        if not (spoken and isinstance(receipt, ReplyDelivered)):
            return
        expected = self._next_part.get(position, 0)
        if receipt.part < expected:
            self._report.counts.repeated_deliveries += 1
            return
        newest = self._newest_delivered.get(spoken.path, -1)
        if position < newest and position not in self._ended:
            self._flag("G6", spoken, "the reply was delivered after a later one", record)
        elif receipt.part > expected:
            self._flag(
                "G6", spoken, f"part {receipt.part + 1} was delivered before part {expected + 1}", record
            )
        self._newest_delivered[spoken.path] = max(position, newest)
        self._next_part[position] = receipt.part + 1
        if receipt.part + 1 >= receipt.parts:
            self._ended.add(position)

    def check(self, has_chat: Callable[[str], bool], *, settled: bool) -> None:
        journal = self._journal
        for position, spoken in journal.spoken.items():
            record = journal.locate(position)
            if position not in self._published:
                if settled or position <= journal.relayed:
                    self._flag("G5", spoken, "what the user was to be told never reached `replies`", record)
                else:
                    self._report.counts.replies_in_progress += 1
            elif position in self._ended:
                continue
            elif position < self._newest_delivered.get(spoken.path, -1):
                self._flag("G6", spoken, "the reply was skipped: a later one has been delivered", record)
            elif has_chat(spoken.path) and settled:
                self._flag("G6", spoken, "the reply was neither delivered nor given up", record)
            elif has_chat(spoken.path):
                self._report.counts.replies_in_progress += 1

    def _flag(self, guarantee: Guarantee, spoken: Spoken, detail: str, record: str) -> None:
        is_erased = self._journal.is_erased(spoken.path, spoken.incarnation)
        if spoken.written_at > self._horizon and not is_erased:
            self._report.add(Violation(guarantee, spoken.path, spoken.offset, detail, record))
