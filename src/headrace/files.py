"""Locks that a crash releases, and writes that a crash can't tear."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import BinaryIO

from headrace.errors import HeadraceError

LOCK_POLL_SECONDS = 0.05


@asynccontextmanager
async def locked(file: Path, patience_seconds: float, refusal: str) -> AsyncIterator[BinaryIO]:
    """Lock `file` until this block ends and every child that was given the stream has exited.

    filelock won't do here: it unlocks explicitly, which would take the lock from the children too.
    """
    with open(file, "ab", opener=_open_private) as stream:  # noqa: ASYNC230
        try:
            async with asyncio.timeout(patience_seconds):
                while not _try_lock(stream):  # noqa: ASYNC110
                    await asyncio.sleep(LOCK_POLL_SECONDS)
        except TimeoutError:
            raise HeadraceError(refusal) from None
        yield stream


def write_private(file: Path, text: str) -> None:
    """Replace `file` in one step, readable by this user alone."""
    draft = file.with_name(file.name + ".new")
    with open(draft, "w", encoding="utf-8", opener=_open_private) as stream:
        stream.write(text)
    publish(draft, file)


def publish(draft: Path, target: Path) -> None:
    """Rename a file or folder, so that even after a power cut `target` is whole or absent."""
    for part in (*draft.rglob("*"), draft):
        _sync(part)
    draft.replace(target)
    _sync(target.parent)


def _try_lock(stream: BinaryIO) -> bool:
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
