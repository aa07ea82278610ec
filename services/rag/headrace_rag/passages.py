"""Cutting text into passages that each make sense alone, and know where they came from."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

# About what the embedding model reads.
MAX_PASSAGE_CHARS = 800
MAX_HEADING_CHARS = 200

# The most natural place to cut comes first.
_BREAKS = ("\n\n", ". ", "。", "\n", " ")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_INVISIBLE = re.compile(r"[\u00ad\u200b\ufeff]|\x1b\[[0-9;]*m")
# Ligatures, wide letters and odd spaces. All of NFKC would turn ten squared into 102.
_TYPOGRAPHY = {
    code: unicodedata.normalize("NFKC", chr(code))
    for code in (*range(0xFB00, 0xFB07), *range(0xFF01, 0xFF5F), *range(0x2000, 0x200B), 0xA0, 0x202F, 0x3000)
}
_FRONT_MATTER = re.compile(r"---\n(?:[\w-]+:.*\n)(?:.*\n){0,100}?---\n")


class Passage(NamedTuple):
    place: str
    """Such as `line 12` or `page 3`."""
    heading: str
    text: str


def plain(text: str) -> str:
    """One spelling for ligatures, accents, spaces and line ends, in documents and in questions."""
    text = unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY).replace("\r\n", "\n").replace("\r", "\n")
    return re.sub(r"(?<![ \t])[ \t]+$", "", _CONTROL.sub(" ", _INVISIBLE.sub("", text)), flags=re.MULTILINE)


def split_text(text: str, heading: str = "", first_line: int = 1) -> Iterator[Passage]:
    start, line = 0, first_line
    while start < len(text):
        piece = text[start : start + MAX_PASSAGE_CHARS]
        if start + len(piece) < len(text):
            cuts = (at + len(mark) for mark in _BREAKS if (at := piece.rfind(mark, len(piece) // 3)) >= 0)
            piece = piece[: next(cuts, None)]
        if any(map(str.isalnum, piece)):
            blank_lines = piece.count("\n", 0, len(piece) - len(piece.lstrip()))
            yield Passage(f"line {line + blank_lines}", heading, piece.strip())
        start, line = start + len(piece), line + piece.count("\n")


def split_markdown(text: str) -> Iterator[Passage]:
    """No passage crosses a heading, and each names the headings above it."""
    from markdown_it import MarkdownIt

    lines = text.split("\n")
    # Its closing `---` would make a heading of it.
    front = _FRONT_MATTER.match(text)
    body = "\n" * front[0].count("\n") + text[front.end() :] if front else text
    tokens = MarkdownIt().disable("inline").parse(body)
    headings = [
        (token.map, int(token.tag[1]), " ".join(tokens[at + 1].content.split()))
        for at, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]
    above: dict[int, str] = {}
    start = 0
    for (stop, following), level, title in [*headings, ([len(lines), 0], 0, "")]:
        trail = " > ".join(above.values())[-MAX_HEADING_CHARS:]
        passages = list(split_text("\n".join(lines[start:stop]), trail, start + 1))
        if above and not passages and level <= max(above):  # a heading with nothing under it is the content
            passages = list(split_text(above[max(above)], trail, start))
        yield from passages
        above = {depth: name for depth, name in above.items() if depth < level} | {level: title}
        start = following
