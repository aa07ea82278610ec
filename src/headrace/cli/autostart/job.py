"""What a service manager is asked to run."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple, Protocol

from dotenv import dotenv_values

from headrace.config import Config
from headrace.errors import HeadraceError
from headrace.settings import Cluster, Settings, load

RESTART_PAUSE_SECONDS = 10
STOP_TIMEOUT_SECONDS = 60
MANAGER_TIMEOUT_SECONDS = 90

_NEEDED = re.compile(
    r"PATH|LANG|TZ|XDG_CACHE_HOME|SSL_CERT_(FILE|DIR)|(?i:(https?|all|no)_proxy)|(HEADRACE|OTEL)_\w+"
    r"|\w+_(API_KEY|API_BASE|BASE_URL|AUTH_TOKEN)",
    re.ASCII,
)


class Job(NamedTuple):
    command: list[str]
    folder: Path
    environment: dict[str, str]


class Manager(Protocol):
    file: Path
    logs: str
    """How to read them."""

    def definition(self, job: Job) -> str: ...
    def install(self, job: Job) -> str | None:
        """Returns anything that is left for the user to do."""

    def uninstall(self) -> None: ...
    def state(self) -> str: ...


def describe_job() -> Job:
    """A service inherits nothing from the shell, so the variables that Headrace uses are copied."""
    settings = load(Settings)
    load(Cluster)  # a mistake is better heard now than in a loop of restarts
    named_in_config = set(re.findall(r"\w+", repr(Config.read(settings.config).tables), re.ASCII))
    # A copy of what `.env` says would override later changes to it.
    in_dotenv = dotenv_values(".env", encoding="utf-8-sig", interpolate=False)
    environment = {
        name: value
        for name, value in sorted(os.environ.items())
        if (_NEEDED.fullmatch(name) or name in named_in_config) and value != in_dotenv.get(name)
    }
    environment["HEADRACE_HOME"] = str(settings.home)
    job = Job([sys.executable, "-P", "-m", "headrace.cli", "up"], Path.cwd(), environment)
    for what, text in {
        "Python's path": sys.executable,
        "this folder": str(job.folder),
        **environment,
    }.items():
        if not text.isprintable():
            raise HeadraceError(f"{what} holds a line break or control character, which a service can't take")
    return job


def manage(*command: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=MANAGER_TIMEOUT_SECONDS
        )
    except FileNotFoundError:
        done = subprocess.CompletedProcess(command, 127, "", f"{command[0]} is not installed")
    except subprocess.TimeoutExpired:
        done = subprocess.CompletedProcess(command, 124, "", f"no answer in {MANAGER_TIMEOUT_SECONDS} s")
    if check and done.returncode:
        raise HeadraceError(f"`{' '.join(command)}` failed: {' '.join((done.stderr or done.stdout).split())}")
    return done
