"""Writing sessions out, a page at a time."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Sequence

from headrace.events.steps import ModelAnswered
from headrace.owners import Owners
from headrace.paths import RESERVED, is_under, scope_path
from headrace_ingest.time_travel.archive import FIRST_LINE, line
from headrace_ingest.time_travel.histories import Histories

SESSIONS_PER_PAGE = 1000
CHUNK_BYTES = 256 * 2**10
_GZIP_WINDOW = zlib.MAX_WBITS + 16


async def paths_under(owners: Owners, roots: Sequence[str]) -> AsyncIterator[str]:
    """Memory first, so that it is in place when an imported session wakes up. No roots means everything."""
    roots = sorted(
        set(roots or (scope_path(""), "/")), key=lambda root: (not root.startswith(RESERVED), root)
    )
    for index, root in enumerate(roots):
        after = ""
        while found := await owners.ask_all(
            "sessions", prefix=root, after=after, limit=SESSIONS_PER_PAGE, order="path"
        ):
            paths = sorted(session["path"] for session in found)[:SESSIONS_PER_PAGE]
            for path in paths:
                if is_under(path, root) and not any(is_under(path, earlier) for earlier in roots[:index]):
                    yield path
            after = paths[-1]


async def export(histories: Histories, paths: AsyncIterator[str]) -> AsyncIterator[bytes]:
    packer, unpacked = zlib.compressobj(wbits=_GZIP_WINDOW), bytearray(FIRST_LINE)
    async for text in _lines(histories, paths):
        unpacked += text
        if len(unpacked) >= CHUNK_BYTES:
            yield await asyncio.to_thread(packer.compress, unpacked)
            unpacked = bytearray()
    yield packer.compress(unpacked) + packer.flush()


async def _lines(histories: Histories, paths: AsyncIterator[str]) -> AsyncIterator[bytes]:
    sessions, written = 0, set[str]()
    async for path in paths:
        extent = await histories.extent(path)
        if not extent.offset:
            continue
        sessions += 1
        yield line("session", {"path": path, "incarnation": extent.incarnation, "events": extent.offset})
        async for page in histories.pages(extent):
            used = {event["payload"]["prompt"] for event in page if event["type"] == ModelAnswered.TYPE}
            for sha256 in sorted(used - written):
                if prompt := await histories.prompt(path, sha256):
                    written.add(sha256)
                    yield line("prompt", {"sha256": sha256, **prompt.model_dump()})
            yield b"".join(line("event", event) for event in page)
    yield line("end", {"sessions": sessions})
