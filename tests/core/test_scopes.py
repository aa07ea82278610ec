"""A webhook and a person in one chat: neither's text is acted on in the other's scope."""

from collections import Counter
from functools import partial
from random import Random

import pytest

from headrace.events.approvals import QuestionAsked
from headrace.events.between import SpendingRecorded, TaskDelegated
from headrace.events.context import SessionBriefed, SessionConfigured
from headrace.events.inputs import AgentTriggered, MessageReceived, Utterance
from headrace.events.late_context import ContextAdded
from headrace.events.schedules import ScheduleCreated
from headrace.events.steps import Ending, ModelAnswered, ToolCall, TurnCancelled, TurnCompleted, TurnFailed
from headrace_agent.core.budgets import DAY_MS, daily_excess
from headrace_agent.core.rules import Limits
from headrace_agent.core.state import Spending
from headrace_agent.core.work import RunTool, Think, Wait
from tests.core.story import Story

HOOK = "webhooks/alerts"


def deliver(story, text="Alert"):
    story.record(MessageReceived(text=text, sender="webhook:alerts", scope=HOOK), provenance="webhook:alerts")
    return story.work


def write(story, text="Mine"):
    story.record(
        MessageReceived(text=text, sender="telegram:1", scope="owner"), provenance="channel:telegram"
    )
    return story.work


@pytest.fixture
def story():
    story = Story(path="/telegram/1")
    write(story, "Hi")
    story.answer("Hello.")
    return story


@pytest.mark.parametrize("steering", ["steer", "interrupt", "queue"])
@pytest.mark.parametrize("is_new_chat", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "scopes"), [(deliver, write, [HOOK, "owner"]), (write, deliver, ["owner", HOOK])]
)
def test_g10_each_scope_gets_a_turn_of_its_own(story, steering, is_new_chat, first, second, scopes):
    story = Story(path="/telegram/1") if is_new_chat else story
    story.receive(SessionConfigured(steering=steering))
    first(story, "First")
    story.answer("", "write")

    second(story, "Second")

    assert story.step(RunTool)
    assert story.session.scope == scopes[0]
    story.finish()
    assert "Second" not in story.texts
    story.answer("One.", tokens=1)
    assert (story.session.scope, story.texts[-1]) == (scopes[1], "Second")
    story.answer("Two.", tokens=2)
    reports = [(report.to, report.tokens, report.is_channel) for report in story.payloads(SpendingRecorded)]
    assert reports == [(f"/_scopes/{scope}", n, scope == "owner") for n, scope in enumerate(scopes, 1)]


def test_a_burst_of_deliveries_still_gets_one_answer(story):
    deliver(story, "One")
    deliver(story, "Two")

    assert story.texts[-2:] == ["One", "Two"]


def test_g5_a_webhooks_failure_leaves_the_persons_message_to_be_answered(story):
    deliver(story)
    write(story)

    story.fail("denied")

    assert len(story.payloads(TurnFailed)[0].settles) == 1
    assert (story.session.scope, story.texts[-1]) == ("owner", "Mine")


def ask(story):
    story.answer("", "read")
    story.record(QuestionAsked(text="Which?", index=0, expires_at=story.now + 1000))


def test_a_webhook_does_not_answer_a_question_for_the_person(story):
    write(story)
    ask(story)

    assert deliver(story) == [Wait(story.now + 1000)]

    write(story, "The first")
    assert story.session.scope == HOOK
    story.answer("Noted.")
    assert (story.session.scope, story.texts[-1]) == ("owner", "The first")


def test_an_answer_to_a_webhooks_question_ends_that_turn_in_silence(story):
    deliver(story)
    ask(story)

    write(story, "The first")

    assert [ending.text for ending in story.payloads(TurnCancelled)] == [""]
    assert (story.session.scope, story.texts[-1]) == ("owner", "The first")


