"""What a measure reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """A bound on Headrace's value or, with `peers`, on its ratio to that of each of them."""

    bound: float
    is_minimum: bool
    peers: tuple[str, ...] = ()

    def allows(self, value: float) -> bool:
        return value >= self.bound if self.is_minimum else value <= self.bound

    def __str__(self) -> str:
        relative = f"x {' and '.join(self.peers)}" if self.peers else ""
        return f"{'≥' if self.is_minimum else '≤'} {self.bound:,g}{relative}"


def at_most(bound: float, *times: str) -> Target:
    return Target(bound, is_minimum=False, peers=times)


def at_least(bound: float, *times: str) -> Target:
    return Target(bound, is_minimum=True, peers=times)


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    value: float
    target: Target | None = None
