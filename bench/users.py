"""The load: people who write to the bot and wait for its reply."""

import asyncio
import random
import statistics
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from bench.fakes.telegram import update_for
from bench.systems.system import WEBHOOK_SECRET, System
from bench.turns import Ledger, Script

BUSY_USERS = 64
# Telegram opens no more than this to one webhook.
MAX_WEBHOOK_CONNECTIONS = 100
# Random, so that turns don't fall into step with a system's polling.
PAUSE_RANGE_SECONDS = (0.01, 0.04)
TURN_LIMIT_SECONDS = 180
# Receipts and other writes that follow a reply are part of its cost.
SETTLE_SECONDS = 0.2

_HEADERS = {"Content-Type": "application/json", "X-Telegram-Bot-Api-Secret-Token": WEBHOOK_SECRET}
_T = TypeVar("_T")


@dataclass(frozen=True)
class Load:
    """What some turns took."""

    latencies_seconds: list[float]
    seconds: float
    cpu_seconds: float
    own_cpu_seconds: float
    """The load generator's and the fakes'."""

    @property
    def turns_per_second(self) -> float:
        return len(self.latencies_seconds) / self.seconds

    @property
    def cpu_ms_per_turn(self) -> float:
        return 1000 * self.cpu_seconds / len(self.latencies_seconds)

    @property
    def own_cpu_ms_per_turn(self) -> float:
        return 1000 * self.own_cpu_seconds / len(self.latencies_seconds)

    def percentile_ms(self, percent: int) -> float:
        return 1000 * statistics.quantiles(self.latencies_seconds, n=100, method="inclusive")[percent - 1]


async def together(work: Iterable[Coroutine[Any, Any, _T]]) -> list[_T]:
    """The first failure ends the rest, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(item) for item in work]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


class Users:
    def __init__(self, system: System, ledger: Ledger) -> None:
        self._system, self._ledger = system, ledger
        self._webhook_url = f"{system.url}/webhooks/telegram"
        self._connections = asyncio.Semaphore(MAX_WEBHOOK_CONNECTIONS)

    async def ask(self, script: Script, chat: int | None = None) -> float:
        """Seconds from the webhook to sendMessage, in a new chat unless one is given."""
        turn, http = self._ledger.open(script, chat), self._system.surroundings.http
        started_at = time.perf_counter()
        try:
            async with asyncio.timeout(TURN_LIMIT_SECONDS):
                update = update_for(turn)
                async with (
                    self._connections,
                    http.post(self._webhook_url, data=update, headers=_HEADERS) as sent,
                ):
                    await sent.read()
                replied_at = await turn.replied
        except TimeoutError:
            self._ledger.note_fault(f"turn {turn.number} got no reply, after steps {turn.steps_asked}")
        self._ledger.check()
        return replied_at - started_at

    async def keep_asking(
        self, script: Script, users: int, should_go_on: Callable[[], bool], *, pauses: bool = False
    ) -> Load:
        async def user() -> list[float]:
            latencies = []
            while should_go_on():
                latencies.append(await self.ask(script))
                if pauses:
                    await asyncio.sleep(random.uniform(*PAUSE_RANGE_SECONDS))
            return latencies

        return await self.measure(together(user() for _ in range(users)))

    async def for_seconds(self, script: Script, users: int, seconds: float, *, pauses: bool = False) -> Load:
        deadline = time.monotonic() + seconds
        least = iter([True, True])  # a percentile needs two turns, however slow the machine

        def should_go_on() -> bool:
            return next(least, False) or time.monotonic() < deadline

        return await self.keep_asking(script, users, should_go_on, pauses=pauses)

    async def for_turns(self, script: Script, users: int, turns: int) -> Load:
        tickets = iter([True] * turns)
        return await self.keep_asking(script, users, lambda: next(tickets, False))

    async def measure(self, latencies_by_user: Awaitable[list[list[float]]]) -> Load:
        cpu_before, own_cpu_before = self._system.cpu_seconds(), time.process_time()
        started_at = time.perf_counter()
        latencies = [latency for user in await latencies_by_user for latency in user]
        seconds, own_cpu_seconds = time.perf_counter() - started_at, time.process_time() - own_cpu_before
        await asyncio.sleep(SETTLE_SECONDS)
        self._ledger.check()
        return Load(latencies, seconds, self._system.cpu_seconds() - cpu_before, own_cpu_seconds)
