"""All of a worker's tools, and the one way to run them."""

import asyncio
import logging
import traceback
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, Self

import orjson
from pydantic import Field

from headrace.config import Config, Section
from headrace.errors import HeadraceError
from headrace.settings import Settings
from headrace.tools import RetryLater, ToolContext, ToolError
from headrace_agent.tools.definition import Policy, Tool, ToolResult
from headrace_agent.tools.functions import function_tool
from headrace_agent.tools.listing import ls
from headrace_agent.tools.loading import load_tool, named_secret
from headrace_agent.tools.output import clean, fit
from headrace_agent.tools.reading import read
from headrace_agent.tools.workspaces import Workspaces
from headrace_agent.tools.writing import edit, write

MAX_RETRY_MESSAGE_CHARS = 500

log = logging.getLogger(__name__)


class ToolsSection(Section):
    python: tuple[str, ...] = ()
    policy: dict[str, Policy] = Field(default_factory=dict)


class Toolbox:
    def __init__(self, settings: Settings, config: Config, extra: Iterable[Tool] = ()) -> None:
        self._settings = settings
        self._config = config
        self._section = config.section("tools", ToolsSection)
        self._extra = tuple(extra)
        self._secrets: dict[str, dict[str, str]] = {}
        self._exits = AsyncExitStack()
        self.tools: Mapping[str, Tool] = {}

    async def __aenter__(self) -> Self:
        workspaces = Workspaces(self._settings)
        tools: dict[str, Tool] = {}
        for tool in (
            *map(function_tool, (read, write, edit, ls)),
            *self._extra,
            *(load_tool(reference, self._config, workspaces) for reference in self._section.python),
        ):
            if tools.setdefault(tool.name, tool) is not tool:
                raise HeadraceError(f"{self._config.file}: two tools are called {tool.name}; rename one")
            self._secrets[tool.name] = {
                name: named_secret(name, f"tool {tool.name}") for name in tool.secrets
            }
        self.tools = tools
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    def policy(self, name: str) -> Policy:
        tool = self.tools.get(name)
        return self._section.policy.get(name, "ask" if tool and tool.needs_approval else "allow")

    async def run(self, name: str, arguments: str, context: ToolContext) -> ToolResult:
        """Run a call as the model wrote it. Raises only `RetryLater` and `CancelledError`."""
        try:
            result = await self._call(name, arguments, context)
        except RetryLater as later:
            message = clean(str(later.message))[:MAX_RETRY_MESSAGE_CHARS]
            raise RetryLater(message, later.after_seconds) from None
        except ToolError as error:
            result = ToolResult(str(error), is_error=True)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # A tool may leak the cancellation of a task of its own, which is only a failure.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            log.warning("tool %s failed\n%s", name, clean("".join(traceback.format_exception(error))))
            result = ToolResult(f"{name} failed: {type(error).__name__}: {error}", is_error=True)
        output = await fit(result.output or "(no output)", context)
        return result if output is result.output else replace(result, output=output)

    async def _call(self, name: str, arguments: str, context: ToolContext) -> ToolResult:
        if (tool := self.tools.get(name)) is None:
            known = ", ".join(other for other in self.tools if self.policy(other) != "deny")
            raise ToolError(f"There is no tool called {name!r}. The tools are: {known}.")
        if self.policy(name) == "deny":
            raise ToolError(f"The owner has turned {name} off.")
        if tool.secrets or context.secrets:
            context = replace(context, secrets=dict(self._secrets.get(name, {})))
        try:
            async with asyncio.timeout(tool.timeout_seconds) as deadline:
                return await tool.call(_parse(arguments), context)
        except TimeoutError:
            if not deadline.expired():
                raise
            warning = "" if tool.read_only else " It may still have taken effect; check before repeating it."
            raise ToolError(f"{name} timed out after {tool.timeout_seconds:g} s.{warning}") from None


def _parse(arguments: str) -> dict[str, Any]:
    try:
        # Providers send no text at all for a call without arguments.
        parsed = orjson.loads(arguments.strip() or "{}")
    except orjson.JSONDecodeError as error:
        raise ToolError(
            f"The arguments are not valid JSON: {error}. Call again with a JSON object."
        ) from None
    if not isinstance(parsed, dict):
        raise ToolError('The arguments must be a JSON object, such as {"name": "value"}. Call again.')
    return parsed
