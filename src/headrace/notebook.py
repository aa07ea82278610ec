"""What a user or group has asked to be remembered, as the events of its reserved session leave it.

Notes only add, an edit names the version that it replaces, and distilling keeps the notes.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from headrace.events import Event
from headrace.events.memory import MemoryDistilled, MemoryEdited, MemoryForgotten, MemoryNoted

MAX_LISTED_VERSIONS = 200
MAX_DISTILLED_CHARS = 500_000
# Counted for each note beside its text, so that a flood of tiny ones is bounded too.
NOTE_OVERHEAD_CHARS = 20


class Note(NamedTuple):
    id: int
    time: int
    text: str
    made_in: str = ""
    made_at: int = 0


def size_of(note: Note) -> int:
    return len(note.text) + NOTE_OVERHEAD_CHARS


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

    def apply(self, event: Event) -> bool:
        """Fold the next event of the scope's session. False if it changes nothing."""
        match event.payload:
            case MemoryNoted() as noted:
                self.pending.append(Note(event.offset, event.time, noted.text, noted.made_in, noted.made_at))
            case MemoryForgotten(note=note_id):
                self._forget(note_id)
                self.revised_at = event.offset
            case MemoryEdited(text=text, base_version=base) if base == self.version:
                self._rewrite(text, Version(event.offset, event.time, "owner", len(text)))
            case MemoryDistilled(text=text):
                self._rewrite(text, Version(event.offset, event.time, "distillation", len(text)))
                self._file_away(through=event.cause or 0)
            case _:
                return False
        self.changed_at = event.offset
        return True

    def _forget(self, note_id: int) -> None:
        self.pending = [note for note in self.pending if note.id != note_id]
        if note := next((note for note in self.distilled if note.id == note_id), None):
            self.distilled.remove(note)
            self.distilled_chars -= size_of(note)

    def _rewrite(self, text: str, version: Version) -> None:
        self.long_term, self.revised_at = text, version.number
        self.versions.append(version)

    def _file_away(self, through: int) -> None:
        merged = [note for note in self.pending if note.id <= through]
        del self.pending[: len(merged)]
        self.distilled += merged
        self.distilled_chars += sum(map(size_of, merged))
        while self.distilled_chars > MAX_DISTILLED_CHARS:
            self.distilled_chars -= size_of(self.distilled.popleft())
