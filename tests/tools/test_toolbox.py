import asyncio
import datetime
import json
import re
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

from headrace.errors import HeadraceError
from headrace.redaction import protect
from headrace.tools import RetryLater, ToolContext, ToolError, tool
from headrace_agent.tools import function_tool
from headrace_agent.tools.schemas import portable_schema
from tests.tools.rig import Rig

USER_TOOLS = '''
from __future__ import annotations
from headrace.tools import ToolContext, tool

@tool(rerunnable=True, secrets=("SHOP_PASS",))
def order(item: str, context: ToolContext) -> dict:
    """Order an item."""
    return {"by": context.caller, "key": context.idempotency_key, "secrets": dict(context.secrets)}

async def nosy(context: ToolContext) -> list:
    return list(context.secrets)

def untyped(item): ...
def read(path: str): ...
'''


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("raed", "{}", "The tools are: read"),
        ("read", '{"path": "a.txt" "n": 1}', "not valid JSON"),
        ("read", "[" * 100_000, "not valid JSON"),
        ("read", '{"path": "\ud800"}', "not valid JSON"),
        ("read", "[]", "JSON object"),
        ("read", "", "path: Field required"),
        ("read", '{"file": "a"}', "read(path, offset, limit"),
        ("read", '{"path": "a", "limit": "many"}', "limit: "),
    ],
    ids=range(8),
)
async def test_a_bad_call_gets_advice(rig: Rig, name: str, arguments: str, advice: str) -> None:
    result = await rig.toolbox.run(name, arguments, rig.context)
    assert result.is_error
    assert advice in result.output


async def test_tools_declare_what_the_core_needs(rig: Rig) -> None:
    tools = rig.toolbox.tools
    assert list(tools) == ["read", "write", "edit", "ls", "grep", "find", "bash", "web_fetch"]
    assert [name for name in tools if not tools[name].rerunnable] == ["write", "edit", "bash"]
    assert await rig.ok("ls", path=None) == "(no entries)"


async def test_g10_a_python_tool_gets_its_caller_and_only_its_own_secrets(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("SHOP_PASS", "CANARY-shop")
    (tmp_path / "email.py").write_text(USER_TOOLS)
    async with Rig(tmp_path, '[tools]\npython = ["email.py:order", "email.py:nosy"]') as rig:
        order, nosy = rig.toolbox.tools["order"], rig.toolbox.tools["nosy"]
        assert (order.description, list(order.parameters["properties"])) == ("Order an item.", ["item"])
        assert (order.rerunnable, nosy.rerunnable) == (True, False)
        answer = json.loads(await rig.ok("order", item="tea"))
        assert answer == {"by": "ann", "key": "key-1", "secrets": {"SHOP_PASS": "[redacted]"}}
        assert await rig.ok("nosy") == "[]"


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        ('tools.python = ["mine.py"]', "file.py:function"),
        ('tools.python = ["gone.py:f"]', "FileNotFoundError"),
        ('tools.python = ["no.such.module:f"]', "ModuleNotFoundError"),
        ('tools.python = ["mine.py:missing"]', "no function missing"),
        ('tools.python = ["mine.py:untyped"]', "give the parameter item a type"),
        ('tools.python = ["mine.py:order"]', "needs SHOP_PASS"),
        ('tools.python = ["mine.py:read"]', "two tools are called read"),
        ('tools.policy.bsah = "deny"', "no tool matches bsah"),
        ('tools.policy.bash = "never"', "tools.policy.bash"),
        ('sandbox.read = ["nowhere"]', "does not exist"),
        ("mcp.empty = {}", "either command or url"),
    ],
)
async def test_a_bad_configuration_stops_the_start(tmp_path: Path, toml: str, complaint: str) -> None:
    (tmp_path / "mine.py").write_text(USER_TOOLS)
    with pytest.raises(HeadraceError, match=complaint):
        async with Rig(tmp_path, f'sandbox.backend = "none"\n{toml}'):
            pass


