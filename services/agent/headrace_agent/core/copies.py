"""Forks and imports: a copy of another journal, and then an event that closes it.

1. A copy folds as it did where it first happened, and nothing is owed until the closing event.
2. The closing event drops whatever the original will do, or has done since, and must not happen twice.
"""

from headrace.events import Event
from headrace.events.copies import CopyClosed, SessionForked, SessionImported
from headrace.events.inputs import CommandReceived
from headrace.events.steps import Usage
from headrace_agent.core.approvals import undecided
from headrace_agent.core.rules import Rules
from headrace_agent.core.state import Attempts, Call, Command, Session, Spending
from headrace_agent.core.transitions import on

# These count as read-only, because one session's journal keeps them from acting twice. Two journals don't.
_ACT_THROUGH_THE_JOURNAL = ("delegate_task", "schedule_task", "remember")
_NOT_REPEATED = (
    "Not run: this conversation was copied, and the original may have made this call already. "
    "Check before you repeat it."
)


def is_next(session: Session, copy: Event) -> bool:
    """Repeats, and the copies of a rival for the same path, are not."""
    return copy.offset == session.offset + 1 and (not session.offset or session.transfer == copy.transfer)


def refusal(call: Call, rules: Rules) -> str | None:
    if not call.is_inherited:
        return None
    rule = rules.tools.get(name := call.request.name)
    return None if rule and rule.read_only and name not in _ACT_THROUGH_THE_JOURNAL else _NOT_REPEATED


@on(SessionForked)
def _session_forked(session: Session, _: Event, forked: SessionForked) -> None:
    _settle(session, forked)
    session.forked_from = session.forked_from or forked.source
    session.schedules, session.schedule_authors = {}, {}
    session.speaker = None  # a fork is not their chat, so revoking them doesn't end it


@on(SessionImported)
def _session_imported(session: Session, event: Event, imported: SessionImported) -> None:
    if session.task:  # its parent no longer waits for it
        session.commands.append(Command(event.offset, "", CommandReceived(name="stop")))
    _settle(session, imported)


def _settle(session: Session, closing: CopyClosed) -> None:
    # After an import, a person who decides on a call is deciding for the only session that there is.
    still_asked = list(undecided(session).values()) if isinstance(closing, SessionImported) else []
    if turn := session.turn:
        turn.usage = Usage()
        for call in turn.calls:
            if not (call.result or call in still_asked):
                call.is_inherited, call.child, call.approval = True, "", None
    session.children, session.task, session.report = {}, None, None
    session.check_ins = session.visit = None
    session.unreported = session.spent_that_day = Spending()
    session.attempts = Attempts()
