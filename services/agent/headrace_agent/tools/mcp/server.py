"""One MCP server, kept connected.

Its tools stay listed while it is down, so that prompts don't change. A call is retried only if it was never
sent or is safe to repeat (G3).
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from headrace.redaction import redact
from headrace.tools import RetryLater, ToolContext, ToolError
from headrace_agent.threads import in_thread
from headrace_agent.tools.definition import Tool, ToolResult
from headrace_agent.tools.mcp.conversion import as_result, as_tool
from headrace_agent.tools.mcp.section import ServerSection
from headrace_agent.tools.mcp.transports import connector

FIRST_RECONNECT_SECONDS = 0.25
MAX_RECONNECT_SECONDS = 30
RELIST_INTERVAL_SECONDS = 60
MAX_TOOL_PAGES = 50

log = logging.getLogger(__name__)


class Server:
    def __init__(
        self, name: str, section: ServerSection, folder: Path, on_change: Callable[[], None]
    ) -> None:
        self.name = name
        self.tools: tuple[Tool, ...] = ()
        self.tried = asyncio.Event()
        """Set once the first attempt to connect has ended, either way."""
        self._section = section
        self._connect = connector(name, section, folder, self._on_exit)
        self._on_change = on_change
        self._listed: list[types.Tool] | None = None
        self._client: Client | None = None
        self._fault = "it is starting"
        self._suspect = asyncio.Event()

    @property
    def was_listed(self) -> bool:
        return self._listed is not None

    def unavailable(self) -> RetryLater:
        return RetryLater(f"The MCP server {self.name} is unavailable: {self._fault}")

    async def stay_connected(self) -> None:
        """Runs until cancelled. The SDK requires that one task both opens and closes a connection."""
        delay = FIRST_RECONNECT_SECONDS
        task = asyncio.current_task()
        while task and not task.cancelling():
            try:
                async with asyncio.timeout(self._section.connect_timeout_seconds) as deadline:
                    async with self._connect() as client:
                        await self._list_tools(client)
                        deadline.reschedule(None)
                        delay = FIRST_RECONNECT_SECONDS
                        await self._serve(client)
            except Exception as error:
                if (fault := _explain(error)) != self._fault:
                    log.warning("MCP server %s is unavailable, and will be retried: %s", self.name, fault)
                self._fault = fault
            self.tried.set()
            if not task.cancelling():
                await asyncio.sleep(delay)
                delay = min(2 * delay, MAX_RECONNECT_SECONDS)

    def _on_exit(self) -> None:
        self._client = None
        self._suspect.set()

    async def _serve(self, client: Client) -> None:
        """Listing again finds new tools, and shows whether the server still answers."""
        self._client, self._fault = client, "the connection was lost"
        self.tried.set()
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(RELIST_INTERVAL_SECONDS):
                        await self._suspect.wait()
                self._suspect.clear()
                # A server that is busy with a long call may answer nothing else until that ends.
                async with asyncio.timeout(self._section.timeout_seconds):
                    await self._list_tools(client)
        finally:
            self._client = None

    async def _list_tools(self, client: Client) -> None:
        listed: list[types.Tool] = []
        cursor = None
        for _ in range(MAX_TOOL_PAGES):
            page = await client.list_tools(cursor=cursor)
            listed += [t for t in page.tools if self._section.tools is None or t.name in self._section.tools]
            if not (cursor := page.next_cursor):
                break
        listed.sort(key=lambda remote: remote.name)
        if listed != self._listed:
            self.tools = tuple(as_tool(self.name, self._section, remote, self._call) for remote in listed)
            self._listed = listed
            self._on_change()

    async def _call(
        self, name: str, rerunnable: bool, arguments: dict[str, Any], _: ToolContext
    ) -> ToolResult:
        if (client := self._client) is None:
            raise self.unavailable()
        try:
            result = await client.call_tool(name, arguments)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            self._suspect.set()
            unsent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            if rerunnable or unsent or isinstance(error, SessionNotFoundError):
                raise self.unavailable() from None
            raise ToolError(
                f"The connection to {self.name} broke during the call, so its outcome is unknown. "
                "Check before repeating it."
            ) from None
        except MCPError as error:
            raise ToolError(f"{self.name} answered with an error: {error.message}") from None
        except asyncio.CancelledError:
            # Perhaps a timeout, and the server has hung.
            self._suspect.set()
            raise
        has_images = any(block.type == "image" for block in result.content)
        return await in_thread(as_result, result) if has_images else as_result(result)


def _explain(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (
        "it did not answer in time" if isinstance(error, TimeoutError) else redact(str(error) or repr(error))
    )
