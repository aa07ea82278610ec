"""From MCP's tools and results to Headrace's."""

import base64
import hashlib
import json
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from mcp import types

from headrace.events.steps import Image
from headrace.tools import ToolContext
from headrace_agent.tools.definition import MAX_NAME_CHARS, Tool, ToolResult
from headrace_agent.tools.images import model_image
from headrace_agent.tools.mcp.section import SEPARATOR, ServerSection
from headrace_agent.tools.output import clean
from headrace_agent.tools.schemas import portable_schema

MAX_DESCRIPTION_CHARS = 4_000
MAX_IMAGES = 4
DIGEST_CHARS = 8

Call = Callable[[str, bool, dict[str, Any], ToolContext], Awaitable[ToolResult]]


def as_tool(server: str, section: ServerSection, remote: types.Tool, call: Call) -> Tool:
    """The owner's lists, where there are any, replace the server's own hints."""
    hints = remote.annotations or types.ToolAnnotations()
    read_only = bool(hints.read_only_hint) if section.read_only is None else remote.name in section.read_only
    repeats = bool(hints.idempotent_hint) if section.rerunnable is None else remote.name in section.rerunnable
    return Tool(
        name=_local_name(server, remote.name),
        description=clean(remote.description or remote.name)[:MAX_DESCRIPTION_CHARS],
        parameters=portable_schema(remote.input_schema),
        call=partial(call, remote.name, read_only or repeats),
        read_only=read_only,
        rerunnable=repeats,
        needs_approval=not read_only,
        timeout_seconds=section.timeout_seconds,
    )


def as_result(result: types.CallToolResult) -> ToolResult:
    """This blocks if there are images."""
    texts: list[str] = []
    images: list[Image] = []
    for block in result.content:
        match block:
            case types.TextContent(text=text):
                texts.append(text)
            case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                texts.append(text)
            case types.ResourceLink():
                texts.append(f"{block.name}: {block.uri}")
            case types.ImageContent() if len(images) < MAX_IMAGES and (image := _image(block.data)):
                images.append(image)
                texts.append("[Image attached.]")
            case _:
                texts.append(f"[Content of type {block.type} could not be shown.]")
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return ToolResult("\n".join(texts), bool(result.is_error), tuple(images))


def _image(encoded: str) -> Image | None:
    try:
        return model_image(base64.b64decode(encoded))
    except ValueError:
        return None


def _local_name(server: str, remote: str) -> str:
    name = server + SEPARATOR + remote
    portable = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if portable == name and len(name) <= MAX_NAME_CHARS:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:DIGEST_CHARS]
    return f"{portable[: MAX_NAME_CHARS - DIGEST_CHARS - 1]}_{digest}"
