"""Headrace's ratio to each peer, from short loads in alternation, so that the machine's drift cancels out."""

from collections.abc import AsyncIterator, Awaitable, Callable
from statistics import median

from bench.figures import Figure
from bench.stage import Running, Stage
from bench.systems.headrace import Headrace
from bench.systems.system import System
from bench.turns import Script
from bench.users import BUSY_USERS, Load

PAIRS = 15
BUSY_TURNS = 384
QUIET_SECONDS = 1


async def compare(stage: Stage, kind: type[System]) -> AsyncIterator[Figure]:
    if kind is Headrace:
        return
    async with stage.running(Headrace) as ours, stage.running(kind) as theirs:

        async def pairs(load: Callable[[Running[System]], Awaitable[Load]]) -> list[tuple[Load, Load]]:
            return [(await load(ours), await load(theirs)) for _ in range(stage.sized(PAIRS))]

        busy = await pairs(lambda r: r.users.for_turns(r.standard, BUSY_USERS, BUSY_TURNS))
        yield _ratio("busy throughput", busy, lambda load: load.turns_per_second)
        yield _ratio("busy CPU per turn", busy, lambda load: load.cpu_ms_per_turn)
        chat = await pairs(lambda r: r.users.for_seconds(Script(), 1, QUIET_SECONDS, pauses=True))
        yield _ratio("chat p50", chat, lambda load: load.percentile_ms(50))
        idle = await pairs(lambda r: r.users.for_seconds(r.standard, 1, QUIET_SECONDS, pauses=True))
        yield _ratio("idle p50", idle, lambda load: load.percentile_ms(50))


def _ratio(name: str, pairs: list[tuple[Load, Load]], value: Callable[[Load], float]) -> Figure:
    ratios = (value(ours) / value(theirs) for ours, theirs in pairs)
    return Figure(f"paired {name}: Headrace's over this one's", "x", median(ratios))
