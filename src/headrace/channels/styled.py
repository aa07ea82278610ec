"""Text with styles, in no platform's format."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple


class Style(NamedTuple):
    kind: Literal["bold", "italic", "strike", "code", "block", "link", "quote"]
    detail: str = ""
    """A link's target, or a block's language."""


class Run(NamedTuple):
    text: str
    styles: tuple[Style, ...] = ()
    """Outermost first."""


# One line that starts with a letter and has no character with a meaning in Markdown.
_UNMARKED = re.compile(r"[^\W\d_][^\\`*_~\[<&\n\r\0]*(?<!\s)")


def from_markdown(source: str) -> list[Run]:
    if _UNMARKED.fullmatch(source):
        return [Run(source)]
    from headrace.channels.markdown import parse  # most short replies never need the parser

    return parse(source)


def text_of(runs: Iterable[Run]) -> str:
    return "".join(run.text for run in runs)


def readable(runs: Iterable[Run]) -> str:
    """The text without styles, with each link's target after its label."""
    pieces: list[str] = []
    target = ""
    for run in [*runs, Run("")]:
        following = next((style.detail for style in run.styles if style.kind == "link"), "")
        if target and following != target and pieces[-1] != target:
            pieces.append(f" ({target})")
        pieces.append(run.text)
        target = following
    return "".join(pieces)


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2
