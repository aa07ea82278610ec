"""Tells readers that a session has new events or tokens. Events themselves are read from the store."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

# A reader this far behind loses tokens, never events.
MAX_QUEUED_TOKENS = 10_000
EVERY_PATH = ""


class Watcher:
    def __init__(self, wants_tokens: bool) -> None:
        self.changed = asyncio.Event()
        self.tokens: deque[tuple[int, str]] = deque(maxlen=MAX_QUEUED_TOKENS if wants_tokens else 0)
        """Each with the offset of the event that it follows."""


class Feed:
    def __init__(self) -> None:
        self._watchers: dict[str, set[Watcher]] = {}

    @contextmanager
    def watch(self, path: str, *, wants_tokens: bool = False) -> Iterator[Watcher]:
        watcher = Watcher(wants_tokens)
        self._watchers.setdefault(path, set()).add(watcher)
        try:
            yield watcher
        finally:
            self._watchers[path].discard(watcher)
            if not self._watchers[path]:
                del self._watchers[path]

    def wake(self, paths: set[str] | None = None) -> None:
        """Wake the readers of these paths, or of all."""
        for path in self._watchers if paths is None else (*paths, EVERY_PATH):
            for watcher in self._watchers.get(path, ()):
                watcher.changed.set()

    def token(self, path: str, after: int, text: str) -> None:
        for watcher in self._watchers.get(path, ()):
            if watcher.tokens.maxlen:
                watcher.tokens.append((after, text))
                watcher.changed.set()
