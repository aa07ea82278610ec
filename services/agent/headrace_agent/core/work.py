"""The kinds of work that a session can be owed.

A step that is running carries on while an equal one is still owed, and is cancelled otherwise.
Steering and `/stop` need nothing more than that.
"""

from dataclasses import dataclass, field

from headrace.events import Payload


@dataclass(frozen=True, slots=True)
class Append:
    """Journal this at once."""

    payload: Payload
    cause: int | None = None


@dataclass(frozen=True, slots=True)
class Wait:
    until: int


@dataclass(frozen=True, slots=True)
class Think:
    cause: int
    """The last message to show the model."""
    model: str = field(compare=False)
    room_tokens: int = field(compare=False)


@dataclass(frozen=True, slots=True)
class Compact:
    cause: int
    """The last exchange to summarise."""
    model: str = field(compare=False)
    room_tokens: int = field(compare=False)


@dataclass(frozen=True, slots=True)
class RunTool:
    cause: int
    """The answer that made the call."""
    index: int
    max_output_chars: int = field(compare=False)


@dataclass(frozen=True, slots=True)
class FetchAttachment:
    cause: int
    """The message that it came with."""
    index: int


@dataclass(frozen=True, slots=True)
class Distil:
    revised_at: int
    """An edit makes this another step. A new note doesn't, and waits for the next one."""
    cause: int = field(compare=False)
    """The last note to merge."""
    model: str = field(compare=False)


Step = Think | Compact | Distil | RunTool | FetchAttachment
Work = Append | Wait | Step
