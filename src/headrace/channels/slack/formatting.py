"""Replies as Slack's mrkdwn. Every mention starts with `<`, so escaped text can't ping anyone."""

from html import escape
from itertools import groupby

from headrace.channels.interface import Part
from headrace.channels.splitting import split
from headrace.channels.styled import Run, Style, from_markdown, readable, text_of
from headrace.events.delivery import ReplyRequested

MAX_TEXT_CHARS = 4000

_MARKS = {"bold": "*", "italic": "_", "strike": "~", "code": "`"}
_ZERO_WIDTH_SPACE = "\u200b"


def parts_of(reply: ReplyRequested) -> list[Part]:
    pieces = split(from_markdown(reply.text), MAX_TEXT_CHARS, _fits)
    texts = [
        Part(readable(runs), _mrkdwn(runs) if any(run.styles for run in runs) else "") for runs in pieces
    ]
    return [*texts, *(Part(file=file) for file in reply.files)]


def escaped(text: str) -> str:
    return escape(text, quote=False)


def _fits(runs: list[Run]) -> bool:
    return max(len(_mrkdwn(runs)), len(escaped(readable(runs)))) <= MAX_TEXT_CHARS


def _mrkdwn(runs: list[Run], depth: int = 0) -> str:
    pieces = []
    for styles, group in groupby(runs, lambda run: run.styles[depth : depth + 1]):
        alike = list(group)
        pieces.append(_styled(styles[0], alike, depth) if styles else escaped(text_of(alike)))
    return "".join(pieces)


def _styled(style: Style, runs: list[Run], depth: int) -> str:
    if style.kind == "link":
        return f"<{escaped(style.detail)}|{escaped(text_of(runs)).replace(chr(10), ' ')}>"
    inner = _mrkdwn(runs, depth + 1)
    if style.kind == "block":
        # mrkdwn has no way to escape a fence inside a fence.
        return "```\n" + inner.replace("```", f"`{_ZERO_WIDTH_SPACE}`{_ZERO_WIDTH_SPACE}`") + "\n```"
    if style.kind == "quote":
        # Inside a code block the marks would show as part of the code.
        stretches = inner.split("```")
        stretches[::2] = [stretch.replace("\n", "\n> ") for stretch in stretches[::2]]
        return "> " + "```".join(stretches)
    return "\n".join(_marked(line, _MARKS[style.kind]) for line in inner.split("\n"))


def _marked(line: str, mark: str) -> str:
    """Marks work within one line, and only where they touch the text."""
    core = line.strip()
    return line.replace(core, f"{mark}{core}{mark}", 1) if core else line
