"""kill -9 of every process, broker or database included, until the interrupted turn is answered."""

import time
from collections.abc import AsyncIterator
from dataclasses import replace

from bench.figures import Figure, at_most
from bench.stage import Stage
from bench.systems.system import System
from bench.turns import Hold
from bench.users import together

INTERRUPTED_STEP = 2


async def compare(stage: Stage, kind: type[System]) -> AsyncIterator[Figure]:
    async with stage.running(kind) as running:
        hold = Hold(INTERRUPTED_STEP)

        async def crash() -> float:
            await hold.reached.wait()
            killed_at = time.perf_counter()
            running.system.kill()
            await running.system.start()
            return killed_at

        async def ask() -> float:
            await running.users.ask(replace(running.standard, hold=hold, repeats_allowed=1))
            return time.perf_counter()

        killed_at, answered_at = await together([crash(), ask()])
    yield Figure("kill -9 of everything, until the reply", "s", answered_at - killed_at, at_most(8))