async def test_the_closest_policy_wins_and_a_denied_tool_does_not_run(tmp_path: Path) -> None:
    async with Rig(tmp_path, '[tools.policy]\n"*" = "ask"\n"w*" = "deny"\nweb_fetch = "allow"') as rig:
        assert list(map(rig.toolbox.policy, ("ls", "write", "web_fetch"))) == ["ask", "deny", "allow"]
        await rig.error("write", path="a", content="")
        assert not (rig.workspace / "a").exists()


async def test_whatever_a_tool_raises_becomes_a_result(
    tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    protect("CANARY-key")
    raised: list[BaseException] = [ToolError("CANARY-key"), KeyError("CANARY-key"), TimeoutError()]
    raised += [SystemExit(1), StopIteration(), asyncio.CancelledError()]

    def fail() -> None:
        raise raised.pop()

    async with Rig(tmp_path, "", fail) as rig:
        while raised:
            assert "CANARY" not in await rig.error("fail")
        raised.append(RetryLater("CANARY-key", after_seconds=3))
        with pytest.raises(RetryLater) as later:
            await rig.run("fail")
    assert (later.value.message, later.value.after_seconds) == ("[redacted]", 3)
    assert "CANARY" not in caplog.text


async def test_g7_blocked_tools_starve_nobody_and_time_out(tmp_path: Path) -> None:
    release, all_blocked = threading.Event(), threading.Barrier(201)

    def block() -> None:
        all_blocked.wait()
        release.wait()

    @tool(timeout_seconds=0.05)
    def hang() -> None:
        release.wait()

    async with Rig(tmp_path, "", block, hang) as rig:
        blocked = asyncio.gather(*(rig.ok("block") for _ in range(200)))
        await asyncio.to_thread(all_blocked.wait)
        await rig.ok("write", path="a", content="x")
        assert "may still have taken effect" in await rig.error("hang")
        release.set()
        await blocked


async def test_long_output_is_cut_and_can_be_paged(tmp_path: Path) -> None:
    protect("CANARY-key")

    def flood(lines: int) -> str:
        return "".join(f"{number} \udc80 CANARY-key\n" for number in range(lines))

    async with Rig(tmp_path, "", flood) as rig:
        assert await rig.ok("flood", lines=0) == "(no output)"
        output = await rig.ok("flood", lines=5000)
        assert output.startswith("0 \ufffd [redacted]\n")
        assert output.endswith("4999 \ufffd [redacted]\n")
        saved = re.search(r"Page through (\S+)", output)[1]
        assert (await rig.ok("read", path=saved, offset=2501)).startswith("2500 ")
        assert "CANARY" not in (rig.workspace / saved).read_text()
        assert await rig.ok("flood", lines=5000) == output


class Node(BaseModel):
    title: str
    children: list["Node"] = []


def test_schemas_use_only_what_every_provider_takes() -> None:
    def plan(
        schema: Node, size: Literal[1, 2], pair: tuple[int, int], day: datetime.date | None = None
    ) -> None: ...

    node = {
        "title": {"type": "string"},
        "children": {"type": "array", "items": {"type": "object"}, "default": []},
    }
    assert function_tool(plan).parameters == {
        "type": "object",
        "properties": {
            "schema": {"type": "object", "properties": node, "required": ["title"]},
            "size": {"type": "integer", "description": "One of [1, 2]."},
            "pair": {"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 2},
            "day": {"type": "string", "description": "Format: date."},
        },
        "required": ["schema", "size", "pair"],
    }
    foreign = {
        "oneOf": [{"properties": {"a": {"type": ["array", "null"]}}}, {"properties": {"b": {"const": "x"}}}]
    }
    assert portable_schema(foreign)["properties"] == {
        "a": {"type": "array", "items": {"type": "string"}},
        "b": {"type": "string", "enum": ["x"]},
    }


def test_a_parameter_that_json_cannot_carry_is_refused() -> None:
    def odd(callback: Callable[[], None], context: ToolContext) -> None: ...

    with pytest.raises(HeadraceError, match="tool odd"):
        function_tool(odd)


def test_slow_libraries_are_imported_only_when_used() -> None:
    code = "import sys, headrace_agent.tools; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"mcp", "PIL", "bs4", "markdownify", "re2", "pathspec", "httpx"} & set(loaded)
