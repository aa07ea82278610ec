"""A systemd user unit. Its log goes to the journal, which bounds its own size."""

import os
import re

import platformdirs

from headrace.cli.autostart.job import RESTART_PAUSE_SECONDS, STOP_TIMEOUT_SECONDS, Job, manage
from headrace.files import write_private

UNIT = "headrace.service"
_SYSTEMCTL = ("systemctl", "--user")


class Systemd:
    def __init__(self) -> None:
        self.file = platformdirs.user_config_path("systemd") / "user" / UNIT
        self.logs = f"journalctl --user-unit {UNIT} --follow"
        # Apart from the unit, whose contents `systemctl show` prints.
        self._environment_file = self.file.with_suffix(".env")

    def definition(self, job: Job) -> str:
        command = " ".join(_literal(_quoted(word, '"')) for word in job.command)
        return f"""\
[Unit]
Description=Headrace
StartLimitIntervalSec=0

[Service]
Type=exec
WorkingDirectory={_literal(f"{job.folder}/")}
EnvironmentFile={_literal(str(self._environment_file))}
ExecStart={command}
SyslogIdentifier=headrace
Restart=always
RestartSec={RESTART_PAUSE_SECONDS}
# Only Headrace gets SIGTERM. It stops its broker last.
KillMode=mixed
TimeoutStopSec={STOP_TIMEOUT_SECONDS}
# A command that runs out of memory must not take the service with it.
OOMPolicy=continue

[Install]
WantedBy=default.target
"""

    def install(self, job: Job) -> str | None:
        manage(*_SYSTEMCTL, "daemon-reload")  # fails where there is no user manager, with nothing written
        self.file.parent.mkdir(parents=True, exist_ok=True)
        lines = (name + "=" + _quoted(value, '"$`') + "\n" for name, value in job.environment.items())
        write_private(self._environment_file, "".join(lines))
        self.file.write_text(self.definition(job), encoding="utf-8")
        for action in (("daemon-reload",), ("enable", UNIT), ("restart", UNIT)):
            manage(*_SYSTEMCTL, *action)
        if manage("loginctl", "--no-ask-password", "enable-linger", check=False).returncode:
            return f"To run it while you are logged out too: sudo loginctl enable-linger {os.getuid()}"
        return None

    def uninstall(self) -> None:
        manage(*_SYSTEMCTL, "disable", "--now", UNIT)
        self.file.unlink()
        self._environment_file.unlink(missing_ok=True)
        manage(*_SYSTEMCTL, "daemon-reload")

    def state(self) -> str:
        return manage(*_SYSTEMCTL, "show", "--property=SubState", "--value", UNIT).stdout.strip()


def _literal(text: str) -> str:
    return text.replace("%", "%%")


def _quoted(text: str, special: str) -> str:
    return '"' + re.sub(rf"([\\{special}])", r"\\\1", text) + '"'
