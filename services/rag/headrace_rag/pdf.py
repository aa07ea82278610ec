"""A script that prints a PDF's pages as JSON. It runs apart, since a PDF can crash or exhaust its reader."""

import json
import resource
import sys
from contextlib import suppress
from pathlib import Path

import pypdfium2

MAX_CPU_SECONDS = 120
MAX_MEMORY_BYTES = 2 * 2**30
MAX_CHARS = 20_000_000

# PDFium's marks for a hyphen at the end of a line.
_WITHOUT_HYPHENS = dict.fromkeys((0x02, 0xFFFE))


def pages_of(file: Path) -> list[str]:
    pages, chars = [], 0
    for page in pypdfium2.PdfDocument(file):
        pages.append(page.get_textpage().get_text_bounded().translate(_WITHOUT_HYPHENS))
        page.close()
        if (chars := chars + len(pages[-1])) > MAX_CHARS:
            sys.exit(f"it has more than {MAX_CHARS:,} characters")
    return pages


if __name__ == "__main__":
    for limit, most in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, MAX_CPU_SECONDS),
        (resource.RLIMIT_AS, MAX_MEMORY_BYTES),
    ):
        with suppress(ValueError, OSError):  # macOS takes no memory limit
            resource.setrlimit(limit, (most, most))
    try:
        json.dump(pages_of(Path(sys.argv[1])), sys.stdout)
    except pypdfium2.PdfiumError as error:
        sys.exit(f"it is not a readable PDF: {error}")
