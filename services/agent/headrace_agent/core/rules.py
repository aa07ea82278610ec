"""What the owner configured. `owed` consults it; `fold` never does, so replay needs only the journal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from headrace.config import Section

_YEAR_SECONDS = 366 * 24 * 3600


class Limits(Section):
    """The `[limits]` section."""

    steps_per_turn: int = Field(20, ge=1, le=10_000)
    outage_seconds: int = Field(2 * 3600, ge=0)
    tokens_per_turn: int = Field(10_000_000, ge=1, lt=2**62)
    usd_per_turn: float = Field(25, gt=0)
    tokens_per_day: int = Field(250_000_000, ge=1, lt=2**62)
    usd_per_day: float = Field(250, gt=0)
    subagent_seconds: int = Field(3600, ge=1, le=_YEAR_SECONDS)
    approval_seconds: int = Field(7 * 24 * 3600, ge=1, le=_YEAR_SECONDS)
    late_context_ms: int = Field(200, ge=0, le=600_000)
    approvers: frozenset[str] = frozenset()
    """Senders, such as `slack:U123`, who may approve besides the owner."""


class Heartbeat(Section):
    """The `[heartbeat]` section."""

    every_seconds: int = Field(1800, ge=0, le=_YEAR_SECONDS)
    """0 turns it off."""
    distil_over_bytes: int = Field(4096, ge=0, le=100_000)
    distil_after_seconds: int = Field(8 * 3600, ge=0, le=_YEAR_SECONDS)

    def tick_after(self, time: int) -> int:
        interval_ms = self.every_seconds * 1000
        return (time // interval_ms + 1) * interval_ms


@dataclass(frozen=True, slots=True)
class ToolRule:
    read_only: bool = False
    rerunnable: bool = False
    policy: Literal["allow", "ask"] = "allow"


@dataclass(frozen=True)
class Rules:
    models: tuple[str, ...]
    """In the order to try them."""
    tools: Mapping[str, ToolRule]
    window_tokens: Callable[[str], int]
    model_fault: Callable[[str], str | None]
    """Why a model can't be chosen, if it can't."""
    other_models: tuple[str, ...] = ()
    """Those of the other named agents, which users and sub-agents may choose too."""
    prompt_tokens: int = 0
    limits: Limits = field(default_factory=Limits)
    heartbeat: Heartbeat = field(default_factory=Heartbeat)
    revocations: Mapping[str, int] = field(default_factory=dict)
    """When each sender's pairing was last revoked. It changes while the worker runs."""
