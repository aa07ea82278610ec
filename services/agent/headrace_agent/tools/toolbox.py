"""All of a worker's tools, and the one way to run them."""

import asyncio
import importlib
import logging
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import orjson
from pydantic import Field, IPvAnyNetwork

from headrace.config import Config, Section
from headrace.errors import HeadraceError
from headrace.settings import Settings
from headrace.tools import RetryLater, ToolContext, ToolError
from headrace_agent.sandbox.shell import Shell
from headrace_agent.threads import in_thread
from headrace_agent.tools.addresses import Address, is_public
from headrace_agent.tools.bash import bash_tool
from headrace_agent.tools.definition import Policy, Tool, ToolResult
from headrace_agent.tools.functions import function_tool
from headrace_agent.tools.listing import ls
from headrace_agent.tools.loading import load_tool, named_secret
from headrace_agent.tools.mcp.section import SEPARATOR, ServerName, ServerSection
from headrace_agent.tools.output import clean, fit
from headrace_agent.tools.policies import chosen_policy, stray_rules
from headrace_agent.tools.reading import read
from headrace_agent.tools.searching import find, grep
from headrace_agent.tools.web import web_fetch_tool
from headrace_agent.tools.workspaces import Workspaces
from headrace_agent.tools.writing import edit, write

if TYPE_CHECKING:
    from headrace_agent.tools.mcp.server import Server

MAX_RETRY_MESSAGE_CHARS = 500
# A server that takes longer joins when it is ready.
MCP_START_SECONDS = 15

_FILE_TOOLS: tuple[Callable[..., Any], ...] = (read, write, edit, ls, grep, find)

log = logging.getLogger(__name__)


class ToolsSection(Section):
    python: tuple[str, ...] = ()
    policy: dict[str, Policy] = Field(default_factory=dict)
    fetch_networks: tuple[IPvAnyNetwork, ...] = ()
    """Private networks that `web_fetch` may reach all the same."""

    def may_fetch(self, address: Address, _port: int) -> bool:
        return is_public(address) or any(address in network for network in self.fetch_networks)


class Toolbox:
    def __init__(self, settings: Settings, config: Config, extra: Iterable[Tool] = ()) -> None:
        self.tools: Mapping[str, Tool] = {}
        """In a stable order. It is replaced, never changed, when an MCP server's tools appear or change."""
        self._config = config
        self._section = config.section("tools", ToolsSection)
        self._workspaces = Workspaces(settings)
        self._shell = Shell(settings, config)
        self._extra = tuple(extra)
        self._local: dict[str, Tool] = {}
        self._secrets: dict[str, dict[str, str]] = {}
        self._servers: dict[str, Server] = {}
        self._connections: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        await self._shell.choose_backend()
        for tool in (
            *map(function_tool, _FILE_TOOLS),
            bash_tool(self._shell),
            web_fetch_tool(self._section.may_fetch),
            *self._extra,
            *(load_tool(reference, self._config, self._workspaces) for reference in self._section.python),
        ):
            self._add(tool)
        self._gather_tools()
        try:
            await self._connect_servers()
            self.check_patterns(self._section.policy, "tools.policy")
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def policy(self, name: str) -> Policy:
        chosen = chosen_policy(self._section.policy, name)
        if name == "bash" and not self._shell.confined and self._shell.options.backend != "none":
            # An `allow` was written with a sandbox in mind, and must not outlast it.
            return "deny" if chosen == "deny" else "ask"
        tool = self.tools.get(name)
        needs_approval = tool.needs_approval if tool else self._awaited_server(name) is not None
        return chosen or ("ask" if needs_approval else "allow")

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
            if server := self._awaited_server(name):
                raise server.unavailable()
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

    def _add(self, tool: Tool) -> None:
        if self._local.setdefault(tool.name, tool) is not tool:
            raise HeadraceError(f"{self._config.file}: two tools are called {tool.name}; rename one")
        self._secrets[tool.name] = {name: named_secret(name, f"tool {tool.name}") for name in tool.secrets}

    def _gather_tools(self) -> None:
        remote = (tool for server in self._servers.values() for tool in server.tools)
        self.tools = self._local | {tool.name: tool for tool in remote if tool.name not in self._local}

    async def _connect_servers(self) -> None:
        if not (sections := self._config.section("mcp", dict[ServerName, ServerSection])):
            return
        # In a thread, because the services that share this event loop are already at work.
        await in_thread(importlib.import_module, "headrace_agent.tools.mcp.server")
        from headrace_agent.tools.mcp.server import Server

        for name, section in sections.items():
            self._servers[name] = server = Server(name, section, self._config.folder, self._gather_tools)
            self._connections.append(asyncio.create_task(server.stay_connected(), name=f"mcp {name}"))
        with suppress(TimeoutError):
            async with asyncio.timeout(MCP_START_SECONDS):
                for server in self._servers.values():
                    await server.tried.wait()

    def _awaited_server(self, name: str) -> "Server | None":
        """The server that may have this tool, if it has yet to say what it has."""
        server = self._servers.get(name.partition(SEPARATOR)[0])
        return server if server and not server.was_listed else None

    def check_patterns(self, patterns: Iterable[str], setting: str) -> None:
        """Refuse a name or glob in the configuration that matches no tool."""
        for rule in stray_rules(patterns, self.tools):
            message = f"{self._config.file}: {setting}: no tool matches {rule}"
            # What a server offers can change without the owner's doing, so that can't stop a start.
            if rule.partition(SEPARATOR)[0] not in self._servers:
                raise HeadraceError(message)
            if not self._awaited_server(rule):
                log.warning("%s", message)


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
