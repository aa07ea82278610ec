"""The threads that the bot has joined, kept in `control` so that every replica knows them."""

import asyncio
import heapq
from weakref import WeakValueDictionary

from headrace.clock import now_ms
from headrace.events.access import ThreadJoined
from headrace.kafka.control import Control
from headrace_ingest import PROVENANCE

# Past this, the threads that have been quiet longest need a new mention.
MAX_THREADS = 10_000
MAX_EVICTIONS_PER_JOIN = 2
REFRESH_INTERVAL_MS = 24 * 3_600_000


class Threads:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def lock(self, path: str) -> asyncio.Lock:
        """Keeps a quick follow-up from overtaking the mention that joins its thread."""
        return self._locks.setdefault(path, asyncio.Lock())

    def has_joined(self, path: str) -> bool:
        return self._control.get(_key(path), ThreadJoined) is not None

    async def join(self, path: str) -> None:
        known = self._control.get(_key(path), ThreadJoined)
        if known and now_ms() - known.active_at < REFRESH_INTERVAL_MS:
            return
        await self._control.put(_key(path), ThreadJoined(active_at=now_ms()), PROVENANCE)
        threads = [(thread.active_at, key) for key, thread in self._control.entries(ThreadJoined)]
        for _, key in heapq.nsmallest(min(len(threads) - MAX_THREADS, MAX_EVICTIONS_PER_JOIN), threads):
            await self._control.put(key, None, PROVENANCE)


def _key(path: str) -> str:
    return f"thread{path}"
