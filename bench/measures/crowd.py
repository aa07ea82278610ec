"""10,000 sessions in mid-turn at once, on one worker."""

from collections.abc import AsyncIterator
from dataclasses import replace

from bench.figures import Figure, at_least, at_most
from bench.stage import Stage
from bench.systems.headrace import Headrace
from bench.turns import Hold
from bench.users import together

SESSIONS = 10_000


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    sessions = stage.sized(SESSIONS)
    async with stage.running(Headrace) as running:
        # At its last model call a turn holds the most.
        hold = Hold(step=len(running.standard.calls), turns=sessions)
        script = replace(running.standard, hold=hold)

        async def weigh() -> float:
            await hold.reached.wait()
            memory_mb = running.system.memory_mb()
            hold.released.set_result(None)
            return memory_mb

        memory_mb, *answered = await together(
            [weigh(), *(running.users.ask(script) for _ in range(sessions))]
        )
    name = f"{sessions:,} sessions in mid-turn"
    yield Figure(f"{name}: memory, broker included", "MB", memory_mb, at_most(1000))
    yield Figure(f"{name}: answered", "turns", len(answered), at_least(sessions))
