"""The `read` tool. It holds one page in memory, however large the file."""

import io
import os
import time
from typing import Annotated, BinaryIO, TextIO

from pydantic import Field

from headrace.redaction import redact
from headrace.tools import ToolContext, ToolError, tool
from headrace_agent.threads import in_thread
from headrace_agent.tools.cached import read_cached
from headrace_agent.tools.confined import locate
from headrace_agent.tools.definition import ToolResult
from headrace_agent.tools.images import MAX_SOURCE_BYTES, looks_like_image, model_image

SNIFF_BYTES = 8 * 1024
SKIP_CHUNK_CHARS = 256 * 1024
MAX_SKIP_SECONDS = 20
PAGING_NOTE_CHARS = 100

_EMPTY = "(empty file)"


@tool(read_only=True)
async def read(
    context: ToolContext,
    path: str,
    offset: Annotated[int, Field(ge=0, description="First line, from 1")] = 1,
    limit: Annotated[int | None, Field(ge=1, description="Number of lines")] = None,
    column: Annotated[int, Field(ge=0, description="Where to start in a very long first line")] = 1,
) -> str | ToolResult:
    """Read a text file or look at an image in the workspace."""
    if offset <= 1 and column <= 1 and limit is None:
        data = read_cached(context.workspace, path)
        if data is not None and len(data) <= context.max_output_chars and not _is_binary(data):
            return data.decode("utf-8-sig", "replace") or _EMPTY
    return await in_thread(_read, context, path, max(offset, 1), limit, max(column, 1))


def _is_binary(data: bytes) -> bool:
    return data.find(0, 0, SNIFF_BYTES) >= 0 or looks_like_image(data)


def _read(context: ToolContext, path: str, offset: int, limit: int | None, column: int) -> str | ToolResult:
    with locate(context.workspace, path) as place, place.open() as stream:
        start = stream.read(SNIFF_BYTES)
        stream.seek(0)
        if _is_binary(start):
            return _picture(stream, path, start)
        if not start:
            return _EMPTY
        with io.TextIOWrapper(stream, "utf-8-sig", "replace", newline="\n") as text:
            _skip(text, offset, column)
            return _page(text, offset, limit, column, context.max_output_chars)


def _picture(stream: BinaryIO, path: str, start: bytes) -> ToolResult:
    size = os.fstat(stream.fileno()).st_size
    if not looks_like_image(start):
        raise ToolError(f"{path} is a binary file of {size:,} bytes, not UTF-8 text. Inspect it with bash.")
    if size > MAX_SOURCE_BYTES or not (image := model_image(stream.read(MAX_SOURCE_BYTES))):
        raise ToolError(f"{path} is an image of {size:,} bytes that is damaged or too large to show.")
    return ToolResult(f"Image {path}, {size:,} bytes.", images=(image,))


def _skip(text: TextIO, offset: int, column: int) -> None:
    deadline = time.monotonic() + MAX_SKIP_SECONDS
    line, at = 1, 1
    while line < offset or at < column:
        if time.monotonic() > deadline:
            raise ToolError(f"Line {offset} is too far into the file. Use tail or sed in bash.")
        piece = text.readline(SKIP_CHUNK_CHARS if line < offset else min(SKIP_CHUNK_CHARS, column - at))
        if not piece:
            raise _past_the_end(line - (at == 1))
        if line == offset and piece.endswith("\n"):
            raise ToolError(f"Line {offset} ends before column {column}.")
        line, at = (line + 1, 1) if piece.endswith("\n") else (line, at + len(piece))


def _page(text: TextIO, offset: int, limit: int | None, column: int, max_chars: int) -> str:
    # Reading on past the page lets a secret that straddles its end be recognised.
    ahead = text.read(max_chars + SNIFF_BYTES)
    if not ahead:
        raise _past_the_end(offset - (column == 1))
    page = ahead
    if limit is not None:
        *lines, rest = ahead.split("\n", min(limit, len(ahead)))
        page = ahead.removesuffix(rest) if len(lines) == limit else ahead
    if page == ahead and len(page) <= max_chars:
        return page

    page = page[: max(max_chars - PAGING_NOTE_CHARS, 1)]
    if whole := page[: page.rfind("\n") + 1]:
        following = offset + whole.count("\n")
        return f"{whole}[Lines {offset}-{following - 1} shown. Continue with offset={following}.]"
    redacted = redact(ahead)
    while not redacted.startswith(redact(page)):
        page = page[:-1]
    return f"{page}\n[Line {offset} is cut. Continue with offset={offset}, column={column + len(page)}.]"


def _past_the_end(lines: int) -> ToolError:
    return ToolError(f"That is past the end of the file, whose last line is {lines}.")
