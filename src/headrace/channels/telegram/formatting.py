"""Replies as Telegram's HTML, in parts that are within its limits."""

from html import escape

from headrace.channels.interface import Part, with_choices
from headrace.channels.splitting import split
from headrace.channels.styled import Run, Style, from_markdown, readable, utf16_length
from headrace.events.delivery import ReplyRequested

MAX_TEXT_UNITS = 4096
MAX_CAPTION_UNITS = 1024
MAX_MARKUP_BYTES = 32_768
# Telegram silently drops the styles past this many.
MAX_ENTITIES = 100

_TAGS = {"bold": "b", "italic": "i", "strike": "s", "code": "code", "quote": "blockquote"}


def parts_of(reply: ReplyRequested) -> list[Part]:
    texts = [
        (readable(runs), _html(runs)) for runs in split(from_markdown(reply.text), MAX_TEXT_UNITS, _fits)
    ]
    files = [("", "", file) for file in reply.files]
    if files and len(texts) == 1 and utf16_length(texts[0][0]) <= MAX_CAPTION_UNITS:
        files[0] = (*texts.pop(), reply.files[0])
    contents = [*files, *((text, markup, None) for text, markup in texts)]
    parts = [
        Part(*content, reply_to="" if index else reply.reply_to) for index, content in enumerate(contents)
    ]
    return with_choices(parts, reply.choices)


def _fits(runs: list[Run]) -> bool:
    # Measuring the readable form keeps the plain fallback, and link targets, within their limits too.
    return (
        utf16_length(readable(runs)) <= MAX_TEXT_UNITS
        and sum(len(run.styles) for run in runs) <= MAX_ENTITIES
        and len(_html(runs).encode()) <= MAX_MARKUP_BYTES
    )


def _html(runs: list[Run]) -> str:
    """Empty if nothing is styled."""
    if not any(run.styles for run in runs):
        return ""
    pieces: list[str] = []
    opened: list[Style] = []
    for text, styles in [*runs, Run("")]:
        while tuple(opened) != styles[: len(opened)]:
            pieces.append(_tags(opened.pop())[1])
        for style in styles[len(opened) :]:
            pieces.append(_tags(style)[0])
            opened.append(style)
        pieces.append(escape(text, quote=False))
    return "".join(pieces)


def _tags(style: Style) -> tuple[str, str]:
    match style:
        case Style("link", target):
            return f'<a href="{escape(target)}">', "</a>"
        case Style("block", ""):
            return "<pre>", "</pre>"
        case Style("block", language):
            return f'<pre><code class="language-{language}">', "</code></pre>"
    return f"<{_TAGS[style.kind]}>", f"</{_TAGS[style.kind]}>"
