"""CPU of turn 500 against turn 20, with 50 KB tool results and a 32k window."""

from collections.abc import AsyncIterator

from bench.figures import Figure, at_most
from bench.stage import Stage
from bench.systems.headrace import Headrace
from bench.turns import Script
from bench.users import together
from bench.workload import reading

EARLY_TURN, LATE_TURN = 20, 500
RESULT_BYTES = 50_000
WINDOW_TOKENS = 32_768
# CPU time is counted in 10 ms ticks, and summaries come every few turns, so one turn says little.
SAMPLED_TURNS = 20
CHATS = range(10**9, 10**9 + 4)


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    late_turn = stage.sized(LATE_TURN)
    async with stage.running(Headrace, env={"HEADRACE_CONTEXT_TOKENS": str(WINDOW_TOKENS)}) as running:
        running.model.writes_summaries = True
        script = Script([reading(running.system.surroundings.workspace / "report.txt", RESULT_BYTES)])

        async def converse(chat: int, turns: int) -> list[float]:
            return [await running.users.ask(script, chat) for _ in range(turns)]

        async def cpu_ms_per_turn(turns: int, chats: range = CHATS) -> float:
            load = await running.users.measure(together(converse(chat, turns) for chat in chats))
            return load.cpu_ms_per_turn

        # Other chats go first, or the early turns would pay for warming up on large records.
        await cpu_ms_per_turn(stage.sized(100), range(CHATS.stop, CHATS.stop + len(CHATS)))
        await cpu_ms_per_turn(EARLY_TURN - SAMPLED_TURNS // 2)
        early = await cpu_ms_per_turn(SAMPLED_TURNS)
        await cpu_ms_per_turn(late_turn - EARLY_TURN - SAMPLED_TURNS)
        late = await cpu_ms_per_turn(SAMPLED_TURNS)
    yield Figure(f"long session: CPU of turn {EARLY_TURN}", "ms", early)
    yield Figure(f"long session: CPU of turn {late_turn}", "ms", late)
    yield Figure("long session: late turn over early", "x", late / early, at_most(1.5))
    yield Figure("long session: summaries written", "calls", running.model.summaries)
