"""The time for which a message's first model call waits for contributors (G9).

It opens as the message is journalled and runs on this process's monotonic clock.
"""

import asyncio
from collections.abc import Collection

from headrace_agent.observability.metrics import WINDOWS


class Windows:
    """One session's open windows, by the offset of their message."""

    def __init__(self) -> None:
        self._open: dict[int, tuple[set[str], asyncio.Event, asyncio.TimerHandle]] = {}
        self._waiting: set[asyncio.Task[object] | None] = set()

    def open(self, offset: int, contributors: Collection[str], milliseconds: int) -> None:
        timer = asyncio.get_running_loop().call_later(milliseconds / 1000, self._close, offset)
        self._open[offset] = set(contributors), asyncio.Event(), timer

    def answered(self, offset: int, contributor: str) -> None:
        if offset in self._open:
            awaited = self._open[offset][0]
            awaited.discard(contributor)
            if not awaited:
                self._close(offset)

    async def closed(self, through: int) -> None:
        """Wait until the windows of the messages up to an offset have closed."""
        if not self._open:
            return
        task = asyncio.current_task()
        self._waiting.add(task)
        try:
            for closing in [closing for offset, (_, closing, _) in self._open.items() if offset <= through]:
                await closing.wait()
        finally:
            self._waiting.discard(task)

    def hold(self, step: asyncio.Task[None]) -> bool:
        """Whether this step is still waiting, and so has not built its request."""
        return step in self._waiting

    def _close(self, offset: int) -> None:
        awaited, closing, timer = self._open.pop(offset)
        WINDOWS.labels("missed" if awaited else "hit").inc()
        timer.cancel()
        closing.set()
