"""When distilling is due, and what memory keeps, as pure folds."""

from headrace.events import Event
from headrace.events.between import SpendingRecorded
from headrace.events.inputs import MessageReceived
from headrace.events.memory import MemoryDistilled, MemoryForgotten, MemoryNoted
from headrace.events.schedules import ScheduleCreated
from headrace.notebook import MAX_DISTILLED_CHARS, size_of
from headrace_agent.core.budgets import DAY_MS
from headrace_agent.core.check_ins import is_misaddressed
from headrace_agent.core.fold import fold
from headrace_agent.core.owed import owed
from headrace_agent.core.rules import Rules
from headrace_agent.core.state import Session
from headrace_agent.core.work import Distil, Wait
from tests.core.story import Story

PATH = "/_scopes/owner"
MINUTE = 60_000
RULES = Rules(("model",), {}, lambda _: 32_000, lambda _: None)


def add(session, payload, time=MINUTE, cause=None):
    offset = session.offset + 1
    fold(
        session, Event(path=PATH, offset=offset, time=time, cause=cause, provenance="owner", payload=payload)
    )
    return session


def note(session, text, time=MINUTE):
    return add(session, MemoryNoted(to=PATH, text=text), time)


def test_notes_are_distilled_at_the_first_tick_after_8_hours_or_4_kb():
    session = note(Session(), "x" * 2000)
    assert owed(session, MINUTE, RULES) == [Wait(510 * MINUTE)]
    note(session, "x" * 2000, 40 * MINUTE)
    assert owed(session, 40 * MINUTE, RULES) == [Wait(510 * MINUTE)]

    note(session, "é" * 50, 70 * MINUTE)

    assert owed(session, 70 * MINUTE, RULES) == [Wait(90 * MINUTE)]
    assert owed(session, 90 * MINUTE, RULES)[0].cause == 3
    assert owed(add(session, MemoryDistilled(text="x", model="model"), cause=3), DAY_MS, RULES) == []


def test_forgetting_a_note_voids_the_distillation_that_holds_it_and_adding_one_does_not():
    session = note(Session(), "Wrong")
    running = owed(session, DAY_MS, RULES)

    assert owed(note(session, "Right"), DAY_MS, RULES) == running
    assert owed(add(session, MemoryForgotten(note=1)), DAY_MS, RULES) != running


def test_a_backlog_is_distilled_in_batches_that_fit_and_old_notes_are_bounded():
    session, merged = Session(), 0
    for _ in range(400):
        note(session, "x" * 2000)

    while work := owed(session, DAY_MS, RULES):
        assert 0 < work[0].cause - merged <= 14
        merged = work[0].cause
        add(session, MemoryDistilled(text="x", model="model"), cause=merged)

    assert merged == session.notebook.distilled[-1].id == 400
    assert sum(map(size_of, session.notebook.distilled)) <= MAX_DISTILLED_CHARS


def test_distilling_waits_for_the_next_days_budget():
    session = add(note(Session(), "A fact"), SpendingRecorded(to=PATH, tokens=1, cost_usd=1000))

    assert owed(session, DAY_MS - 1, RULES) == [Wait(DAY_MS)]
    assert isinstance(owed(session, DAY_MS, RULES)[0], Distil)


def test_g10_a_chat_that_is_no_longer_the_owners_takes_no_check_in_report():
    assert not is_misaddressed(Session(), RULES)
    assert is_misaddressed(add(Session(), MessageReceived(text="Hi", scope="telegram/1")), RULES)


def test_g10_a_webhook_has_a_chats_scope_changed_for_its_own_turn_only():
    story = Story(path="/telegram/1")
    story.say("Hi", scope="owner")
    story.answer("Hello.")

    story.record(MessageReceived(text="Alert", scope="webhooks/alerts"), provenance="webhook:alerts")
    story.say("/status", scope="owner")
    assert story.session.scope == "webhooks/alerts"
    story.answer("Noted.", tokens=1)
    assert story.payloads(SpendingRecorded)[-1].to == "/_scopes/webhooks/alerts"

    assert not is_misaddressed(story.session, RULES)
    story.receive(ScheduleCreated(id="1", task="Take a note", due_at=story.now))
    assert story.session.scope == "owner"
