"""Long text as several messages. Styles belong to runs, so each piece is whole by itself."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from headrace.channels.styled import Run, text_of

SHRINK_FACTOR = 0.85


def split(runs: list[Run], max_chars: int, fits: Callable[[list[Run]], bool]) -> list[list[Run]]:
    """Pieces of at most `max_chars` that pass `fits`. Only white space between pieces is dropped."""
    text = text_of(runs)
    if len(text) <= max_chars and fits(runs):
        return [runs] if text.strip() else []
    whole = _Text(runs, text)
    pieces, start = [], 0
    while start < len(text):
        room = max_chars
        while True:
            end = whole.best_cut(start, start + room)
            piece = whole.between(start, end)
            if end - start == 1 or fits(piece):
                break
            room = max(1, int((end - start) * SHRINK_FACTOR))
        if text[start:end].strip():
            pieces.append(piece)
        start = end
        while text.startswith("\n", start):
            start += 1
    return pieces


class _Text:
    def __init__(self, runs: list[Run], text: str) -> None:
        self._runs, self._text = runs, text
        self._starts = [0, *accumulate(len(run.text) for run in runs)]

    def between(self, start: int, end: int) -> list[Run]:
        piece = []
        for index in range(self._run_at(start), self._run_at(end - 1) + 1):
            run, offset = self._runs[index], self._starts[index]
            piece.append(Run(run.text[max(start - offset, 0) : end - offset], run.styles))
        return piece

    def best_cut(self, start: int, limit: int) -> int:
        """Before a code block, between paragraphs, lines or words, or else between characters."""
        if limit >= len(self._text):
            return len(self._text)
        index = self._run_at(limit)
        block_start, block = self._starts[index], self._runs[index]
        is_block = any(style.kind == "block" for style in block.styles)
        if is_block and block_start > start and len(block.text) <= limit - start:
            return block_start
        earliest = (start + limit) // 2 + 1
        for separator in ("\n\n", "\n", " "):
            if (found := self._text.rfind(separator, earliest, limit)) >= 0:
                return found + (separator == " ")
        import regex  # slow to import, and needed only for text without spaces

        # The last cluster may go on past the limit. If it is also the first, it has to be broken.
        *_, last = regex.finditer(r"\X", self._text[start : limit + 1])
        return start + last.start() if last.start() else limit

    def _run_at(self, position: int) -> int:
        return bisect_right(self._starts, position) - 1
