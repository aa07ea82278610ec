"""The loop: steps, steering, retries and endings."""

import pytest

from headrace.events.context import AgentAdvised, SessionConfigured
from headrace.events.delivery import ReplyRequested
from headrace.events.inputs import Attachment
from headrace.events.steps import (
    AttachmentSaved,
    CommandAnswered,
    Image,
    ToolFinished,
    ToolStarted,
    TurnCancelled,
    TurnCompleted,
    TurnFailed,
    TurnResumed,
)
from headrace_agent.core.outgoing import outgoing
from headrace_agent.core.work import FetchAttachment, RunTool, Think, Wait
from tests.core.story import Story


@pytest.fixture
def story():
    story = Story()
    story.say("A")
    return story


def running(work):
    return [item.index for item in work if isinstance(item, RunTool)]


def test_text_without_calls_ends_the_turn_and_only_that_text_goes_out(story):
    story.answer("Let me look.", "read")
    story.finish()

    assert story.answer("Found it.") == []
    assert story.payloads(TurnCompleted) == [TurnCompleted(text="Found it.", settles=("key1",))]
    assert [out.payload.text for event in story.journal for out in outgoing(event)] == ["Found it."]


def test_the_silence_marker_sends_nothing(story):
    story.answer(" NO_REPLY\n")

    assert not any(map(outgoing, story.journal))


def test_reads_run_together_and_writes_alone_in_their_place(story):
    assert running(story.answer("", "read", "read", "write", "write", "read")) == [0, 1]
    assert running(story.finish(1, "second")) == [0]
    assert running(story.finish(0, "first")) == [2]
    assert running(story.finish(2)) == [3]
    assert running(story.finish(3, " ")) == [4]
    story.finish(4)

    assert story.texts[2:] == ["first", "second", "ok", "[no output]", "ok"]


def test_nothing_runs_from_an_answer_that_was_cut_off(story):
    story.answer("", "write", arguments='{"path": "a', cut_off=True)

    assert "cut off" in story.texts[-1]
    assert story.request.messages[1].tool_calls[0].arguments == "{}"


def test_an_unknown_tool_is_answered_with_the_known_ones(story):
    story.answer("", "teleport")

    assert "read, write" in story.texts[-1]


def test_a_new_message_replaces_the_call_in_flight_but_not_a_running_tool(story):
    thinking = story.work
    assert story.say("B") != thinking
    tool = story.answer("", "write")
    assert story.say("C") == tool
    story.finish()
    story.answer("One answer.")

    assert [len(ending.settles) for ending in story.payloads(TurnCompleted)] == [3]


def test_a_flood_cannot_keep_a_call_from_finishing(story):
    for number in range(99):
        story.say(str(number))
    thinking = story.work

    assert story.say("one more") == thinking
    story.answer("The first hundred.")
    assert story.texts[-1] == "one more"


def test_interrupt_also_stops_the_tools(story):
    story.receive(SessionConfigured(steering="interrupt"))
    story.answer("", "read", "write")
    story.finish(0, "kept")
    story.record(ToolStarted(index=1, call_id="call", name="write"))
    story.say("B")

    assert story.texts[2:] == ["kept", "Interrupted, perhaps after taking some effect.", "B"]


def test_queue_gives_each_message_a_turn_of_its_own(story):
    story.receive(SessionConfigured(steering="queue"))
    thinking = story.work
    assert story.say("B") == story.say("C") == thinking
    story.answer("", "read")
    story.finish()
    assert "B" not in story.texts
    for text in "abc":
        story.answer(text)

    assert [(e.text, len(e.settles)) for e in story.payloads(TurnCompleted)] == [("a", 1), ("b", 1), ("c", 1)]


def test_stop_gives_each_call_one_result_and_keeps_what_was_said(story):
    story.answer("", "read", "read")
    story.finish(0, "real")
    story.say("B")

    assert story.say("/STOP") == []
    assert [result.outcome for result in story.payloads(ToolFinished)] == ["ok", "interrupted"]
    assert len(story.payloads(TurnCancelled)[0].settles) == 3
    story.say("C")
    assert story.texts[-3:] == ["Interrupted.", "B", "C"]


