"""A launchd agent. launchd rotates no log, so Headrace writes its own."""

import os
import plistlib
import re
import time
from pathlib import Path

from headrace.cli.autostart.job import RESTART_PAUSE_SECONDS, STOP_TIMEOUT_SECONDS, Job, manage
from headrace.files import write_private

LABEL = "headrace"
STOP_POLL_SECONDS = 0.2


class Launchd:
    def __init__(self) -> None:
        self.file = Path.home() / "Library/LaunchAgents" / f"{LABEL}.plist"
        self._log_folder = Path.home() / "Library/Logs/Headrace"
        self.logs = f"headrace.log and last-start.log in {self._log_folder}"
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{LABEL}"

    def definition(self, job: Job) -> str:
        # The shell empties the file at each start, where StandardErrorPath would grow for ever.
        redirect = ["/bin/sh", "-c", 'exec "$@" >"$0" 2>&1', str(self._log_folder / "last-start.log")]
        log_file = {"HEADRACE_LOG_FILE": str(self._log_folder / "headrace.log")}
        agent = {
            "Label": LABEL,
            "ProgramArguments": [*redirect, *job.command],
            "WorkingDirectory": str(job.folder),
            "EnvironmentVariables": log_file | job.environment,
            "RunAtLoad": True,
            "KeepAlive": True,
            "ThrottleInterval": RESTART_PAUSE_SECONDS,
            "ExitTimeOut": STOP_TIMEOUT_SECONDS,
            "ProcessType": "Interactive",  # otherwise its CPU and disk are throttled
        }
        return plistlib.dumps(agent).decode()

    def install(self, job: Job) -> str | None:
        self._stop()
        self._log_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        write_private(self.file, self.definition(job))
        manage("launchctl", "bootstrap", self._domain, str(self.file))
        return None

    def uninstall(self) -> None:
        self._stop()
        self.file.unlink()

    def state(self) -> str:
        found = re.search(
            r"^\s*state = (.+)", manage("launchctl", "print", self._target, check=False).stdout, re.M
        )
        return found[1] if found else "not loaded"

    def _stop(self) -> None:
        manage("launchctl", "bootout", self._target, check=False)
        # That returns before the job has gone, and until then it can't be loaded again.
        deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
        while self.state() != "not loaded" and time.monotonic() < deadline:
            time.sleep(STOP_POLL_SECONDS)
