"""What an audit found."""

from dataclasses import dataclass, field
from typing import Literal

MAX_LISTED_VIOLATIONS = 1000

Guarantee = Literal["G1", "G2", "G3", "G4", "G5", "G6"]


@dataclass(frozen=True, slots=True)
class Violation:
    guarantee: Guarantee
    path: str
    offset: int | None
    """Within the session. None for an input that never got one."""
    detail: str
    record: str
    """Where to look in Kafka, as `topic[partition]@offset`."""


@dataclass
class Counts:
    sessions: int = 0
    events: int = 0
    inputs: int = 0
    repeated_inputs: int = 0
    dead_letters: int = 0
    takeovers: int = 0
    fenced_records: int = 0
    replies: int = 0
    repeated_deliveries: int = 0
    inputs_in_progress: int = 0
    turns_in_progress: int = 0
    replies_in_progress: int = 0


@dataclass
class Report:
    counts: Counts = field(default_factory=Counts)
    violation_count: int = 0
    violations: list[Violation] = field(default_factory=list)

    def add(self, violation: Violation) -> None:
        self.violation_count += 1
        if len(self.violations) < MAX_LISTED_VIOLATIONS:
            self.violations.append(violation)
