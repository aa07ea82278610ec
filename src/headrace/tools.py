"""What the author of a tool imports. A tool is one typed function, listed in `headrace.toml`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, overload

__all__ = ["RetryLater", "ToolContext", "ToolError", "tool"]

DEFAULT_TIMEOUT_SECONDS = 120.0

_F = TypeVar("_F", bound=Callable[..., Any])


@dataclass(frozen=True)
class ToolContext:
    """Given to a tool's parameter of this type, which the model does not see."""

    path: str
    """The session, such as `/telegram/42`."""
    caller: str
    """Who started the turn."""
    scope: str
    """The user or group that the session's files and memory belong to."""
    idempotency_key: str
    """The same on every attempt at this call, on any worker."""
    workspace: Path
    max_output_chars: int
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Only those that the tool named."""


class ToolError(Exception):
    """The call failed. The model reads the message, so say what it could do instead."""


class RetryLater(Exception):
    """Nothing was done, and the same call may work later. It is retried with backoff."""

    def __init__(self, message: str, after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.after_seconds = after_seconds


@dataclass(frozen=True)
class ToolOptions:
    read_only: bool = False
    rerunnable: bool = False
    secrets: tuple[str, ...] = ()
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS


@overload
def tool(function: _F, /) -> _F: ...


@overload
def tool(
    *,
    read_only: bool = False,
    rerunnable: bool = False,
    secrets: Iterable[str] = (),
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> Callable[[_F], _F]: ...


def tool(
    function: _F | None = None,
    /,
    *,
    read_only: bool = False,
    rerunnable: bool = False,
    secrets: Iterable[str] = (),
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> _F | Callable[[_F], _F]:
    """Say how a function behaves as a tool. The function itself is returned, and can still be called.

    A `read_only` tool changes nothing, so it runs beside others and again after a crash. A `rerunnable`
    one has effects that are safe to repeat. `secrets` names the environment variables that it needs.
    """
    if timeout_seconds <= 0:
        raise ValueError("timeout_seconds must be above 0")
    names = (secrets,) if isinstance(secrets, str) else tuple(secrets)
    options = ToolOptions(read_only, rerunnable, names, timeout_seconds)

    def mark(target: _F) -> _F:
        vars(target)["_tool_options"] = options
        return target

    return mark if function is None else mark(function)


def options_of(function: Callable[..., Any]) -> ToolOptions:
    return getattr(function, "_tool_options", ToolOptions())
