"""Reads a small file without leaving the event loop, when Linux has all of it in memory.

A thread costs several times what such a read does. Here the kernel is told to fail rather than wait for a
disk or follow a link, and whatever fails takes the ordinary way through `confined`.
"""

import ctypes
import os
import stat
import struct
import sys
from pathlib import Path

from headrace_agent.tools.confined import FILE_FLAGS

MAX_CACHED_BYTES = 64 * 1024

_libc = ctypes.CDLL(None)

# Not `os.preadv`: Pythons that are built for old systems, such as conda's, refuse its flags.
if sys.platform == "linux" and hasattr(_libc, "preadv2"):
    _OPENAT2 = ctypes.c_long(437)
    _AT_FDCWD = ctypes.c_long(-100)
    _RESOLVE_NO_SYMLINKS, _RESOLVE_CACHED = 0x04, 0x20
    _HOW = struct.pack("QQQ", FILE_FLAGS, 0, _RESOLVE_NO_SYMLINKS | _RESOLVE_CACHED)
    _HOW_SIZE = ctypes.c_size_t(len(_HOW))
    _RWF_NOWAIT = 0x08
    _START = ctypes.c_int64(0)

    def read_cached(workspace: Path, path: str) -> bytes | None:
        if path.startswith("/") or ".." in path or "\0" in path:
            return None
        descriptor = _libc.syscall(_OPENAT2, _AT_FDCWD, os.fsencode(f"{workspace}/{path}"), _HOW, _HOW_SIZE)
        if descriptor < 0:
            return None
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_CACHED_BYTES:
                return None
            # The spare byte shows a file that is longer than its size said.
            buffer = bytearray(status.st_size + 1)
            vector = struct.pack("PN", ctypes.addressof(ctypes.c_char.from_buffer(buffer)), len(buffer))
            count = _libc.preadv2(descriptor, vector, 1, _START, _RWF_NOWAIT)
            return bytes(buffer[:count]) if count == status.st_size else None
        except OSError:
            return None
        finally:
            os.close(descriptor)

else:

    def read_cached(workspace: Path, path: str) -> bytes | None:
        return None
