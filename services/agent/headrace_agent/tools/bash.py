"""The `bash` tool."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from headrace.tools import ToolContext, ToolError, tool
from headrace_agent.sandbox.shell import Shell
from headrace_agent.tools.definition import Tool, ToolResult
from headrace_agent.tools.functions import function_tool

DEFAULT_TIMEOUT_SECONDS = 120
# The supervisor keeps the time, so that the output so far is returned. The toolbox is only a backstop.
SUPERVISOR_GRACE_SECONDS = 30
# Linux allows 128 KB in one argument.
MAX_COMMAND_BYTES = 120_000


def bash_tool(shell: Shell) -> Tool:
    options = shell.options

    @tool(timeout_seconds=options.max_timeout_seconds + SUPERVISOR_GRACE_SECONDS)
    async def bash(
        context: ToolContext,
        command: Annotated[str, Field(min_length=1)],
        # The name is public, and the supervisor enforces it.
        timeout: Annotated[float, Field(gt=0, description="Seconds")] = DEFAULT_TIMEOUT_SECONDS,  # noqa: ASYNC109
    ) -> ToolResult:
        if "\0" in command or len(command.encode()) > MAX_COMMAND_BYTES:
            raise ToolError(
                f"A command can't hold NUL or exceed {MAX_COMMAND_BYTES:,} bytes. Write a script."
            )
        # The owner may have deleted it.
        context.workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        seconds = min(timeout, options.max_timeout_seconds)
        outcome = await shell.run(command, context.workspace, seconds)
        if not outcome.exceeded and not outcome.exit_code:
            return ToolResult(outcome.output)
        note = {
            "time": f"Stopped: timed out after {seconds:g} s",
            "memory": f"Stopped: used more than {options.max_memory_mb} MB of memory",
            "processes": f"Stopped: ran more than {options.max_processes} processes",
            None: f"Exit code {outcome.exit_code}",
        }[outcome.exceeded]
        return ToolResult(f"{outcome.output.rstrip()}\n[{note}]".lstrip("\n"), is_error=True)

    description = "Run a command in a new shell, in the workspace. Background processes end with it."
    if shell.confined:
        description += " It can write only there and in $TMPDIR, which is not kept."
        description += "" if options.network else " There is no network."
    return replace(
        function_tool(bash), description=description, needs_approval=options.network or not shell.confined
    )
