"""The four shapes of load: chat, idle, busy and wide."""

from collections.abc import AsyncIterator
from dataclasses import replace

from bench.figures import Figure, at_least, at_most
from bench.stage import Running, Stage
from bench.systems.system import System
from bench.turns import Script
from bench.users import BUSY_USERS

REPEATS = 3
WIDE_USERS = 1000
WIDE_MODEL_SECONDS = 2


async def compare(stage: Stage, kind: type[System]) -> AsyncIterator[Figure]:
    async with stage.running(kind) as running:
        yield Figure("memory after warm-up", "MB", running.system.memory_mb())
        for name in stage.options.shapes:
            async for figure in SHAPES[name](stage, running):
                yield figure


async def chat(stage: Stage, running: Running[System]) -> AsyncIterator[Figure]:
    # A median needs fewer turns than idle's p99 does.
    load = await running.users.for_seconds(Script(), 1, stage.options.seconds / 2, pauses=True)
    yield Figure("chat: p50", "ms", load.percentile_ms(50), at_most(1.5, "restate"))


async def idle(stage: Stage, running: Running[System]) -> AsyncIterator[Figure]:
    load = await running.users.for_seconds(running.standard, 1, stage.options.seconds, pauses=True)
    yield Figure("idle: p50", "ms", load.percentile_ms(50), at_most(1, "restate"))
    yield Figure("idle: p99", "ms", load.percentile_ms(99), at_most(1, "restate"))


async def busy(stage: Stage, running: Running[System]) -> AsyncIterator[Figure]:
    load = await running.users.for_seconds(running.standard, BUSY_USERS, stage.options.seconds)
    yield Figure("busy: throughput", "turns/s", load.turns_per_second, at_least(2, "restate"))
    yield Figure("busy: CPU per turn", "ms", load.cpu_ms_per_turn, at_most(0.5, "restate"))
    yield Figure("busy: the benchmark's own CPU per turn", "ms", load.own_cpu_ms_per_turn)


async def wide(stage: Stage, running: Running[System]) -> AsyncIterator[Figure]:
    script, users = replace(running.standard, model_seconds=WIDE_MODEL_SECONDS), stage.sized(WIDE_USERS)
    load = await running.users.for_turns(script, users, turns=users)
    floor_ms = 1000 * WIDE_MODEL_SECONDS * (len(script.calls) + 1)
    yield Figure(
        "wide: p50 above the floor", "ms", load.percentile_ms(50) - floor_ms, at_most(0.5, "restate")
    )
    yield Figure("wide: throughput", "turns/s", load.turns_per_second)
    yield Figure("wide: memory afterwards", "MB", running.system.memory_mb(), at_most(0.667, "restate"))


SHAPES = {shape.__name__: shape for shape in (chat, idle, busy, wide)}
