"""Waiting out a Kafka outage."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from headrace.errors import Unavailable

FIRST_PAUSE_SECONDS = 0.1
MAX_PAUSE_SECONDS = 2

logger = logging.getLogger(__name__)
_T = TypeVar("_T")


async def persist(attempt: Callable[[], Awaitable[_T]]) -> _T:
    """Try until it stops raising Unavailable. Only for work that must never be dropped."""
    pause = FIRST_PAUSE_SECONDS
    while True:
        try:
            return await attempt()
        except Unavailable as error:
            logger.warning("%s; trying again", error)
        await asyncio.sleep(pause)
        pause = min(pause * 2, MAX_PAUSE_SECONDS)
