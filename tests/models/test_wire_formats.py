"""Every path against its strict fake."""

import copy
import json
from dataclasses import replace
from itertools import pairwise

import pytest

from headrace.events.steps import Image, ToolCall
from headrace_agent.core.request import AssistantMessage, Prompt, ToolMessage, UserMessage
from tests.fakes.model import Call, Reply, in_order
from tests.models.support import HELLO, PROMPT, step, tool

CALLS = [Call("read", {"path": "a file with a long name.txt"}), Call("ls", {})]
THINKING = Reply("Looking.", CALLS, reasoning="The user wants a file, so I should read it.")
PICTURE = Image(media_type="image/png", data=b"a picture")
PICTURE_BASE64 = b"YSBwaWN0dXJl"


async def test_text_is_streamed_and_counted(rig):
    text = "Grüße from the mill, in several pieces 🌊."
    rig.fake.script = in_order(Reply(text, cached_tokens=20))
    answer = await rig.ask()
    request = rig.fake.requests[0]
    assert answer.text == "".join(rig.streamed) == text
    assert len(rig.streamed) == 3
    assert (answer.model, answer.cut_off) == (rig.fake.name, False)
    assert (answer.usage.input_tokens, answer.usage.cached_tokens) == (request.tokens, 20)
    assert answer.usage.output_tokens == 11
    assert answer.usage.cost_usd > 0
    assert request.system == 'Be "brief".\n\nIt is Monday.'
    assert (request.last_user_text, request.tool_names) == ("Hello", ["read", "ls"])


async def test_parallel_calls_and_their_results_round_trip(rig):
    rig.fake.script = lambda request: Reply(
        " ".join(request.tool_results), [] if request.tool_results else CALLS
    )
    first = await rig.ask()
    assert [Call(call.name, json.loads(call.arguments)) for call in first.tool_calls] == CALLS
    assert (await rig.ask(HELLO, *step(first, "ok"))).text == "ok ok"


async def test_a_call_without_arguments_gets_an_empty_object(rig):
    rig.fake.script = in_order(Reply(calls=[Call("ls", "")]))
    assert (await rig.ask()).tool_calls[0].arguments == "{}"


@pytest.mark.parametrize("path", ["openai", "litellm", "anthropic"])
@pytest.mark.parametrize("arguments", ['{"path": "a.txt" "n": 1}', "[]"])
async def test_malformed_arguments_are_kept_as_written(rig, arguments):
    rig.fake.script = in_order(Reply(calls=[Call("read", arguments)]))
    assert (await rig.ask()).tool_calls[0].arguments == arguments


@pytest.mark.parametrize("calls", [[], CALLS])
async def test_an_answer_that_hit_the_output_limit_says_so(rig, calls):
    rig.fake.script = in_order(Reply("It was a dark", calls, cut_off=True))
    assert (await rig.ask()).cut_off


async def test_user_messages_may_follow_each_other_and_a_result(rig):
    rig.fake.script = in_order(Reply(" \n", CALLS), Reply("Done."))
    await rig.ask(HELLO, UserMessage("B"), *step(await rig.ask()), UserMessage("C"), UserMessage("D"))
    said = [message["content"] for message in rig.fake.requests[-1].messages if message["role"] == "user"]
    assert said == ["Hello", "B", "C", "D"]


async def test_reasoning_goes_back_to_its_model_unchanged(rig, path):
    rig.fake.script = in_order(THINKING, Reply("Done."))
    first = await rig.ask()
    await rig.ask(HELLO, *step(first))
    sent = rig.fake.requests[-1].raw.decode()
    assert sent.count(THINKING.reasoning) == 1
    if path in ("anthropic", "google"):
        assert rig.fake.wire.sign("read" if path == "google" else THINKING.reasoning) in sent
    assert THINKING.reasoning not in "".join(rig.streamed)


@pytest.mark.parametrize("origin", ["openai", "responses", "anthropic", "google"])
async def test_another_model_takes_over_in_the_middle_of_a_turn(start, origin, path):
    before = await start(origin)
    before.fake.script = in_order(THINKING)
    history = step((await before.ask()).model_copy(update={"model": "another/model"}))
    after = await start(path)
    await after.ask(HELLO, *history)
    assert THINKING.reasoning.encode() not in after.fake.requests[0].raw
    assert len(after.fake.requests[0].tool_results) == 2


@pytest.mark.parametrize("path", ["responses", "anthropic"])
async def test_a_refused_signature_is_cured_by_dropping_the_reasoning(start, path):
    before = await start(path)
    before.fake.script = in_order(THINKING)
    answer, *results = step(await before.ask())
    after = await start(path)
    assert (await after.failure(HELLO, answer, *results)).kind == "bad_reasoning"
    await after.ask(HELLO, replace(answer, reasoning=""), *results)


