"""Does what a session is owed, and journals how it went.

1. State changes only by folding an event that is being appended, so it always equals a replay (G8).
2. Appending never waits. A step waits for the commit just before it acts on the world (G2).
3. A step's outcome is journalled only while the step is still owed.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import Protocol

from headrace.errors import Unavailable
from headrace.events import Event, Payload
from headrace.events.plumbing import PromptStored
from headrace.events.steps import TurnResumed
from headrace.logs import LoggingAbout, Place
from headrace_agent.core.fold import fold
from headrace_agent.core.owed import due_at, owed
from headrace_agent.core.rules import Rules
from headrace_agent.core.state import Session
from headrace_agent.core.work import Append, RunTool, Step, Wait, Work
from headrace_agent.late_context.window import Windows
from headrace_agent.observability import metrics

logger = logging.getLogger(__name__)


class Journal(Protocol):
    def encode(self, event: Event) -> tuple[bytes, str]: ...
    def append(
        self, event: Event, encoded: tuple[bytes, str], source: int | None, due: int | None
    ) -> None: ...
    def keep_prompt(self, sha256: str, prompt: PromptStored) -> None: ...
    def has_key(self, path: str, key: str) -> bool: ...
    def send(self, *, may_linger: bool) -> None: ...
    def is_closed(self) -> bool: ...
    async def cleared_to_act(self) -> None: ...
    def show_token(self, path: str, after: int, text: str) -> None: ...


class Performer(Protocol):
    async def perform(self, runner: "Runner", step: Step) -> Payload: ...
    def breakdown(self, runner: "Runner", step: Step) -> Payload:
        """The outcome of a step that raised."""


class Runner:
    def __init__(
        self,
        path: str,
        incarnation: int,
        session: Session,
        *,
        journal: Journal,
        performer: Performer,
        rules_of: Callable[[str], Rules],
        clock: Callable[[], int],
    ) -> None:
        self.path, self.incarnation, self.session = path, incarnation, session
        self.journal, self.clock = journal, clock
        self._performer, self._rules_of = performer, rules_of
        self._work: list[Work] = []
        self._timer: asyncio.TimerHandle | None = None
        self.running: dict[Step, asyncio.Task[None]] = {}
        self.keys: set[str] = set()
        """Idempotency keys taken since loading, which the store may not have yet."""
        self.draft: list[str] = []
        """The tokens of the answer that is streaming."""
        self.draft_after = 0
        self.windows = Windows()
        self.active_at = clock()
        self.is_draining = False
        self.is_stopped = False
        self.has_written = False
        self.fault: Exception | None = None

    @property
    def rules(self) -> Rules:
        return self._rules_of(self.session.agent_path)

    @property
    def _place(self) -> Place:
        return {"path": self.path, "offset": self.session.offset}

    def resume(self, *, was_at_work: bool) -> None:
        """Carry on from a loaded state."""
        if was_at_work and self.session.turn:
            self.append(TurnResumed())
        else:
            self._wake()

    def receive(self, event: Event, source: int | None) -> None:
        """Journal an input. Raises, with nothing appended, if the session can't take it."""
        place = {"incarnation": self.incarnation, "offset": self.session.offset + 1}
        self._write(event.model_copy(update=place), source)
        self._advance()

    def append(self, payload: Payload, cause: int | None = None, key: str | None = None) -> None:
        self._write(self._event(payload, cause, key), None)
        self._advance()

    def drain(self) -> None:
        """Start no more steps, and keep only the tools that are running."""
        self.is_draining = True
        for step in [step for step in self.running if not isinstance(step, RunTool)]:
            self.running.pop(step).cancel()

    def stop(self) -> None:
        self.is_stopped = True
        self._work = []
        self._reconcile()

    def _event(self, payload: Payload, cause: int | None, key: str | None = None) -> Event:
        return Event(
            path=self.path,
            incarnation=self.incarnation,
            offset=self.session.offset + 1,
            time=self.clock(),
            idempotency_key=key,
            cause=cause,
            provenance="agent",
            payload=payload,
        )

    def _write(self, event: Event, source: int | None) -> None:
        if self.is_stopped:
            raise self.fault or Unavailable(f"{self.path} has moved or was erased")
        encoded = self.journal.encode(event)
        self.active_at = self.clock()
        try:
            fold(self.session, event)
            self._work = owed(self.session, self.active_at, self.rules)
            self.journal.append(event, encoded, source, due_at(self._work))
        except Exception as error:
            self._break(error)
            raise
        self.has_written = True
        if event.idempotency_key:
            self.keys.add(event.idempotency_key)

    def _wake(self) -> None:
        try:
            self._work = owed(self.session, self.clock(), self.rules)
        except Exception as error:
            self._break(error)
        self._advance()

    def _advance(self) -> None:
        try:
            while self._work and isinstance(first := self._work[0], Append):
                self._write(self._event(first.payload, first.cause), None)
        except Exception as error:
            self._break(error)
        self._reconcile()
        # An answer that calls tools can share its trip to Kafka with their results.
        self.journal.send(may_linger=bool(self._work) and isinstance(self._work[0], RunTool))

    def _break(self, error: Exception) -> None:
        """The state may be ahead of the journal now, so it must not be used again."""
        if not self.is_stopped and not isinstance(error, Unavailable):
            logger.error("the session broke", exc_info=error, extra=self._place)
            metrics.FAULTS.labels("core").inc()
        self.fault = self.fault or error
        self.stop()

    def _reconcile(self) -> None:
        for step in [step for step in self.running if step not in self._work]:
            self.running.pop(step).cancel()
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self.is_draining:
            return
        loop = asyncio.get_running_loop()
        for work in self._work:
            if not isinstance(work, Append | Wait) and work not in self.running:
                self.running[work] = loop.create_task(self._perform(work))
        if waits := [work.until for work in self._work if isinstance(work, Wait)]:
            self._timer = loop.call_later(max(1, min(waits) - self.clock()) / 1000, self._wake)

    async def _perform(self, step: Step) -> None:
        task = asyncio.current_task()
        try:
            with LoggingAbout(self._place):
                outcome = await self._performer.perform(self, step)
            if self.running.get(step) is task:
                self._write(self._event(outcome, step.cause), None)
        except Exception as error:
            if self.running.get(step) is not task:
                return
            if not self.journal.is_closed():  # then the next owner takes the step, and nothing is amiss
                logger.error("%s failed", step, exc_info=error, extra=self._place)
                metrics.FAULTS.labels("step").inc()
            self._work = [Append(self._performer.breakdown(self, step), step.cause)]
        if self.running.get(step) is task:
            del self.running[step]
            self._advance()
