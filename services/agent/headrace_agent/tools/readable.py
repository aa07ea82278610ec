"""A script that turns a response into text: a line of JSON and the body go in, and the text comes out.

A large page takes seconds to parse, which inside the worker would slow every session (G7).
"""

import json
import re
import signal
import sys
import zlib
from contextlib import suppress
from urllib.parse import urljoin

MAX_SECONDS = 30
SNIFF_BYTES = 8 * 1024
RECURSION_LIMIT = 10_000

_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32
_NOT_CONTENT = ("script", "style", "template", "svg", "iframe", "nav", "footer", "select")


def readable(
    body: bytes, *, url: str, content_type: str, compression: str, charset: str, max_bytes: int
) -> str:
    cut = len(body) > max_bytes
    if compression in ("gzip", "x-gzip", "deflate"):
        body = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(body, max_bytes + 1)
    elif compression not in ("", "identity"):
        sys.exit(f"it is compressed with {compression}")
    text = body[:max_bytes].decode(charset, "replace").removeprefix("\ufeff")
    if "\0" in text[:SNIFF_BYTES] or body.startswith(b"%PDF-"):
        sys.exit(f"it is {content_type or 'binary'}, not text")
    if "html" in content_type:
        text = _markdown(text, url)
    return text + (
        f"\n[Only the first {max_bytes:,} bytes were read.]" if cut or len(body) > max_bytes else ""
    )


def _markdown(html: str, url: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    title = page.title.extract().get_text().strip() if page.title else ""
    # No CSS selectors: their library misparses them on early releases of Python 3.11.
    for element in (*page(_NOT_CONTENT), *page(hidden=True), *page(role="navigation")):
        element.extract()
    for image in page("img"):
        image.replace_with(str(image.get("alt", "")))
    for link in page("a", href=True):
        with suppress(ValueError):
            link["href"] = urljoin(url, str(link["href"]))
    converter = MarkdownConverter(heading_style="atx", escape_underscores=False, escape_asterisks=False)
    text = converter.convert_soup(page.main or page.find(role="main") or page)
    return re.sub(r"\n{3,}", "\n\n", f"{title}\n\n{text}").strip()


if __name__ == "__main__":
    signal.alarm(MAX_SECONDS)
    # Tags that are never closed nest one inside the other.
    sys.setrecursionlimit(RECURSION_LIMIT)
    about = json.loads(sys.stdin.buffer.readline())
    sys.stdout.buffer.write(readable(sys.stdin.buffer.read(), **about).encode(errors="replace"))
