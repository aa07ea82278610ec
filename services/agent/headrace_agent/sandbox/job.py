"""What the worker and a command's supervisor tell each other, as one line of JSON each way."""

from typing import Literal, NamedTuple

Limit = Literal["time", "memory", "processes"]


class Job(NamedTuple):
    argv: list[str]
    environment: dict[str, str]
    workspace: str
    scratch: str
    """A folder that exists for as long as the command runs."""
    readable: list[str]
    network: bool
    timeout_seconds: float
    max_memory_bytes: int
    max_processes: int
    max_file_bytes: int
    landlock_abi: int = 0
    """The version of Landlock to apply before `argv` starts, or 0 if `argv` confines itself."""


class Outcome(NamedTuple):
    exit_code: int
    exceeded: Limit | None
    output: str
    """Standard output and error, interleaved."""
