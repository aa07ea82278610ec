"""File access that can't leave a workspace (G10).

A path is walked one name at a time from the workspace's descriptor, and the kernel is never asked to follow
a link. So a link that `bash` swaps in halfway makes the call fail; it can't redirect it.
"""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from headrace.tools import ToolError
from headrace_agent.sandbox import WORKSPACE_MOUNT

MAX_LINKS = 40
MAX_PATH_BYTES = 4096
# A descriptor is open for each level.
MAX_FOLDER_DEPTH = 64

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC
# Without O_NONBLOCK, opening a FIFO waits for a writer.
FILE_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY | os.O_CLOEXEC


@dataclass(frozen=True)
class Place:
    """A name in an open folder. Nothing need exist under it."""

    folder: int
    name: str
    parents: tuple[str, ...] = ()
    """The folders from the workspace down, with links resolved."""

    def open(self) -> BinaryIO:
        descriptor = os.open(self.name, FILE_FLAGS, dir_fd=self.folder)
        try:
            _require_file(os.fstat(descriptor))
        except OSError:
            os.close(descriptor)
            raise
        return os.fdopen(descriptor, "rb")

    def read(self, max_bytes: int) -> bytes:
        with self.open() as stream:
            data = stream.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise OSError(errno.EFBIG, f"Larger than the limit of {max_bytes:,} bytes")
        return data

    def replace(self, data: bytes) -> None:
        """Readers see the old content or the new, and the new is on disk when this returns."""
        mode = None
        with suppress(FileNotFoundError):
            old = os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)
            _require_file(old)
            mode = old.st_mode & 0o777
        draft = f".headrace-{secrets.token_hex(8)}.tmp"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=self.folder)
        try:
            with os.fdopen(descriptor, "wb") as stream:
                if mode is not None:
                    os.fchmod(descriptor, mode)
                stream.write(data)
                stream.flush()
                os.fsync(descriptor)
            os.replace(draft, self.name, src_dir_fd=self.folder, dst_dir_fd=self.folder)
        except OSError:
            os.unlink(draft, dir_fd=self.folder)
            raise
        os.fsync(self.folder)

    @contextmanager
    def enter(self) -> Iterator[int]:
        descriptor = os.open(self.name, FOLDER_FLAGS, dir_fd=self.folder)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


@contextmanager
def locate(workspace: Path, path: str, *, make_folders: bool = False) -> Iterator[Place]:
    """Follow `path` as long as it stays inside. An `OSError`, here or in the block, becomes a `ToolError`."""
    folders: list[int] = []
    try:
        if "\0" in path or len(os.fsencode(path)) > MAX_PATH_BYTES:
            raise ToolError(f"A path can't hold NUL or be longer than {MAX_PATH_BYTES} bytes.")
        # The owner may have deleted it.
        workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
        folders.append(os.open(workspace, os.O_RDONLY | os.O_DIRECTORY))
        yield _walk(workspace, path, folders, make_folders)
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror}") from None
    finally:
        for folder in folders:
            os.close(folder)


def save_file(workspace: Path, relative: str, data: bytes) -> None:
    """Create or replace a file, and the folders above it. This blocks."""
    if relative.endswith("/"):
        raise ToolError(f"{relative}: name a file, not a folder")
    with locate(workspace, relative, make_folders=True) as place:
        place.replace(data)


def read_file(workspace: Path, relative: str, max_bytes: int) -> bytes:
    """A whole file. One over `max_bytes` is an error. This blocks."""
    with locate(workspace, relative) as place:
        return place.read(max_bytes)


def _walk(workspace: Path, path: str, folders: list[int], make_folders: bool) -> Place:
    ahead = _names(workspace, path)
    parents: list[str] = []
    links = 0
    while ahead:
        name = ahead.pop(0)
        if name == "..":
            if not parents:
                raise _outside()
            parents.pop()
            os.close(folders.pop())
        elif (target := _link_target(name, folders[-1])) is not None:
            if (links := links + 1) > MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            ahead = _names(workspace, target) + ahead
            while target.startswith("/") and parents:
                parents.pop()
                os.close(folders.pop())
        elif not ahead:
            return Place(folders[-1], name, tuple(parents))
        elif len(parents) >= MAX_FOLDER_DEPTH:
            raise OSError(errno.ENAMETOOLONG, f"More than {MAX_FOLDER_DEPTH} folders deep")
        else:
            if make_folders and ".." not in ahead:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folders[-1])
                    os.fsync(folders[-1])
            folders.append(os.open(name, FOLDER_FLAGS, dir_fd=folders[-1]))
            parents.append(name)
    return Place(folders[-1], ".", tuple(parents))


def _names(workspace: Path, path: str) -> list[str]:
    """The steps of a path. An absolute one must start with a name that `bash` has for the workspace."""
    names = [name for name in path.split("/") if name not in ("", ".")]
    if not path.startswith("/"):
        return names
    for root in (workspace, Path(WORKSPACE_MOUNT)):
        start = list(root.parts[1:])
        if names[: len(start)] == start:
            return names[len(start) :]
    raise _outside()


def _link_target(name: str, folder: int) -> str | None:
    try:
        return os.readlink(name, dir_fd=folder)
    except OSError:
        return None


def _outside() -> OSError:
    return OSError(errno.EXDEV, "Outside the workspace; use a relative path that stays inside it")


def _require_file(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "Is a folder; ls lists it")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")
