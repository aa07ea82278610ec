"""What goes out to a user, and what became of it. The session's path is the address."""

from headrace.events.envelope import Payload, Value
from headrace.events.inputs import Input

POSITION_HEADER = "position"
"""In `replies`: the journal position of the reply, in decimal."""


class File(Value):
    name: str
    media_type: str
    data: bytes


class Choice(Value):
    """A button. Pressing it is the same as typing the command."""

    label: str
    command: str


class ReplyRequested(Input):
    """Send this to the user. Every record in `replies` is one, with the `offset` of its journal event."""

    TYPE = "reply.requested"
    text: str = ""
    """Markdown."""
    files: tuple[File, ...] = ()
    choices: tuple[Choice, ...] = ()
    reply_to: str = ""


class Receipt(Input):
    """`cause` is the offset of the event that was being delivered."""

    position: int
    """That event's place in its journal partition, which is the reply's id."""
    part: int = 0
    parts: int = 1


class ReplyDelivered(Receipt):
    """The platform accepted one part of a reply."""

    TYPE = "reply.delivered"
    message_id: str = ""


class ReplyDelayed(Receipt):
    """A part will be tried again, after a restart too."""

    TYPE = "reply.delayed"
    reason: str
    retry_at: int
    outcome_unknown: bool = False
    """The connection broke, so the platform may have the part already (G6)."""


class ReplyFailed(Receipt):
    """A reply can't be delivered, and is in `dead-letters`."""

    TYPE = "reply.failed"
    reason: str


class LetterRedriven(Payload):
    """In `dead-letters`: the letter at this offset of the same partition was sent to its session again."""

    TYPE = "letter.redriven"
    offset: int


class ActivitySignalled(Payload):
    """In `acks`: the agent has an input and is working on it. Lapses unless it is sent again."""

    TYPE = "activity.signalled"
    input_key: str
    """The idempotency key of the input."""
    message_id: str = ""
    is_first: bool = False
    """Sent by ingest as the input arrives. The agent sends the later ones."""
    draft: str = ""
    """The answer so far."""
    has_ended: bool = False
