"""How long the command line takes to start, alone and with one request to make."""

from collections.abc import AsyncIterator
from functools import partial

from bench.figures import Figure
from bench.growth import median_ms
from bench.stage import Stage
from bench.systems.headrace import Headrace

COMMANDS = (("--help",), ("sessions", "/nothing"))


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    async with stage.running(Headrace, warm_up_turns=1) as running:
        for arguments in COMMANDS:
            milliseconds = await median_ms(partial(running.system.cli, *arguments))
            yield Figure(f"CLI: headrace {arguments[0]}", "ms", milliseconds)
