"""What a reader needs in order to judge a run, or repeat it."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil


def describe_run(command: str, versions: Iterable[str]) -> dict[str, str]:
    memory_gb = psutil.virtual_memory().total / 2**30
    return {
        "Command": f"`{command}`",
        "Date": f"{datetime.now(UTC):%Y-%m-%d}, at commit {_commit()}",
        "Machine": f"{os.cpu_count()} cores of {_processor()}, {memory_gb:.0f} GiB, {platform.system()}",
        "Load average before the run": f"{os.getloadavg()[0]:.2f}",
        "Versions": "; ".join([f"Python {platform.python_version()}", *versions]),
    }


def _processor() -> str:
    with suppress(OSError):
        if name := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return name[1]
    return platform.machine()


def _commit() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return "unknown"
