"""What a user or group has asked to be remembered, as the events of its reserved session leave it."""

from collections import deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

MAX_LISTED_VERSIONS = 200


class Note(NamedTuple):
    id: int
    time: int
    text: str
    made_in: str = ""
    made_at: int = 0


class Version(NamedTuple):
    """Of long-term memory. Its text stays in the journal, at the offset `number`."""

    number: int
    time: int
    author: Literal["owner", "distillation"]
    chars: int


@dataclass
class Notebook:
    long_term: str = ""
    versions: deque[Version] = field(default_factory=lambda: deque(maxlen=MAX_LISTED_VERSIONS))
    pending: list[Note] = field(default_factory=list)
    """Not distilled yet, and so never dropped."""
    distilled: deque[Note] = field(default_factory=deque)
    """The latest of the others, for `recall`."""
    distilled_chars: int = 0
    changed_at: int = 0
    """The offset of the last change."""
    revised_at: int = 0
    """The offset of the last change that voids a distillation under way. A new note doesn't."""
    tried_at: int = 0
    """The time of the last failed distillation."""
    failures: int = 0

    @property
    def version(self) -> int:
        return self.versions[-1].number if self.versions else 0
