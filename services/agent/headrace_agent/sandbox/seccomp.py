"""Closes what Landlock leaves open: sockets, shared kernel objects, file modes and other processes."""

import ctypes
import errno
import os
import socket
import struct

from headrace_agent.sandbox import kernel, modes, syscalls
from headrace_agent.sandbox.job import Job
from headrace_agent.sandbox.landlock import SIGNAL_SCOPE_ABI

# Classic BPF, over the kernel's `struct seccomp_data`.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _ASK_SUPERVISOR, _FAIL, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_REFUSE = _FAIL | errno.EPERM
_FIRST_X32_NUMBER = 0x40000000
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8
_SOCKET_TYPE_MASK = 0xF
_F_SETOWN, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 8, 15, 0x8901, 0x8902

_REFUSED = (
    # A ring can open sockets without a system call of that name.
    *("io_uring_setup", "unshare", "ioprio_set"),
    *("add_key", "request_key", "keyctl", "mq_open", "mq_unlink", "shmget", "shmat", "shmctl"),
    *("msgget", "msgsnd", "msgrcv", "msgctl", "semget", "semop", "semtimedop", "semctl"),
)
# Access lists are attributes. Told that there are none, `cp` and `sed` fall back on chmod.
_UNSUPPORTED = (
    *("setxattr", "lsetxattr", "fsetxattr", "setxattrat"),
    *("removexattr", "lremovexattr", "fremovexattr", "removexattrat"),
)
_ONLY_ON_ITSELF = ("prlimit64", "sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler")
_DIRECTED_SIGNALS = ("tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal")

Program = list[bytes]


def install(job: Job) -> int:
    """Filter this process and its descendants. Returns the descriptor on which `modes` is asked."""
    program = [
        _step(_LOAD, _ARCHITECTURE_AT),
        _step(_IF_EQUAL, syscalls.ARCHITECTURES[os.uname().machine], skip_if_true=1),
        _step(_RETURN, _KILL),
        _step(_LOAD, _NUMBER_AT),
        _step(_IF_AT_LEAST, _FIRST_X32_NUMBER, skip_if_false=1),
        _step(_RETURN, _KILL),
    ]
    for name, rule in _rules(job).items():
        if (number := syscalls.number(name)) is not None:
            program += [_step(_IF_EQUAL, number, skip_if_false=len(rule)), *rule]
    program += _always(_ALLOW)
    code = ctypes.create_string_buffer(b"".join(program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return kernel.call("syscall", syscalls.number("seccomp"), _SET_MODE_FILTER, _NEW_LISTENER, header)


def _rules(job: Job) -> dict[str, Program]:
    rules = {
        "socket": _allow_only(0, (socket.AF_INET, socket.AF_INET6) if job.network else ()),
        # One end of a datagram pair could still send to a named socket.
        "socketpair": _allow_only(1, (socket.SOCK_STREAM, socket.SOCK_SEQPACKET), _SOCKET_TYPE_MASK),
        "setpriority": [*_refuse_unless(0, os.PRIO_PROCESS), *_allow_only(1, (0,))],
        **dict.fromkeys(_REFUSED, _always(_REFUSE)),
        **dict.fromkeys(_UNSUPPORTED, _always(_FAIL | errno.ENOTSUP)),
        **dict.fromkeys(_ONLY_ON_ITSELF, _allow_only(0, (0,))),
        **dict.fromkeys(modes.CALLS, _always(_ASK_SUPERVISOR)),
    }
    if job.landlock_abi < SIGNAL_SCOPE_ABI:
        # A filter can't tell whose a process id is. Only 0, the caller's own group, is certain.
        rules |= dict.fromkeys(_DIRECTED_SIGNALS, _always(_REFUSE))
        rules["kill"] = _allow_only(0, (0,))
        rules["fcntl"] = _match(1, (_F_SETOWN, _F_SETOWN_EX), _REFUSE, _ALLOW)
        rules["ioctl"] = _match(1, (_FIOSETOWN, _SIOCSPGRP), _REFUSE, _ALLOW)
    return rules


def _always(action: int) -> Program:
    return [_step(_RETURN, action)]


def _allow_only(argument: int, values: tuple[int, ...], mask: int = 0xFFFFFFFF) -> Program:
    return _match(argument, values, _ALLOW, _REFUSE, mask)


def _refuse_unless(argument: int, value: int) -> Program:
    return [_load(argument), _step(_IF_EQUAL, value, skip_if_true=1), *_always(_REFUSE)]


def _match(argument: int, values: tuple[int, ...], hit: int, miss: int, mask: int = 0xFFFFFFFF) -> Program:
    tests = [_step(_IF_EQUAL, value, skip_if_true=len(values) - at) for at, value in enumerate(values)]
    return [_load(argument), _step(_AND, mask), *tests, *_always(miss), *_always(hit)]


def _load(argument: int) -> bytes:
    """The low half, which is all that the kernel reads of the arguments tested here."""
    return _step(_LOAD, _ARGUMENTS_AT + 8 * argument)


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)
