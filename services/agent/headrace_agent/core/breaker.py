"""Pauses a session whose events feed themselves.

A reaction is an input that names a `cause`. An echo is a reaction to something that came after
the first reaction. Any input without a cause, such as a person's message, starts the count again.
A processor's does so only once a minute, and never ends a pause, or a loop could excuse itself.
"""

from headrace.events import Custom, Event
from headrace.events.between import Addressed
from headrace.events.delivery import Receipt
from headrace.events.guards import SessionPaused
from headrace.events.inputs import AgentTriggered, Input, MessageReceived
from headrace.events.schedules import ScheduleCreated
from headrace.rights import is_from_processor
from headrace_agent.core.state import Echoes, Session
from headrace_agent.core.work import Append

MAX_ECHO_WEIGHT = 500
TURN_WEIGHT = 20
SOON_MS = 60_000

_NOTICE = (
    "I paused this conversation, because its events kept triggering one another. Send a message to resume."
)


def count(session: Session, event: Event) -> None:
    payload, echoes = event.payload, session.echoes
    if event.provenance == "agent":
        echoes.is_paused |= isinstance(payload, SessionPaused)
        if isinstance(payload, ScheduleCreated) and payload.due_at - event.time < SOON_MS:
            echoes.weight += TURN_WEIGHT  # an agent can also feed itself by scheduling
    elif is_reaction(event):
        if not echoes.first_reaction:
            echoes.first_reaction, echoes.first_reaction_time = event.offset, event.time
        if (event.cause or 0) >= echoes.first_reaction:
            echoes.weight += TURN_WEIGHT if isinstance(payload, AgentTriggered | MessageReceived) else 1
    elif event.cause is None and (echoes.first_reaction or echoes.weight):
        is_recent = event.time - echoes.first_reaction_time < SOON_MS
        if not (is_from_processor(event) and (echoes.is_paused or is_recent)):
            session.echoes = Echoes()


def is_reaction(event: Event) -> bool:
    payload = event.payload
    is_outside_input = isinstance(payload, Input | Custom) and not isinstance(payload, Receipt | Addressed)
    return event.cause is not None and is_outside_input


def owed_pause(session: Session) -> Append | None:
    if session.echoes.weight >= MAX_ECHO_WEIGHT and not session.echoes.is_paused:
        return Append(SessionPaused(text=_NOTICE))
    return None
