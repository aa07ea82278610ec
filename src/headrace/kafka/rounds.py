"""Makes a process's writes to all partitions set out together, so that they share one request.

aiokafka keeps one request in flight to a broker. A batch that is built meanwhile only waits, and misses
the records that follow it. A round with no other before it sets out at once, so nothing lingers at rest.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

# A partition whose broker is in trouble holds the others up once, for this long.
MAX_WAIT_SECONDS = 0.1


class Round:
    def __init__(self) -> None:
        self.has_begun = asyncio.Event()
        self.writers = 0


class Rounds:
    def __init__(self) -> None:
        self._current, self._next = Round(), Round()
        self._timer: asyncio.Handle | None = None

    @contextmanager
    def joined(self) -> Iterator[asyncio.Event]:
        """Wait for the event, and then build and write one batch."""
        joined = self._next
        joined.writers += 1
        if not self._timer:
            self._schedule()
        try:
            yield joined.has_begun
        finally:
            joined.writers -= 1
            if self._timer and joined is self._current and not joined.writers:
                self._timer.cancel()
                self._schedule()

    def _schedule(self) -> None:
        wait_seconds = MAX_WAIT_SECONDS if self._current.writers else 0
        self._timer = asyncio.get_running_loop().call_later(wait_seconds, self._begin)

    def _begin(self) -> None:
        self._current, self._next, self._timer = self._next, Round(), None
        self._current.has_begun.set()
