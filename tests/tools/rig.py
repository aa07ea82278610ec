"""A real toolbox in a temporary home, called as the core calls it."""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from headrace.config import Config
from headrace.settings import Settings
from headrace.tools import ToolContext
from headrace_agent.tools import Toolbox, ToolResult, Workspaces, function_tool

PATIENCE_SECONDS = 30


class Rig:
    def __init__(self, folder: Path, toml: str = "", *functions: Callable[..., Any]) -> None:
        file = folder / "headrace.toml"
        file.write_text(toml)
        self.settings = Settings(home=folder / "home", config=file)
        self.workspaces = Workspaces(self.settings)
        self.workspace = self.workspaces.folder("owner")
        self.toolbox = Toolbox(self.settings, Config.read(file), map(function_tool, functions))
        self.max_output_chars = 4000

    async def __aenter__(self) -> Self:
        await self.toolbox.__aenter__()
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.toolbox.__aexit__(*details)

    @property
    def context(self) -> ToolContext:
        return ToolContext("/demo", "ann", "owner", "key-1", self.workspace, self.max_output_chars)

    async def run(self, name: str, /, **arguments: Any) -> ToolResult:
        result = await self.toolbox.run(name, json.dumps(arguments), self.context)
        assert len(result.output) <= self.max_output_chars
        result.output.encode()
        return result

    async def ok(self, name: str, /, **arguments: Any) -> str:
        result = await self.run(name, **arguments)
        assert not result.is_error, result.output
        return result.output

    async def error(self, name: str, /, **arguments: Any) -> str:
        result = await self.run(name, **arguments)
        assert result.is_error, result.output
        return result.output

    def put(self, path: str, content: str | bytes) -> Path:
        file = self.workspace / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():
            await asyncio.sleep(0.02)
