"""A model request in no provider's format. `headrace_agent.models` puts it on the wire."""

from dataclasses import dataclass, field
from typing import Any

from headrace.events.steps import Image, ToolCall


@dataclass(frozen=True, slots=True)
class UserMessage:
    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    """Ids are unique within the request, and arguments are a JSON object."""
    model: str = ""
    reasoning: str = ""


@dataclass(frozen=True, slots=True)
class ToolMessage:
    call_id: str
    name: str
    text: str
    images: tuple[Image, ...] = ()


Message = UserMessage | AssistantMessage | ToolMessage


@dataclass(frozen=True, eq=False)
class Prompt:
    """What many sessions' requests share. One object serves them all, so it may key a cache."""

    system: str
    tools: tuple[dict[str, Any], ...] = ()
    """Each has `name`, `description` and `parameters`."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """Such as `temperature`, `max_tokens` or `reasoning_effort`."""


@dataclass(frozen=True, slots=True)
class Request:
    """Messages start with the user's, none is blank, and each call is followed by its one result.

    Several user messages may stand in a row, and one may follow a tool's.
    """

    model: str
    prompt: Prompt
    briefing: str
    """The session's own end of the system prompt: its start time, memory and skills."""
    messages: tuple[Message, ...]
    may_call_tools: bool = True
