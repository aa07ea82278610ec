"""Whatever a session has been through, strict providers accept its next request."""

from itertools import count

from tests.fakes.model import Call, FakeModel, Fault, Reply, in_order
from tests.memory.scripts import is_summary
from tests.support.deployment import until


def thinking(request):
    if is_summary(request):
        return Reply("They listed files.")
    if request.tool_results:
        return Reply("Done. " + "Really. " * 200, reasoning="That will do.")
    return Reply(calls=[Call("ls", {"path": "."})], reasoning=f"About {request.last_user_text}")


def signatures(request):
    return request.raw.count(b'"signature"')


async def test_signed_thinking_survives_a_restart_a_summary_a_failover_and_a_new_key(headrace, model):
    model.script = thinking
    async with (
        FakeModel(thinking, provider="anthropic") as first,
        FakeModel(thinking, provider="anthropic") as second,
    ):
        headrace.env |= first.env | {"HEADRACE_FALLBACK_MODELS": model.name}
        headrace.env["HEADRACE_SESSION_TIMEOUT_SECONDS"] = "2"
        worker = await headrace.up()
        for turn in range(6):
            await headrace.ask("/demo", f"Turn {turn}")
        assert signatures(first.requests[-1]) == 11
        assert "Summarised" in await headrace.ask("/demo", "/compact")

        first.script = lambda request: Fault(401) if request.tool_results else thinking(request)
        assert (await headrace.ask("/demo", "Fail over between a call and its answer")).startswith("Done.")
        assert 0 < signatures(first.requests[-1]) < 11
        first.script = lambda request: Fault(401)
        assert (await headrace.ask("/demo", "Stay there")).startswith("Done.")
        assert signatures(model.requests[-1]) == 0
        assert b'"reasoning_content":"About Stay there"' in model.requests[-1].raw
        first.script = thinking
        await headrace.ask("/demo", "Come back")
        assert b"About Stay there" not in first.requests[-1].raw
        assert not first.rejections

        worker.kill()
        await headrace.up(**second.env, HEADRACE_HOME=str(headrace.folder / "elsewhere"))
        assert (await headrace.ask("/demo", "After a restart")).startswith("Done.")
        # Only the stored signatures could have caused this refusal, and one repair was enough.
        assert second.rejections == ["Invalid `signature` in `thinking` block"]
        assert [signatures(request) for request in second.requests] == [0, 1]


async def test_signed_thinking_is_sent_back_unchanged_by_the_next_worker(headrace):
    slow = Reply(calls=[Call("bash", {"command": "touch started; sleep 30"})], reasoning="Let me wait. ✓")
    async with FakeModel(in_order(slow, Reply("Done.")), provider="anthropic") as claude:
        headrace.env |= claude.env | {"HEADRACE_SESSION_TIMEOUT_SECONDS": "2"}
        worker = await headrace.up()
        await headrace.send("/demo", "Go")
        await until((headrace.workspace / "started").exists)
        worker.kill()
        await headrace.up()

        await headrace.wait_for("/demo", "turn.completed")

        assert claude.wire.sign(slow.reasoning).encode() in claude.requests[-1].raw
        assert "unknown" in claude.requests[-1].tool_results[0]
        assert not claude.rejections


async def test_blank_answers_broken_arguments_and_a_stop_leave_a_valid_history(headrace, model):
    await headrace.up()

    model.script = in_order(Reply(""), Reply(reasoning="Hmm"), Reply(" \n"))
    assert (await headrace.send("/demo", "Hello", wait="reply"))["type"] == "turn.failed"

    broken = [Call("read", text) for text in ('{"path": "a.txt" "n": 1}', "", "[]")]
    model.script = in_order(Reply(" \n", [*broken, Call("bash", {"command": "true"})]), Reply("Done."))
    assert await headrace.ask("/demo", "Again") == "Done."
    assert all(
        word in text
        for word, text in zip(("JSON", "path", "object"), model.requests[-1].tool_results[:3], strict=True)
    )
    answer = (await headrace.events("/demo", "model.answered"))[0]
    assert answer["payload"]["tool_calls"][0]["arguments"] == broken[0].arguments

    calls = [Call("bash", {"command": command}) for command in ("echo quick", "touch started; sleep 30")]
    model.script = in_order(Reply(calls=calls), Reply("Hello."))
    await headrace.send("/demo", "Wait")
    await until((headrace.workspace / "started").exists)
    await headrace.ask("/demo", "/stop")
    assert await headrace.ask("/demo", "hello") == "Hello."
    quick, stopped = (message["content"] for message in model.requests[-1].messages[-3:-1])
    assert ("quick" in quick, "Interrupted" in stopped) == (True, True)


async def test_runaway_loops_end_in_a_real_answer(headrace, model):
    await headrace.up()
    numbers = count()
    loops = {
        "same": (lambda: [Call("ls", {"path": "."})], 8),
        "alternating": (lambda: [Call("ls", {"path": str(next(numbers) % 2)})], 9),
        "batch": (lambda: [Call("ls", {"path": str(n)}) for n in range(30)], 8),
        "endless": (lambda: [Call("ls", {"path": str(next(numbers))})], 21),
    }
    for name, (calls, expected) in loops.items():
        model.requests.clear()
        model.script = lambda r, calls=calls: Reply(calls=calls()) if r.tool_names else Reply("I got stuck.")

        assert await headrace.ask(f"/{name}", "Go") == "I got stuck."
        assert len(model.requests) == expected
