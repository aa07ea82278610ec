"""Child processes that are restarted when they die, and that can't outlive their parent.

A child's standard input is a pipe that only its parent can write to, so it closes however the parent ends.
"""

import asyncio
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

STOP_SECONDS = 5
FIRST_RESTART_SECONDS = 1
MAX_RESTART_SECONDS = 60

logger = logging.getLogger(__name__)

# A search or an embedding keeps to one core, and leaves the rest to the agent.
_QUIET_LIBRARIES = {
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def quieten_libraries() -> None:
    os.environ.update(_QUIET_LIBRARIES | dict(os.environ))


async def keep_running(
    module: str, environment: Mapping[str, str], on_line: Callable[[str | None], None] = lambda _: None
) -> None:
    """Run a module until cancelled. `on_line` gets what it prints, and None each time that it exits."""
    pause = FIRST_RESTART_SECONDS
    while True:
        started = time.monotonic()
        status = await _run(module, environment, on_line)
        on_line(None)
        if time.monotonic() - started > MAX_RESTART_SECONDS:
            pause = FIRST_RESTART_SECONDS
        logger.error("%s ended with status %d; starting it again in %d s", module, status, pause)
        await asyncio.sleep(pause)
        pause = min(2 * pause, MAX_RESTART_SECONDS)


async def _run(module: str, environment: Mapping[str, str], on_line: Callable[[str], None]) -> int:
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as watched, os.fdopen(write_end, "wb") as lifeline:
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", module),
            stdin=watched,
            stdout=asyncio.subprocess.PIPE,
            env=dict(environment),
        )
        try:
            assert child.stdout
            async for line in child.stdout:
                on_line(line.decode(errors="replace").strip())
            return await child.wait()
        finally:
            lifeline.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(child.wait(), STOP_SECONDS)
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()


def end_with_parent(grace_seconds: float) -> None:
    """For the child to call. It gets SIGTERM, and is killed with its own helpers after the grace."""

    def watch() -> None:
        os.read(0, 1)
        if grace_seconds:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(grace_seconds)
        os.killpg(os.getpid(), signal.SIGKILL)

    # Out of reach of the terminal's Ctrl-C. In a session of its own, Linux would ignore its priority.
    os.setpgid(0, 0)
    threading.Thread(target=watch, daemon=True).start()
