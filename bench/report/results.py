import statistics
from dataclasses import dataclass, field

from bench.figures import Figure, Target
from bench.systems.headrace import Headrace


@dataclass
class Row:
    """One figure, with each system's value in each repeat."""

    measure: str
    name: str
    unit: str
    target: Target | None
    samples: dict[str, list[float]] = field(default_factory=dict)

    @property
    def medians(self) -> dict[str, float]:
        return {system: statistics.median(values) for system, values in self.samples.items()}

    @property
    def ratios(self) -> dict[str, float]:
        """Headrace's median over each peer's."""
        medians = self.medians
        own = medians.pop(Headrace.NAME, None)
        return {} if own is None else {peer: own / value for peer, value in medians.items() if value}

    @property
    def meets_target(self) -> bool | None:
        """None if there is no target, or a system that it names was not measured."""
        if not self.target:
            return None
        peers = self.target.peers
        values = [self.ratios.get(peer) for peer in peers] if peers else [self.medians.get(Headrace.NAME)]
        known = [value for value in values if value is not None]
        return all(map(self.target.allows, known)) if len(known) == len(values) else None


@dataclass
class Results:
    conditions: dict[str, str]
    """The command, the machine and the versions."""
    skipped: dict[str, str]
    failures: list[str] = field(default_factory=list)
    rows: dict[tuple[str, str], Row] = field(default_factory=dict)

    def add(self, measure: str, system: str, figure: Figure) -> None:
        row = Row(measure, figure.name, figure.unit, figure.target)
        self.rows.setdefault((measure, figure.name), row).samples.setdefault(system, []).append(figure.value)


def rounded(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"
