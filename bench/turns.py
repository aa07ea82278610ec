"""The turns that were asked for, and whether each did exactly its work."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from bench.errors import BenchError
from bench.workload import ToolCall

_ANSWER = "I read the notes and they agree with each other so there is nothing more for you to do today"


@dataclass
class Hold:
    """Makes the model keep back its first answer at one step, so that turns stay in mid-flight."""

    step: int
    turns: int = 1
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    released: asyncio.Future[None] = field(default_factory=asyncio.Future)

    def arrive(self) -> None:
        self.turns -= 1
        if not self.turns:
            self.reached.set()


@dataclass(frozen=True)
class Script:
    """What the model does in a turn: these calls, one a step, and then an answer."""

    calls: Sequence[ToolCall] = ()
    model_seconds: float = 0
    hold: Hold | None = None
    repeats_allowed: int = 0
    """How often a crash may make the model call in flight happen again."""
    preface: str = ""
    """What the user says before the numbered question."""


@dataclass(slots=True)
class Turn:
    number: int
    chat: int
    script: Script
    is_first_in_chat: bool
    replied: asyncio.Future[float] = field(default_factory=asyncio.Future)
    """Gives the time at which sendMessage arrived."""
    steps_asked: list[int] = field(default_factory=list)

    @property
    def question(self) -> str:
        return f"{self.script.preface}Please answer question {self.number}"

    @property
    def answer(self) -> str:
        return f"Answer {self.number} is that {_ANSWER}"

    def did_its_steps(self) -> bool:
        expected = list(range(len(self.script.calls) + 1))
        in_order = [step for step, _ in itertools.groupby(self.steps_asked)] == expected
        return in_order and len(self.steps_asked) <= len(expected) + self.script.repeats_allowed


class Ledger:
    def __init__(self) -> None:
        self.turns: dict[int, Turn] = {}
        self._latest: dict[int, Turn] = {}
        self._faults: list[str] = []

    def open(self, script: Script, chat: int | None = None) -> Turn:
        """A turn in the given chat, or in a new one."""
        number = len(self.turns) + 1
        chat = chat or number
        turn = Turn(number, chat, script, is_first_in_chat=chat not in self._latest)
        self.turns[number] = self._latest[chat] = turn
        return turn

    def note_reply(self, chat: int, text: str, arrived_at: float) -> None:
        turn = self._latest.get(chat)
        if turn is None or turn.replied.done():
            self.note_fault(f"chat {chat} got a reply that nobody was waiting for: {text!r}")
            return
        if text != turn.answer:
            self.note_fault(f"turn {turn.number} got the wrong reply: {text!r}")
        elif not turn.did_its_steps():
            self.note_fault(f"turn {turn.number} called the model for steps {turn.steps_asked}")
        turn.replied.set_result(arrived_at)

    def note_fault(self, fault: str) -> None:
        self._faults.append(fault)

    def check(self) -> None:
        if self._faults:
            raise BenchError(f"{self._faults[0]} (faults in all: {len(self._faults)})")
