"""What leaves a session. It is a journal event first, and depends on that event alone."""

from headrace.events import Event
from headrace.events.delivery import ReplyRequested
from headrace.events.steps import Ending


def outgoing(event: Event) -> Event | None:
    """The reply that a journal event calls for."""
    match event.payload:
        case ReplyRequested():
            return event
        case Ending(text=text, reply_to=reply_to) if text:
            return event.model_copy(update={"payload": ReplyRequested(text=text, reply_to=reply_to)})
    return None
