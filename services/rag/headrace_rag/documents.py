"""Finding the documents in a folder, and reading each kind."""

import json
import os
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from headrace.errors import HeadraceError
from headrace_rag.passages import Passage, plain, split_markdown, split_text

MAX_TEXT_BYTES = 20 * 2**20
MAX_PDF_BYTES = 200 * 2**20

_NOT_CONTENT = ("script", "style", "template", "svg", "nav", "footer", "title")


class Unreadable(HeadraceError):
    """Why a file is skipped."""


def find_documents(folder: Path, on_error: Callable[[OSError], None]) -> Iterator[tuple[str, Path]]:
    """Each with its name in citations. Hidden files and folders are left out."""
    for parent, folders, files in os.walk(folder, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            file = Path(parent, name)
            if not name.startswith(".") and file.suffix.lower() in _READERS:
                yield os.fsencode(file.relative_to(folder)).decode(errors="backslashreplace"), file


def read_document(file: Path, folder: Path) -> list[Passage]:
    try:
        status = file.stat()
        if not file.resolve().is_relative_to(folder):
            raise Unreadable("it is a link to a file outside the folder")
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("it is not a regular file")
        reader = _READERS[file.suffix.lower()]
        if status.st_size > (most := MAX_PDF_BYTES if reader is _pdf else MAX_TEXT_BYTES):
            raise Unreadable(f"it is larger than {most // 2**20} MiB")
        return list(reader(file))
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None
    except RecursionError:
        raise Unreadable("its elements are nested too deeply") from None


def _decoded(file: Path) -> str:
    try:
        if "\0" not in (text := file.read_text(encoding="utf-8-sig")):
            return plain(text)
    except UnicodeDecodeError:
        pass
    raise Unreadable("it is not UTF-8 text; save it as UTF-8")


def _text(file: Path) -> Iterator[Passage]:
    return split_text(_decoded(file))


def _markdown(file: Path) -> Iterator[Passage]:
    return split_markdown(_decoded(file))


def _html(file: Path) -> Iterator[Passage]:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(file.read_bytes(), "html.parser")
    title = " ".join(plain(page.title.get_text()).split()) if page.title else ""
    for element in (*page(_NOT_CONTENT), *page(hidden=True)):
        element.extract()
    converter = MarkdownConverter(strip=["a", "img"], escape_underscores=False, escape_asterisks=False)
    for passage in split_markdown(plain(converter.convert_soup(page))):
        yield Passage("", passage.heading or title[:100], passage.text)


def _pdf(file: Path) -> Iterator[Passage]:
    reading = subprocess.run(
        [sys.executable, "-P", "-m", "headrace_rag.pdf", file], capture_output=True, stdin=subprocess.DEVNULL
    )
    if reading.returncode:
        said = reading.stderr.decode(errors="replace").strip().splitlines()
        raise Unreadable(said[-1] if said else "reading it took too much time or memory")
    pages: list[str] = json.loads(reading.stdout)
    if not any(page.strip() for page in pages):
        raise Unreadable("it has no text; a scan needs OCR first")
    for number, page in enumerate(pages, start=1):
        yield from (passage._replace(place=f"page {number}") for passage in split_text(plain(page)))


_READERS: dict[str, Callable[[Path], Iterator[Passage]]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), _markdown),
    **dict.fromkeys((".txt", ".text", ".rst"), _text),
    **dict.fromkeys((".html", ".htm"), _html),
    ".pdf": _pdf,
}
