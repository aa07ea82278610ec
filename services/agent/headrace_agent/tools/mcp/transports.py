"""Opens a connection to an MCP server, giving it only the secrets that its section names."""

import logging
import os
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client import Transport
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from headrace.redaction import redact
from headrace_agent.tools.loading import named_secret
from headrace_agent.tools.mcp.section import ServerSection

HTTP_CONNECT_TIMEOUT_SECONDS = 10
MAX_LOG_LINE_CHARS = 16 * 1024

log = logging.getLogger(__name__)

Connect = Callable[[], AbstractAsyncContextManager[Client]]


def connector(name: str, section: ServerSection, folder: Path, on_exit: Callable[[], None]) -> Connect:
    secret = partial(named_secret, user=f"MCP server {name}")
    if section.command is None:
        headers = section.headers | {key: secret(value) for key, value in section.secret_headers.items()}
        if section.bearer_secret:
            headers["Authorization"] = f"Bearer {secret(section.bearer_secret)}"
        return partial(_over_http, str(section.url), headers)
    parameters = StdioServerParameters(
        command=section.command,
        args=list(section.args),
        env=section.env | {variable: secret(variable) for variable in section.secrets},
        cwd=folder / section.cwd.expanduser(),
    )
    return partial(_over_stdio, name, parameters, on_exit)


@asynccontextmanager
async def _over_http(url: str, headers: dict[str, str]) -> AsyncIterator[Client]:
    # Each call has its own deadline, and a limit on connections would let slow calls hold up the rest.
    timeout = httpx2.Timeout(None, connect=HTTP_CONNECT_TIMEOUT_SECONDS)
    limits = httpx2.Limits(max_connections=None)
    async with httpx2.AsyncClient(headers=headers, timeout=timeout, limits=limits) as http:
        transport = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
        async with Client(transport, validate_tool_results=False, cache=None) as client:
            yield client


@asynccontextmanager
async def _over_stdio(
    name: str, parameters: StdioServerParameters, on_exit: Callable[[], None]
) -> AsyncIterator[Client]:
    reader, writer = os.pipe()
    lines = os.fdopen(reader, encoding="utf-8", errors="replace")
    threading.Thread(target=_log_lines, args=(name, lines), name="mcp-log", daemon=True).start()
    with os.fdopen(writer, "w") as errors:
        transport = _watched(stdio_client(parameters, errors), on_exit)
        async with Client(transport, validate_tool_results=False, cache=None) as client:
            yield client


@asynccontextmanager
async def _watched(transport: Transport, on_exit: Callable[[], None]) -> AsyncIterator[Any]:
    """The SDK reports a dead server only by failing the next call, as if that call might have arrived."""
    sender, receiver = anyio.create_memory_object_stream[Any]()

    async def forward(messages: AsyncIterable[Any]) -> None:
        with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in messages:
                await sender.send(message)
            on_exit()

    async with transport as (incoming, outgoing), anyio.create_task_group() as group:
        with receiver:
            group.start_soon(forward, incoming)
            yield receiver, outgoing
            group.cancel_scope.cancel()


def _log_lines(name: str, lines: TextIO) -> None:
    """A server may print its own key, so its standard error can't go straight to ours (G10)."""
    with lines:
        while line := lines.readline(MAX_LOG_LINE_CHARS):
            log.info("MCP server %s: %s", name, redact(line.rstrip()))
