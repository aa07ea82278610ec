"""The sessions of one leased partition. Only active ones are in memory."""

import asyncio
import sqlite3
from collections.abc import Callable

from headrace.clock import now_ms
from headrace.deployed.registry import Deployments
from headrace.errors import HeadraceError, Unavailable
from headrace.events import Event
from headrace.events.codec import Codec, FromNewerRelease
from headrace.events.inputs import MessageReceived, SessionErased
from headrace.events.memory import CheckInReported
from headrace.events.plumbing import PromptStored
from headrace.rights import is_from_processor
from headrace_agent.core import check_ins, copies, schedules
from headrace_agent.core.breaker import is_reaction
from headrace_agent.core.outgoing import outgoing
from headrace_agent.core.owed import is_past_parking
from headrace_agent.core.rules import Rules
from headrace_agent.core.state import Session
from headrace_agent.journal.lease import Lease
from headrace_agent.journal.loading import load_session, snapshot_if_worthwhile
from headrace_agent.observability import metrics
from headrace_agent.observability.narration import narrate
from headrace_agent.reads.feed import Feed
from headrace_agent.runner import Performer, Runner

LINGER_SECONDS = 0.005
# Long enough for a reply's receipt to find its session still loaded.
IDLE_MS = 2000


class Refused(HeadraceError):
    """The input belongs in `dead-letters`."""


