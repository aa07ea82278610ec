"""A network namespace with only loopback, because Restate looks for a new release as it starts.

The whole run moves into it, so every system has the same network.
"""

import os
import subprocess
import sys

import psutil


def is_isolated() -> bool:
    """A new namespace may also hold the kernel's tunnel devices, which are down."""
    return [name for name, interface in psutil.net_if_stats().items() if interface.isup] == ["lo"]


def can_isolate() -> bool:
    try:
        return is_isolated() or subprocess.run(_isolated("true"), capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def restart_isolated(*extra_arguments: str) -> None:
    command = _isolated(sys.executable, *sys.orig_argv[1:], *extra_arguments)
    os.execvp(command[0], command)


def _isolated(*command: str) -> list[str]:
    as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    # Debian keeps `ip` off an ordinary user's path.
    script = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"'
    return ["unshare", "--net", *as_user, "sh", "-c", script, "sh", *command]
