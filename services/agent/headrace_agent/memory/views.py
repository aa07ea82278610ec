"""What the owner of a scope's session tells others about its memory."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from headrace.calendar import told_time
from headrace.events.public import iso_time
from headrace.notebook import Note, Notebook, size_of
from headrace.timezone import owner_timezone
from headrace_agent.core.memory import MAX_FAILED_DISTILLATIONS
from headrace_agent.core.state import Session
from headrace_agent.memory.search import best_matches
from headrace_agent.threads import in_thread

MAX_BRIEFED_NOTE_CHARS = 8000
MAX_RECALLED = 20


class Excerpt(BaseModel):
    """The part of a memory that goes into prompts."""

    tag: str = ""
    long_term: str = ""
    notes: tuple[Note, ...] = ()
    pending_chars: int = 0


NO_MEMORY = Excerpt()


def tag_of(session: Session) -> str:
    """Changes whenever the memory does. Empty while there is none."""
    return f"{session.incarnation}.{session.notebook.changed_at}" if session.notebook else ""


def note_line(note: Note) -> str:
    return f"- [{told_time(note.time, owner_timezone())}] {note.text}"


def lines_of(notes: Iterable[Note]) -> str:
    return "\n".join(map(note_line, notes))


async def describe(session: Session, part: str, query: str) -> Any:
    notebook = session.notebook or Notebook()
    match part:
        case "excerpt":
            return _excerpt(session, notebook).model_dump(mode="json")
        case "matches":
            texts = [line for line in notebook.long_term.splitlines() if line.strip()]
            notes = [*notebook.distilled, *notebook.pending][::-1]
            return await in_thread(_search, notes, texts, query)
        case "versions":
            return [{**version._asdict(), "time": iso_time(version.time)} for version in notebook.versions]
    return {
        "version": notebook.version,
        "long_term": notebook.long_term,
        "is_distilling_paused": notebook.failures >= MAX_FAILED_DISTILLATIONS,
        "notes": [
            {"id": note.id, "time": iso_time(note.time), "text": note.text, "is_distilled": is_distilled}
            for notes, is_distilled in ((notebook.distilled, True), (notebook.pending, False))
            for note in notes
        ],
    }


def _search(notes: list[Note], long_term_lines: list[str], query: str) -> list[str]:
    texts = [*map(note_line, notes), *(f"- [long-term] {line.lstrip('-* ')}" for line in long_term_lines)]
    return best_matches(texts, query, MAX_RECALLED)


def _excerpt(session: Session, notebook: Notebook) -> Excerpt:
    notes, chars = [], 0
    for note in reversed(notebook.pending):
        if (chars := chars + size_of(note)) <= MAX_BRIEFED_NOTE_CHARS:
            notes.append(note)
    return Excerpt(
        tag=tag_of(session), long_term=notebook.long_term, notes=tuple(notes[::-1]), pending_chars=chars
    )
