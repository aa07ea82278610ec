"""Pruning, compaction and overflow."""

from headrace.events.context import ContextCompacted, ContextPruned
from headrace.events.steps import CommandAnswered, TurnFailed
from headrace_agent.core.prompting import summary_request
from headrace_agent.core.sizes import tokens_of
from headrace_agent.core.work import Compact, Think
from tests.core.story import Story


def read(story, output):
    story.answer("", "read")
    story.finish(output=output)


def summarise(story, summary="the gist"):
    step = story.step(Compact)
    asked = summary_request(story.session, step).messages[0].text
    story.record(ContextCompacted(summary=summary, model=step.model), step.cause)
    return asked


def chat(story, turns, chars=1000):
    for number in range(turns):
        story.say(f"fact {number}".ljust(chars, "."))
        story.answer("Noted.")


def test_old_long_results_keep_their_ends_and_the_last_three_stay_whole():
    story = Story()
    story.say("Go")
    outputs = [f"{n}{'x' * 19_998}{n}" if n == 0 else str(n) * 5000 for n in range(4)]
    for output in outputs:
        read(story, output)

    old, *recent = story.texts[2::2]
    assert old == f"{outputs[0][:1500]}\n[… 17,000 characters left out …]\n{outputs[0][-1500:]}"
    assert recent == outputs[1:]


def test_past_the_total_old_results_are_cleared_in_one_batch():
    story, previous, rewrites = Story(), [], 0
    story.say("Go")
    for number in range(14):
        read(story, f"{number:02d}" * 1950)
        rewrites += story.texts[: len(previous)] != previous
        previous = story.texts

    assert rewrites == 1
    assert [pruning.cleared for pruning in story.payloads(ContextPruned)] == [True]
    assert story.texts[2::2][:10] == ["[old result cleared]"] * 10


def test_the_time_is_told_with_a_later_message_and_changes_nothing_before_it():
    story = Story()
    story.say("A")
    before = story.request
    story.answer("a")
    story.now += 61_000
    story.say("B")

    assert (story.request.briefing, story.request.messages[:1]) == (before.briefing, before.messages)
    assert story.texts[-1] == "[Sunday 2030-03-17 17:47 UTC]\nB"


def test_at_four_fifths_of_the_window_old_history_is_summarised_and_recent_work_kept():
    story = Story(window=4000)
    chat(story, 10)
    story.say("fact 10".ljust(1000, "."))

    assert "fact 1." in summarise(story)

    assert story.texts[0].endswith("the gist")
    assert [text[:7] for text in story.texts[1::2]] == ["fact 8.", "fact 9.", "fact 10"]


def test_the_providers_own_count_triggers_compaction_too():
    story = Story(window=4000)
    story.say("Hi")
    story.answer("Hello", tokens=3500)

    assert isinstance(story.say("More")[0], Compact)


def test_the_running_request_survives_every_compaction_word_for_word():
    story = Story(window=3000, steps_per_turn=100)
    story.say("The exact request")
    for number in range(12):
        read(story, f"{number:03d}" * 1000)
        while isinstance(story.work[0], Compact):
            summarise(story)
        assert story.texts.count("The exact request") == 1

    assert len(story.payloads(ContextCompacted)) > 2


def test_an_overflow_compacts_without_using_a_step():
    story = Story()
    chat(story, 6)
    story.say("Now")

    story.fail("overflow")
    summarise(story)

    assert story.session.turn.steps == 0
    assert story.texts[-1] == "Now"


def test_failed_summaries_erase_nothing_and_the_request_is_trimmed_instead():
    story = Story(window=4000)
    chat(story, 10)
    story.say("Now".ljust(3000, "."))
    for _ in range(3):
        story.fail("unusable")

    assert tokens_of(story.request.messages) <= story.step(Think).room_tokens
    assert story.texts[-1] == "Now".ljust(3000, ".")
    assert story.session.transcript.exchanges[0].messages[0].text.startswith("fact 0")


def test_endless_overflows_shrink_each_request_and_end_visibly():
    story, sizes = Story(), []
    chat(story, 6, chars=20_000)
    story.say("Now".ljust(40_000, "."))
    while story.work:
        if isinstance(story.work[0], Compact):
            summarise(story)
        else:
            sizes.append(tokens_of(story.request.messages))
            story.fail("overflow")

    assert sizes == sorted(set(sizes), reverse=True)
    assert "too large" in story.payloads(TurnFailed)[0].text
    assert isinstance(story.say("Next")[0], Think)


def test_the_compact_command_summarises_and_says_so():
    story = Story()
    chat(story, 3)
    story.say("/compact")
    summarise(story)

    assert story.work == []
    assert story.payloads(CommandAnswered)[0].text.startswith("Summarised")