def test_new_forgets_the_conversation_even_in_mid_turn(story):
    story.answer("", "write")
    story.say("/new")
    story.say("B")

    assert story.texts == ["B"]


@pytest.mark.parametrize(
    ("command", "fields", "answer"),
    [
        ("/status", {}, "Thinking."),
        ("/usage", {}, "tokens in"),
        ("/help", {}, "/compact"),
        ("/model", {}, "Model: first"),
        ("/model other", {}, "Model: other"),
        ("/model nonsense", {}, "no such model"),
        ("/model other", {"sender": "telegram:7", "scope": "telegram/7"}, "You can choose from: first"),
        ("/compact", {}, "nothing to summarise"),
        ("/approve 123", {}, "Nothing is waiting"),
    ],
)
def test_commands_are_answered_without_disturbing_the_call_in_flight(story, command, fields, answer):
    thinking = story.work

    assert story.say(command, **fields) == thinking
    assert answer in story.payloads(CommandAnswered)[0].text


def test_an_album_is_fetched_and_then_answered_as_one():
    story, image = Story(), Image(media_type="image/png", data=b"png")
    for caption in ("first", ""):
        story.say(
            caption, hold_ms=900, attachments=[Attachment(source="s", name="p", media_type="image/png")]
        )
    for fetch in story.work:
        assert isinstance(fetch, FetchAttachment)
        story.record(AttachmentSaved(index=0, description="saved", images=(image,)), fetch.cause)

    assert story.work == [Wait(story.now + 900)]
    story.now += 900
    assert [(m.text, m.images) for m in story.request.messages] == [
        ("first\n[saved]", (image,)),
        ("[saved]", (image,)),
    ]


def test_g5_an_outage_brings_one_notice_then_a_wait_and_at_last_an_ending():
    story = Story(outage_seconds=100)
    story.say("A")
    assert story.fail("unavailable", 5000) == [Wait(story.now + 5000)]
    assert not story.payloads(ReplyRequested)
    while story.work:
        story.now = story.work[0].until
        story.fail("rate_limited", 20_000)

    assert len(story.payloads(ReplyRequested)) == len(story.payloads(TurnFailed)) == 1


def test_models_are_tried_in_order_and_the_first_gets_its_turn_back():
    story = Story(models=("first", "second", "third"))
    story.say("A")
    story.fail("unavailable", 1000)
    assert story.step(Think).model == "second"
    story.fail("denied")
    story.answer("", "read")
    story.finish()
    assert story.step(Think).model == "third"
    story.now += 1000

    assert story.step(Think).model == "first"


def test_refused_reasoning_is_dropped_and_tried_once_more(story):
    story.answer("", "read", reasoning='{"signature": "x"}')
    story.finish()

    story.fail("bad_reasoning")

    assert story.request.messages[1].reasoning == ""
    assert story.fail("bad_reasoning") == []


def test_the_last_step_is_announced_and_has_no_tools(story):
    for step in range(20):
        assert story.request.may_call_tools
        story.answer("", "read")
        story.finish(output=str(step))

    assert [advice.is_final for advice in story.payloads(AgentAdvised)] == [False, False, True]
    assert not story.request.may_call_tools
    assert story.answer("", "read") == []
    assert "ran out of steps" in story.payloads(TurnCompleted)[0].text


@pytest.mark.parametrize("cycle", [1, 2])
def test_a_loop_without_progress_is_ended_early(story, cycle):
    steps = 0
    while story.request.may_call_tools:
        story.answer("", "read", arguments=f'{{"n": {steps % cycle}}}')
        story.finish()
        steps += 1

    assert steps == 6 + cycle


def test_g5_a_turn_that_keeps_crashing_its_worker_is_parked(story):
    for _ in range(3):
        story.answer("", "write")
        story.finish(outcome="unknown")
    story.say("B")
    while story.work:
        story.record(TurnResumed())

    assert ["kept going down" in failure.text for failure in story.payloads(TurnFailed)] == [True, True]


def test_the_model_sees_all_of_a_threads_earlier_messages():
    story, thread = Story(), "\n".join(f"U{number}: {'x' * 1000}" for number in range(30))
    story.say("Sum this up", quote=thread)
    assert thread in story.texts[0]
