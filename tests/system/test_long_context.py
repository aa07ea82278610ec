"""Whole turns against a strict provider with a small window."""

import os
import re
from itertools import pairwise

import pytest

from headrace.clock import now_ms
from headrace.events.public import iso_time
from tests.fakes.model import Call, Fault, Reply
from tests.memory.scripts import is_summary
from tests.support.deployment import records

WINDOW_TOKENS = 32_000
FACT = "FACT-the-boat-is-called-Marigold"
OVERFLOW = Fault(400, {"error": {"message": "This model's maximum context length is 32000 tokens."}})


@pytest.fixture(autouse=True)
def small_window(headrace, model):
    model.window_tokens = WINDOW_TOKENS
    headrace.env |= {"HEADRACE_CONTEXT_TOKENS": str(WINDOW_TOKENS), "HEADRACE_SESSION_TIMEOUT_SECONDS": "2"}


def prose(chars):
    return ("The quick brown fox jumps over the lazy dog.\n" * (chars // 45 + 1))[:chars]


def summary(request):
    """A summariser can carry over only what it is shown."""
    return Reply(" ".join(["Earlier:", *set(re.findall(r"FACT-[\w-]+", request.last_user_text))]))


def reading(*paths, steps=1):
    def script(request):
        if is_summary(request):
            return summary(request)
        if len(request.tool_results) >= steps * len(paths):
            return Reply("Done.")
        step = len(request.tool_results)
        return Reply(calls=[Call("read", {"path": path.format(step)}) for path in paths])

    return script


async def journal_bytes(headrace):
    async with headrace.log() as log:
        topics = (log.topics.journal, log.topics.blobs)
        return sum([len(record.value or b"") for topic in topics for record in await records(log, topic)])


async def test_500_turns_with_50_kb_results_never_fail_keep_a_fact_and_grow_linearly(headrace, model):
    (headrace.workspace / "big.txt").write_text(prose(50_000))
    model.script = reading("big.txt")
    await headrace.up()
    sizes, summaries = [], 0

    for turn in range(1, 501):
        assert await headrace.ask("/long", FACT if turn == 2 else f"Turn {turn}") == "Done."
        if turn >= 2:
            assert FACT.encode() in model.requests[-1].raw
        if turn > 250:
            summaries += sum(is_summary(r) and FACT in r.last_user_text for r in model.requests)
        assert len(model.requests[-1].tool_results[0]) == 50_000
        model.requests.clear()
        if turn % 250 == 0:
            sizes.append(await journal_bytes(headrace))

    assert summaries
    assert 1.95 < sizes[1] / sizes[0] < 2.05
    assert sizes[1] < 500 * 55_000


async def test_requests_repeat_their_prefix_across_steps_turns_and_a_restart(headrace, model):
    for step in range(15):
        (headrace.workspace / f"{step}.txt").write_text(f"{step}\n{prose(2000)}")
    (headrace.folder / "SOUL.md").write_text("Be brief.")
    model.script = reading("{}.txt", steps=15)
    worker = await headrace.up(HEADRACE_TIMEZONE="Europe/Paris")
    await headrace.http.post("/memory/notes", json={"text": "Likes tea"})

    await headrace.ask("/demo", "Read them all")
    model.script = reading("0.txt")
    await headrace.ask("/demo", "And the first again")
    worker.kill()
    await headrace.up(HEADRACE_TIMEZONE="Europe/Paris", HEADRACE_HOME=str(headrace.folder / "elsewhere"))
    await headrace.ask("/demo", "Once more")

    bodies = [request.raw for request in model.requests]
    shared = [len(os.path.commonprefix(pair)) for pair in pairwise(bodies)]  # noqa: RUF071
    assert len(bodies) == 20
    assert sum(shared[:15]) / sum(map(len, bodies[1:16])) >= 0.85
    # All but the brackets that close the list of messages.
    assert all(len(body) - length <= 3 for body, length in zip(bodies, shared, strict=False))


async def test_huge_results_are_cut_to_fit_and_say_how_to_get_the_rest(headrace, model):
    (headrace.workspace / "big.txt").write_text(prose(60_000))
    (headrace.workspace / "wide.txt").write_text("绿茶" * 30_000)
    with (headrace.workspace / "sparse").open("wb") as sparse:
        sparse.truncate(2**31)
    await headrace.up()

    for name in ("big.txt", "wide.txt"):
        model.script = reading(*[name] * 5)
        assert await headrace.ask("/demo", "Read it five times") == "Done."
        assert [("Continue with" in result) for result in model.requests[-1].tool_results] == [True] * 5

    calls = [Call("bash", {"command": "yes | head -c 200000000"}), Call("read", {"path": "sparse"})]
    model.script = lambda r: summary(r) if is_summary(r) else Reply("Done.", () if r.tool_results else calls)
    assert await headrace.ask("/demo", "More") == "Done."
    assert "binary" in model.requests[-1].tool_results[1]
    assert await journal_bytes(headrace) < 500_000


async def test_a_provider_that_always_overflows_ends_the_turn_and_not_the_session(headrace, model):
    model.script = lambda request: Reply(prose(4000))
    await headrace.up()
    for turn in range(12):
        await headrace.ask("/demo", FACT if turn == 1 else f"Turn {turn}")
    model.requests.clear()
    model.script = lambda request: summary(request) if is_summary(request) else OVERFLOW

    failure = await headrace.send("/demo", "And now?", wait="reply")

    assert (failure["type"], "too large" in failure["text"]) == ("turn.failed", True)
    attempts = [request for request in model.requests if not is_summary(request)]
    assert all(later.tokens < earlier.tokens for earlier, later in pairwise(attempts))
    assert {request.last_user_text for request in attempts} == {"And now?"}
    assert len(model.requests) <= 12
    model.script = lambda request: Reply("Back.")
    assert await headrace.ask("/demo", "Again") == "Back."
    assert FACT.encode() in model.requests[-1].raw


async def test_a_prompt_over_the_window_fails_visibly_and_spares_the_history(headrace, model):
    (headrace.folder / "prompt.md").write_text("Be brief.")
    headrace.configure('[agents.default]\nprompt_file = "prompt.md"\n')
    model.script = lambda request: summary(request) if is_summary(request) else Reply(prose(2000))
    await headrace.up()
    for turn in range(10):
        await headrace.ask("/demo", f"Turn {turn}")
    (headrace.folder / "prompt.md").write_text(prose(150_000))

    for _ in range(2):
        assert "instructions and tools alone" in await headrace.ask("/demo", "And now?")

    assert len(model.rejections) <= 6
    model.rejections.clear()
    assert "context.compacted" not in await headrace.types("/demo")
    (headrace.folder / "prompt.md").write_text("Be brief.")
    assert (await headrace.send("/demo", "Again", wait="reply"))["type"] == "turn.completed"
    assert b"Turn 0" in model.requests[-1].raw


async def test_an_unusable_summary_is_never_committed_and_the_request_survives(headrace, model):
    await headrace.up()
    job = f"Water the plants. {prose(9000)} Then lock the door."
    failures = {
        "reset": Reply("Half", breaks="reset"),
        "empty": Reply(""),
        "cut-off": Reply("Half", cut_off=True),
        "longer": Reply(prose(120_000), piece_chars=10_000),
    }
    for name, failure in failures.items():
        path = f"/{name}"
        model.script = lambda request: Reply(prose(20_000), piece_chars=10_000)
        for turn in range(4):
            await headrace.ask(path, FACT if turn == 1 else f"Turn {turn}")
        model.script = lambda request, failure=failure: failure if is_summary(request) else Reply("Done.")

        await headrace.append(path, "schedule.created", {"task": job, "at": iso_time(now_ms())})

        assert (await headrace.wait_for(path, "turn.completed", 5))[-1]["payload"]["text"] == "Done."
        assert job in model.requests[-1].last_user_text
        assert len(await headrace.events(path, "model.failed")) == 3
        assert "context.compacted" not in await headrace.types(path)
        if name == "longer":
            assert (await headrace.wait_for(path, "spending.recorded", 5))[-1]["payload"]["tokens"] > 90_000
        model.script = lambda request: summary(request) if is_summary(request) else Reply("Done.")
        await headrace.ask(path, "Again")
        assert "context.compacted" in await headrace.types(path)
        assert FACT.encode() in model.requests[-1].raw


async def test_a_summary_inside_a_turn_parts_no_call_from_its_result(headrace, model):
    (headrace.workspace / "big.txt").write_text(prose(20_000))
    steps = iter(range(12))

    def script(request):
        if is_summary(request):
            return summary(request)
        assert any(message["content"] == "Compare them" for message in request.messages)
        step = next(steps, None)
        calls = [Call("read", {"path": "big.txt", "offset": 2 * (step or 0) + n}) for n in (1, 2)]
        return Reply("Done.") if step is None else Reply(calls=calls, reasoning=f"Step {step}")

    model.script = script
    await headrace.up()

    assert await headrace.ask("/demo", "Compare them") == "Done."
    assert len(await headrace.events("/demo", "context.compacted")) >= 2
