"""Limits this process and its descendants to the job's files. It can't be undone."""

import os
import stat
import struct

from headrace_agent.sandbox import kernel
from headrace_agent.sandbox.job import Job

# Before version 3 (Linux 6.2), any file could be truncated.
MIN_ABI = 3
DEVICE_IOCTL_ABI = 5
SIGNAL_SCOPE_ABI = 6

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _RULE_PATH_BENEATH = 1
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_MAKE_CHARACTER_DEVICE, _MAKE_BLOCK_DEVICE, _TRUNCATE, _DEVICE_IOCTL = 1 << 6, 1 << 11, 1 << 14, 1 << 15
_ALL_OF_ABI_3 = (1 << 15) - 1
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# The rest of /proc would show other processes' command lines.
_MACHINE_FACTS = ("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu")


def abi() -> int:
    """The kernel's version of Landlock, or 0."""
    try:
        return kernel.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict(job: Job) -> None:
    handled = _ALL_OF_ABI_3 | (_DEVICE_IOCTL if job.landlock_abi >= DEVICE_IOCTL_ABI else 0)
    scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS if job.landlock_abi >= SIGNAL_SCOPE_ABI else 0
    # Sockets are left to seccomp, which covers every protocol on every kernel.
    attributes = struct.pack("QQQ", handled, 0, scopes)
    ruleset = kernel.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path in (*job.readable, *_MACHINE_FACTS):
        _allow(ruleset, path, _EXECUTE | _READ_FILE | _READ_FOLDER)
    for path in _DEVICES:
        _allow(ruleset, path, _READ_FILE | _WRITE_FILE)
    for path in (job.workspace, job.scratch):
        _allow(ruleset, path, _ALL_OF_ABI_3 & ~(_MAKE_CHARACTER_DEVICE | _MAKE_BLOCK_DEVICE))
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, kernel.O_PATH)
    except (FileNotFoundError, PermissionError):
        return
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _ON_FILES
    kernel.call("syscall", _ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)
