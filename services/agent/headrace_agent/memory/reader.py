"""Reads a scope's memory from its owner, and only when it has changed."""

import asyncio
from contextlib import suppress

import orjson
from cachetools import LRUCache

from headrace.errors import Unavailable
from headrace.notebook import size_of
from headrace.owners import Owners
from headrace.paths import scope_path
from headrace_agent.memory.views import NO_MEMORY, Excerpt
from headrace_agent.scopes import MAX_WAIT_SECONDS, Scopes

MAX_CACHED_CHARS = 16_000_000
EXCERPT_OVERHEAD_CHARS = 1000
MAX_ARRIVAL_WAIT_SECONDS = 3


class Memories:
    def __init__(self, scopes: Scopes, owners: Owners) -> None:
        self._scopes, self._owners = scopes, owners
        self._cache: LRUCache[str, Excerpt] = LRUCache(MAX_CACHED_CHARS, _cached_size)

    async def current(self, scope: str) -> Excerpt | None:
        view = await self._scopes.view(scope)
        return await self.excerpt(scope, view.memory_tag if view else None)

    async def excerpt(self, scope: str, tag: str | None) -> Excerpt | None:
        """`tag` is from the scope's view. None while the scope's owner is out of reach."""
        if not tag:
            return None if tag is None else NO_MEMORY
        if (excerpt := self._cache.get(scope)) and excerpt.tag == tag:
            return excerpt
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(MAX_WAIT_SECONDS):
                _, body = await self._owners.ask_about(scope_path(scope), "memory", part="excerpt")
            self._cache[scope] = excerpt = Excerpt.model_validate_json(body)
            return excerpt
        return None

    async def search(self, scope: str, query: str) -> list[str]:
        """Raises Unavailable."""
        _, body = await self._owners.ask_about(scope_path(scope), "memory", part="matches", query=query)
        return list(orjson.loads(body))

    async def await_arrival(self, scope: str, key: str) -> None:
        """Wait a little for a relayed note, so that what follows can read it. It is safe either way."""
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(MAX_ARRIVAL_WAIT_SECONDS):
                await self._owners.ask_about(scope_path(scope), "outcome", key=key, wait="commit")
            self._scopes.expire(scope)


def _cached_size(excerpt: Excerpt) -> int:
    return EXCERPT_OVERHEAD_CHARS + len(excerpt.long_term) + sum(map(size_of, excerpt.notes))
