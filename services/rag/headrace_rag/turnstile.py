"""Who searches next."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

# Half of the usual late-context window.
MAX_PROMPT_WAIT_MS = 100


class Turnstile:
    """One at a time, in order, except that those who can still be in time go before those who are late.

    In strict order, a little too much load would make every answer late.
    """

    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock
        self._waiting: dict[asyncio.Event, int] = {}
        self._holder: asyncio.Event | None = None

    @asynccontextmanager
    async def passing(self) -> AsyncIterator[None]:
        turn = asyncio.Event()
        self._waiting[turn] = self._clock()
        try:
            self._admit()
            await turn.wait()
            yield
        finally:
            self._waiting.pop(turn, None)
            if self._holder is turn:
                self._holder = None
            self._admit()

    def _admit(self) -> None:
        if self._waiting and not self._holder:
            late_before = self._clock() - MAX_PROMPT_WAIT_MS
            in_time = (turn for turn, since in self._waiting.items() if since >= late_before)
            self._holder = next(in_time, next(iter(self._waiting)))
            del self._waiting[self._holder]
            self._holder.set()
