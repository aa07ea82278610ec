"""A user's or group's memory, which lives in its reserved session, and the heartbeat's check-ins."""

from pydantic import Field

from headrace.events.between import Addressed
from headrace.events.envelope import Payload
from headrace.events.inputs import Input
from headrace.events.steps import Usage

MAX_NOTE_CHARS = 2000
MAX_LONG_TERM_CHARS = 12_000


class MemoryNoted(Addressed):
    """A daily note. Its id is its offset in the scope's session."""

    TYPE = "memory.noted"
    text: str = Field(max_length=MAX_NOTE_CHARS)
    made_in: str = ""
    """The session that made it, as `path#incarnation`. Empty for the owner's."""
    made_at: int = 0
    """The answer that called `remember` there."""


class MemoryForgotten(Input):
    """The owner withdrew a note."""

    TYPE = "memory.forgotten"
    note: int


class MemoryEdited(Input):
    """The owner rewrote long-term memory. It has no effect unless `base_version` is still the latest."""

    TYPE = "memory.edited"
    text: str = Field(max_length=MAX_LONG_TERM_CHARS)
    base_version: int


class MemoryDistilled(Payload):
    """A model merged the notes up to the offset in `cause` into long-term memory, which is now `text`."""

    TYPE = "memory.distilled"
    text: str
    model: str
    usage: Usage = Usage()


class DistillationFailed(Payload):
    """Long-term memory and the notes stay as they were."""

    TYPE = "memory.distillation_failed"
    model: str
    message: str
    usage: Usage = Usage()


class CheckInStarted(Payload):
    """The heartbeat starts a turn, in a fresh context, on the owner's `HEARTBEAT.md`."""

    TYPE = "heartbeat.started"
    checklist: str
    chat: str = ""
    """Where a report would go."""


class CheckInReported(Addressed):
    """A check-in has something to say, which the chat `to` passes on to the owner."""

    TYPE = "heartbeat.reported"
    text: str
