"""Changes to what the model sees. The events that they hide stay in the journal."""

from typing import Literal

from headrace.events.envelope import Payload
from headrace.events.inputs import Input
from headrace.events.steps import Usage

Steering = Literal["steer", "interrupt", "queue"]


class SessionConfigured(Input):
    """Choices for one session. A null leaves a choice as it is."""

    TYPE = "session.configured"
    model: str | None = None
    """Empty returns to the agent's own."""
    steering: Steering | None = None


class SessionBriefed(Payload):
    """The private end of the system prompt changed: memory, skills or the time zone."""

    TYPE = "session.briefed"
    text: str
    timezone: str
    scope: str = ""
    """Whose memory and files the text is from."""


class AgentAdvised(Payload):
    """The harness warned the model that its steps are running out, or that it is repeating itself."""

    TYPE = "agent.advised"
    text: str
    is_final: bool = False
    """The next call has no tools."""


class ContextPruned(Payload):
    """Tool results of answers up to offset `through` were shortened, or cleared."""

    TYPE = "context.pruned"
    through: int
    cleared: bool


class ContextCompacted(Payload):
    """A summary replaced the conversation up to the offset in `cause`."""

    TYPE = "context.compacted"
    summary: str
    model: str
    usage: Usage = Usage()
    duration_ms: int = 0


class ContextCleared(Payload):
    """The conversation starts afresh."""

    TYPE = "context.cleared"
