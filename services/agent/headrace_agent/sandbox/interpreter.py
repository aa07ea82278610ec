"""Starts one of Headrace's own scripts in a process that holds none of the worker's secrets."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, Process
from pathlib import Path


async def start_script(script: Path) -> Process:
    # Handing over the search path lets Python skip `site`, which is most of its start-up time.
    folders = [*filter(os.path.isabs, sys.path), str(Path(__file__).parents[2])]
    environment = {"PYTHONPATH": os.pathsep.join(folders), "PYTHONUTF8": "1"}
    environment |= {
        name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ
    }
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-S", "-P", script),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        env=environment,
        cwd="/",
        # A signal to the worker's group must not end a supervisor before it has cleaned up.
        start_new_session=True,
    )
