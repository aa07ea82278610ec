"""The `write` and `edit` tools."""

import re
import threading
from array import array
from bisect import bisect_left
from typing import Annotated

from pydantic import Field

from headrace.tools import ToolContext, ToolError, tool
from headrace_agent.tools.confined import locate, save_file

MAX_EDIT_BYTES = 10 * 1024 * 1024
MAX_REPLACEMENTS = 100_000
MAX_LINES_NAMED = 5
EDIT_LOCKS = 64

# One user's sessions share files. Two edits of one file must not both start from the same content.
_locks = [threading.Lock() for _ in range(EDIT_LOCKS)]


@tool
def write(context: ToolContext, path: str, content: str) -> str:
    """Create or replace a file in the workspace. Missing folders are made."""
    data = content.encode()
    save_file(context.workspace, path, data)
    return f"Wrote {len(data):,} bytes to {path}."


@tool
def edit(
    context: ToolContext,
    path: str,
    old_text: Annotated[str, Field(min_length=1)],
    new_text: str,
    replace_all: bool = False,
) -> str:
    """Replace text in a file. old_text must match exactly, and only once unless replace_all is set."""
    with (
        locate(context.workspace, path) as place,
        _locks[hash((context.workspace, place.parents, place.name)) % EDIT_LOCKS],
    ):
        data = place.read(MAX_EDIT_BYTES)
        old, new = _with_lf(old_text.encode()), _with_lf(new_text.encode())
        if old == new:
            raise ToolError("old_text and new_text are the same, so nothing was changed.")
        spans = _spans(data, old, replace_all)
        if len(data) + len(spans) * (len(new) - len(old)) > MAX_EDIT_BYTES:
            raise ToolError(f"The result would be over {MAX_EDIT_BYTES:,} bytes, so nothing was changed.")
        place.replace(_spliced(data, spans, new))
    if len(spans) > 1:
        return f"Replaced {len(spans)} matches in {path}."
    return f"Edited {path} at line {_line_of(data, spans[0][0])}."


def _with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def _line_of(data: bytes, position: int) -> int:
    return data.count(b"\n", 0, position) + 1


def _spans(data: bytes, old: bytes, replace_all: bool) -> list[tuple[int, int]]:
    """Where `old` is in `data`, with either kind of line ending."""
    plain = _with_lf(data)
    starts: list[int] = []
    start = plain.find(old)
    while start >= 0 and (replace_all or len(starts) < MAX_LINES_NAMED):
        if len(starts) == MAX_REPLACEMENTS:
            raise ToolError(f"old_text matches more than {MAX_REPLACEMENTS:,} times. Use sed in bash.")
        starts.append(start)
        # Matches that overlap are ambiguous too.
        start = plain.find(old, start + (len(old) if replace_all else 1))
    if not starts:
        raise ToolError(f"old_text was not found. {_hint(plain, old)}")
    if len(starts) > 1 and not replace_all:
        lines = ", ".join(str(_line_of(plain, start)) for start in starts)
        raise ToolError(
            f"old_text matches more than once (lines {lines}). Include more text, or set replace_all."
        )
    # Where in `plain` a carriage return was left out.
    dropped = array("q", (match.start() - count for count, match in enumerate(re.finditer(b"\r\n", data))))
    return [
        (start + bisect_left(dropped, start), start + len(old) + bisect_left(dropped, start + len(old)))
        for start in starts
    ]


def _hint(plain: bytes, old: bytes) -> str:
    first = old.strip().partition(b"\n")[0].strip()
    if first and (position := plain.find(first)) >= 0:
        return f"Its first line is at line {_line_of(plain, position)}; read there and check the whitespace."
    return "Read the file again and copy the text exactly."


def _spliced(data: bytes, spans: list[tuple[int, int]], new: bytes) -> bytes:
    with_crlf = new.replace(b"\n", b"\r\n")
    last_ending = data.rfind(b"\n")
    pieces: list[bytes] = []
    position, ending = 0, -1
    for start, end in spans:
        # New lines end like the line where the match starts, or like the one above if it has no ending.
        if ending < min(start, last_ending):
            ending = data.find(b"\n", min(start, last_ending))
        pieces += data[position:start], with_crlf if data.endswith(b"\r\n", 0, ending + 1) else new
        position = end
    return b"".join([*pieces, data[position:]])
