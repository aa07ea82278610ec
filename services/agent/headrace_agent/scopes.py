"""What a user's or group's sessions share, read from the owner of its reserved session."""

import asyncio
import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

from cachetools import LRUCache
from pydantic import BaseModel

from headrace.clock import now_ms
from headrace.errors import Unavailable
from headrace.kafka.topics import Topics
from headrace.owners import Owners
from headrace.paths import scope_path
from headrace_agent.core.budgets import spent_today
from headrace_agent.core.state import Session, Spending
from headrace_agent.memory.views import tag_of

if TYPE_CHECKING:
    from headrace_agent.partition import Partition

FRESH_MS = 500
MAX_CACHED_SCOPES = 10_000
# Another worker's trouble must not hold up this one's sessions (G7).
MAX_WAIT_SECONDS = 1
PAUSE_AFTER_FAILURE_MS = 5000

logger = logging.getLogger(__name__)


class ScopeView(BaseModel):
    spent_today: Spending = Spending()
    memory_tag: str | None = ""
    """None in a view that may be out of date, which must not bring back a forgotten note."""
    latest_chat: str = ""
    spoke_at: int = 0

    @classmethod
    def of(cls, session: Session) -> "ScopeView":
        return cls(
            spent_today=spent_today(session, now_ms()),
            memory_tag=tag_of(session),
            latest_chat=session.latest_chat.path if session.latest_chat else "",
            spoke_at=session.spoke_at,
        )


_EMPTY = ScopeView()


class Scopes:
    def __init__(self, partitions: Mapping[int, "Partition"], topics: Topics, owners: Owners) -> None:
        self._partitions, self._topics, self._owners = partitions, topics, owners
        self._cache: LRUCache[str, tuple[int, ScopeView | None]] = LRUCache(MAX_CACHED_SCOPES)

    async def view(self, scope: str) -> ScopeView | None:
        """While its owner is out of reach: the last one known, or None."""
        path = scope_path(scope)
        fresh_until, view = self._cache.get(path, (0, None))
        try:
            if partition := self._partitions.get(self._topics.partition_of(path)):
                return await local_view(partition, path)
            if now_ms() >= fresh_until:
                async with asyncio.timeout(MAX_WAIT_SECONDS):
                    view = ScopeView.model_validate_json((await self._owners.ask_about(path, "scope"))[1])
                self._cache[path] = now_ms() + FRESH_MS, view
        except (TimeoutError, Unavailable):
            logger.warning("can't read %s from its owner; going on with what is known", path)
            view = view.model_copy(update={"memory_tag": None}) if view else None
            self._cache[path] = now_ms() + PAUSE_AFTER_FAILURE_MS, view
        return view

    def expire(self, scope: str) -> None:
        if known := self._cache.get(path := scope_path(scope)):
            self._cache[path] = 0, known[1]


async def local_view(partition: "Partition", path: str) -> ScopeView:
    if path not in partition.sessions.runners and not partition.store.head(path):
        return _EMPTY
    return ScopeView.of((await partition.sessions.runner(path)).session)