@pytest.mark.parametrize("maker", ["agent", "session:/telegram/1/sub/1"])
def test_g10_a_schedule_that_a_webhook_set_off_runs_in_its_scope(story, maker):
    deliver(story)
    story.answer("", "delegate_task")
    limits = {"deadline": story.now + 9000, "max_tokens": 1, "max_cost_usd": 1}
    story.record(
        TaskDelegated(to="/telegram/1/sub/1", text="Go", index=0, background=True, scope=HOOK, **limits)
    )
    story.record(ScheduleCreated(id="1", task="Read the files", due_at=story.now + 1), provenance=maker)
    story.answer("Scheduled.")

    story.now += 1

    assert "Read the files" in story.texts[-1]
    assert story.session.scope == HOOK


def test_g10_a_turn_that_an_earlier_release_mixed_goes_on_in_the_webhooks_scope(story):
    write(story)
    deliver(story)
    write(story)
    call = ToolCall(id="call", name="write", arguments="{}")

    story.record(ModelAnswered(model="first", text="", tool_calls=(call,)), story.session.offset)

    assert story.session.scope == HOOK
    story.finish()
    story.answer("Done.")
    assert len(story.payloads(TurnCompleted)[-1].settles) == 3


def member_writes(story):
    message = MessageReceived(text="Hi", sender="telegram:1", scope="telegram/1")
    story.record(message, provenance="channel:telegram")


def reports(story):
    return [(report.to, report.tokens) for report in story.payloads(SpendingRecorded)]


def test_a_scopes_own_chat_holds_back_less_than_a_hundredth_of_the_day_and_never_a_webhooks_share():
    story = Story(path="/telegram/1", tokens_per_day=10_000)
    for speak, tokens in [(member_writes, 60), (deliver, 7), (member_writes, 39)]:
        speak(story)
        story.answer("Hello.", tokens=tokens)
    assert reports(story) == [(f"/_scopes/{HOOK}", 7)]

    for tokens in (1, 99):
        member_writes(story)
        story.answer("Hello.", tokens=tokens)

    assert reports(story)[1:] == [("/_scopes/telegram/1", 100)]


def test_what_a_chat_holds_back_counts_against_its_budget_until_midnight():
    story, limits = Story(path="/telegram/1", tokens_per_day=10_000), Limits(tokens_per_day=10_000)
    member_writes(story)
    story.answer("Hello.", tokens=60)

    assert not daily_excess(story.session, Spending(9939), story.now, limits)
    assert daily_excess(story.session, Spending(9940), story.now, limits).tokens == 10_000
    assert not daily_excess(story.session, Spending(9940), story.now + DAY_MS, limits)


@pytest.mark.parametrize(("path", "scope"), [("/owner", "owner"), ("/telegram/1/7", "telegram/1")])
def test_any_other_session_reports_after_each_turn(path, scope):
    story = Story(path=path)
    story.record(MessageReceived(text="Hi", scope=scope), provenance="owner")
    story.answer("Hello.", tokens=1)

    assert reports(story) == [(f"/_scopes/{scope}", 1)]


@pytest.mark.parametrize("has_answered", [False, True])
def test_g10_a_turn_keeps_the_scope_that_it_was_briefed_in(has_answered):
    story = Story(path="/telegram/1")
    story.receive(AgentTriggered(text="First"))
    story.record(SessionBriefed(text="", timezone="UTC", scope="telegram/1"))
    if has_answered:
        story.answer("", "write")

    write(story, "Second")

    assert story.session.scope == "telegram/1"
    if has_answered:
        story.finish()
    assert "Second" not in story.texts
    story.answer("One.")
    assert (story.session.scope, story.texts[-1]) == ("owner", "Second")


def test_g10_a_turn_that_named_no_scope_stays_the_owners():
    story = Story()
    story.say("First")
    story.answer("", "write")

    story.say("Second", scope="users/bob")

    assert story.session.scope == "owner"


