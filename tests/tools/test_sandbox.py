"""Each backend that this machine has, for real, against files and listeners that the test makes."""

import asyncio
import os
import select
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from pathlib import Path

import psutil
import pytest
import uvloop

from headrace.errors import HeadraceError
from headrace_agent.sandbox.backends import BACKENDS, Unusable
from headrace_agent.sandbox.job import Job
from tests.tools.rig import Rig, until

PYTHON = f"{shlex.quote(os.path.realpath(sys.executable))} -S -c"
every_backend = pytest.mark.parametrize("backend", BACKENDS)


@pytest.fixture
async def start(tmp_path: Path, backend: str) -> AsyncIterator[Callable]:
    async with AsyncExitStack() as stack:

        async def start(options: str = "") -> Rig:
            toml = (
                f'[sandbox]\nbackend = "{backend}"\nread = ["{os.path.realpath(sys.base_prefix)}"]\n{options}'
            )
            try:
                return await stack.enter_async_context(Rig(tmp_path, toml))
            except HeadraceError as error:
                # Only a machine that lacks the backend is excused, and not where it is said to have it.
                if "can't use" not in str(error) or backend in os.environ.get("HEADRACE_TEST_SANDBOXES", ""):
                    raise
                pytest.skip(str(error).partition("can't use ")[2])

        yield start


def sleepers(seconds: str) -> list[psutil.Process]:
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]]


@pytest.fixture
def nap() -> str:
    """A length of sleep by which this test's processes can be told from all others."""
    return f"60.{int.from_bytes(os.urandom(4))}"


@every_backend
async def test_ordinary_work_succeeds(start: Callable) -> None:
    rig = await start()
    assert rig.toolbox.policy("bash") == "allow"
    script = """set -e
        printf '#!/bin/sh\\necho one' > run.sh; chmod +x run.sh; ./run.sh; sed -i s/one/two/ run.sh; ./run.sh
        mkdir -p a/b; cp -p run.sh a/b; tar cf "$TMPDIR/a.tar" a; mv a/b/run.sh a; cat <(echo three) >&2
        yes | head -n 1; cat; printf 'caf\\351'"""
    assert await rig.ok("bash", command=script) == "one\ntwo\nthree\ny\ncaf\ufffd"
    assert "two" in await rig.ok("read", path=(await rig.ok("bash", command="pwd")).strip() + "/a/run.sh")
    assert await rig.error("bash", command="echo bad; exit 3") == "bad\n[Exit code 3]"
    assert await rig.ok("bash", command="ls -A $TMPDIR") == "(no output)"


@every_backend
async def test_g10_bash_sees_none_of_the_environment(
    start: Callable, monkeypatch: pytest.MonkeyPatch
) -> None:
    for name, value in {"OPENAI_API_KEY": "CANARY-env", "PLAIN": "shared", "GIVEN": "CANARY-given"}.items():
        monkeypatch.setenv(name, value)
    rig = await start('env = ["PLAIN"]\nsecrets = ["GIVEN"]')
    for profile in (".profile", ".bash_profile", ".bashrc"):
        rig.put(profile, "export FROM_PROFILE=CANARY-profile")
    output = await rig.ok("bash", command="env")
    assert "CANARY" not in output
    assert {"PLAIN=shared", "GIVEN=[redacted]"} <= set(output.splitlines())

    with subprocess.Popen(["sleep", "60"], env={"KEY": "CANARY-process"}) as neighbour:
        command = f"cat /proc/{neighbour.pid}/environ /proc/{neighbour.pid}/cmdline /proc/$PPID/environ"
        output = (await rig.run("bash", command=command)).output
        neighbour.kill()
    assert not any(leak in output for leak in ("CANARY", "sleep", "OPENAI"))


@every_backend
async def test_g10_bash_inherits_no_open_file(start: Callable, tmp_path: Path) -> None:
    rig = await start()
    (tmp_path / "outside").write_text("CANARY")
    with (tmp_path / "outside").open() as outside:
        os.set_inheritable(outside.fileno(), True)
        # The worker's own kind of loop, which unlike asyncio's closes nothing for a child.
        call = rig.error("bash", command=f"cat <&{outside.fileno()}")
        assert "Bad file descriptor" in await asyncio.to_thread(uvloop.run, call)


