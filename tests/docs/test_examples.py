"""The docs' examples work. `examples.py` says how to mark one."""

import ast
import asyncio
import os
import re
import runpy
import secrets
import shlex
from pathlib import Path

import pytest
import typer

from headrace.channels.registry import WebhookName
from headrace.cli import app
from headrace.config import SECTIONS, Config
from headrace_agent.core.rules import Heartbeat, Limits
from headrace_agent.identity.agents import AgentSection
from headrace_agent.sandbox.shell import SandboxSection
from headrace_agent.tools.functions import function_tool
from headrace_agent.tools.mcp.section import ServerName, ServerSection
from headrace_agent.tools.toolbox import ToolsSection
from headrace_ingest.channels.custom import WebhookSection
from tests.docs.examples import EXAMPLES, written_in
from tests.support.deployment import HEADRACE, PATIENCE_SECONDS, Deployment
from tests.support.programs import ROOT, output_of, program

SHAPES = {
    "agents": dict[str, AgentSection],
    "channels": dict[WebhookName, str],
    "heartbeat": Heartbeat,
    "limits": Limits,
    "mcp": dict[ServerName, ServerSection],
    "sandbox": SandboxSection,
    "tools": ToolsSection,
    "webhooks": dict[WebhookName, WebhookSection],
}
# Where a command can begin, then any assignments, then the command up to the next operator or comment.
_COMMAND = re.compile(
    r"""(?:^|[|&;(]|\$ |exec \S+| --) *(?:\w+=\S* +)*(?:\S*/)?headrace """
    r"""((?:'[^']*'|"[^"]*"|[^\n|&;)<>#'"])+)""",
    re.M,
)


@pytest.mark.parametrize("page", sorted({example.page for example in EXAMPLES if "run" in example.marks}))
async def test_a_pages_shell_examples_run(page, tmp_path, cluster_env):
    examples = [example for example in EXAMPLES if example.page == page]
    async with Deployment(tmp_path, cluster_env | {"HEADRACE_MODEL": "demo"}) as headrace:
        for example in examples:
            if name := example.marks.get("file"):
                (tmp_path / name).write_text(example.code)
            if name := example.marks.get("env"):
                headrace.env[name] = secrets.token_hex(16)
        (tmp_path / ".curlrc").write_text("fail-with-body\n")
        (tmp_path / "examples").symlink_to(ROOT / "examples")
        (tmp_path / ".venv").symlink_to(Path(HEADRACE).parents[1])
        await headrace.up()

        # One shell, so that a block can use an earlier one's variables.
        script = "\n".join(f"echo '--- {e}' >&2\n{e.code}" for e in examples if "run" in e.marks)
        script = script.replace("127.0.0.1:8400", headrace.url.removeprefix("http://"))
        path = os.pathsep.join([str(Path(HEADRACE).parent), os.environ["PATH"]])
        await asyncio.to_thread(
            output_of,
            *(program("bash"), "-euo", "pipefail", "-c", script),
            cwd=tmp_path,
            env=headrace.env | {"PATH": path, "CURL_HOME": str(tmp_path)},
            timeout=PATIENCE_SECONDS,
        )


@pytest.mark.parametrize("example", written_in("sh", "console"), ids=str)
def test_shell_examples_parse_and_name_real_commands_and_options(example):
    if example.language == "sh":
        output_of(program("bash"), "-n", "-c", example.code)
    for arguments in _COMMAND.findall(example.code.replace("\\\n", " ")):
        command, words = typer.main.get_command(app), shlex.split(arguments)
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        _, left_over, _ = command.make_parser(typer.Context(command)).parse_args(words)
        assert not left_over


@pytest.mark.parametrize("example", written_in("toml"), ids=str)
def test_toml_examples_are_valid_configuration(example, tmp_path):
    assert SHAPES.keys() == set(SECTIONS)
    (tmp_path / "headrace.toml").write_text(example.code)
    config = Config.read(tmp_path / "headrace.toml")
    for name in config.tables:
        config.section(name, SHAPES[name])


@pytest.mark.parametrize("example", written_in("python"), ids=str)
def test_python_examples_load(example, tmp_path):
    compile(example.code, str(example), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if "fragment" not in example.marks:
        (tmp_path / "example.py").write_text(example.code)
        for value in runpy.run_path(str(tmp_path / "example.py")).values():
            if hasattr(value, "_tool_options"):
                function_tool(value)
