"""A scope's memory, and when it is due to be distilled."""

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
from headrace.notebook import Note, Notebook, size_of
from headrace_agent.core import budgets
from headrace_agent.core.rules import Heartbeat, Rules
from headrace_agent.core.sizes import BYTES_PER_TOKEN
from headrace_agent.core.state import Session
from headrace_agent.core.transitions import on
from headrace_agent.core.work import Distil, Wait, Work

MAX_FAILED_DISTILLATIONS = 3
MAX_BATCH_CHARS = 32_000
BATCH_WINDOW_SHARE = 0.25


@on(MemoryNoted)
def _noted(session: Session, event: Event, noted: MemoryNoted) -> None:
    if noted.to == event.path:
        _change(session, event)


@on(MemoryForgotten, MemoryEdited)
def _revised(session: Session, event: Event, _: object) -> None:
    _change(session, event)


@on(MemoryDistilled)
def _distilled(session: Session, event: Event, distilled: MemoryDistilled) -> None:
    _change(session, event).failures = 0
    _spend(session, event, distilled.usage)


@on(DistillationFailed)
def _distillation_failed(session: Session, event: Event, failure: DistillationFailed) -> None:
    assert session.notebook
    session.notebook.tried_at = event.time
    session.notebook.failures += 1
    _spend(session, event, failure.usage)


def _change(session: Session, event: Event) -> Notebook:
    notebook = session.notebook or Notebook()
    if notebook.apply(event):
        session.notebook = notebook
        # A paused distillation gets one more try, since there is something new to try with.
        notebook.failures = min(notebook.failures, MAX_FAILED_DISTILLATIONS - 1)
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
    if budgets.daily_excess(session, budgets.spent_today(session, now), now, rules.limits):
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
