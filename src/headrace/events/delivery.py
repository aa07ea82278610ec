"""What goes out to a user, and what became of it. The session's path is the address."""

from pydantic import Field

from headrace.events.envelope import Payload, Value
from headrace.events.inputs import Input, parse_command

POSITION_HEADER = "position"
"""In `replies`: the journal position of the reply, in decimal."""
# The least that Telegram and Slack allow.
MAX_CHOICES = 8
MAX_LABEL_CHARS = 75
MAX_COMMAND_BYTES = 64


class File(Value):
    name: str
    media_type: str
    data: bytes


class Choice(Value):
    """A button. Pressing it is the same as typing the command."""

    label: str
    command: str
    expires_at: int = Field(default=0, ge=0, lt=2**63)
    """When the command stops being of use, if that is known."""


class Offer(Value):
    """A message in a chat that has buttons."""

    message_id: str
    commands: tuple[str, ...]
    text: str = ""
    markup: str = ""
    """With `text`, what the message says, since Slack can't change its buttons alone."""


class ReplyRequested(Input):
    """Send this to the user. Every record in `replies` is one, with the `offset` of its journal event."""

    TYPE = "reply.requested"
    text: str = ""
    """Markdown."""
    files: tuple[File, ...] = ()
    choices: tuple[Choice, ...] = ()
    reply_to: str = ""
    first_part: int = Field(default=0, ge=0, lt=2**63)
    """How many parts an earlier attempt delivered."""
    withdraws: Offer | None = None
    """Send nothing, and take the buttons off this message."""

    def fault(self) -> str | None:
        """Why a chat could not show this."""
        if self.choices and not self.text.strip():
            return "choices need a text"
        if len(self.choices) > MAX_CHOICES:
            return f"a reply has at most {MAX_CHOICES} choices"
        for choice in self.choices:
            if not (choice.label.strip() and len(choice.label) <= MAX_LABEL_CHARS):
                return f"a choice's label has 1 to {MAX_LABEL_CHARS} characters"
            if not parse_command(choice.command) or len(choice.command.encode()) > MAX_COMMAND_BYTES:
                return f"a choice's command is a chat command of up to {MAX_COMMAND_BYTES} bytes"
        return None


class OfferWithdrawn(Payload):
    """The approval that a message asks for is settled, so its buttons are to go."""

    TYPE = "offer.withdrawn"
    offer: Offer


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
    offer: Offer | None = None
    """If the part had buttons."""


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
