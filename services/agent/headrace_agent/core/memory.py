"""Memory: notes only add, an edit names the version that it replaces, and distilling keeps the notes."""

from itertools import accumulate

from headrace.events import Event
from headrace.events.memory import (
    DistillationFailed,
    MemoryDistilled,
    MemoryEdited,
    MemoryForgotten,
    MemoryNoted,
)
from headrace.events.steps import Usage
from headrace_agent.core import budgets
from headrace_agent.core.notebook import Note, Notebook, Version
from headrace_agent.core.rules import Heartbeat, Rules
from headrace_agent.core.sizes import BYTES_PER_TOKEN
from headrace_agent.core.state import Session
from headrace_agent.core.transitions import on
from headrace_agent.core.work import Distil, Wait, Work

MAX_DISTILLED_CHARS = 500_000
# Counted for each note beside its text, so that a flood of tiny ones is bounded too.
NOTE_OVERHEAD_CHARS = 20
MAX_FAILED_DISTILLATIONS = 3
MAX_BATCH_CHARS = 32_000
BATCH_WINDOW_SHARE = 0.25


def size_of(note: Note) -> int:
    return len(note.text) + NOTE_OVERHEAD_CHARS


def _changed(session: Session, event: Event) -> Notebook:
    session.notebook = notebook = session.notebook or Notebook()
    notebook.changed_at = event.offset
    # A paused distillation gets one more try, since there is something new to try with.
    notebook.failures = min(notebook.failures, MAX_FAILED_DISTILLATIONS - 1)
    return notebook


@on(MemoryNoted)
def _noted(session: Session, event: Event, noted: MemoryNoted) -> None:
    if noted.to == event.path:
        note = Note(event.offset, event.time, noted.text, noted.made_in, noted.made_at)
        _changed(session, event).pending.append(note)


@on(MemoryForgotten)
def _forgotten(session: Session, event: Event, forgotten: MemoryForgotten) -> None:
    notebook = _changed(session, event)
    notebook.revised_at = event.offset
    notebook.pending = [note for note in notebook.pending if note.id != forgotten.note]
    if note := next((note for note in notebook.distilled if note.id == forgotten.note), None):
        notebook.distilled.remove(note)
        notebook.distilled_chars -= size_of(note)


@on(MemoryEdited)
def _edited(session: Session, event: Event, edit: MemoryEdited) -> None:
    if edit.base_version == (session.notebook.version if session.notebook else 0):
        _rewrite(session, event, edit)


@on(MemoryDistilled)
def _distilled(session: Session, event: Event, distilled: MemoryDistilled) -> None:
    notebook = _rewrite(session, event, distilled)
    merged = [note for note in notebook.pending if note.id <= (event.cause or 0)]
    del notebook.pending[: len(merged)]
    notebook.distilled += merged
    notebook.distilled_chars += sum(map(size_of, merged))
    while notebook.distilled_chars > MAX_DISTILLED_CHARS:
        notebook.distilled_chars -= size_of(notebook.distilled.popleft())
    notebook.failures = 0
    _spend(session, event, distilled.usage)


@on(DistillationFailed)
def _distillation_failed(session: Session, event: Event, failure: DistillationFailed) -> None:
    assert session.notebook
    session.notebook.tried_at = event.time
    session.notebook.failures += 1
    _spend(session, event, failure.usage)


def _rewrite(session: Session, event: Event, change: MemoryEdited | MemoryDistilled) -> Notebook:
    notebook = _changed(session, event)
    notebook.long_term, notebook.revised_at = change.text, event.offset
    is_edit = isinstance(change, MemoryEdited)
    notebook.versions.append(
        Version(event.offset, event.time, "owner" if is_edit else "distillation", len(change.text))
    )
    return notebook


def _spend(session: Session, event: Event, usage: Usage) -> None:
    budgets.count_for_day(session, event.time, usage.input_tokens + usage.output_tokens, usage.cost_usd)


def owed_for_memory(session: Session, notebook: Notebook, now: int, rules: Rules) -> list[Work]:
    heartbeat = rules.heartbeat
    if not (heartbeat.every_seconds and notebook.pending) or notebook.failures >= MAX_FAILED_DISTILLATIONS:
        return []
    due_at = heartbeat.tick_after(max(_ripe_at(notebook.pending, heartbeat), notebook.tried_at))
    if due_at > now:
        return [Wait(due_at)]
    if budgets.daily_excess(session, budgets.spent_today(session, now), rules.limits):
        return [Wait((now // budgets.DAY_MS + 1) * budgets.DAY_MS)]
    model = rules.models[notebook.failures % len(rules.models)]
    room_chars = min(MAX_BATCH_CHARS, rules.window_tokens(model) * BYTES_PER_TOKEN * BATCH_WINDOW_SHARE)
    through = notebook.pending[0].id
    for note, chars in zip(notebook.pending, accumulate(map(size_of, notebook.pending)), strict=True):
        if chars > room_chars:
            break
        through = note.id
    return [Distil(notebook.revised_at, through, model)]


def _ripe_at(notes: list[Note], heartbeat: Heartbeat) -> int:
    """When the notes passed the size, or will pass the age, that is worth a model call."""
    old_at, size = notes[0].time + heartbeat.distil_after_seconds * 1000, 0
    for note in notes:
        if (size := size + len(note.text.encode())) > heartbeat.distil_over_bytes:
            return min(old_at, note.time)
    return old_at
