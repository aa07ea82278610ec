"""Each failure gets the kind that tells the core what to do next."""

import time
from email.utils import formatdate

import pytest

from headrace.events.steps import Image
from headrace_agent.core.request import Request, UserMessage
from headrace_agent.models import ModelError
from headrace_agent.models.failures import MAX_MESSAGE_CHARS, MAX_RETRY_AFTER_SECONDS, from_response
from tests.fakes.model import Call, Fault, Reply, in_order
from tests.models.support import HELLO, PROMPT

STATUSES = {
    400: "rejected",
    401: "denied",
    402: "denied",
    403: "denied",
    404: "rejected",
    408: "unavailable",
    413: "overflow",
    429: "rate_limited",
    500: "unavailable",
    503: "unavailable",
    529: "unavailable",
}
WORDINGS = [
    (400, "This model's maximum context length is 8192 tokens.", "overflow"),
    (400, "Your input exceeds the context window of this model.", "overflow"),
    (400, "prompt is too long: 210000 tokens > 200000 maximum", "overflow"),
    (400, "input length and `max_tokens` exceed context limit: 190000 + 64000 > 200000", "overflow"),
    (
        400,
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "overflow",
    ),
    (400, "Input is too long for requested model.", "overflow"),
    (400, "This model's maximum prompt length is 131072 but the request contains 140000 tokens.", "overflow"),
    (400, "Please reduce the length of the messages or completion.", "overflow"),
    (400, "request (9000 tokens) exceeds the available context size (8192 tokens)", "overflow"),
    (500, "Context size has been exceeded.", "overflow"),
    (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000.", "overflow"),
    (
        429,
        "Rate limit reached on tokens per day (TPD): Limit 100000. Upgrade in settings/billing",
        "rate_limited",
    ),
    (429, "Too many tokens, please wait before trying again.", "rate_limited"),
    (429, "You exceeded your current quota, please check your plan and billing details.", "rate_limited"),
    (429, "You exceeded your current quota (insufficient_quota).", "denied"),
    (400, "Your credit balance is too low to access the API.", "denied"),
    (400, "API key not valid. Please pass a valid API key.", "denied"),
    (400, "messages.1.content.0: Invalid `signature` in `thinking` block", "bad_reasoning"),
    (
        400,
        "`thinking` or `redacted_thinking` blocks in the latest message cannot be modified",
        "bad_reasoning",
    ),
    (400, "Function call is missing a thought_signature in functionCall parts.", "bad_reasoning"),
    (500, "image input is not supported - hint: provide the mmproj", "rejected"),
    (400, "Failed to call a function (tool_use_failed).", "unusable"),
    (400, "Invalid 'messages[1].tool_calls[0].id': string too long.", "rejected"),
]


async def test_each_status_has_its_kind_and_costs_one_request(rig):
    kinds = {}
    for status in STATUSES:
        rig.fake.script = in_order(Fault(status))
        kinds[status] = (await rig.failure()).kind
    assert kinds == STATUSES
    assert len(rig.fake.requests) == len(STATUSES)


async def test_the_wording_overrules_the_status(rig):
    found = []
    for status, message, _ in WORDINGS:
        rig.fake.script = in_order(Fault(status, rig.fake.wire.error(status, message)))
        found.append((status, message, (await rig.failure()).kind))
    assert found == WORDINGS


async def test_a_request_over_the_window_overflows(rig):
    rig.fake.window_tokens = 1000
    assert (await rig.failure(UserMessage("word " * 2000))).kind == "overflow"


async def test_a_wrong_key_is_denied(rig):
    rig.fake.wire.key = "another key"
    error = await rig.failure()
    assert error.kind == "denied"
    assert error.message.endswith(": API key not valid. Please pass a valid API key.")


async def test_retry_after_is_passed_on(rig):
    rig.fake.script = in_order(Fault(429, headers={"Retry-After": "7"}))
    assert (await rig.failure()).retry_after_seconds == 7


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({}, "", None),
        ({"retry-after-ms": "1500", "Retry-After": "2"}, "", 1.5),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, "", 0),
        ({"Retry-After": "soon"}, "", None),
        ({"Retry-After": "nan"}, "", None),
        ({"Retry-After": "-5"}, "", 0),
        ({"Retry-After": "1e12"}, "", MAX_RETRY_AFTER_SECONDS),
        ({}, '{"error": {"details": [{"retryDelay": "34s"}]}}', 34),
    ],
)
def test_the_forms_of_retry_after(headers, body, seconds):
    assert from_response(429, body, headers).retry_after_seconds == seconds


def test_retry_after_may_be_a_date(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    assert (
        from_response(503, "", {"Retry-After": formatdate(1_800_000_090, usegmt=True)}).retry_after_seconds
        == 90
    )


async def test_a_message_is_one_short_line_without_the_key(rig):
    page = f"<html><h1>Bad gateway</h1>\nYou sent {rig.fake.wire.key}\n{'filler ' * 200}</html>"
    rig.fake.script = in_order(Fault(502, page))
    error = await rig.failure()
    assert error.kind == "unavailable"
    assert not any(text in error.message for text in (rig.fake.wire.key, "\n", "<h1>"))
    assert len(error.message) <= MAX_MESSAGE_CHARS


@pytest.mark.parametrize("breaks", ["early", "reset", "error"])
@pytest.mark.parametrize("calls", [[], [Call("read", {"path": "a"})]])
async def test_a_broken_stream_is_never_taken_for_an_answer(rig, breaks, calls):
    rig.fake.script = in_order(Reply("Half of an ans", calls, breaks=breaks))
    assert (await rig.failure()).kind == "unavailable"


@pytest.mark.parametrize("reply", [Reply(), Reply(" \n "), Reply(reasoning="Hmm.")])
async def test_an_answer_with_nothing_in_it_is_unusable(rig, reply):
    rig.fake.script = in_order(reply)
    assert (await rig.failure()).kind == "unusable"


async def test_a_server_that_is_down_is_unavailable(rig):
    await rig.fake.stop()
    assert (await rig.failure()).kind == "unavailable"


async def test_a_model_that_this_worker_cannot_reach_is_rejected(start):
    rig = await start()
    with pytest.raises(ModelError, match="needs GROQ_API_KEY") as raised:
        await rig.models.answer(Request("groq/any", PROMPT, "", (HELLO,)), print)
    assert raised.value.kind == "rejected"


@pytest.mark.parametrize(
    ("name", "image", "note"),
    [
        ("openai/gpt-4o", Image(media_type="image/png", data=bytes(6_000_000)), "too large"),
        ("openai/gpt-4o", Image(media_type="image/tiff", data=b"II*"), "format"),
        ("openai/gpt-3.5-turbo", Image(media_type="image/png", data=b"PNG"), "can't see images"),
    ],
)
async def test_an_image_that_the_model_cannot_take_becomes_a_note(start, name, image, note):
    rig = await start(name=name)
    await rig.ask(UserMessage("See", (image,)))
    assert note in rig.fake.requests[0].body["messages"][-1]["content"]
