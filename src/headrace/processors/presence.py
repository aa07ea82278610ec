"""Keeping a contributor's presence alive."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from headrace.errors import HeadraceError
from headrace.events.late_context import ANNOUNCE_INTERVAL_SECONDS
from headrace.processors.definition import Processor
from headrace.retry import persist

FAREWELL_TIMEOUT_SECONDS = 1


@asynccontextmanager
async def present(
    processor: Processor, announce: Callable[[Sequence[str]], Awaitable[None]]
) -> AsyncIterator[None]:
    if not processor.contributes:
        yield
        return

    async def keep_announcing() -> None:
        while True:
            await asyncio.sleep(ANNOUNCE_INTERVAL_SECONDS)
            with suppress(HeadraceError):  # the next one may work, and reading reports what is lasting
                await announce(processor.prefixes)

    await persist(partial(announce, processor.prefixes))
    announcing = asyncio.create_task(keep_announcing())
    try:
        yield
    finally:
        announcing.cancel()
        with suppress(HeadraceError, TimeoutError):
            await asyncio.wait_for(announce(()), FAREWELL_TIMEOUT_SECONDS)
