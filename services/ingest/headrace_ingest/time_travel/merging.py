"""Importing the memory of a user or group that has a history here too, as the owner has after one turn.

Two journals can't be joined, so what the export remembers is added as notes, for distilling to merge.
"""

import hashlib
import textwrap
from collections.abc import Iterator, Sequence

from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.memory import MAX_NOTE_CHARS, MemoryNoted
from headrace.notebook import Notebook


class Remembered:
    def __init__(self, path: str) -> None:
        self._path, self._notebook = path, Notebook()

    def read(self, events: Sequence[Event]) -> None:
        for event in events:
            self._notebook.apply(event)

    def as_notes(self) -> Iterator[Event]:
        """Each is keyed by its text, so it is taken once however many imports hold it."""
        long_term, notes = self._notebook.long_term, self._notebook.pending
        pieces = textwrap.wrap(long_term, MAX_NOTE_CHARS, replace_whitespace=False, expand_tabs=False)
        for text in (*pieces, *(note.text for note in notes)):
            yield Event(
                path=self._path,
                time=now_ms(),
                idempotency_key=f"import:{hashlib.sha256(text.encode()).hexdigest()}",
                provenance="owner",
                payload=MemoryNoted(to=self._path, text=text),
            )