@every_backend
async def test_g10_bash_reaches_no_other_workspace_nor_the_data_folder(start: Callable) -> None:
    rig = await start()
    for canary in (rig.workspaces.folder("other") / "secret", rig.settings.home / "token"):
        canary.write_text("CANARY")
        before = canary.stat().st_mode
        relative = os.path.relpath(canary, rig.workspace)
        command = f"""ln -sf {canary} link; ln {canary} hard
            for path in {canary} {relative} link hard; do cat $path; chmod 777 $path; done
            for path in {canary} {relative} link; do echo x >> $path; truncate -s 0 $path; done
            rm {canary}; ls {canary.parent} && echo LISTED"""
        output = await rig.error("bash", command=command)
        assert "CANARY" not in output
        assert "LISTED" not in output
        assert (canary.read_text(), canary.stat().st_mode) == ("CANARY", before)


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_g10_secrets_stay_hidden_inside_a_readable_folder(
    start: Callable, backend: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    await start()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shortcut").symlink_to("home")
    for name, text in {"manual": "public", ".env": "CANARY", "home/token": "CANARY"}.items():
        (tmp_path / name).write_text(text)
    async with Rig(tmp_path, f'[sandbox]\nbackend = "{backend}"\nread = ["."] # CANARY') as rig:
        command = f"cat {tmp_path}/{{manual,.env,headrace.toml,home/token,shortcut/token}} 2> /dev/null"
        assert await rig.error("bash", command=command) == "public\n[Exit code 1]"
        await rig.error("bash", command=f"echo x > {tmp_path}/manual")


@every_backend
async def test_g10_bash_reaches_no_listener_unless_the_network_is_on(start: Callable) -> None:
    rig = await start()
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/s", family=socket.AF_UNIX) as unix,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix_datagrams,
    ):
        udp.bind(("127.0.0.1", 0))
        unix_datagrams.bind(f"{folder}/d")
        to_tcp = f"echo x > /dev/tcp/127.0.0.1/{tcp.getsockname()[1]}"
        to_others = f"""echo x > /dev/udp/127.0.0.1/{udp.getsockname()[1]}
            {PYTHON} 'from socket import *; print("tried"); socket(AF_UNIX).connect("{folder}/s")'
            {PYTHON} 'from socket import *; socketpair(type=SOCK_DGRAM)[0].sendto(b"x", "{folder}/d")'"""
        assert "tried" in await rig.error("bash", command=f"{to_tcp}\n{to_others}")
        assert select.select([tcp, udp, unix, unix_datagrams], [], [], 0)[0] == []

        networked = await start("network = true")
        assert networked.toolbox.policy("bash") == "ask"
        await networked.ok("bash", command=to_tcp)
        assert select.select([tcp], [], [], 10)[0] == [tcp]


@pytest.mark.parametrize(("backend", "abi"), [*((name, None) for name in BACKENDS), ("landlock", 3)])
async def test_bash_cannot_signal_a_process_outside(
    start: Callable, abi: int | None, monkeypatch: pytest.MonkeyPatch
) -> None:
    if abi:
        landlock = BACKENDS["landlock"]
        monkeypatch.setitem(BACKENDS, "landlock", lambda job: landlock(job)._replace(landlock_abi=abi))
    rig = await start()
    with subprocess.Popen(["sleep", "60"]) as neighbour:
        await rig.error("bash", command=f"kill {neighbour.pid}")
        assert neighbour.poll() is None
        neighbour.kill()


@every_backend
async def test_no_process_outlives_its_command(start: Callable, nap: str) -> None:
    rig = await start()
    spawn = f"sleep {nap} & (set -m; sleep {nap} &); echo started;"
    assert await rig.ok("bash", command=spawn) == "started\n"
    assert not sleepers(nap)

    assert "timed out after 0.3 s" in await rig.error("bash", command=f"{spawn} sleep {nap}", timeout=0.3)
    assert not sleepers(nap)

    call = asyncio.create_task(rig.run("bash", command=f"{spawn} sleep {nap}"))
    await until(lambda: len(sleepers(nap)) == 3)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert not sleepers(nap)


@every_backend
async def test_the_command_dies_with_a_killed_worker(
    start: Callable, backend: str, nap: str, tmp_path: Path
) -> None:
    await start()
    worker_code = f"""
import pathlib, uvloop
from tests.tools.rig import Rig
async def main():
    async with Rig(pathlib.Path("{tmp_path}"), 'sandbox.backend = "{backend}"') as rig:
        await rig.run("bash", command="(set -m; sleep {nap} &); sleep {nap}")
uvloop.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", worker_code], cwd=Path(__file__).parents[2]) as worker:
        try:
            await until(lambda: len(sleepers(nap)) == 2)
        finally:
            worker.kill()
    await until(lambda: not sleepers(nap))


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_limits_stop_a_command(start: Callable, nap: str) -> None:
    rig = await start("max_memory_mb = 100\nmax_processes = 12\nmax_file_mb = 1")
    hog = f"""{PYTHON} 'import time; held = b"x" * 60_000_000; time.sleep(60)'"""
    one, several, crowd, _ = await asyncio.gather(
        rig.error("bash", command=f"{PYTHON} 'bytearray(200_000_000)'"),
        rig.error("bash", command=f"{hog} & {hog}"),
        rig.error("bash", command=f"for i in {{1..20}}; do sleep {nap} & done; wait"),
        rig.error("bash", command="head -c 2000000 /dev/zero > big"),
    )
    assert "MemoryError" in one
    assert "more than 100 MB" in several
    assert "more than 12 processes" in crowd
    assert (rig.workspace / "big").stat().st_size == 1024 * 1024


async def test_200_mb_of_output_keeps_its_start_and_end(rig: Rig) -> None:
    output = await rig.ok("bash", command="echo first; yes | head -c 200000000; echo last")
    assert output.startswith("first\n")
    assert output.endswith("last\n")
    (saved,) = rig.workspace.glob(".tool-output/*.txt")
    assert saved.stat().st_size < 5_000_000
    assert "bytes were not kept" in saved.read_text()


async def test_without_a_working_sandbox_bash_needs_approval(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def missing(job: Job) -> Job:
        raise Unusable("not installed")

    def confines_nothing(job: Job) -> Job:
        return job

    for name, backend in zip(list(BACKENDS), (confines_nothing, missing, missing), strict=True):
        monkeypatch.setitem(BACKENDS, name, backend)
    allow = 'tools.policy.bash = "allow"\n'
    none = 'sandbox.backend = "none"'
    for toml, policy in {"": "ask", allow: "ask", none: "ask", allow + none: "allow"}.items():
        async with Rig(tmp_path, toml) as rig:
            assert rig.toolbox.policy("bash") == policy
    with pytest.raises(HeadraceError, match="outside the workspace could be read"):
        async with Rig(tmp_path, 'sandbox.backend = "bubblewrap"'):
            pass
