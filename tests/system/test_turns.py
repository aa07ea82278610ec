"""A turn's ordinary course, and its retries."""

import asyncio

from tests.fakes.model import Call, Fault, Reply, in_order
from tests.support.deployment import until
from tests.support.journal import all_idle, message, milliseconds


async def test_a_turn_runs_real_tools_and_journals_each_step(headrace, model):
    model.script = in_order(
        Reply("Saving it.", [Call("write", {"path": "a.txt", "content": "héllo"})]),
        Reply(calls=[Call("read", {"path": "a.txt"}), Call("ls", {"path": "."})]),
        Reply("Done."),
    )
    await headrace.up()

    assert await headrace.ask("/demo", "Save a greeting") == "Done."

    events = await headrace.events("/demo")
    assert [event["offset"] for event in events] == list(range(1, len(events) + 1))
    assert [event["type"] for event in events][:9] == [
        "message.received",
        "model.answered",
        "tool.started",
        "tool.finished",
        "model.answered",
        "tool.finished",
        "tool.finished",
        "model.answered",
        "turn.completed",
    ]
    assert (headrace.workspace / "a.txt").read_text() == "héllo"
    assert "héllo" in model.requests[-1].tool_results[1]
    assert "a.txt" in model.requests[-1].tool_results[2]


async def test_a_failed_model_call_is_retried_alone_and_not_before_it_may_be(headrace, model):
    model.script = in_order(
        Reply(calls=[Call("write", {"path": "a.txt", "content": "x"})]),
        Fault(429, headers={"Retry-After": "2"}),
        Fault(500),
        Reply("Done."),
    )
    await headrace.up()

    assert await headrace.ask("/demo", "Go") == "Done."

    limited, unavailable = await headrace.events("/demo", "model.failed")
    assert [limited["payload"]["kind"], unavailable["payload"]["kind"]] == ["rate_limited", "unavailable"]
    assert milliseconds(unavailable["time"]) >= limited["payload"]["retry_at"]
    assert limited["payload"]["retry_at"] > milliseconds((await headrace.events("/demo"))[3]["time"]) + 2000
    assert len(await headrace.events("/demo", "tool.started")) == 1


async def test_g5_a_refused_key_ends_the_turn_with_a_notice_and_the_next_one_works(headrace, model):
    model.script = in_order(Fault(401), Reply("Back."))
    await headrace.up()

    failure = await headrace.send("/demo", "First", wait="reply")

    assert failure["type"] == "turn.failed"
    assert "API key" in failure["text"]
    assert await headrace.ask("/demo", "Second") == "Back."
    assert [m["content"] for m in model.requests[-1].messages[1:]] == ["First", "Second"]


async def test_a_fallback_model_answers_when_the_first_is_down(headrace, model):
    model.script = lambda request: (
        Fault(503) if request.body["model"] == "gpt-4o" else Reply("Second choice.")
    )
    await headrace.up(HEADRACE_MODEL="openai/gpt-4o", HEADRACE_FALLBACK_MODELS="openai/gpt-4o-mini")

    assert await headrace.ask("/demo", "Hi") == "Second choice."


async def test_g7_thousands_of_sessions_wait_on_the_model_at_once_and_delay_no_other(headrace, model):
    sessions, release = 2000, asyncio.Event()

    async def script(request):
        if request.last_user_text == "slow":
            await release.wait()
        return Reply(request.last_user_text)

    model.script = script
    await headrace.up()
    async with headrace.log() as log:
        await asyncio.gather(
            *(log.publish(log.topics.inbox, message(f"/slow/{n}", "slow")) for n in range(sessions))
        )
    await until(lambda: len(model.requests) == sessions)

    assert await headrace.ask("/quick", "quick") == "quick"

    release.set()
    await until(lambda: all_idle(headrace, "/slow/", sessions))
    assert len(model.requests) == sessions + 1


async def test_a_step_may_outlast_the_session_timeout(headrace, model):
    model.script = in_order(
        Reply(calls=[Call("bash", {"command": "sleep 4; echo x >> ran"})]), Reply("Done.")
    )
    await headrace.up(HEADRACE_SESSION_TIMEOUT_SECONDS="2")

    assert await headrace.ask("/demo", "Go") == "Done."
    assert (headrace.workspace / "ran").read_text() == "x\n"
    assert "turn.resumed" not in await headrace.types("/demo")
