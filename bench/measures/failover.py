"""The longest that a user waits when one of two agent workers gets SIGKILL or SIGTERM."""

import asyncio
from collections.abc import AsyncIterator

from bench.figures import Figure, at_most
from bench.stage import Running, Stage
from bench.systems.headrace import SplitHeadrace
from bench.turns import Script

# Each turn is in a new chat, so within moments some user is waiting on each of the lost partitions.
USERS = 16
MARGIN_SECONDS = 1


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    async with stage.running(SplitHeadrace) as running:
        session_timeout = float(running.system.env["HEADRACE_SESSION_TIMEOUT_SECONDS"])
        after_kill = await _longest_wait(running, is_graceful=False)
        yield Figure("failover after kill -9", "s", after_kill, at_most(session_timeout + 1))
        yield Figure(
            "failover after SIGTERM", "s", await _longest_wait(running, is_graceful=True), at_most(2)
        )


async def _longest_wait(running: Running[SplitHeadrace], *, is_graceful: bool) -> float:
    await running.system.add_worker()
    script, newest = Script(repeats_allowed=1), running.system.workers[-1]
    await running.users.for_seconds(script, USERS, MARGIN_SECONDS, pauses=True)

    async def end_worker() -> None:
        await asyncio.sleep(MARGIN_SECONDS)
        await (newest.stop() if is_graceful else asyncio.to_thread(newest.kill))
        await asyncio.sleep(MARGIN_SECONDS)

    ending = asyncio.create_task(end_worker())
    try:
        load = await running.users.keep_asking(script, USERS, lambda: not ending.done(), pauses=True)
    finally:
        await ending
    return max(load.latencies_seconds)
