"""The busy shape, with every system streaming through litellm in Anthropic's wire format."""

from collections.abc import AsyncIterator

from bench.figures import Figure, at_least
from bench.stage import Stage
from bench.systems.system import System
from bench.users import BUSY_USERS

# Fewer than usual, because each turn takes many times longer.
WARM_UP_TURNS = 128


async def compare(stage: Stage, kind: type[System]) -> AsyncIterator[Figure]:
    async with stage.running(kind, through_litellm=True, warm_up_turns=WARM_UP_TURNS) as running:
        load = await running.users.for_seconds(running.standard, BUSY_USERS, stage.options.seconds)
    yield Figure(
        "busy through litellm: throughput", "turns/s", load.turns_per_second, at_least(1, "restate", "dbos")
    )
    yield Figure("busy through litellm: CPU per turn", "ms", load.cpu_ms_per_turn)
