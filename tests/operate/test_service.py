"""`headrace service`. Stand-ins take the managers' commands, so nothing is installed on this machine."""

import os
import plistlib
import shlex
import shutil
import subprocess
import sys

import pytest

from headrace.cli.autostart.job import describe_job
from headrace.cli.autostart.launchd import Launchd
from tests.support.deployment import Deployment, Process

KEY = 'sk-with "quotes" $and `more` \\'
_STAND_IN = """#!/bin/sh
echo "${0##*/} $*" >> "$HOME/calls"
case "$*" in
    *SubState*) echo running ;;
    bootstrap*) : > "$HOME/loaded" ;;
    bootout*) /bin/rm -f "$HOME/loaded" ;;
    print*) [ -e "$HOME/loaded" ] && printf '\\tstate = running\\n' ;;
esac
"""


@pytest.fixture
def user(tmp_path):
    """The environment of a user with an empty home, and only the stand-ins on the path."""
    (tmp_path / "bin").mkdir()
    for name in ("systemctl", "loginctl", "launchctl"):
        (tmp_path / "bin" / name).write_text(_STAND_IN)
        (tmp_path / "bin" / name).chmod(0o755)
    return {"HOME": str(tmp_path), "PATH": str(tmp_path / "bin")}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my 100% bot").mkdir()
    return tmp_path / "my 100% bot"


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
async def test_systemd_gets_a_valid_unit_and_private_settings(tmp_path, user, folder):
    (folder / ".env").write_text("HEADRACE_MODEL=demo\n")
    (folder / "headrace.toml").write_text('[sandbox]\nsecrets = ["CRM_PASS"]')
    headrace = Deployment(folder, user | {"OPENAI_API_KEY": KEY, "CRM_PASS": "p", "UNRELATED_TOKEN": "u"})
    assert (await headrace.cli("service", "status")).returncode == 3

    installed = await headrace.cli("service", "install")

    assert installed.returncode == 0, installed.stderr
    unit = tmp_path / ".config/systemd/user/headrace.service"
    assert "sk-with" not in unit.read_text() + installed.stdout
    settings = unit.with_suffix(".env")
    assert settings.stat().st_mode & 0o077 == 0
    # systemd reads double quotes in this file as a shell does.
    script = (
        f". {shlex.quote(str(settings))}; "
        + 'printf %s "$OPENAI_API_KEY|$CRM_PASS|$UNRELATED_TOKEN|$HEADRACE_MODEL"'
    )
    assert subprocess.check_output(["/bin/sh", "-c", script], env={}, text=True) == f"{KEY}|p||"
    assert (await headrace.cli("service", "status")).stdout.startswith("running")
    copy = shutil.copy(unit, tmp_path)
    assert (await headrace.cli("service", "uninstall")).returncode == 0
    assert not list(unit.parent.iterdir())
    calls = (tmp_path / "calls").read_text()
    for call in ("enable headrace.service", "restart headrace.service", "enable-linger", "disable --now"):
        assert call in calls

    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed, so the unit was not validated")
    verdict = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert verdict.returncode == 0
    assert "headrace" not in verdict.stdout + verdict.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
async def test_without_a_manager_nothing_is_left_behind(tmp_path, user, folder):
    (tmp_path / "bin/systemctl").unlink()
    refused = await Deployment(folder, user).cli("service", "install")
    assert "systemctl is not installed" in refused.stderr
    assert not (tmp_path / ".config").exists()


async def test_what_launchd_is_given_runs_to_a_reply(tmp_path, user, folder, cluster_env, monkeypatch):
    async with Deployment(folder, cluster_env | user) as headrace:
        monkeypatch.chdir(folder)
        for name in [name for name in os.environ if name != "PYTEST_CURRENT_TEST"]:
            monkeypatch.delenv(name)
        for name, value in headrace.env.items():
            monkeypatch.setenv(name, value)
        launchd = Launchd()
        launchd.install(describe_job())
        assert launchd.state() == "running"
        assert launchd.file.stat().st_mode & 0o077 == 0
        agent = plistlib.loads(launchd.file.read_bytes())
        assert agent["WorkingDirectory"] == str(folder)
        output = tmp_path / "Library/Logs/Headrace/last-start.log"
        output.write_text("an earlier start")

        process = Process(agent["ProgramArguments"], agent["EnvironmentVariables"], folder, "launchd")
        headrace.processes.append(process)
        process.log_file = output
        await process.ready()

        assert "demo model" in await headrace.ask("/demo", "Hi")
        assert "an earlier start" not in output.read_text()
        assert output.with_name("headrace.log").exists()
        assert await process.stop() == 0
        launchd.uninstall()
        assert (launchd.state(), launchd.file.exists()) == ("not loaded", False)
