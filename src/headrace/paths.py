"""Session paths, such as `/telegram/42`."""

import re

MAX_PATH_LENGTH = 512

# No `#`: journal keys use it as their separator.
_SEGMENT = re.compile(r"[\w.:@=+~-]+")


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
