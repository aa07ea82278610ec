"""What the agent did. Only a session's owner writes these."""

from typing import Literal

from headrace.events.envelope import Payload, Value

FailureKind = Literal[
    "rate_limited", "unavailable", "overflow", "unusable", "bad_reasoning", "denied", "rejected"
]
OUTAGE_KINDS: tuple[FailureKind, ...] = ("rate_limited", "unavailable")
"""The provider is at fault, so the same request may work later."""
Outcome = Literal["ok", "error", "interrupted", "unknown"]


class ToolCall(Value):
    id: str
    name: str
    arguments: str
    """As the model wrote them, which may not be valid JSON."""


class Usage(Value):
    input_tokens: int = 0
    """Cached ones included."""
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0


class Image(Value):
    media_type: str
    data: bytes


class Answer(Value):
    model: str
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    """The provider's reasoning fields as a JSON object, to send back to it unchanged."""
    cut_off: bool = False
    """The output limit ended the answer, so none of its tool calls may run."""
    usage: Usage = Usage()


class ModelAnswered(Answer, Payload):
    """A model call succeeded. `cause` is the last message that the model saw."""

    TYPE = "model.answered"
    prompt: str = ""
    """The hash of the `prompt.stored` record that the request was built from."""
    room_tokens: int = 0
    """What the messages had to fit."""
    duration_ms: int = 0


class ModelFailed(Payload):
    """A model call failed. The turn retries, falls back or ends."""

    TYPE = "model.failed"
    model: str
    kind: FailureKind
    message: str
    retry_at: int
    """The earliest time to call this model again."""
    compacting: bool = False
    message_tokens: int = 0
    usage: Usage = Usage()
    """Of a summary that was paid for, and then turned down."""


class ToolStep(Payload):
    """`cause` is the answer that made the call."""

    index: int
    """The call's place in that answer. Models reuse ids, so they identify nothing."""
    call_id: str
    name: str


class ToolStarted(ToolStep):
    """A tool with side effects is about to run. It is committed first (G3)."""

    TYPE = "tool.started"
    is_rerunnable: bool = False
    """Its author declared the effects safe to repeat, so a crash may start it again."""


class ToolFailed(ToolStep):
    """A tool asked to be tried again later."""

    TYPE = "tool.failed"
    message: str
    retry_at: int


class ToolFinished(ToolStep):
    """A tool call has its result."""

    TYPE = "tool.finished"
    output: str
    outcome: Outcome = "ok"
    images: tuple[Image, ...] = ()
    duration_ms: int = 0


class AttachmentSaved(Payload):
    """A message's file was fetched, or could not be. `cause` is the message."""

    TYPE = "attachment.saved"
    index: int
    description: str
    """What the model is told: where the file is, its transcript, or why it is missing."""
    images: tuple[Image, ...] = ()


class TurnResumed(Payload):
    """A worker took over a turn that another had left unfinished."""

    TYPE = "turn.resumed"


class Ending(Payload):
    """Something that answers inputs. Its text, if it has any, is sent to the user."""

    text: str
    settles: tuple[str, ...] = ()
    """The idempotency keys of the inputs that it answers."""
    reply_to: str = ""
    """The `message_id` of the last of them."""


class TurnCompleted(Ending):
    """The agent answered."""

    TYPE = "turn.completed"


class TurnFailed(Ending):
    """The agent gave up, and tells the user why."""

    TYPE = "turn.failed"


class TurnCancelled(Ending):
    """The user stopped the turn."""

    TYPE = "turn.cancelled"


TURN_ENDINGS = (TurnCompleted, TurnFailed, TurnCancelled)


class CommandAnswered(Ending):
    """A chat command was carried out. `cause` is the command."""

    TYPE = "command.answered"
