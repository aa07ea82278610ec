"""The agent loop, as a function of state.

A crash may cut the journal after any event, and `owed` goes on from there. An `Append` comes
alone: the runner journals it and asks again.
"""

from headrace_agent.core import endings
from headrace_agent.core.calls import owed_for_calls
from headrace_agent.core.commands import owed_for_commands
from headrace_agent.core.rules import Rules
from headrace_agent.core.state import Session, Turn
from headrace_agent.core.thinking import owed_for_model
from headrace_agent.core.work import Wait, Work

MAX_UNKNOWN_OUTCOMES = 3
MAX_RESUMPTIONS = 12

_PARKED = (
    "Sorry, I stopped: my worker kept going down during this request. Check what it did, then ask again."
)


def owed(session: Session, now: int, rules: Rules) -> list[Work]:
    turn = session.turn
    if turn and turn.answer is not None:
        return [endings.complete(turn, turn.answer)]
    if session.commands and (work := owed_for_commands(session, now, rules)):
        return [work]
    return _owed_for_turn(session, turn, now, rules) if turn else []


def due_at(work: list[Work]) -> int | None:
    """When a worker must next look at the session: 0 for at once, None for never."""
    return min((item.until if isinstance(item, Wait) else 0 for item in work), default=None)


def _owed_for_turn(session: Session, turn: Turn, now: int, rules: Rules) -> list[Work]:
    if turn.unknown_outcomes >= MAX_UNKNOWN_OUTCOMES or turn.resumptions >= MAX_RESUMPTIONS:
        return [endings.fail(session, turn, _PARKED)]
    if session.steering == "interrupt" and session.unseen and (interrupted := endings.interrupt_call(turn)):
        return [interrupted]
    if turn.calls:
        return owed_for_calls(session, turn, now, rules)
    return owed_for_model(session, turn, now, rules)