async def test_litellm_itself_replaces_a_signature_that_gemini_refuses(start):
    before = await start("google")
    before.fake.script = in_order(THINKING)
    history = step(await before.ask())
    after = await start("google")
    await after.ask(HELLO, *history)
    assert after.fake.rejections == ["Corrupted thought signature."]


async def test_odd_call_ids_and_names_are_made_valid(rig):
    ids = ["functions.read:0", "call_1__thought__" + "Q/+=" * 40, "a b", "a|b"]
    calls = tuple(ToolCall(id=call_id, name="read file!", arguments="{}") for call_id in ids)
    await rig.ask(HELLO, AssistantMessage("", calls), *(ToolMessage(c.id, c.name, "ok") for c in calls))
    assert rig.fake.requests[0].tool_results == ["ok"] * 4


async def test_the_last_call_of_a_turn_can_call_no_tools(rig):
    rig.fake.script = in_order(Reply(calls=CALLS), Reply("Done."))
    await rig.ask(HELLO, *step(await rig.ask()), may_call_tools=False)
    assert rig.fake.requests[-1].tool_names == []


async def test_a_prompt_without_tools_can_follow_tool_calls(rig):
    rig.fake.script = in_order(Reply(calls=CALLS), Reply("A summary."))
    answer = await rig.ask(HELLO, *step(await rig.ask()), UserMessage("Summarise."), prompt=Prompt(""))
    assert answer.text == "A summary."


async def test_images_reach_the_model_from_users_and_tools(rig):
    rig.fake.script = in_order(Reply(calls=CALLS), Reply("Pictures."))
    answer, first, second = step(await rig.ask())
    await rig.ask(UserMessage("See", (PICTURE,)), answer, replace(first, images=(PICTURE,)), second)
    assert rig.fake.requests[-1].raw.count(PICTURE_BASE64) == 2


async def test_parameters_are_passed_and_the_prompt_is_left_alone(rig):
    prompt = Prompt(
        "Hi.", (tool("read"),), {"max_tokens": 4321, "temperature": 0.5, "reasoning_effort": "low"}
    )
    tools = copy.deepcopy(prompt.tools)
    await rig.ask(prompt=prompt)
    assert b"4321" in rig.fake.requests[0].raw
    assert prompt.tools == tools


def _without_cache_marks(value):
    if isinstance(value, dict):
        return {name: _without_cache_marks(item) for name, item in value.items() if name != "cache_control"}
    return [_without_cache_marks(item) for item in value] if isinstance(value, list) else value


async def test_each_request_extends_the_one_before(rig):
    rig.fake.script = in_order(THINKING, THINKING, Reply("Done."), THINKING)
    history = [HELLO]
    for _ in range(5):
        answer = await rig.ask(*history)
        history += step(answer) + ([] if answer.tool_calls else [UserMessage("More")])
    bodies = [_without_cache_marks(request.body) for request in rig.fake.requests]
    (growing,) = {"messages", "contents", "input"} & bodies[0].keys()
    for before, after in pairwise(bodies):
        assert before == after | {growing: after[growing][: len(before[growing])]}


async def test_the_direct_path_repeats_its_bytes_exactly(start):
    rig = await start()
    await rig.ask(HELLO, *step(await rig.ask()), UserMessage("More"))
    before, after = rig.fake.requests
    assert after.raw.startswith(before.raw.removesuffix(b"]}"))
    assert all(isinstance(message["content"], str) for message in after.body["messages"])


async def test_claude_gets_cache_marks_on_the_shared_prompt_and_the_two_latest_requests(start):
    rig = await start("anthropic")
    rig.fake.script = in_order(Reply(calls=CALLS))
    await rig.ask(HELLO, *step(await rig.ask()))
    body = rig.fake.requests[-1].body
    assert [block["text"] for block in body["system"] if "cache_control" in block] == [PROMPT.system]
    assert ["cache_control" in message["content"][-1] for message in body["messages"]] == [True, False, True]


async def test_cache_reads_and_writes_have_their_own_prices(start):
    rig = await start("anthropic", name="anthropic/claude-haiku-4-5")
    rig.fake.script = in_order(Reply("Hi.", cached_tokens=30, cache_write_tokens=20))
    usage = (await rig.ask()).usage
    per_million = (usage.input_tokens - 50) * 1 + 30 * 0.1 + 20 * 1.25 + usage.output_tokens * 5
    assert usage.cost_usd == pytest.approx(per_million / 1e6)


@pytest.mark.parametrize("path", ["openai", "litellm"])
async def test_audio_is_transcribed(start, path):
    rig = await start(path, transcription_model="openai/whisper-1")
    assert await rig.models.transcribe(b"OggS sound", "voice.ogg", "audio/ogg") == rig.fake.transcript
    assert rig.fake.recordings == [b"OggS sound"]


async def test_without_a_transcription_model_there_is_no_transcript(start):
    assert await (await start()).models.transcribe(b"OggS sound", "voice.ogg", "audio/ogg") is None