class Sessions:
    """Also the `Journal` that its runners write to."""

    def __init__(
        self, lease: Lease, codec: Codec, feed: Feed, performer: Performer, rules_of: Callable[[str], Rules]
    ) -> None:
        self._lease, self._store = lease, lease.store
        self._performer, self._rules_of = performer, rules_of
        self.encode = codec.encode
        self.keep_prompt = lease.keep_prompt
        self.committed = lease.lane.written
        self.cleared_to_act = lease.cleared_to_act
        self.show_token = feed.token
        self.on_message: Callable[[Runner, int], None] = lambda *_: None
        self.on_stuck: Callable[[str], None] = lambda _: None
        self.runners: dict[str, Runner] = {}
        self._snapshot_offsets: dict[str, int] = {}
        self._lingering: asyncio.TimerHandle | None = None
        self.is_draining = False
        self.trace: Callable[[Event], None] | None = None

    def append(self, event: Event, encoded: tuple[bytes, str], source: int | None, due: int | None) -> None:
        self._lease.append(
            event, encoded, source, due, relay=bool(outgoing(event)) or Deployments.concern(event)
        )
        if event.origin:  # it was counted where it happened
            return
        runner = self.runners.get(event.path)
        metrics.count(event, runner.session.last_turn_ms if runner else 0, is_input=source is not None)
        narrate(event)
        if self.trace:
            self.trace(event)

    def send(self, *, may_linger: bool) -> None:
        if not may_linger:
            self._lease.lane.send()
        elif not self._lingering:
            self._lingering = asyncio.get_running_loop().call_later(LINGER_SECONDS, self._stop_lingering)

    def is_closed(self) -> bool:
        return self._lease.lane.failure is not None

    def _stop_lingering(self) -> None:
        self._lingering = None
        self._lease.lane.send()

    async def take(self, event: Event, source: int | None) -> None:
        """Journal an input, unless its session has had it, or was erased since it was sent (G1)."""
        path, key = event.path, event.idempotency_key or ""
        if event.transfer:
            await self._take_copy(event, source)
            return
        if self.has_key(path, key):
            return
        if isinstance(event.payload, SessionErased):
            await self._erase(event, source)
            return
        if event.incarnation is None or event.incarnation == self._incarnation(path):
            runner = await self.runner(path)
            if runner.session.transfer:
                raise Refused(f"{path} was still being forked or imported")
            if runner.session.echoes.is_paused and (is_reaction(event) or is_from_processor(event)):
                raise Refused(f"{path} is paused, because its events were feeding themselves")
            if schedules.is_over_limit(runner.session, event.payload):
                raise Refused(f"{path} has {schedules.MAX_SCHEDULES} schedules already")
            is_report = isinstance(event.payload, CheckInReported)
            if is_report and check_ins.is_misaddressed(runner.session, runner.rules):
                raise Refused(f"{path} is no longer the owner's chat")
            offset = runner.session.offset + 1
            runner.receive(event, source)
            if isinstance(event.payload, MessageReceived):
                self.on_message(runner, offset)

    async def _take_copy(self, event: Event, source: int | None) -> None:
        if isinstance(event.payload, PromptStored):
            self.keep_prompt(event.idempotency_key or "", event.payload)
            return
        runner = await self.runner(event.path)
        if copies.is_next(runner.session, event) and (event.incarnation or 0) >= runner.incarnation:
            runner.incarnation = event.incarnation or 0
            runner.receive(event, source)

    def has_key(self, path: str, key: str) -> bool:
        runner = self.runners.get(path)
        return bool(runner and key in runner.keys) or self._store.row_with_key(path, key) is not None

    async def runner(self, path: str) -> Runner:
        runner = self.runners.get(path)
        if runner and runner.fault:
            await self.committed()
            self._forget(runner)
        while path not in self.runners:
            head = self._store.head(path)
            session, snapshot_offset = await load_session(self._lease, head) if head else (Session(), 0)
            # Loading may pause, and meanwhile another task may load or erase the session.
            if path not in self.runners and head == self._store.head(path):
                self._snapshot_offsets[path] = snapshot_offset
                runner = self._start(path, head.incarnation if head else 0, session)
                # A step that follows a wait begins without an event, so a due time that has passed counts.
                runner.resume(was_at_work=head is not None and head.due is not None and head.due <= now_ms())
        return self.runners[path]

    async def unload_idle(self) -> list[str]:
        """Returns the sessions that broke in mid-turn, which nothing else would wake (G5)."""
        broken = []
        before = now_ms() - IDLE_MS
        idle = [
            runner for runner in self.runners.values() if runner.active_at < before and not runner.running
        ]
        if idle:
            await self.committed()
        for runner in idle:
            if runner.active_at < before and not runner.running and self.runners.get(runner.path) is runner:
                if not runner.fault:
                    offset = self._snapshot_offsets.get(runner.path, 0)
                    snapshot_if_worthwhile(self._store, runner.path, runner.session, offset)
                elif (head := self._store.head(runner.path)) and head.due == 0:
                    # Each try journals a resumption, and the core ends a turn that has too many.
                    if runner.has_written and not is_past_parking(runner.session):
                        broken.append(runner.path)
                    elif not isinstance(runner.fault, Unavailable):
                        self.on_stuck(runner.path)
                self._forget(runner)
        return broken

    def drain(self) -> None:
        self.is_draining = True
        for runner in self.runners.values():
            runner.drain()

    def stop(self) -> None:
        for runner in self.runners.values():
            runner.stop()

    def _incarnation(self, path: str) -> int:
        known = self.runners.get(path) or self._store.head(path)
        return known.incarnation if known else 0

    async def _erase(self, request: Event, source: int | None) -> None:
        path = request.path
        try:
            session = (await self.runner(path)).session
        except (Unavailable, FromNewerRelease, sqlite3.Error):
            raise
        except Exception:  # a session that is too broken to load can still be erased
            session = Session()
        incarnation = self._incarnation(path) + 1
        erasure = SessionErased(children=session.children_started, had_task=session.task is not None)
        marker = request.model_copy(update={"incarnation": incarnation, "offset": 0, "payload": erasure})
        self.append(marker, self.encode(marker), source, None)
        self.send(may_linger=False)
        if old := self.runners.get(path):
            self._forget(old)
        self._start(path, incarnation, Session()).keys.add(marker.idempotency_key or "")

    def _start(self, path: str, incarnation: int, session: Session) -> Runner:
        runner = Runner(
            path,
            incarnation,
            session,
            journal=self,
            performer=self._performer,
            rules_of=self._rules_of,
            clock=now_ms,
        )
        runner.is_draining = self.is_draining
        self.runners[path] = runner
        return runner

    def _forget(self, runner: Runner) -> None:
        runner.stop()
        if self.runners.get(runner.path) is runner:
            del self.runners[runner.path]
            self._snapshot_offsets.pop(runner.path, None)
