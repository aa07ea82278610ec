"""How each part of the core says what an event does to a session."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any, TypeVar

from headrace.events import Event, Payload
from headrace_agent.core.state import Author, Session, Turn, Unseen

MAX_ASIDES = 20
MAX_ASIDE_CHARS = 4000

_P = TypeVar("_P", bound=Payload)
Transition = Callable[[Session, Event, _P], None]

TRANSITIONS: defaultdict[type[Payload], list[Transition[Any]]] = defaultdict(list)
"""Those of one event touch different parts of the state, so their order doesn't matter."""


def on(*kinds: type[_P]) -> Callable[[Transition[_P]], Transition[_P]]:
    def register(transition: Transition[_P]) -> Transition[_P]:
        for kind in kinds:
            TRANSITIONS[kind].append(transition)
        return transition

    return register


def current_turn(session: Session) -> Turn:
    assert session.turn, "a step was journalled outside a turn"
    return session.turn


def add_aside(session: Session, text: str) -> None:
    """Tell the model this with the next message, without starting a turn."""
    session.asides = [*session.asides, text][-MAX_ASIDES:]


def await_answer(session: Session, event: Event, text: str, author: Author | None = None) -> Unseen:
    """Start a turn with this text, or leave it for the one that is running or the next."""
    author = author or Author(time=event.time)
    scope = author.webhook_scope or session.named_scope
    if not session.started_at:
        session.started_at = session.time_told_at = event.time
    session.turn, session.has_had_turn = session.turn or Turn(scope), True
    text = "\n\n".join([*session.asides, text])
    session.asides = []
    key = event.idempotency_key or f"offset:{event.offset}"
    session.unseen.append(Unseen(event.offset, event.time, key, text, author, scope))
    unseen = session.unseen[-1]
    if session.turn.late_context and unseen in joining(session):
        unseen.context, session.turn.late_context = session.turn.late_context, []
    return unseen


def joining(session: Session) -> Iterator[Unseen]:
    """The unseen messages that the running turn may take: those before the first of another scope."""
    return takewhile(lambda unseen: (unseen.scope or session.own_scope) == session.scope, session.unseen)
