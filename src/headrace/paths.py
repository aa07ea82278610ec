"""Session paths, such as `/telegram/42`."""

import re
from collections.abc import Iterable

MAX_PATH_LENGTH = 512
RESERVED = "/_"
"""Headrace's own sessions start with this."""
HEARTBEAT_PATH = f"{RESERVED}heartbeat"

# No `#`: journal keys use it as their separator.
_SEGMENT = re.compile(r"[\w.:@=+~-]+")
_CHILD = re.compile(r"(.+)/sub/[0-9]{1,9}(?:@([0-9]{1,9}))?")


def checked_path(path: str) -> str:
    """Return `path`, or raise a ValueError that says what is wrong with it."""
    if len(path) > MAX_PATH_LENGTH:
        raise ValueError(f"a session path has at most {MAX_PATH_LENGTH} characters")
    if not path.startswith("/"):
        raise ValueError("a session path starts with /")
    for segment in path[1:].split("/"):
        if segment in ("", ".", ".."):
            raise ValueError("a session path has no empty, '.' or '..' segment")
        if not _SEGMENT.fullmatch(segment):
            raise ValueError("a session path holds only letters, digits and / _ . : @ = + ~ -")
    return path


def is_under(path: str, prefix: str) -> bool:
    """Whether `path` is `prefix` or below it, by whole segments."""
    return f"{path}/".startswith(prefix.rstrip("/") + "/")


def checked_prefix(prefix: str) -> str:
    """A subtree, as people write it: `/`, `/demo`, `/demo/` or `demo`."""
    prefix = "/" + prefix.strip().strip("/")
    return prefix if prefix == "/" else checked_path(prefix)


def is_within(path: str, prefixes: Iterable[str]) -> bool:
    """Whether `path` is in one of these subtrees, and is not one of Headrace's own sessions."""
    return not path.startswith(RESERVED) and any(is_under(path, prefix) for prefix in prefixes)


def scope_path(scope: str) -> str:
    """The reserved session that holds what a user's or group's sessions share."""
    return f"{RESERVED}scopes/{scope}"


def child_name(number: int, parent_incarnation: int) -> str:
    # With the incarnation, a path that was erased never meets its old children again.
    return f"{number}@{parent_incarnation}" if parent_incarnation else str(number)


def child_path(parent: str, name: str) -> str:
    return f"{parent}/sub/{name}"


def parent_of(path: str) -> tuple[str, int] | None:
    """The parent's path and incarnation, if `path` is a sub-agent's."""
    child = _CHILD.fullmatch(path) if "/sub/" in path else None
    return (child[1], int(child[2] or 0)) if child else None
