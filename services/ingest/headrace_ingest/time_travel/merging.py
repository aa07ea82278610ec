"""Importing the memory of a user or group that has a history here too, as the owner has after one turn.

Two journals can't be joined, so what the export remembers is added as notes, for distilling to merge.
"""

import hashlib
import textwrap
from collections.abc import Iterator, Sequence

from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.memory import MAX_NOTE_CHARS, MemoryDistilled, MemoryEdited, MemoryForgotten, MemoryNoted


class Remembered:
    def __init__(self, path: str) -> None:
        self._path = path
        self._long_term, self._version = "", 0
        self._notes: dict[int, str] = {}
        """Those that have not been distilled, by their offsets."""

    def read(self, events: Sequence[Event]) -> None:
        for event in events:
            match event.payload:
                case MemoryNoted(text=text):
                    self._notes[event.offset] = text
                case MemoryForgotten(note=note):
                    self._notes.pop(note, None)
                case MemoryEdited(text=text, base_version=base) if base == self._version:
                    self._long_term, self._version = text, event.offset
                case MemoryDistilled(text=text):
                    self._long_term, self._version = text, event.offset
                    self._notes = {at: note for at, note in self._notes.items() if at > (event.cause or 0)}

    def as_notes(self) -> Iterator[Event]:
        """Each is keyed by its text, so it is taken once however many imports hold it."""
        pieces = textwrap.wrap(self._long_term, MAX_NOTE_CHARS, replace_whitespace=False, expand_tabs=False)
        for text in (*pieces, *self._notes.values()):
            yield Event(
                path=self._path,
                time=now_ms(),
                idempotency_key=f"import:{hashlib.sha256(text.encode()).hexdigest()}",
                provenance="owner",
                payload=MemoryNoted(to=self._path, text=text),
            )
