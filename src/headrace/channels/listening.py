"""Keeping a poller or a socket going, and saying when it has gone deaf."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from headrace.channels.errors import PermanentError, pause_after
from headrace.channels.interface import Intake
from headrace.errors import HeadraceError

MAX_PAUSE_SECONDS = 30
# A rolling deploy causes a refusal or two. Outages get about three minutes.
LASTING_REFUSALS = 4
LASTING_FAILURES = 12

logger = logging.getLogger(__name__)


class Listener:
    def __init__(self, what: str, intake: Intake) -> None:
        self._what, self._intake = what, intake
        self._failures = 0

    def heard(self) -> None:
        self._failures = 0
        self._intake.report(None)

    async def persist(self, attempt: Callable[[], Awaitable[object]]) -> None:
        """Try until `attempt` succeeds once."""
        while True:
            try:
                await attempt()
            except Exception as error:  # an answer of an unexpected shape must not stop the process either
                self._failures += 1
                is_expected = isinstance(error, HeadraceError)
                problem = f"{self._what} is failing: {error if is_expected else type(error).__name__}"
                logger.warning("%s", problem, exc_info=not is_expected)
                if self._failures >= (
                    LASTING_REFUSALS if isinstance(error, PermanentError) else LASTING_FAILURES
                ):
                    self._intake.report(problem)
                await asyncio.sleep(pause_after(error, self._failures, MAX_PAUSE_SECONDS))
            else:
                return self.heard()
