"""CPU per turn in the busy shape, with 1, 2 and 4 agent workers."""

from collections.abc import AsyncIterator

from bench.figures import Figure, at_most
from bench.stage import WARM_UP_TURNS, Stage
from bench.systems.headrace import SplitHeadrace
from bench.users import BUSY_USERS

WORKER_COUNTS = (1, 2, 4)


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    costs: dict[str, list[float]] = {"64 users in all": [], "64 users each": []}
    for count in WORKER_COUNTS:
        # A new broker for each, or the later counts would gain from a warmer JVM.
        async with stage.running(SplitHeadrace, warm_up_turns=1) as running:
            while len(running.system.workers) < count:
                await running.system.add_worker()
            await running.users.for_turns(running.standard, BUSY_USERS, stage.sized(WARM_UP_TURNS))
            for name, users in zip(costs, (BUSY_USERS, BUSY_USERS * count), strict=True):
                load = await running.users.for_seconds(running.standard, users, stage.options.seconds)
                costs[name].append(load.cpu_ms_per_turn)
                yield Figure(f"agent workers, {count}, {name}: CPU per turn", "ms", load.cpu_ms_per_turn)
    for name, figures in costs.items():
        spread = max(figures) / min(figures)
        yield Figure(f"agent workers, {name}: most CPU per turn over least", "x", spread, at_most(1.25))
