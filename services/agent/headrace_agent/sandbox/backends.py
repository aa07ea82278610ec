"""The ways to confine a job. Each returns a job that runs confined, or raises `Unusable`."""

import os
import shutil
import sys
from collections.abc import Callable

from headrace_agent.sandbox import WORKSPACE_MOUNT, syscalls
from headrace_agent.sandbox.job import Job

MAX_TMP_BYTES = 512 * 1024 * 1024
MAX_SHARED_MEMORY_BYTES = 64 * 1024 * 1024

Backend = Callable[[Job], Job]


class Unusable(Exception):
    """This machine lacks what the backend needs."""


def bubblewrap(job: Job) -> Job:
    if not (program := shutil.which("bwrap")):
        raise Unusable("bwrap is not installed")
    argv = [
        *(program, "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
        *(["--share-net"] if job.network else []),
        *("--die-with-parent", "--proc", "/proc", "--dev", "/dev"),
        *("--size", str(MAX_SHARED_MEMORY_BYTES), "--tmpfs", "/dev/shm"),
        *("--size", str(MAX_TMP_BYTES), "--tmpfs", "/tmp"),
        *(word for path in job.readable for word in ("--ro-bind-try", path, path)),
        *("--bind", job.workspace, WORKSPACE_MOUNT, "--chdir", WORKSPACE_MOUNT),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--", *job.argv),
    ]
    # No --new-session: the supervisor has already left the terminal, and kills by process group.
    return job._replace(argv=argv, environment=job.environment | {"HOME": WORKSPACE_MOUNT, "TMPDIR": "/tmp"})


def landlock(job: Job) -> Job:
    if sys.platform != "linux" or os.uname().machine not in syscalls.ARCHITECTURES:
        raise Unusable(f"it needs Linux on {' or '.join(syscalls.ARCHITECTURES)}")
    from headrace_agent.sandbox.landlock import MIN_ABI, abi

    if (version := abi()) < MIN_ABI:
        raise Unusable("it needs Linux 6.2 or later, with Landlock turned on")
    return job._replace(landlock_abi=version)


_PROFILE = """(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.usrstack64" "kern.version"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/" "/dev/random" "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null" "/dev/zero") (subpath "/dev/fd"))
(allow file-read* file-write* (subpath (param "WORKSPACE")) (subpath (param "SCRATCH")))
(deny file-write-unlink (literal (param "WORKSPACE")) (literal (param "SCRATCH")))
"""
_NETWORK_PROFILE = """(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"))
"""


def sandbox_exec(job: Job) -> Job:
    if not (program := shutil.which("sandbox-exec")):
        raise Unusable("sandbox-exec is not installed")
    # Paths go in as parameters, so that none needs quoting. The profile matches real paths only.
    readable = {f"READ{index}": os.path.realpath(path) for index, path in enumerate(job.readable)}
    profile = _PROFILE + (_NETWORK_PROFILE if job.network else "")
    profile += "".join(f'(allow file-read* (subpath (param "{name}")))\n' for name in readable)
    parameters = {"WORKSPACE": job.workspace, "SCRATCH": job.scratch, **readable}
    definitions = [word for name, path in parameters.items() for word in ("-D", f"{name}={path}")]
    return job._replace(argv=[program, *definitions, "-p", profile, *job.argv])


BACKENDS: dict[str, Backend] = {"bubblewrap": bubblewrap, "landlock": landlock, "sandbox-exec": sandbox_exec}
