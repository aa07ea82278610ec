"""10,000 pending schedules and 1,000 pending approvals: what they cost, and how late timers fire."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime

from bench.figures import Figure, at_most
from bench.growth import expect
from bench.stage import Running, Stage
from bench.systems.headrace import Headrace
from bench.turns import Script
from bench.users import BUSY_USERS, together
from bench.workload import ToolCall

SCHEDULES, APPROVALS, TIMERS = 10_000, 1000, 500
TIMERS_PER_SECOND = 25
# Long enough for sessions to be unloaded, so that timers have to find them in the store.
SETTLE_SECONDS = 5
IDLE_SECONDS = 30
FAR_SECONDS = 30 * 24 * 3600

_WRITE = Script([ToolCall("write", {"path": "a.txt", "content": "a"}, proof="")])


class _Asking(Headrace):
    async def start(self) -> None:
        with (self.surroundings.folder / "headrace.toml").open("a") as config:
            config.write('[tools.policy]\nwrite = "ask"\n')
        await super().start()


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    schedules, approvals = stage.sized(SCHEDULES), stage.sized(APPROVALS)
    async with stage.running(_Asking) as running:
        headrace = running.system

        async def schedule(number: int) -> None:
            await _schedule(headrace, f"/later/{number}", "Not yet", time.time() + FAR_SECONDS)

        async def ask(number: int) -> None:
            message = {"text": running.ledger.open(_WRITE).question}
            answer = await headrace.append(f"/asking/{number}", "message.received", message, wait="reply")
            expect("the turn's outcome", answer["type"], "approval.requested")

        memory_before, cpu_before = await _at_rest(stage, headrace)
        await _for_each(schedules, schedule)
        await _for_each(approvals, ask)
        memory_after, cpu_after = await _at_rest(stage, headrace)
        lateness = await _lateness_ms(running, stage.sized(TIMERS))
        expect("schedules pending", await _pending(headrace, "schedules"), schedules)
        expect("approvals pending", await _pending(headrace, "approvals"), approvals)
    name = f"{schedules:,} schedules and {approvals:,} approvals"
    yield Figure(f"{name}: added memory, broker included", "MB", memory_after - memory_before, at_most(50))
    yield Figure(f"{name}: idle CPU without them", "% of a core", cpu_before)
    yield Figure(f"{name}: added idle CPU", "% of a core", cpu_after - cpu_before, at_most(1))
    p99 = statistics.quantiles(lateness, n=100, method="inclusive")[98]
    yield Figure(f"{name}: timer lateness, p99", "ms", p99, at_most(1000))


async def _at_rest(stage: Stage, headrace: Headrace) -> tuple[float, float]:
    """Megabytes, and percent of a core."""
    await asyncio.sleep(SETTLE_SECONDS)
    cpu_before, started_at = headrace.cpu_seconds(), time.monotonic()
    await asyncio.sleep(stage.sized(IDLE_SECONDS))
    cpu_percent = 100 * (headrace.cpu_seconds() - cpu_before) / (time.monotonic() - started_at)
    return headrace.memory_mb(), cpu_percent


async def _lateness_ms(running: Running[_Asking], timers: int) -> list[int]:
    """From each due time to its `schedule.fired` event."""
    headrace, first_at, lateness = running.system, time.time() + 2 * SETTLE_SECONDS, []

    async def set_timer(number: int) -> None:
        task = running.ledger.open(Script()).question
        await _schedule(headrace, f"/soon/{number}", task, first_at + number / TIMERS_PER_SECOND)

    await _for_each(timers, set_timer)
    await asyncio.sleep(first_at + timers / TIMERS_PER_SECOND + SETTLE_SECONDS - time.time())
    for number in range(timers):
        events = (await headrace.get(f"/streams/soon/{number}"))["events"]
        fired = [event for event in events if event["type"] == "schedule.fired"]
        expect("firings of a timer", len(fired), 1)
        lateness.append(_ms(fired[0]["time"]) - fired[0]["payload"]["due_at"])
    return lateness


def _ms(stamp: str) -> int:
    return round(datetime.fromisoformat(stamp).timestamp() * 1000)


async def _schedule(headrace: Headrace, path: str, task: str, due_at: float) -> None:
    at = datetime.fromtimestamp(due_at, UTC).isoformat()
    await headrace.append(path, "schedule.created", {"task": task, "at": at})


async def _pending(headrace: Headrace, kind: str) -> int:
    count, page = 0, await headrace.get(f"/{kind}")
    while page["next"]:
        count, page = count + len(page[kind]), await headrace.get(f"/{kind}", after=page["next"])
    return count + len(page[kind])


async def _for_each(count: int, job: Callable[[int], Awaitable[None]]) -> None:
    numbers = iter(range(count))

    async def worker() -> None:
        for number in numbers:
            await job(number)

    await together(worker() for _ in range(BUSY_USERS))
