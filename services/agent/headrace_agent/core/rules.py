"""What the owner configured. `owed` consults it; `fold` never does, so replay needs only the journal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Limits(BaseModel):
    """The `[limits]` section."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    steps_per_turn: int = Field(20, ge=1, le=10_000)
    outage_seconds: int = Field(2 * 3600, ge=0)


@dataclass(frozen=True, slots=True)
class ToolRule:
    read_only: bool = False
    rerunnable: bool = False
    policy: Literal["allow", "ask", "deny"] = "allow"


@dataclass(frozen=True)
class Rules:
    models: tuple[str, ...]
    """In the order to try them."""
    tools: Mapping[str, ToolRule]
    window_tokens: Callable[[str], int]
    model_fault: Callable[[str], str | None]
    """Why a model can't be chosen, if it can't."""
    prompt_tokens: int = 0
    limits: Limits = field(default_factory=Limits)
