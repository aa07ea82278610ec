"""A command's processes, as its supervisor sees them."""

import os
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from headrace_agent.sandbox.job import Job, Limit

if TYPE_CHECKING:
    import psutil

REAP_INTERVAL_SECONDS = 0.002
# Killing the group is nearly always enough, and searching for the rest costs more than a short command.
GROUP_EXIT_SECONDS = 0.03


class Family:
    """On Linux orphans are handed to the supervisor, so none can slip away by forking twice."""

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self.exit_code: int | None = None

    def reap(self) -> bool:
        """Collect the children that have exited, and say whether any are left."""
        try:
            while (exited := os.waitpid(-1, os.WNOHANG))[0]:
                if exited[0] == self._leader:
                    code = os.waitstatus_to_exitcode(exited[1])
                    self.exit_code = code if code >= 0 else 128 - code
        except ChildProcessError:
            return False
        return True

    def exceeds(self, job: Job) -> Limit | None:
        import psutil

        members = _descendants()
        if len(members) > job.max_processes:
            return "processes"
        memory_bytes = 0
        for member in members:
            with suppress(psutil.Error):
                memory_bytes += member.memory_info().rss
        return "memory" if memory_bytes > job.max_memory_bytes else None

    def end(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._leader, signal.SIGKILL)
        search_from = time.monotonic() + GROUP_EXIT_SECONDS
        while self.reap():
            if time.monotonic() > search_from:
                for member in _descendants():
                    with suppress(ProcessLookupError, PermissionError):
                        os.kill(member.pid, signal.SIGKILL)
            time.sleep(REAP_INTERVAL_SECONDS)


def _descendants() -> "list[psutil.Process]":
    import psutil

    return psutil.Process().children(recursive=True)
