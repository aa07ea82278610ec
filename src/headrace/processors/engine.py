"""Runs a processor over events, wherever they come from.

1. A session's events are handled one at a time, in order. Sessions don't wait for each other.
2. An event is done once `after_append` has returned, or has failed too often.
3. An event that was done before a restart is only folded.
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable
from copy import deepcopy
from typing import Any

from headrace.errors import HeadraceError
from headrace.events.inputs import SessionErased
from headrace.processors.append import Append, Outlet
from headrace.processors.definition import Event, Processor

RETRY_PAUSES_SECONDS = (0.1, 1, 5)

History = Callable[[Event], AsyncIterator[Event]]
"""The events of a session that came before this one."""

logger = logging.getLogger(__name__)


class CannotGoOn(HeadraceError):
    """Stops the processor with the event not done, so that nothing is skipped."""


class States:
    """Each session's state."""

    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        self._states: dict[str, tuple[int, Any]] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._states

    def of(self, path: str) -> Any:
        return self._states[path][1] if path in self._states else deepcopy(self._processor.initial_state)

    def fold(self, event: Event) -> Any:
        processor, path = self._processor, event.path
        if path in self._states and self._states[path][0] != event.incarnation:
            del self._states[path]
        state = self.of(path)
        if processor.reduce and processor.takes(event.type) and event.type != SessionErased.TYPE:
            state = processor.reduce(state, event)
            self._states[path] = event.incarnation, state
        return state


async def react(processor: Processor, event: Event, state: Any, outlet: Outlet) -> None:
    append = Append(processor, event, outlet)
    try:
        if processor.after_append and processor.takes(event.type) and not event.origin:
            await processor.after_append(event, state, append)
    finally:
        # Also after a failure, so that the turn doesn't wait for the retry.
        task = asyncio.current_task()
        if append.owes_answer and not (task and task.cancelling()):
            await append.pass_()


class Engine:
    """`async with` it. Leaving the block cancels what is not done."""

    def __init__(self, processor: Processor, outlet: Outlet, history: History | None = None) -> None:
        self._processor, self._outlet, self._history = processor, outlet, history
        self._states = States(processor)
        self._queues: dict[str, deque[tuple[Event, Callable[[], None]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    async def __aenter__(self) -> "Engine":
        self._owner = asyncio.current_task()
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await self.settled()
        if self._failure:
            raise self._failure

    def fold(self, event: Event) -> Any:
        try:
            return self._states.fold(event)
        except Exception:
            logger.exception("%s: `reduce` failed on %s", self._processor.name, _named(event))
            return self._states.of(event.path)

    def submit(self, event: Event, on_done: Callable[[], None]) -> None:
        if event.path not in self._queues:
            self._queues[event.path] = deque()
            task = asyncio.create_task(self._work_through(event.path))
            self._tasks.add(task)
            task.add_done_callback(self._reap)
        self._queues[event.path].append((event, on_done))

    async def settled(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._failure and self._owner:
            self._failure = error
            self._owner.cancel()

    async def _work_through(self, path: str) -> None:
        queue = self._queues[path]
        while queue:
            event, on_done = queue.popleft()
            if self._history and self._processor.reduce and path not in self._states and event.offset > 1:
                async for earlier in self._history(event):
                    self.fold(earlier)
            await self._react_or_give_up(event, self.fold(event))
            on_done()
        del self._queues[path]

    async def _react_or_give_up(self, event: Event, state: Any) -> None:
        name = self._processor.name
        for pause in (*RETRY_PAUSES_SECONDS, None):
            try:
                return await react(self._processor, event, state, self._outlet)
            except CannotGoOn:
                raise
            except HeadraceError as error:
                return logger.error("%s: skipping %s: %s", name, _named(event), error)
            except Exception as error:
                if pause is None:
                    return logger.exception("%s: skipping %s", name, _named(event))
                logger.warning("%s: failed on %s, and will try again: %r", name, _named(event), error)
                await asyncio.sleep(pause)
        return None


def _named(event: Event) -> str:
    return f"{event.type} at {event.path} offset {event.offset}"
