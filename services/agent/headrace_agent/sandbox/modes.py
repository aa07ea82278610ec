"""Does a Landlocked command's `chmod` for it, on its own files only.

Landlock does not govern modes, so a command could open up or lock the data folder. Refusing every `chmod`
would break git. The file is opened first and judged afterwards, so it can't be swapped in between.
"""

import ctypes
import errno
import fcntl
import os
import struct
from contextlib import suppress
from pathlib import Path

from headrace_agent.sandbox import kernel, syscalls

CALLS = ("chmod", "fchmod", "fchmodat", "fchmodat2")
MAX_PATH_BYTES = 4096

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_REQUEST = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000


def serve(listener: int, writable: tuple[str, ...]) -> None:
    """Answer one waiting call."""
    # The caller may be killed at any moment, which withdraws its request.
    with suppress(FileNotFoundError):
        request = bytearray(_REQUEST.size)
        fcntl.ioctl(listener, _RECEIVE, request)
        identifier, pid, _, number, _, _, *arguments = _REQUEST.unpack(request)
        name = next(name for name in CALLS if syscalls.number(name) == number)
        try:
            _change_mode(pid, name, arguments, writable)
            failure = 0
        except OSError as error:
            failure = error.errno or errno.EPERM
        except OverflowError:
            failure = errno.EFAULT
        fcntl.ioctl(listener, _SEND, bytearray(_RESPONSE.pack(identifier, 0, -failure, 0)))


def _change_mode(pid: int, name: str, arguments: list[int], writable: tuple[str, ...]) -> None:
    if name == "chmod":
        start, path, mode, flags = _AT_FDCWD, _string_at(pid, arguments[0]), arguments[1], 0
    elif name == "fchmod":
        start, path, mode, flags = arguments[0], "", arguments[1], _AT_EMPTY_PATH
    else:
        start, path, mode = arguments[0], _string_at(pid, arguments[1]), arguments[2]
        flags = arguments[3] if name == "fchmodat2" else 0
    if not path and not flags & _AT_EMPTY_PATH:
        raise OSError(errno.ENOENT, "empty path")

    start = ctypes.c_int(start).value
    base = Path(f"/proc/{pid}/cwd" if start == _AT_FDCWD else f"/proc/{pid}/fd/{start}")
    # The C library names an open file this way, and here `self` would be the supervisor.
    target = base / (path.replace("self", str(pid), 1) if path.startswith("/proc/self/") else path)
    descriptor = os.open(
        target, kernel.O_PATH | (os.O_NOFOLLOW if path and flags & _AT_SYMLINK_NOFOLLOW else 0)
    )
    try:
        opened = Path(f"/proc/self/fd/{descriptor}")
        if not any(opened.readlink().is_relative_to(folder) for folder in writable):
            raise OSError(errno.EPERM, "outside the workspace")
        opened.chmod(mode & 0o777)
    finally:
        os.close(descriptor)


def _string_at(pid: int, address: int) -> str:
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        return os.fsdecode(os.pread(memory.fileno(), MAX_PATH_BYTES, address).partition(b"\0")[0])
