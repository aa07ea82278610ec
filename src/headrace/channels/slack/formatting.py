"""Replies as Slack's mrkdwn. Every mention starts with `<`, so escaped text can't ping anyone."""

from functools import partial
from html import escape
from itertools import groupby
from typing import Any

from headrace.channels.interface import Part, with_choices
from headrace.channels.splitting import split
from headrace.channels.styled import Run, Style, from_markdown, readable, text_of
from headrace.events.delivery import ReplyRequested

MAX_TEXT_CHARS = 4000
# A message with buttons shows its text in a section block.
MAX_SECTION_CHARS = 3000

_MARKS = {"bold": "*", "italic": "_", "strike": "~", "code": "`"}
_ZERO_WIDTH_SPACE = "\u200b"


def parts_of(reply: ReplyRequested) -> list[Part]:
    max_chars = MAX_SECTION_CHARS if reply.choices else MAX_TEXT_CHARS
    pieces = split(from_markdown(reply.text), max_chars, partial(_fits, max_chars))
    texts = [
        Part(readable(runs), _mrkdwn(runs) if any(run.styles for run in runs) else "") for runs in pieces
    ]
    files = [Part(file=file) for file in reply.files]
    # A shared file can't carry buttons.
    return [*files, *with_choices(texts, reply.choices)] if reply.choices else [*texts, *files]


def blocks_of(part: Part) -> list[dict[str, Any]]:
    # Without `verbatim`, Slack turns a bare @here in a block into a mention.
    text = (
        {"type": "mrkdwn", "text": part.markup, "verbatim": True}
        if part.markup
        else _plain(escaped(part.text))
    )
    section = {"type": "section", "text": text, "expand": True}
    buttons = [
        {
            "type": "button",
            "action_id": f"choice-{index}",
            "text": _plain(choice.label),
            "value": choice.command,
        }
        for index, choice in enumerate(part.choices)
    ]
    return [section, {"type": "actions", "elements": buttons}] if buttons else [section]


def escaped(text: str) -> str:
    return escape(text, quote=False)


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": text, "emoji": False}


def _fits(max_chars: int, runs: list[Run]) -> bool:
    return max(len(_mrkdwn(runs)), len(escaped(readable(runs)))) <= max_chars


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
