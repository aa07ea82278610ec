import asyncio
import logging
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import pytest

from headrace.tools import RetryLater
from headrace_agent.tools.mcp import server
from tests.fakes import mcp_server
from tests.tools.rig import PATIENCE_SECONDS, Rig, until


@pytest.fixture(autouse=True)
def _reconnect_soon(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(server, "MAX_RECONNECT_SECONDS", 0.25)


@contextmanager
def http_server(port: int, folder: Path) -> Iterator[None]:
    with subprocess.Popen([sys.executable, mcp_server.__file__, str(port)], cwd=folder) as process:
        try:
            yield
        finally:
            process.kill()


async def with_retries(rig: Rig, name: str, /, **arguments: Any) -> str:
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            try:
                return await rig.ok(name, **arguments)
            except RetryLater:
                await asyncio.sleep(0.05)


async def test_a_stdio_server_serves_tools_with_only_its_own_secrets(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture
) -> None:
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("GIVEN", "CANARY-given")
    monkeypatch.setenv("OPENAI_API_KEY", "CANARY-other")
    before = set(psutil.Process().children())
    async with Rig(tmp_path, mcp_server.stdio_section() + 'secrets = ["GIVEN"]\ntimeout_seconds = 2') as rig:
        tools, policy = rig.toolbox.tools, rig.toolbox.policy
        assert (tools["notes__add"].read_only, policy("notes__add")) == (True, "allow")
        assert (tools["notes__save_note"].rerunnable, policy("notes__save_note")) == (False, "ask")
        slow = asyncio.create_task(rig.error("notes__wait", seconds=60))
        assert await rig.ok("notes__add", a=2, b=3) == "5"
        assert "integer" in await rig.error("notes__add", a="x", b=3)
        assert "not today" in await rig.error("notes__refuse")
        (draw,) = (name for name in tools if name.startswith("notes__draw_square"))
        assert (await rig.run(draw)).images[0].media_type == "image/png"
        assert await rig.ok("notes__variable", name="OPENAI_API_KEY") == "unset"
        assert await rig.ok("notes__variable", name="GIVEN") == "[redacted]"
        await until(lambda: "GIVEN is [redacted]" in caplog.text)
        assert "timed out" in await slow
        assert await rig.ok("notes__add", a=1, b=1) == "2"
    assert set(psutil.Process().children()) <= before


async def test_g3_a_call_cut_off_by_a_crash_is_not_repeated_and_the_server_returns(tmp_path: Path) -> None:
    before = set(psutil.Process().children())
    async with Rig(tmp_path, mcp_server.stdio_section()) as rig:
        listed = rig.toolbox.tools
        assert "outcome is unknown" in await rig.error("notes__save_note", text="one", then_crash=True)
        await with_retries(rig, "notes__save_note", text="two")
        assert rig.toolbox.tools is listed

        (idle,) = set(psutil.Process().children()) - before
        idle.kill()
        await until(lambda: set(psutil.Process().children()) - before - {idle})
        await with_retries(rig, "notes__save_note", text="three")
    assert (tmp_path / "notes.txt").read_text() == "one\ntwo\nthree\n"


async def test_an_http_server_may_start_late_and_restart(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("NOTES_PASS", "CANARY-bearer")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    toml = f"""[mcp.notes]
        url = "http://127.0.0.1:{port}/mcp"
        bearer_secret = "NOTES_PASS"
        tools = ["header", "save_note"]
        read_only = []"""
    async with Rig(tmp_path, toml) as rig:
        assert "notes__header" not in rig.toolbox.tools
        assert rig.toolbox.policy("notes__save_note") == "ask"
        with http_server(port, tmp_path):
            assert await with_retries(rig, "notes__header", name="authorization") == "Bearer [redacted]"
        assert list(rig.toolbox.tools)[-3:] == ["web_fetch", "notes__header", "notes__save_note"]
        assert rig.toolbox.policy("notes__header") == "ask"
        with http_server(port, tmp_path):
            await with_retries(rig, "notes__save_note", text="once")
    assert (tmp_path / "notes.txt").read_text() == "once\n"


@pytest.mark.parametrize("command", ['"no-such-program"', '"sleep"\nargs = ["60"]'])
async def test_a_server_that_never_answers_leaves_the_other_tools_working(
    tmp_path: Path, command: str
) -> None:
    async with Rig(tmp_path, f"[mcp.broken]\nconnect_timeout_seconds = 0.1\ncommand = {command}") as rig:
        await rig.ok("ls")
        with pytest.raises(RetryLater, match="broken is unavailable"):
            await rig.run("broken__anything")
