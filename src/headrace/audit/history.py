"""What must hold within one session's events."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace.audit.report import Guarantee
from headrace.events import Event
from headrace.events.between import TaskDelegated
from headrace.events.inputs import AgentTriggered, CommandReceived, MessageReceived
from headrace.events.schedules import ScheduleFired
from headrace.events.steps import (
    Ending,
    ModelAnswered,
    ToolFailed,
    ToolFinished,
    ToolStarted,
    ToolStep,
    TurnCancelled,
    TurnCompleted,
    TurnFailed,
)

Finding = tuple[Guarantee, str]

# A schedule's firing has no key, and any turn's ending answers it.
_FIRING = ""


class Place(NamedTuple):
    offset: int
    """In the session."""
    position: int
    """In the journal partition."""


@dataclass(slots=True)
class _Call:
    is_finished: bool = False
    started_under: int | None = None
    """The lease, while a run that must not be repeated is open."""


@dataclass(slots=True)
class History:
    """One incarnation of a path."""

    incarnation: int
    erased_by: int = -1
    """The inbox offset of the erasure that began it."""
    last: int = 0
    owes_work: bool = False
    is_being_copied: bool = False
    keys: set[str] = field(default_factory=set)
    unanswered: dict[str, Place] = field(default_factory=dict)
    findings: list[tuple[Place, Finding]] = field(default_factory=list)
    """Kept here, because an erasure further on explains gaps and whatever follows from them."""
    _answer: tuple[int, int | None] | None = None
    """The latest answer's offset and cause."""
    _calls: list[_Call] = field(default_factory=list)

    def add(self, event: Event, place: Place, lease: int) -> None:
        # A fork or an import repeats what another session did, which is judged there.
        self.is_being_copied = event.origin is not None
        findings = [(place, finding) for finding in self._check(event, place, lease)]
        if not self.is_being_copied:
            self.findings += findings

    def _check(self, event: Event, place: Place, lease: int) -> Iterator[Finding]:
        payload, key = event.payload, event.idempotency_key
        if key in self.keys:
            yield "G1", f"the input with key {key!r} took effect a second time"
        elif key:
            self.keys.add(key)
        if key and _calls_for_an_answer(event):
            self.unanswered[key] = place
        elif isinstance(payload, ScheduleFired):
            self.unanswered.setdefault(_FIRING, place)
        elif isinstance(payload, ModelAnswered):
            yield from self._answered(event, payload)
        elif isinstance(payload, ToolStep):
            yield from self._tool_stepped(event, payload, lease)
        elif isinstance(payload, Ending):
            yield from self._ended(payload)

    def _answered(self, event: Event, answer: ModelAnswered) -> Iterator[Finding]:
        if self._answer:
            offset, cause = self._answer
            if not all(call.is_finished for call in self._calls):
                yield "G2", f"the model was called before all calls of answer {offset} had results"
            elif not self._calls and cause == event.cause:
                yield "G2", f"the model was called again for the step that answer {offset} had committed"
        self._answer, self._calls = (event.offset, event.cause), [_Call() for _ in answer.tool_calls]

    def _tool_stepped(self, event: Event, step: ToolStep, lease: int) -> Iterator[Finding]:
        if not (self._answer and self._answer[0] == event.cause and 0 <= step.index < len(self._calls)):
            yield "G2", f"{step.name} ran for no open call of a committed answer"
            return
        call = self._calls[step.index]
        if call.is_finished:
            yield "G2", f"{step.name} ran again after its result was committed"
        elif isinstance(step, ToolStarted):
            if call.started_under is not None:
                yield "G3", f"{step.name} has side effects, and was started twice"
            call.started_under = None if step.is_rerunnable else lease
        elif isinstance(step, ToolFailed):
            call.started_under = None
        elif isinstance(step, ToolFinished):
            if step.outcome == "ok" and call.started_under not in (None, lease):
                yield "G3", f"{step.name} has side effects, and was run again after a takeover"
            call.is_finished = True

    def _ended(self, ending: Ending) -> Iterator[Finding]:
        for key in ending.settles:
            self.unanswered.pop(key, None)
        if isinstance(ending, TurnCompleted | TurnFailed | TurnCancelled):
            self.unanswered.pop(_FIRING, None)
            # The calls of a turn that ran out of steps are never made.
            self._calls = []
        if isinstance(ending, TurnFailed) and not ending.text:
            yield "G5", "the turn failed without a notice"


def _calls_for_an_answer(event: Event) -> bool:
    payload = event.payload
    if isinstance(payload, TaskDelegated):
        return payload.to == (event.origin or event.path)
    return isinstance(payload, MessageReceived | AgentTriggered | CommandReceived)
