"""Runs a shell command that sees only its workspace. The way in is `shell.Shell`.

The worker starts `supervisor.py` for each command, and that starts the command under one of `backends`.
The supervisor imports this package, so nothing slow may be imported here.
"""

WORKSPACE_MOUNT = "/workspace"
