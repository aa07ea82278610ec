"""A tool and its result, whatever implements it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from headrace.events.steps import Image
from headrace.tools import DEFAULT_TIMEOUT_SECONDS, ToolContext

# The strictest of the providers' rules.
MAX_NAME_CHARS = 64
NAME_PATTERN = rf"[A-Za-z_][A-Za-z0-9_-]{{0,{MAX_NAME_CHARS - 1}}}"

Policy = Literal["allow", "ask", "deny"]


@dataclass(frozen=True)
class ToolResult:
    output: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON schema that every provider accepts."""
    call: Callable[[dict[str, Any], ToolContext], Awaitable[ToolResult]]
    read_only: bool = False
    """It may run beside other calls, and its start needs no record."""
    rerunnable: bool = False
    """It is safe to run again after a crash."""
    needs_approval: bool = False
    secrets: tuple[str, ...] = ()
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS

    def __post_init__(self) -> None:
        if self.read_only:
            object.__setattr__(self, "rerunnable", True)
