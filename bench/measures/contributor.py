"""What a contributor that answers in 10 ms adds to a lone user's turn, over Kafka and over HTTP."""

import shlex
from collections.abc import AsyncIterator

from bench.errors import BenchError
from bench.figures import Figure, at_most
from bench.stage import Running, Stage
from bench.systems import contributor
from bench.systems.headrace import Headrace
from bench.turns import Script

TURNS = 200
MAX_ADDED_MS = 30


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    async with stage.running(Headrace, warm_up_turns=TURNS) as running:
        system, turns = running.system, stage.sized(TURNS)
        exports = (await system.cli("env", "--processor")).splitlines()
        system.env |= dict(shlex.split(line)[1].split("=", 1) for line in exports)
        for transport in ("kafka", "http"):
            alone = await running.users.for_turns(Script(), 1, turns)
            process = await system.serve("process", contributor.__file__, "--over", transport)
            helped = await running.users.for_turns(Script(), 1, turns)
            await process.stop()
            added_ms = helped.percentile_ms(50) - alone.percentile_ms(50)
            yield Figure(
                f"contributor over {transport}: added to the median turn",
                "ms",
                added_ms,
                at_most(MAX_ADDED_MS),
            )
            yield Figure(
                f"contributor over {transport}: in time", "%", 100 * await _share_in_time(running, turns)
            )


async def _share_in_time(running: Running[Headrace], turns: int) -> float:
    """Of the latest turns, each of which had a chat of its own."""
    sessions = (await running.system.get("/streams", prefix="/telegram", order="recent", limit=turns))[
        "sessions"
    ]
    in_time = 0
    for session in sessions:
        events = (await running.system.get(f"/streams{session['path']}"))["events"]
        in_time += any(e["type"] == "context.added" and not e["payload"]["is_late"] for e in events)
    if not in_time:
        raise BenchError("no turn got the contributor's context in time")
    return in_time / len(sessions)
