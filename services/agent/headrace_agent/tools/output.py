"""Makes a tool's output safe to journal: valid UTF-8, free of secrets, and short enough."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from headrace.redaction import redact
from headrace.tools import RetryLater, ToolContext, ToolError
from headrace_agent.threads import in_thread
from headrace_agent.tools.confined import Place, locate

SAVED_FOLDER = ".tool-output"
SAVED_NAME_CHARS = 12
MAX_SAVED_CHARS = 8 * 1024 * 1024
MAX_SAVED_FILES = 50
SKIP_NOTE_CHARS = 50

_SURROGATE = re.compile("[\ud800-\udfff]")


def clean(text: str) -> str:
    return redact(text if text.isascii() else _SURROGATE.sub("\ufffd", text))


async def fit(text: str, context: ToolContext) -> str:
    """Too long a text keeps its start and end, and is saved whole where `read` can page through it."""
    limit = context.max_output_chars
    if len(text) <= limit and len(text := clean(text)) <= limit:
        return text
    try:
        return await in_thread(_save_and_cut, text, context)
    except RetryLater:
        # The tool has run, so this must not reach the core as a reason to run it again.
        return _save_and_cut(text, context)


def page_of_lines(lines: Iterable[str], skip: int, max_chars: int) -> str:
    """As many lines as fit after the first `skip`. No more than that are drawn from `lines`."""
    page: list[str] = []
    room = max_chars - SKIP_NOTE_CHARS
    for line in islice(lines, skip, None):
        room -= len(line) + 1
        if room < 0 and page:
            page.append(f"[Cut. Continue with skip={skip + len(page)}.]")
            break
        page.append(line)
    return "\n".join(page)


def _save_and_cut(text: str, context: ToolContext) -> str:
    text = clean(text)
    if len(text) <= context.max_output_chars:
        return text
    try:
        file = _save(_cut(text, MAX_SAVED_CHARS, "\n[Cut: the middle was not kept.]\n"), context.workspace)
        advice = f"Page through {file} with read, or grep it."
    except ToolError:
        advice = "Ask for less."
    return _cut(text, context.max_output_chars, f"\n[Cut from {len(text):,} characters. {advice}]\n")


def _cut(text: str, limit: int, note: str) -> str:
    if len(text) <= limit:
        return text
    room = max(limit - len(note), 0)
    return (text[: room - room // 2] + note + text[len(text) - room // 2 :])[:limit]


def _save(text: str, workspace: Path) -> str:
    data = text.encode()
    # Named by content, so that a repeated call has the same result and is seen to make no progress.
    file = f"{SAVED_FOLDER}/{hashlib.sha256(data).hexdigest()[:SAVED_NAME_CHARS]}.txt"
    with locate(workspace, file, make_folders=True) as place:
        if place.parents != (SAVED_FOLDER,):
            raise ToolError(f"{SAVED_FOLDER} is a link, and old files are deleted from it.")
        place.replace(data)
        Place(place.folder, ".gitignore").replace(b"*\n")
        # Another call may be deleting the same files.
        with suppress(OSError), os.scandir(place.folder) as entries:
            saved = [entry for entry in entries if entry.name.endswith(".txt")]
            saved.sort(key=lambda entry: entry.stat(follow_symlinks=False).st_mtime_ns)
            for entry in saved[:-MAX_SAVED_FILES]:
                os.unlink(entry.name, dir_fd=place.folder)
    return file
