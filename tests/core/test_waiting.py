"""Approvals, children, schedules, budgets and the breaker."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from headrace.calendar import next_due, plan
from headrace.events import Custom
from headrace.events.approvals import ApprovalDecided, ApprovalRequested
from headrace.events.between import SpendingRecorded, TaskDelegated, TaskFinished, TaskStopped
from headrace.events.guards import SessionPaused
from headrace.events.schedules import ScheduleCreated, ScheduleFired
from headrace.events.steps import ToolFinished, TurnFailed, Usage
from headrace_agent.core.budgets import DAY_MS, spent_today
from headrace_agent.core.work import RunTool, Wait
from tests.core.story import START, Story

CHILD = "/demo/sub/1"


def awaiting_approval(**limits):
    story = Story(**limits)
    story.say("Go", sender="slack:U1", scope="slack/C1")
    story.answer("", "deploy", "deploy", arguments='{"code": "```"}')
    return story, story.payloads(ApprovalRequested)[0]


def delegated(**limits):
    story = Story(**limits)
    story.say("Go")
    story.answer("", "delegate_task")
    task = TaskDelegated(
        to=CHILD, text="t", index=0, scope="owner", deadline=START + 9, max_tokens=1, max_cost_usd=1
    )
    story.record(task, 2)
    return story


def test_an_approval_is_for_one_call_and_from_the_right_people():
    story, request = awaiting_approval(approvers=["slack:U2"])
    assert '```\n{"code": "\\u0060\\u0060\\u0060"}\n```' in request.text
    assert story.say(f"/approve {request.approval_id}", sender="slack:U1") == [Wait(request.expires_at)]

    assert isinstance(story.say(f"/approve {request.approval_id}", sender="slack:U2")[0], RunTool)

    story.finish()
    assert isinstance(story.receive(ApprovalDecided(approval_id=request.approval_id, approved=True))[0], Wait)


def test_an_approval_expires_to_a_denial_that_a_late_yes_cannot_undo():
    story, request = awaiting_approval()
    story.now = request.expires_at

    story.receive(ApprovalDecided(approval_id=request.approval_id, approved=True))

    assert "nobody approved" in story.payloads(ToolFinished)[0].output


def test_only_the_askers_next_message_sets_an_approval_aside():
    story, _ = awaiting_approval()
    story.say("Unrelated", sender="slack:U9")
    assert not story.payloads(ToolFinished)

    story.say("No, wait", sender="slack:U1")

    assert "wrote again" in story.payloads(ToolFinished)[0].output


def test_a_child_that_times_out_is_stopped_and_its_late_result_ignored():
    story = delegated()
    assert story.work == [Wait(START + 9)]
    story.now += 9
    assert "ran out of time" in story.texts[-1]

    story.receive(TaskFinished(to="/demo", child=CHILD, text="late", succeeded=True))

    assert len(story.payloads(ToolFinished)) == len(story.payloads(TaskStopped)) == 1


def test_a_childs_spending_counts_against_its_parents_turn():
    story = delegated(tokens_per_turn=100)

    story.receive(
        TaskFinished(to="/demo", child=CHILD, text="", succeeded=True, usage=Usage(output_tokens=100))
    )

    assert "budget" in story.payloads(TurnFailed)[0].text


def test_spending_is_reported_when_a_turn_ends_or_it_grows_large_and_resets_each_day():
    story, scope = Story(tokens_per_day=10_000), Story(path="/_scopes/owner")
    story.say("Go")
    for tokens in (60, 60):
        story.answer("", "read", tokens=tokens)
        story.finish(output=str(len(story.journal)))
    story.answer("Done", tokens=5)

    assert [report.tokens for report in story.payloads(SpendingRecorded)] == [120, 5]
    for report in story.payloads(SpendingRecorded):
        scope.receive(report)
    assert [spent_today(scope.session, time).tokens for time in (START, START + DAY_MS)] == [125, 0]


def test_downtime_gives_one_catch_up_run():
    story = Story()
    story.receive(ScheduleCreated(id="a", task="Water", due_at=START + 1, cron="0 * * * *"))
    story.now += 3 * DAY_MS

    story.answer("Watered.")

    (fired,) = story.payloads(ScheduleFired)
    assert story.work == [Wait(fired.next_at)]
    assert 0 < fired.next_at - story.now <= 3_600_000


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("0 9 * * *", "2026-10-31T00:00", ["10-31 09:00 EDT", "11-01 09:00 EST", "11-02 09:00 EST"]),
        ("30 1 * * *", "2026-10-31T00:00", ["10-31 01:30 EDT", "11-01 01:30 EDT", "11-02 01:30 EST"]),
        ("30 1 * * *", "2026-11-01T01:10-05:00", ["11-02 01:30 EST"]),
        ("30 2 * * *", "2027-03-13T00:00", ["03-13 02:30 EST", "03-14 03:00 EDT", "03-15 02:30 EDT"]),
    ],
)
def test_cron_follows_the_wall_clock_across_daylight_saving(cron, start, expected):
    zone = ZoneInfo("America/New_York")
    time = plan("a", "task", start, None, zone.key, 0).due_at
    for wanted in expected:
        time = next_due(cron, zone.key, time)
        assert f"{datetime.fromtimestamp(time / 1000, zone):%m-%d %H:%M %Z}" == wanted


@pytest.mark.parametrize(
    ("at", "cron", "timezone", "cause"),
    [
        (None, None, "UTC", "either"),
        ("tomorrow", None, "UTC", "ISO"),
        ("2001-01-01T00:00", None, "UTC", "in the past"),
        (None, "* * * * * *", "UTC", "five fields"),
        (None, "0 0 31 2 *", "UTC", "cron line"),
        (None, "* * * * *", "../etc/passwd", "time zone"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(at, cron, timezone, cause):
    with pytest.raises(ValueError, match=cause):
        plan("a", "task", at, cron, timezone, START)


def test_the_breaker_tells_a_loop_from_a_processor_that_is_catching_up():
    story, note = Story(), Custom(type="note", body="{}")
    for _ in range(600):
        story.receive(note)
    for cause in range(1, 601):
        story.receive(note, cause)
    assert not story.payloads(SessionPaused)

    for _ in range(600):
        story.receive(note, len(story.journal))

    assert len(story.payloads(SessionPaused)) == 1
