"""Walks a workspace as git sees it, never following a link."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING

from headrace_agent.tools.confined import MAX_FOLDER_DEPTH, Place, locate
from headrace_agent.tools.listing import entries_of
from headrace_agent.tools.output import SAVED_FOLDER

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_SEARCH_SECONDS = 20
MAX_CACHED_GITIGNORES = 32
MAX_GITIGNORE_BYTES = 128 * 1024

_NEVER_ENTERED = (".git", SAVED_FOLDER)

# Each .gitignore with the path of its folder, innermost first.
Ignores = tuple[tuple[str, "GitIgnoreSpec"], ...]


@dataclass(frozen=True)
class Found:
    place: Place
    """Valid until the walk moves on."""
    path: str
    """From the workspace. A folder's ends in a slash."""
    relative: str
    """From where the walk began."""


class OutOfTime(Exception):
    """The search took too long. What it found so far stands."""


@dataclass(frozen=True)
class Deadline:
    """A thread can't be cancelled, so a search has to stop by itself."""

    at: float = field(default_factory=lambda: time.monotonic() + MAX_SEARCH_SECONDS)

    def check(self) -> None:
        if time.monotonic() > self.at:
            raise OutOfTime


def globs(*patterns: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns, backend="re2")


def walk(workspace: Path, path: str, deadline: Deadline) -> Iterator[Found]:
    """What is under `path`, in a fixed order. `path` itself is searched even if it is ignored."""
    with locate(workspace, path) as start:
        names = start.parents if start.name == "." else (*start.parents, start.name)
        if not S_ISDIR(os.stat(start.name, dir_fd=start.folder, follow_symlinks=False).st_mode):
            yield Found(start, "/".join(names), start.name)
            return
        ignores: Ignores = ()
        for depth in range(len(names)):
            with locate(workspace, "/".join(names[:depth])) as above, above.enter() as folder:
                ignores = _with_gitignore(ignores, folder, _prefix(names[:depth]))
        if _ignored(ignores, _prefix(names)):
            ignores = ()
        for place, found in _descend(start, _prefix(names), ignores, deadline):
            yield Found(place, found, found.removeprefix(_prefix(names)))


def _descend(place: Place, prefix: str, ignores: Ignores, deadline: Deadline) -> Iterator[tuple[Place, str]]:
    # A folder may vanish or be unreadable, which should not end the search.
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), place.enter() as folder:
        ignores = _with_gitignore(ignores, folder, prefix)
        for entry in entries_of(folder):
            deadline.check()
            is_folder = entry.is_dir(follow_symlinks=False)
            path = prefix + _printable(entry.name) + "/" * is_folder
            if entry.name in _NEVER_ENTERED or _ignored(ignores, path):
                continue
            yield Place(folder, entry.name), path
            if is_folder and path.count("/") < MAX_FOLDER_DEPTH:
                yield from _descend(Place(folder, entry.name), path, ignores, deadline)


def _prefix(names: tuple[str, ...]) -> str:
    return "".join(f"{name}/" for name in names)


def _with_gitignore(ignores: Ignores, folder: int, prefix: str) -> Ignores:
    try:
        text = Place(folder, ".gitignore").read(MAX_GITIGNORE_BYTES).decode("utf-8-sig", "replace")
    except OSError:
        return ignores
    return ((prefix, _gitignore(text)), *ignores)


@lru_cache(MAX_CACHED_GITIGNORES)
def _gitignore(text: str) -> "GitIgnoreSpec":
    return globs(*filter(is_glob, text.splitlines()))


def is_glob(pattern: str) -> bool:
    """Git passes over a malformed line, where pathspec would refuse the whole file."""
    try:
        globs(pattern)
    except Exception:  # pathspec, re and RE2 each have their own.
        return False
    return True


def _ignored(ignores: Ignores, path: str) -> bool:
    for prefix, spec in ignores:
        if (verdict := spec.check_file(path.removeprefix(prefix)).include) is not None:
            return verdict
    return False


def _printable(name: str) -> str:
    """RE2 refuses a name that is not UTF-8."""
    return os.fsencode(name).decode(errors="replace")
