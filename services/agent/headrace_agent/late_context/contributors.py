"""One partition's side of `late-context`: who is present, and what they answer.

Any processor can write to that topic, so nothing in it is trusted. A record can only add to a message that
exists, within limits, and what it adds is journalled under a provenance that is set here.
"""

import asyncio
import logging
from time import monotonic

from aiokafka import TopicPartition

from headrace.clock import now_ms
from headrace.errors import Unavailable
from headrace.events import Event
from headrace.events.inputs import MessageReceived
from headrace.events.late_context import (
    MAX_TEXT_CHARS,
    PRESENCE_SECONDS,
    ContextAdded,
    ContextContributed,
    ContributorAnnounced,
    capped,
)
from headrace.kafka.log import Log
from headrace.kafka.records import SCHEMA_HEADER, Fetched, header
from headrace.paths import is_within
from headrace.retry import persist
from headrace.rights import processor_provenance
from headrace_agent.core.late_context import room_chars, unseen_at
from headrace_agent.core.work import Think
from headrace_agent.journal.lease import Lease
from headrace_agent.runner import Runner
from headrace_agent.sessions import Sessions

MAX_CONTRIBUTORS = 64
MAX_RECORD_BYTES = 128 * 2**10
MAX_RECORDS_PER_POLL = 50
FETCH_WAIT_MS = 5000
# A new owner reads this far back, for answers that came while the partition had none.
REWIND_MS = 60_000
COMPLAINT_INTERVAL_SECONDS = 10

logger = logging.getLogger(__name__)


class Contributors:
    def __init__(self, log: Log, lease: Lease, sessions: Sessions) -> None:
        self._log, self._lease, self._sessions = log, lease, sessions
        self._present: dict[str, tuple[float, tuple[str, ...]]] = {}
        self._next_offset: int | None = None
        self._quiet_until = 0.0
        sessions.on_message = self._open_window

    async def run(self) -> None:
        """With a connection of its own, so that no backlog in the inbox delays it."""
        await persist(self._follow)

    def _open_window(self, runner: Runner, offset: int) -> None:
        if self._present:
            self._forget_the_silent()
            names = [
                name for name, (_, prefixes) in self._present.items() if is_within(runner.path, prefixes)
            ]
            if names and (milliseconds := runner.rules.limits.late_context_ms):
                runner.windows.open(offset, names, milliseconds)

    def _forget_the_silent(self) -> None:
        now = monotonic()
        self._present = {name: entry for name, entry in self._present.items() if entry[0] > now}

    async def _follow(self) -> None:
        place = TopicPartition(self._log.topics.late_context, self._lease.partition)
        options = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": FETCH_WAIT_MS}
        async with self._log.reader.consumer(place, **options) as consumer:
            end = (await consumer.end_offsets([place]))[place]
            if self._next_offset is None:
                recent = (await consumer.offsets_for_times({place: now_ms() - REWIND_MS}))[place]
                self._next_offset = recent.offset if recent else end
            consumer.seek(place, self._next_offset)
            while True:
                fetched = await consumer.getmany(timeout_ms=FETCH_WAIT_MS, max_records=MAX_RECORDS_PER_POLL)
                for record in fetched.get(place, ()):
                    await self._take(record, is_backlog=record.offset < end)
                    self._next_offset = record.offset + 1
                await asyncio.sleep(0)  # a flood must not keep sessions from their work

    async def _take(self, record: Fetched, *, is_backlog: bool) -> None:
        try:
            if len(record.value or b"") > MAX_RECORD_BYTES:
                raise ValueError(f"it is over {MAX_RECORD_BYTES} bytes")
            event = self._log.codec.decode(record.value, header(record, SCHEMA_HEADER))
            match event.payload:
                case ContributorAnnounced() as contributor:
                    if not is_backlog or now_ms() - record.timestamp < PRESENCE_SECONDS * 1000:
                        self._note_presence(contributor)
                case ContextContributed() as answer:
                    await self._take_answer(event, answer)
                case _:
                    raise ValueError(f"{event.payload.TYPE} does not belong there")
        except Unavailable:
            raise
        except Exception as error:
            if monotonic() >= self._quiet_until:
                self._quiet_until = monotonic() + COMPLAINT_INTERVAL_SECONDS
                logger.warning(
                    "ignoring %s[%d] at %d: %s", record.topic, record.partition, record.offset, error
                )

    def _note_presence(self, contributor: ContributorAnnounced) -> None:
        self._present.pop(contributor.name, None)
        self._forget_the_silent()
        if len(self._present) >= MAX_CONTRIBUTORS:
            raise ValueError(f"{MAX_CONTRIBUTORS} contributors are present already")
        if contributor.prefixes:
            self._present[contributor.name] = monotonic() + PRESENCE_SECONDS, contributor.prefixes

    async def _take_answer(self, event: Event, answer: ContextContributed) -> None:
        path, offset = event.path, event.cause or 0
        if self._log.topics.partition_of(path) != self._lease.partition:
            raise ValueError("it is on the wrong partition; partition by murmur2 of the path")
        if answer.verdict != "pass" and await self._is_message(path, event.incarnation, offset):
            self._journal(await self._sessions.runner(path), event, answer)
        if (runner := self._sessions.runners.get(path)) and runner.incarnation == event.incarnation:
            runner.windows.answered(offset, answer.name)

    async def _is_message(self, path: str, incarnation: int | None, offset: int) -> bool:
        if incarnation is None or offset < 1:
            raise ValueError("an answer needs its message's `incarnation`, and its offset as `cause`")
        runner = self._sessions.runners.get(path)
        if runner and (unseen := unseen_at(runner.session, offset)):
            return unseen.is_from_person
        rows = self._lease.store.rows(path, incarnation, offset - 1, 1)
        return bool(rows) and isinstance((await self._lease.read(rows[0])).payload, MessageReceived)

    def _journal(self, runner: Runner, event: Event, answer: ContextContributed) -> None:
        offset = event.cause or 0
        key = f"context#{offset}#{answer.name}"
        room = room_chars(runner.session, offset, answer.verdict)
        if runner.incarnation != event.incarnation or not room or self._sessions.has_key(runner.path, key):
            return
        was_asked = any(
            isinstance(step, Think) and step.cause >= offset and not runner.windows.hold(task)
            for step, task in runner.running.items()
        )
        added = ContextAdded(
            **vars(capped(answer, min(room, MAX_TEXT_CHARS))),
            is_late=was_asked or not unseen_at(runner.session, offset),
        )
        journalled = Event(
            path=runner.path,
            time=runner.clock(),
            idempotency_key=key,
            cause=offset,
            provenance=processor_provenance(answer.name),
            payload=added,
        )
        runner.receive(journalled, None)
