"""What the services of one process share.

A service is `serve(runtime)`: an async context manager that starts it, and stops it on the way out.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from prometheus_client import generate_latest

from headrace.config import Config
from headrace.errors import HeadraceError
from headrace.kafka.control import Control
from headrace.kafka.log import Log, open_log
from headrace.kafka.pulse import Pulse
from headrace.settings import Cluster, Settings

Check = Callable[[], str | None]
"""Says what is wrong, or None."""

logger = logging.getLogger(__name__)


class Runtime:
    def __init__(self, settings: Settings, config: Config, log: Log) -> None:
        self.settings, self.config, self.log = settings, config, log
        self.control = Control(log)
        self.checks: dict[str, Check] = {}
        """The process is ready while all of these pass."""
        self.banner: dict[str, str] = {}
        """Facts to print at start."""
        self.before_scrape: list[Callable[[], Awaitable[None]]] = []
        """These refresh metrics that cost something to measure."""
        self.member_name: str | None = None
        """A lasting name in consumer groups, so that a restart needn't wait for this process to expire."""
        self.stopping = asyncio.Event()
        self.failure: BaseException | None = None

    def problems(self) -> dict[str, str]:
        return {name: problem for name, check in self.checks.items() if (problem := check())}

    def readiness(self) -> tuple[int, dict[str, str]]:
        """The status and body of `/readyz`."""
        problems = "; ".join(f"{name}: {problem}" for name, problem in self.problems().items())
        return (503, {"status": "not ready", "detail": problems}) if problems else (200, {"status": "ok"})

    async def metrics(self) -> bytes:
        for refresh in self.before_scrape:
            await refresh()
        return generate_latest()

    def fail(self, error: BaseException) -> None:
        """Stop the process. All that matters is in Kafka, so stopping is safer than limping on."""
        if not self.failure:  # stopping takes a while, and the log should say why at once
            logger.error("stopping: %s", error, exc_info=None if isinstance(error, HeadraceError) else error)
        self.failure = self.failure or error
        self.stopping.set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task that the process can't do without. The caller keeps and cancels it."""
        task = asyncio.create_task(work)
        task.add_done_callback(self._fail_with)
        return task

    @asynccontextmanager
    async def running(self, work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
        task = self.spawn(work)
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    def _fail_with(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)


@asynccontextmanager
async def open_runtime(settings: Settings, config: Config, cluster: Cluster) -> AsyncIterator[Runtime]:
    async with open_log(cluster) as log:
        runtime = Runtime(settings, config, log)
        await runtime.control.catch_up()
        pulse = Pulse(log)
        runtime.checks["kafka"] = lambda: pulse.problem
        async with runtime.running(runtime.control.follow()), runtime.running(pulse.keep_taking()):
            yield runtime
