"""How a session's tool finds the call that it is serving."""

from contextvars import ContextVar
from dataclasses import dataclass

from headrace.events import Payload
from headrace_agent.core.state import Session, Turn
from headrace_agent.core.transitions import current_turn
from headrace_agent.core.work import RunTool
from headrace_agent.runner import Runner


@dataclass(frozen=True, slots=True)
class Caller:
    runner: Runner
    step: RunTool

    @property
    def session(self) -> Session:
        return self.runner.session

    @property
    def turn(self) -> Turn:
        return current_turn(self.session)

    @property
    def key(self) -> str:
        """The same on every attempt at this call, and on no other call."""
        return f"{self.runner.path}#{self.runner.incarnation}#{self.step.cause}#{self.step.index}"

    def append(self, payload: Payload) -> None:
        """Journal the call's effect, unless an earlier attempt did."""
        if not self.runner.journal.has_key(self.runner.path, self.key):
            self.runner.append(payload, self.step.cause, self.key)


CALLER: ContextVar[Caller] = ContextVar("caller")
