"""State from events. An event that is only recorded changes nothing but the offset."""

from headrace.events import Event

# Importing a part registers its transitions.
from headrace_agent.core import (  # noqa: F401
    answers,
    approvals,
    breaker,
    budgets,
    calls,
    check_ins,
    children,
    commands,
    context,
    copies,
    endings,
    late_context,
    memory,
    messages,
    offers,
    schedules,
)
from headrace_agent.core.state import Session
from headrace_agent.core.transitions import TRANSITIONS


def fold(session: Session, event: Event) -> None:
    """Apply the session's next event, in place."""
    session.offset = event.offset
    session.transfer = event.transfer if event.origin else None
    if event.origin:
        event = event.model_copy(update={"path": event.origin})
    session.path, session.incarnation = event.path, event.incarnation or 0
    breaker.count(session, event)
    for transition in TRANSITIONS.get(type(event.payload), ()):
        transition(session, event, event.payload)
