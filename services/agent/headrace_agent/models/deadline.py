import asyncio


class Deadline:
    """Expires `timeout` when a stream has been silent for too long.

    Progress only moves a number. The one timer looks at it when it fires, so a token costs no timer.
    """

    __slots__ = ("_due", "_fires_at", "_loop", "_timeout", "_timer")

    def __init__(self, timeout: asyncio.Timeout, first_seconds: float, idle_seconds: float) -> None:
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        now = self._loop.time()
        self._due = now + first_seconds
        self._arm(now + min(first_seconds, idle_seconds))

    def allow(self, seconds: float) -> None:
        self._due = self._loop.time() + seconds
        if self._due < self._fires_at:
            self._timer.cancel()
            self._arm(self._due)

    def cancel(self) -> None:
        self._timer.cancel()

    def _arm(self, when: float) -> None:
        self._fires_at = when
        self._timer = self._loop.call_at(when, self._check)

    def _check(self) -> None:
        if self._due > self._fires_at:
            self._arm(self._due)
        elif not self._timeout.expired():
            self._timeout.reschedule(self._loop.time())
