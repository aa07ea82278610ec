"""What a command may read outside its workspace."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

# Patterns from the root. Most of /etc is left out, since it holds the machine's own secrets.
_LINUX = (
    *("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store"),
    *("etc/alternatives", "etc/ld.so.*", "etc/localtime", "etc/os-release", "etc/mime.types", "etc/fonts"),
    *("etc/passwd", "etc/group", "etc/nsswitch.conf", "etc/hosts", "etc/resolv.conf", "etc/services"),
    *("etc/ssl/certs", "etc/ssl/openssl.cnf", "etc/pki/tls/certs", "etc/pki/ca-trust", "etc/ca-certificates"),
    *("etc/java*", "etc/python3*", "etc/perl", "etc/gitconfig"),
)
_MACOS = (
    *("usr", "bin", "sbin", "System/Library", "System/Cryptexes", "System/Volumes/Preboot/Cryptexes"),
    *("Library/Developer/CommandLineTools", "Applications/Xcode.app"),
    *("opt/homebrew/bin", "opt/homebrew/lib", "opt/homebrew/opt", "opt/homebrew/Cellar"),
    *("private/etc/ssl", "private/etc/hosts", "private/var/db/timezone", "private/var/select"),
)


def readable_paths(extra: Iterable[Path], hidden: Iterable[Path]) -> list[str]:
    """The system's programs and `extra`, less anything in `hidden`."""
    patterns = _MACOS if sys.platform == "darwin" else _LINUX
    roots = [*(path for pattern in patterns for path in sorted(Path("/").glob(pattern))), *extra]
    secret = [path.resolve() for path in hidden if path.exists()]
    return [str(path) for root in roots for path in _around(root, secret)]


def _around(path: Path, hidden: list[Path]) -> Iterator[Path]:
    """Landlock can only grant, so a folder with something to hide is replaced by its other entries."""
    real = path.resolve()
    if real in hidden:
        return
    if not any(secret.is_relative_to(real) for secret in hidden):
        yield path
        return
    for entry in sorted(path.iterdir()):
        # Granting a link would grant its target, wherever that is.
        if not entry.is_symlink():
            yield from _around(entry, hidden)
