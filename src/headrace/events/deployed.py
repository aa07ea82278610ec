"""Processors, named agents and webhooks that are deployed by appending an event."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from headrace.events.between import Addressed
from headrace.events.envelope import Payload
from headrace.events.inputs import Input
from headrace.paths import RESERVED, checked_path

MAX_SOURCE_CHARS = 50_000
MAX_TOOL_CHARS = 64


def _checked_target(path: str) -> str:
    if path.startswith(RESERVED):
        raise ValueError(f"paths that start with {RESERVED} are Headrace's own")
    return path if path in ("", "/") else checked_path(path.rstrip("/"))


class Configured(Input):
    """Its session is its home. A later one there, of the same type and name, replaces it."""

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")
    remove: bool = False


class Placed(Configured):
    path: Annotated[str, AfterValidator(_checked_target)] = ""
    """The session that it serves. Empty for its home."""
    subtree: bool = False
    """It also serves every session below that one."""

    @model_validator(mode="after")
    def _root_is_no_session(self) -> Self:
        if self.path == "/" and not self.subtree:
            raise ValueError("the path / needs subtree: true")
        return self


class ProcessorConfigured(Placed):
    """Deploys, replaces or removes a processor that runs in the sandbox."""

    TYPE = "processor.configured"
    source: str = Field(default="", max_length=MAX_SOURCE_CHARS)
    grants: tuple[Literal["agent.triggered", "reply.requested"], ...] = Field(default=(), max_length=2)
    """What it may append besides types of its own."""


class AgentConfigured(Placed):
    """Deploys, replaces or removes a named agent."""

    TYPE = "agent.configured"
    prompt: str = Field(default="", max_length=MAX_SOURCE_CHARS)
    """Added to the system prompt."""
    model: str = Field(default="", max_length=200)
    tools: tuple[str, ...] | None = Field(default=None, max_length=1000)
    """Names or patterns. Only narrows what its sessions would otherwise have."""

    @model_validator(mode="after")
    def _fits_in_control(self) -> Self:
        if any(len(tool) > MAX_TOOL_CHARS for tool in self.tools or ()):
            raise ValueError(f"a tool's name has at most {MAX_TOOL_CHARS} characters")
        return self


class WebhookConfigured(Configured):
    """Deploys, replaces or removes a webhook that wakes this session's agent."""

    TYPE = "webhook.configured"
    instructions: str = Field(default="", max_length=MAX_SOURCE_CHARS)
    """Told to the agent with each delivery."""


class ProcessorPaused(Addressed):
    """A deployed processor failed, and runs nowhere until it is configured again. `to` is its home."""

    TYPE = "processor.paused"
    name: str
    version: str
    session: str
    """Where it failed."""
    offset: int
    reason: str


class DeploymentRecorded(Payload):
    """In `control`: the latest configuration of one name."""

    TYPE = "deployment.recorded"
    type: str
    payload: str
    """The configuring event's, as JSON."""
    home: str
    incarnation: int
    offset: int
    time: int
    provenance: str
    idempotency_key: str
    paused: str = ""
    """Why, if it is."""
