"""The `grep` and `find` tools.

Patterns run on RE2, in linear time. One bad pattern in Python's `re` would freeze the whole worker (G7).
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any, BinaryIO

from pydantic import Field

from headrace.redaction import redact
from headrace.tools import ToolContext, ToolError, tool
from headrace_agent.tools.output import page_of_lines
from headrace_agent.tools.reading import SNIFF_BYTES
from headrace_agent.tools.walking import MAX_SEARCH_SECONDS, Deadline, Found, OutOfTime, globs, is_glob, walk

MAX_PATTERN_CHARS = 2_000
MAX_SHOWN_LINE_CHARS = 300
BLOCK_BYTES = 1024 * 1024

Pattern = Annotated[str, Field(min_length=1, max_length=MAX_PATTERN_CHARS)]
Skip = Annotated[int, Field(ge=0)]


@tool(read_only=True)
def find(context: ToolContext, pattern: Pattern, path: str = ".", skip: Skip = 0) -> str:
    """Find files and folders by glob, such as *.py or src/**/test_*. Respects .gitignore."""
    wanted = _matcher(pattern)
    paths = (found.path for found in walk(context.workspace, path, Deadline()) if wanted(found))
    return _report(paths, skip, context)


@tool(read_only=True)
def grep(
    context: ToolContext,
    pattern: Pattern,
    path: str = ".",
    glob: Annotated[str, Field(max_length=MAX_PATTERN_CHARS, description="Only files like this")] = "",
    ignore_case: bool = False,
    skip: Skip = 0,
) -> str:
    """Search text files for a regular expression (RE2 syntax). Respects .gitignore."""
    expression, wanted, deadline = _compile(pattern, ignore_case), _matcher(glob or "*"), Deadline()

    def matches() -> Iterator[str]:
        for found in walk(context.workspace, path, deadline):
            if not found.path.endswith("/") and wanted(found):
                # Links, devices and files that have just gone are passed over.
                with suppress(OSError), found.place.open() as stream:
                    for number, line in _matching_lines(stream, expression, deadline):
                        yield f"{found.path}:{number}:{line}"

    return _report(matches(), skip, context)


def _report(lines: Iterator[str], skip: int, context: ToolContext) -> str:
    def until_deadline() -> Iterator[str]:
        try:
            yield from lines
        except OutOfTime:
            yield f"[Stopped after {MAX_SEARCH_SECONDS} s. Search a smaller folder.]"

    return page_of_lines(until_deadline(), skip, context.max_output_chars) or "No matches."


def _matcher(glob: str) -> Callable[[Found], bool]:
    if not is_glob(glob):
        raise ToolError(f"{glob!r} is not a valid glob.")
    # In .gitignore's syntax, which this is, a leading ! or # has a meaning and ./ has none.
    spec = globs("\\" + glob if glob[0] in "!#" else glob.removeprefix(".") if glob[:2] == "./" else glob)
    if "/" in glob.rstrip("/"):
        return lambda found: spec.match_file(found.relative)
    return lambda found: spec.match_file(found.relative[found.relative.rfind("/", 0, -1) + 1 :])


def _compile(pattern: str, ignore_case: bool) -> Any:
    import re2

    options = re2.Options()
    options.case_sensitive, options.never_nl, options.log_errors = not ignore_case, True, False
    try:
        return re2.compile(b"(?m)" + pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise ToolError(f"Invalid pattern: {reason}. RE2 has no lookaround or backreferences.") from None


def _matching_lines(stream: BinaryIO, expression: Any, deadline: Deadline) -> Iterator[tuple[int, str]]:
    number = 1
    # Blocks end at a line's end, unless the line is itself longer than a block.
    while block := (stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES)).replace(b"\r\n", b"\n"):
        if block.find(0, 0, SNIFF_BYTES) >= 0:
            return
        counted = position = 0
        last = len(block) - block.endswith(b"\n")
        deadline.check()
        while position <= last and (match := expression.search(block, position, last)):
            deadline.check()
            start = block.rfind(b"\n", 0, match.start()) + 1
            end = found if (found := block.find(b"\n", match.start())) >= 0 else last
            number += block.count(b"\n", counted, start)
            counted, position = start, end + 1
            yield number, _excerpt(block[start:end], match.start() - start)
        number += block.count(b"\n", counted)


def _excerpt(line: bytes, match_at: int) -> str:
    # Redacted before it is cut, so that no part of a secret is left.
    text = redact(line.decode(errors="replace"))
    if len(text) <= MAX_SHOWN_LINE_CHARS:
        return text
    before = redact(line[:match_at].decode(errors="replace"))
    start = max(len(before) - MAX_SHOWN_LINE_CHARS // 2, 0)
    return f"{'…' * bool(start)}{text[start : start + MAX_SHOWN_LINE_CHARS]}…"
