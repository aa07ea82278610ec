"""Installed as a user would, each in a fresh environment, and run from outside the checkout."""

import asyncio
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import Deployment, Process
from tests.support.programs import ROOT, missing, output_of, program


@pytest.fixture
def repository(tmp_path):
    """The files that git knows or would take, as they are now, in a repository of their own."""
    git, copy = program("git"), tmp_path / "repository"
    if not (ROOT / ".git").exists():
        missing("this checkout's git repository")
    listing = output_of(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listing.split("\0")):
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (("init",), ("add", "."), (*identity, "commit", "--message=Snapshot")):
        output_of(git, *arguments, cwd=copy, env={"GIT_CONFIG_NOSYSTEM": "1"})
    return copy


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_a_fresh_install_runs_up_to_a_reply(source, repository, tmp_path):
    if os.environ.get("HEADRACE_TEST_INSTALLS") != "1":
        pytest.skip("downloads every dependency; set HEADRACE_TEST_INSTALLS=1")
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        output_of(sys.executable, "-m", "hatchling", "build", "--target=wheel", cwd=repository)
        requirement = shutil.move(next(repository.glob("dist/*.whl")), tmp_path)
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    if (uv := Path(sys.executable).with_name("uv")).exists():
        # Only saves time: uv's cache has the locked dependencies, and pip fetches whatever is lacking.
        locked = ("--offline", f"--python={tmp_path}/venv", f"--requirements={ROOT}/requirements/run.txt")
        subprocess.run([uv, "pip", "install", "--quiet", *locked], check=False)
    output_of(tmp_path / "venv/bin/pip", "install", "--no-compile", requirement, cwd=tmp_path)
    shutil.rmtree(repository)

    (tmp_path / "elsewhere").mkdir()
    async with Deployment(tmp_path / "elsewhere", {}) as headrace:
        del headrace.env["HEADRACE_TOKEN"]
        process = Process([tmp_path / "venv/bin/headrace", "up"], headrace.env, headrace.folder, "up")
        headrace.processes.append(process)
        await process.ready()

        (curl,) = [line for line in process.output.splitlines() if line.strip().startswith("curl ")]
        answer = await asyncio.to_thread(output_of, *shlex.split(curl), env=headrace.env)
        assert "demo model" in answer
        assert await process.stop() == 0
    shutil.rmtree(tmp_path / "venv")