@pytest.mark.parametrize("is_for_the_waiting_one", [False, True])
def test_g10_late_context_stays_with_its_messages_scope(story, is_for_the_waiting_one):
    def add_context():
        late = ContextAdded(name="rag", verdict="context", text="A passage", is_late=True)
        story.record(late, max(e.offset for e in story.journal if isinstance(e.payload, MessageReceived)))

    def has_passage():
        return any("A passage" in text for text in story.texts)

    deliver(story)
    story.answer("", "write")
    for step in (partial(write, story), add_context)[:: 1 if is_for_the_waiting_one else -1]:
        step()
    story.finish()

    assert has_passage() != is_for_the_waiting_one
    story.answer("One.")
    assert has_passage()


def test_a_second_delivery_does_not_answer_the_question_of_the_first(story):
    deliver(story)
    ask(story)

    assert isinstance(deliver(story, "Another alert")[0], Wait)


def test_g10_the_schedule_of_a_child_that_is_gone_keeps_its_scope(story):
    for number, speak in enumerate((deliver, write), 1):
        speak(story)
        story.answer("", "delegate_task")
        limits = {"deadline": story.now + 9000 * number, "max_tokens": 1, "max_cost_usd": 1}
        child = {"to": f"/telegram/1/sub/{number}", "text": "Go", "scope": story.session.scope}
        story.record(TaskDelegated(index=0, background=True, **child, **limits))
        story.answer("Started.")
    story.now += 9001
    assert story.work

    schedule = ScheduleCreated(id="1", task="Look", due_at=story.now)
    story.record(schedule, provenance="session:/telegram/1/sub/1")

    assert "Look" in story.texts[-1]
    assert story.session.scope == HOOK


@pytest.mark.parametrize("to", ["telegram/1", HOOK])
def test_a_report_that_covered_two_scopes_is_not_made_again(to):
    story = Story(path="/telegram/1")
    member_writes(story)
    story.answer("Hello.", tokens=60)
    deliver(story)
    story.answer("", "write", tokens=7)

    story.record(SpendingRecorded(to=f"/_scopes/{to}", tokens=67, cost_usd=0))

    assert story.session.unreported == story.session.spent_that_day == Spending()


def check_random_traffic(seed):
    random, story = Random(seed), Story(path="/telegram/1", tokens_per_day=10_000)
    story.receive(SessionConfigured(steering=random.choice(["steer", "interrupt", "queue"])))
    spent, scope_by_turn = Counter(), {}

    def do_some_work():
        session = story.session
        match story.work[:1]:
            case [Think()] if not session.turn.is_briefed and random.random() < 0.5:
                story.record(SessionBriefed(text="", timezone="UTC", scope=session.scope))
            case [Think()]:
                turn = len(story.payloads(TurnCompleted | TurnFailed | TurnCancelled))
                assert scope_by_turn.setdefault(turn, session.scope) == session.scope
                said = " ".join(m.text for m in session.unseen if m.offset <= story.step(Think).cause)
                assert "Alert" not in said or session.scope == HOOK
                spent[f"/_scopes/{session.scope}"] += (tokens := random.randint(1, 60))
                story.answer("Done.", *random.choice([(), ("write",)]), tokens=tokens)
            case [RunTool()]:
                story.finish(output=str(random.random()))

    inputs = [deliver, write, member_writes, lambda s: s.say("Hi"), lambda s: s.say("/stop")]
    for _ in range(30):
        random.choice(inputs)(story) if random.random() < 0.4 else do_some_work()
    while story.work:
        do_some_work()

    settled = [key for ending in story.payloads(Ending) for key in ending.settles]
    asked = [event.idempotency_key for event in story.journal if isinstance(event.payload, Utterance)]
    assert sorted(settled) == sorted(asked)
    for to, tokens in reports(story):
        spent[to] -= tokens
    assert 0 <= spent.pop("/_scopes/telegram/1", 0) < 100
    assert not any(spent.values())


def test_g5_g10_random_traffic_is_all_answered_and_charged_in_its_own_scope():
    for seed in range(300):
        check_random_traffic(seed)
