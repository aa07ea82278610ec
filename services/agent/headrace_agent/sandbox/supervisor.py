"""Runs one command within its limits, in a process of its own.

The job arrives on standard input, which the worker then keeps open. When it closes, because the call was
cancelled or the worker was killed, the command ends. Nothing that the command started outlives this process.
"""

import array  # noqa: F401  (`send_fds` imports it late, when Landlock has hidden Python's files)
import json
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from headrace_agent.sandbox.job import Job, Limit, Outcome
from headrace_agent.sandbox.processes import Family

if sys.platform == "linux":
    from headrace_agent.sandbox import kernel, landlock, modes, seccomp

HEAD_BYTES = 4 * 1024 * 1024
TAIL_BYTES = 256 * 1024
CHUNK_BYTES = 64 * 1024
CHECK_INTERVAL_SECONDS = 0.25
THREADS_PER_PROCESS = 8
NICENESS = 10
EXIT_NOT_STARTED = 126


class Capture:
    """The start and the end of a stream."""

    def __init__(self) -> None:
        self._head, self._tail = bytearray(), bytearray()
        self._dropped_bytes = 0

    def read_from(self, descriptor: int) -> bool:
        chunk = os.read(descriptor, CHUNK_BYTES)
        (self._head if len(self._head) < HEAD_BYTES else self._tail).extend(chunk)
        if (excess := len(self._tail) - TAIL_BYTES) > 0:
            del self._tail[:excess]
            self._dropped_bytes += excess
        return bool(chunk)

    def text(self) -> str:
        gap = f"\n[{self._dropped_bytes:,} bytes were not kept]\n" if self._dropped_bytes else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")


def supervise(job: Job) -> Outcome:
    if sys.platform == "linux":
        kernel.adopt_orphans()
    output, output_end = os.pipe()
    ours, theirs = socket.socketpair()
    if (pid := os.fork()) == 0:
        _become_command(job, output_end, theirs)
    os.close(output_end)
    theirs.close()
    family, capture = Family(pid), Capture()
    try:
        _, listeners, _, _ = socket.recv_fds(ours, 1, 1)
        exceeded = _watch(job, family, capture, output, listeners)
    finally:
        family.end()
    os.set_blocking(output, False)
    with suppress(BlockingIOError):
        while capture.read_from(output):
            pass
    return Outcome(family.exit_code or 0, exceeded, capture.text())


def _watch(job: Job, family: Family, capture: Capture, output: int, listeners: list[int]) -> Limit | None:
    """Wait until the command exits, breaks a limit or is no longer wanted."""
    signals, signals_end = os.pipe()
    os.set_blocking(signals_end, False)
    signal.set_wakeup_fd(signals_end, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    lifeline = sys.stdin.fileno()
    poller = select.poll()
    for descriptor in (lifeline, signals, output, *listeners):
        poller.register(descriptor, select.POLLIN)

    deadline = time.monotonic() + job.timeout_seconds
    next_check = time.monotonic() + CHECK_INTERVAL_SECONDS
    while family.reap() and family.exit_code is None:
        now = time.monotonic()
        if now >= deadline:
            return "time"
        if now >= next_check:
            if exceeded := family.exceeds(job):
                return exceeded
            next_check = time.monotonic() + CHECK_INTERVAL_SECONDS
        for descriptor, events in poller.poll(1000 * (min(deadline, next_check) - now)):
            if descriptor == signals:
                if signal.SIGTERM in os.read(signals, CHUNK_BYTES):
                    return None
            elif descriptor == lifeline:
                return None
            elif descriptor == output:
                if not capture.read_from(output):
                    poller.unregister(output)
            elif sys.platform == "linux" and events & select.POLLIN:
                modes.serve(descriptor, (job.workspace, job.scratch))
            else:
                poller.unregister(descriptor)
    return None


def _become_command(job: Job, output: int, supervisor: socket.socket) -> NoReturn:
    try:
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.setsid()
        os.chdir(job.workspace)
        # Python ignores these, and a program inherits that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.nice(NICENESS)
        _lower(resource.RLIMIT_CORE, 0)
        _lower(resource.RLIMIT_FSIZE, job.max_file_bytes)
        if sys.platform == "linux":
            kernel.die_with_parent()
            # Not the address space: Java, Go and Node reserve far more of it than they use.
            _lower(resource.RLIMIT_DATA, job.max_memory_bytes)
            # Holds back a fork bomb between checks. It counts the threads of all the user's programs.
            _lower(resource.RLIMIT_NPROC, kernel.thread_count() + job.max_processes * THREADS_PER_PROCESS)
            with suppress(OSError):
                Path("/proc/self/oom_score_adj").write_text("1000")
            if job.landlock_abi:
                kernel.drop_privileges()
                landlock.restrict(job)
                socket.send_fds(supervisor, [b"."], [seccomp.install(job)])
        os.execve(job.argv[0], job.argv, job.environment)
    except Exception as error:
        os.write(2, f"The sandbox could not start: {error}\n".encode())
    finally:
        os._exit(EXIT_NOT_STARTED)


def _lower(kind: int, limit: int) -> None:
    _, hard = resource.getrlimit(kind)
    limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
    resource.setrlimit(kind, (limit, limit))


def _remove(scratch: Path) -> None:
    try:
        scratch.rmdir()
    except OSError:
        import subprocess

        # Unlike shutil, these cope with unreadable folders and with any depth.
        for argv in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*argv, scratch], check=False, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT)


def _close_inherited() -> None:
    """uvloop passes on the worker's inheritable descriptors, and no sandbox limits one that is open."""
    for entry in list(Path("/proc/self/fd" if sys.platform == "linux" else "/dev/fd").iterdir()):
        if int(entry.name) > sys.stderr.fileno():
            with suppress(OSError):
                os.close(int(entry.name))


def main() -> None:
    _close_inherited()
    job = Job(*json.loads(sys.stdin.buffer.readline()))
    Path(job.scratch).mkdir(mode=0o700)
    try:
        outcome = supervise(job)
    finally:
        _remove(Path(job.scratch))
    print(json.dumps(outcome, ensure_ascii=False))


if __name__ == "__main__":
    main()
