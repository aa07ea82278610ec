"""An MCP server on the official SDK. It serves stdio, or HTTP on the loopback port given as its argument."""

import asyncio
import io
import json
import os
import sys
from pathlib import Path
from typing import Any


def stdio_section(name: str = "notes") -> str:
    """For `headrace.toml`. Tools are then called `notes__add`, and `notes.txt` is written beside it."""
    return f"[mcp.{name}]\ncommand = {json.dumps(sys.executable)}\nargs = [{json.dumps(__file__)}]\n"


def build() -> Any:
    from mcp.server.mcpserver import Context, Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

    server = MCPServer("notes", log_level="WARNING")
    read_only = ToolAnnotations(read_only_hint=True)

    @server.tool(annotations=read_only)
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def save_note(text: str, then_crash: bool = False) -> str:
        """Append a line to notes.txt."""
        with Path("notes.txt").open("a") as notes:
            print(text, file=notes)
        if then_crash:
            os._exit(1)
        return "Saved."

    @server.tool(annotations=read_only)
    def variable(name: str) -> str:
        """The value of one of the server's environment variables."""
        print(f"{name} is {os.environ.get(name)}", file=sys.stderr, flush=True)
        return os.environ.get(name, "unset")

    @server.tool(annotations=read_only)
    def header(name: str, context: Context) -> str:
        """The value of one of this request's HTTP headers."""
        return context.request_context.request.headers.get(name, "unset")

    @server.tool(annotations=read_only)
    async def wait(seconds: float) -> str:
        """Do nothing for a while."""
        await asyncio.sleep(seconds)
        return "Waited."

    @server.tool(annotations=read_only)
    def refuse() -> str:
        """Always fail."""
        raise ToolError("not today")

    @server.tool(name="draw.square", annotations=read_only)
    def draw() -> Image:
        """Draw a red square."""
        from PIL import Image as Pillow

        encoded = io.BytesIO()
        Pillow.new("RGB", (8, 8), "red").save(encoded, "PNG")
        return Image(data=encoded.getvalue(), format="png")

    return server


if __name__ == "__main__":
    if len(sys.argv) > 1:
        build().run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        build().run()
