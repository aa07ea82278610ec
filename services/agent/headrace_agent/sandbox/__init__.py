"""Runs a shell command that sees only its workspace."""

from pathlib import Path

WORKSPACE_MOUNT = Path("/workspace")
