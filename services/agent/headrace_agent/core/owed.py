"""The agent loop, as a function of state.

A crash may cut the journal after any event, and `owed` goes on from there. An `Append` comes
alone: the runner journals it and asks again.
"""

from collections.abc import Iterator

from headrace_agent.core import breaker, budgets, endings
from headrace_agent.core.calls import owed_for_calls
from headrace_agent.core.children import owed_for_children
from headrace_agent.core.commands import owed_for_commands
from headrace_agent.core.late_context import owed_for_block
from headrace_agent.core.memory import owed_for_memory
from headrace_agent.core.offers import owed_withdrawal
from headrace_agent.core.revocations import owed_for_revocations
from headrace_agent.core.rules import Rules
from headrace_agent.core.schedules import owed_for_schedules
from headrace_agent.core.state import Session, Turn
from headrace_agent.core.thinking import owed_for_model
from headrace_agent.core.transitions import joining
from headrace_agent.core.work import Append, Wait, Work

MAX_UNKNOWN_OUTCOMES = 3
MAX_RESUMPTIONS = 12

_PARKED = (
    "Sorry, I stopped: my worker kept going down during this request. Check what it did, then ask again."
)


def owed(session: Session, now: int, rules: Rules) -> list[Work]:
    work: list[Work] = []
    if session.transfer:
        return work
    for item in _everything_owed(session, now, rules):
        if isinstance(item, Append):
            return [item]
        work.append(item)
    return work


def due_at(work: list[Work]) -> int | None:
    """When a worker must next look at the session: 0 for at once, None for never."""
    return min((item.until if isinstance(item, Wait) else 0 for item in work), default=None)


def is_past_parking(session: Session) -> bool:
    """Even the ending of a turn that kept breaking has failed."""
    return session.turn is not None and session.turn.resumptions > MAX_RESUMPTIONS


def _everything_owed(session: Session, now: int, rules: Rules) -> Iterator[Work]:
    """The most urgent first."""
    turn, revoked, speaker = session.turn, rules.revocations, session.speaker
    if revoked and speaker and (end := owed_for_revocations(session, speaker, revoked)):
        yield end
    if turn and turn.answer is not None:
        yield endings.complete(turn, turn.answer)
    if report := budgets.owed_report(session, rules.limits) or breaker.owed_pause(session):
        yield report
    if session.offers and (withdrawal := owed_withdrawal(session)):
        yield withdrawal
    if session.commands and (work := owed_for_commands(session, now, rules)):
        yield work
    elif turn:
        yield from _owed_for_turn(session, turn, now, rules)
    if session.children or session.report:
        yield from owed_for_children(session, now)
    if session.schedules and not session.echoes.is_paused:
        yield from owed_for_schedules(session, now)
    if session.notebook:
        yield from owed_for_memory(session, session.notebook, now, rules)
    if session.check_ins and session.check_ins.report:
        yield Append(session.check_ins.report)


def _owed_for_turn(session: Session, turn: Turn, now: int, rules: Rules) -> list[Work]:
    if turn.unknown_outcomes >= MAX_UNKNOWN_OUTCOMES or turn.resumptions >= MAX_RESUMPTIONS:
        return [endings.fail(session, turn, _PARKED)]
    if turn.block:
        return [owed_for_block(session, turn, *turn.block)]
    if turn.calls:
        is_interrupted = session.steering == "interrupt" and any(m.is_from_person for m in joining(session))
        if is_interrupted and (interruption := endings.interrupt_call(session, turn)):
            return [interruption]
        return owed_for_calls(session, turn, now, rules)
    if refusal := budgets.refusal(session, turn, rules.limits):
        return [endings.fail(session, turn, refusal)]
    return owed_for_model(session, turn, now, rules)
