"""What the outside world says to a session, through the inbox."""

from typing import Annotated

from pydantic import AfterValidator, Field

from headrace.events.envelope import Payload, Value
from headrace.paths import checked_path, scope_path

OWNER_SCOPE = "owner"
COMMANDS = ("new", "stop", "status", "model", "usage", "compact", "approve", "deny", "help")


def _checked_scope(scope: str) -> str:
    return scope and checked_path(scope_path(scope)) and scope


Scope = Annotated[str, AfterValidator(_checked_scope)]


class Input(Payload):
    """Only these, and custom events, are taken from the inbox."""


class Attachment(Value):
    """A file that came with a message. The agent fetches it from the channel as a step."""

    source: str
    """The channel's own handle for the file. Never a secret."""
    name: str
    media_type: str
    is_voice: bool = False


class Utterance(Input):
    sender: str = ""
    """Who spoke, such as `telegram:42`. Empty for the owner's API calls."""
    scope: Scope = ""
    """The user or group whose workspace and memory the session uses. Empty leaves it unchanged."""
    message_id: str = ""
    """The platform's id for the message, to reply or react to."""
    is_owner: bool = False
    """The sender is the owner, in a chat that others share."""

    @property
    def has_owners_rights(self) -> bool:
        return self.is_owner or self.scope == OWNER_SCOPE or not (self.sender or self.scope)


class MessageReceived(Utterance):
    """Someone wrote to the agent. Starts a turn, or steers the one that is running."""

    TYPE = "message.received"
    text: str
    speaker: str = ""
    """A name to tell the model, where several people share the session."""
    quote: str = ""
    """Earlier text that the message refers to."""
    is_edit: bool = False
    attachments: tuple[Attachment, ...] = ()
    hold_ms: int = Field(default=0, ge=0, le=60_000)
    """Wait this long for more messages before answering, as between the photos of an album."""


class CommandReceived(Utterance):
    """A chat command, such as `/stop`. It is answered without the model."""

    TYPE = "command.received"
    name: str
    argument: str = ""


class AgentTriggered(Input):
    """A program woke the agent. Starts a turn."""

    TYPE = "agent.triggered"
    text: str = ""
    scope: Scope = ""


class SessionErased(Input):
    """The session's history was erased. Stored as offset 0 of the path's next incarnation."""

    TYPE = "session.erased"
    children: int = 0
    """How many sub-agents it had started. The relay erases those too."""
    had_task: bool = False
    """It was a sub-agent at work. The relay tells its parent."""


def parse_command(text: str) -> tuple[str, str] | None:
    """The name and argument, if `text` is one of the chat commands."""
    if not text.lstrip().startswith("/"):
        return None
    word, *rest = text.split(maxsplit=1)
    name = word[1:].lower()
    return (name, "".join(rest).strip()) if name in COMMANDS else None
