"""Ways in which servers that claim OpenAI's format depart from it."""

import json

import pytest

from headrace.events.steps import ToolCall
from headrace_agent.core.request import AssistantMessage, Prompt, Request, ToolMessage, UserMessage
from headrace_agent.models import direct
from headrace_agent.models.routes import find_route
from tests.fakes.model import Fault, Reply, in_order
from tests.models.support import HELLO, step

DONE = "data: [DONE]\n\n"


def chunk(finish_reason=None, **delta):
    return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish_reason}]})}\n\n"


def call(name=None, arguments="", **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


HI = chunk(content="H") + chunk(content="i")
WHOLE = json.dumps({"choices": [{"message": {"content": "Hi"}}]}, indent=2)
TEXTS = {
    "no usage": HI + chunk("stop") + DONE,
    "no [DONE]": HI + chunk("stop"),
    "no finish reason": HI + DONE,
    "no last newline": HI + chunk("stop").rstrip(),
    "CRLF": (HI + DONE).replace("\n", "\r\n"),
    "no space": (HI + DONE).replace("data: ", "data:"),
    "a BOM, comments and names": "\ufeff: waiting\n\nevent: message\nid: 1\ndata:\n\n" + HI + DONE,
    "nulls": 'data: {"choices": null, "usage": null}\n\n' + chunk(content=None, tool_calls=None) + HI + DONE,
    "nonsense usage": HI + 'data: {"usage": {"prompt_tokens": "many", "completion_tokens": -1}}\n\n' + DONE,
    "content parts": chunk("stop", content=[{"type": "text", "text": "Hi"}]),
    "a refusal": chunk("stop", refusal="Hi"),
    "the message repeated": HI + f"data: {json.dumps(json.loads(WHOLE))}\n\n" + DONE,
    "plain JSON": "\n\n" + WHOLE,
}
A, B = '{"path":"a"}', '{"path":"b"}'
TWO_CALLS = {
    "no index": call("read", A[:4], id="1") + call(arguments=A[4:]) + call("read", B, id="2"),
    "no ids": call("read", A, index=0) + call("read", B, index=1),
    "neither": call("read", A) + call("read", B),
    "one index": call("read", A, index=0, id="1") + call("read", B, index=0, id="2"),
    "repeated names": call("read", A[:4], index=0) + call("read", A[4:], index=0) + call("read", B, index=1),
    "interleaved": call("read", index=1) + call("read", B, index=2) + call(arguments=A, index=1),
    "objects": call("read", {"path": "a"}, index=0) + call("read", {"path": "b"}, index=1),
}
FAILURES = {
    "": "unavailable",
    HI: "unavailable",
    HI + 'data: {"choices": [{"del': "unavailable",
    HI + chunk("error"): "unavailable",
    'data: {"choices": [7]}\n\n': "unavailable",
    "<!doctype html><title>Sign in</title>": "unavailable",
    '{"error": "model is loading"}': "unavailable",
    HI + 'data: {"error": {"code": 429, "message": "Slow down"}}\n\n' + DONE: "rate_limited",
    'data: {"object": "error", "code": 400, "message": "Bad grammar"}\n\n': "rejected",
    'error: {"code": 400, "message": "the request exceeds the available context size"}\n\n': "overflow",
    chunk("content_filter"): "rejected",
    chunk("length", reasoning_content="Hmm"): "unusable",
}


@pytest.fixture
async def rig(start):
    return await start()


async def answer_to(rig, body):
    rig.fake.script = in_order(Fault(200, body))
    return await rig.ask()


@pytest.mark.parametrize("quirk", TEXTS)
async def test_text_is_read_and_tokens_estimated(rig, quirk):
    answer = await answer_to(rig, TEXTS[quirk])
    assert answer.text == "".join(rig.streamed) == "Hi"
    assert min(answer.usage.input_tokens, answer.usage.output_tokens) > 0


@pytest.mark.parametrize("quirk", TWO_CALLS)
async def test_calls_are_told_apart(rig, quirk):
    first, second = (await answer_to(rig, TWO_CALLS[quirk] + chunk("stop"))).tool_calls
    assert (first.name, first.arguments, second.name, second.arguments) == ("read", A, "read", B)
    assert "" != first.id != second.id != ""


async def test_failures_inside_a_200_have_their_kinds(rig):
    kinds = {}
    for body in FAILURES:
        rig.fake.script = in_order(Fault(200, body))
        kinds[body] = (await rig.failure()).kind
    assert kinds == FAILURES


async def test_a_character_split_between_chunks_is_joined(rig):
    answer = await answer_to(rig, chunk(content="a\ud83c") + chunk(content="\udf0a \udf0a") + DONE)
    assert answer.text == "".join(rig.streamed) == "a🌊 \ufffd"


async def test_a_long_answer_is_read_across_packets(rig):
    rig.fake.script = in_order(Reply("ü" * 400_000, piece_chars=150_001))
    assert (await rig.ask(UserMessage("x" * 2_000_000))).text == "ü" * 400_000


async def test_an_endless_line_is_stopped(rig, monkeypatch):
    monkeypatch.setattr(direct, "MAX_CHUNK_BYTES", 100)
    rig.fake.script = in_order(Fault(200, "data: " + "x" * 200))
    assert (await rig.failure()).kind == "unusable"


async def test_a_redirect_is_not_followed(rig):
    rig.fake.script = in_order(Fault(307, headers={"Location": f"{rig.fake.url}/v1/chat/completions"}))
    assert (await rig.failure()).kind == "rejected"
    assert len(rig.fake.requests) == 1


def body_for(name, *messages, prompt=None, briefing=""):
    request = Request(name, prompt or Prompt(""), briefing, messages)
    return json.loads(direct.encode_request(find_route(name), request))


async def test_a_gateways_reasoning_fields_round_trip(rig):
    signature = {"google": {"thought_signature": "c2ln"}}
    piece = {"type": "reasoning.text", "index": 0}
    stream = chunk(reasoning="So", reasoning_details=[piece | {"text": "So"}])
    stream += chunk(reasoning=" be it", reasoning_details=[piece | {"text": " be it", "signature": "s"}])
    answer = await answer_to(rig, stream + call("ls", "{}", id="1", extra_content=signature) + DONE)
    sent = body_for(rig.fake.name, HELLO, *step(answer))["messages"][1]
    assert sent["reasoning_details"] == [piece | {"text": "So be it", "signature": "s"}]
    assert sent["tool_calls"][0]["extra_content"] == signature


FOREIGN_STEP = (
    AssistantMessage("", (ToolCall(id="toolu_01", name="ls", arguments="{}"),)),
    ToolMessage("toolu_01", "ls", "a.txt"),
)


async def test_mistral_gets_alternating_roles_and_nine_character_ids(rig):
    messages = body_for("openai/Devstral-Small", HELLO, UserMessage("B"), *FOREIGN_STEP, HELLO)["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "assistant", "user"]
    assert messages[0]["content"] == "Hello\n\nB"
    assert messages[1]["tool_calls"][0]["id"] == messages[2]["tool_call_id"]
    assert len(messages[2]["tool_call_id"]) == 9


def test_deepseek_gets_reasoning_content_on_another_models_calls(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "key")
    assert body_for("deepseek/deepseek-flash", HELLO, *FOREIGN_STEP)["messages"][1]["reasoning_content"]


@pytest.mark.parametrize("system", ["", 'A "quoted"\\ line\n'])
@pytest.mark.parametrize("briefing", ["", "Grüße\t\\"])
async def test_the_system_message_joins_the_prompt_and_the_briefing(rig, system, briefing):
    *opening, _ = body_for(rig.fake.name, HELLO, prompt=Prompt(system), briefing=briefing)["messages"]
    joined = "\n\n".join(filter(None, (system, briefing)))
    assert opening == ([{"role": "system", "content": joined}] if joined else [])


async def test_parameters_suit_the_model(rig):
    prompt = Prompt("", parameters={"max_tokens": 9, "reasoning_effort": "low"})
    plain, reasoner = (body_for(name, HELLO, prompt=prompt) for name in ("gpt-4o", "gpt-5.2"))
    assert (plain["max_tokens"], "reasoning_effort" in plain) == (9, False)
    assert (reasoner["max_completion_tokens"], reasoner["reasoning_effort"]) == (9, "low")


@pytest.mark.parametrize("path", ["openai", "litellm"])
async def test_a_local_server_needs_no_key(start, path):
    rig = await start(path, name="openai/local", env=lambda fake: {"OPENAI_BASE_URL": f"{fake.url}/v1/"})
    rig.fake.wire.accepts_key = lambda headers: True
    assert (await rig.ask()).usage.cost_usd == 0


async def test_a_known_compatible_provider_uses_its_own_variables(start):
    def env(fake):
        return {"GROQ_API_BASE": f"{fake.url}/v1", "GROQ_API_KEY": f" {fake.wire.key}\n"}

    rig = await start(name="groq/openai/gpt-oss-120b", env=env)
    assert (await rig.ask()).usage.cost_usd > 0
    assert rig.fake.requests[0].body["model"] == "openai/gpt-oss-120b"
