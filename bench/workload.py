"""What every system is given: the prompt, the tools and the files."""

import secrets
from dataclasses import dataclass
from pathlib import Path

PROMPT_BYTES = 3 * 1024
FILE_BYTES = 2 * 1024
READS_PER_TURN = 3

BUILT_IN_TOOLS = ("read", "write", "edit", "ls", "grep", "find", "bash", "web_fetch")
EXTRA_TOOLS = ("look_up_order", "open_ticket", "check_calendar", "convert_currency")
TOOL_NAMES = frozenset(BUILT_IN_TOOLS + EXTRA_TOOLS)

_RULE = "Read the notes in the workspace before you answer, and say which of them you relied on. "
SYSTEM_PROMPT = (_RULE * PROMPT_BYTES)[:PROMPT_BYTES]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, str]
    proof: str
    """Text that the result holds only if the tool really ran."""


def random_text(size_bytes: int) -> str:
    """Lines that can't be guessed, and that compress about as well as prose."""
    lines = (" ".join(secrets.token_hex(3) for _ in range(9)) for _ in range(size_bytes // 60 + 1))
    return "\n".join(lines)[: size_bytes - 1] + "."


def reading(file: Path, size_bytes: int) -> ToolCall:
    """Write a file in the workspace, and return the call that reads it."""
    text = random_text(size_bytes)
    file.write_text(text)
    return ToolCall("read", {"path": file.name}, proof=text[:FILE_BYTES])


def standard_reads(workspace: Path) -> tuple[ToolCall, ...]:
    return tuple(reading(workspace / f"note-{number}.txt", FILE_BYTES) for number in range(READS_PER_TURN))
