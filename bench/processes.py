"""Starting a system's processes, and accounting for all that they and their children use."""

import asyncio
import os
import socket
import subprocess
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from bench.errors import BenchError

START_LIMIT_SECONDS = 300
POLL_SECONDS = 0.02
QUOTED_OUTPUT_CHARS = 1500
# Nothing else is passed on, so no provider key or HEADRACE_ setting of the caller's takes effect.
_INHERITED = ("PATH", "HOME", "LANG", "XDG_CACHE_HOME")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | dict(variables)


class Process:
    def __init__(
        self, command: Sequence[str | Path], env: Mapping[str, str], log_file: Path, user: str | None = None
    ) -> None:
        self._log_file = log_file
        with log_file.open("w") as log:
            self._popen = subprocess.Popen(
                command,
                env=environment(env),
                cwd=log_file.parent,
                user=user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    @property
    def output(self) -> str:
        return self._log_file.read_text(errors="replace")

    async def until(self, is_ready: Callable[[], Awaitable[bool]]) -> None:
        deadline = time.monotonic() + START_LIMIT_SECONDS
        while not await is_ready():
            if not self.is_alive or time.monotonic() > deadline:
                raise self._failure("did not start")
            await asyncio.sleep(POLL_SECONDS)

    async def until_it_prints(self, text: str) -> None:
        async def has_printed() -> bool:
            return text in self.output

        await self.until(has_printed)

    async def succeeded(self) -> None:
        if await asyncio.to_thread(self._popen.wait):
            raise self._failure("failed")

    async def stop(self) -> None:
        """SIGTERM, and wait for the exit."""
        self._popen.terminate()
        await asyncio.to_thread(self._popen.wait)

    def kill(self) -> None:
        """SIGKILL, to its children too."""
        for member in self._family():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self._popen.wait()

    def cpu_seconds(self) -> float:
        """Children that have exited count too."""
        return self._total(lambda member: sum(member.cpu_times()[:4]))

    def memory_bytes(self) -> float:
        """Proportional set size where there is one, so that shared pages count once."""

        def size(member: psutil.Process) -> float:
            return float(member.memory_full_info().pss if psutil.LINUX else member.memory_info().rss)

        return self._total(size)

    def _total(self, read: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for member in self._family():
            with suppress(psutil.NoSuchProcess):
                total += read(member)
        return total

    def _family(self) -> list[psutil.Process]:
        if not self.is_alive:
            return []
        parent = psutil.Process(self._popen.pid)
        return [parent, *parent.children(recursive=True)]

    def _failure(self, what: str) -> BenchError:
        return BenchError(f"{self._log_file.stem} {what}:\n{self.output[-QUOTED_OUTPUT_CHARS:]}")
