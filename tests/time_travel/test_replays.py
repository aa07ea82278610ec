"""Rebuilding recorded requests, and putting them to a model again."""

import asyncio
import json

from tests.fakes.model import Call, Fault, Reply, in_order
from tests.support.journal import Gate


async def test_each_request_is_rebuilt_to_the_byte_after_pruning_compaction_and_a_fork(headrace, model):
    (headrace.workspace / "long.txt").write_text("A line of some length, to fill the window.\n" * 400)

    def script(request):
        if not request.tool_names:
            return Reply("A summary.")
        is_done = len(request.tool_results) >= 3
        return Reply("Read.") if is_done else Reply(calls=[Call("read", {"path": "long.txt"})])

    model.script = script
    headrace.configure('[agents.default]\nprompt = "The first prompt."')
    first = await headrace.up()
    for text in ("One", "Twö", "/compact"):
        await headrace.ask("/demo", text)
    await first.stop()
    headrace.configure('[agents.default]\nprompt = "Another prompt."\nparameters = { temperature = 0.5 }')
    await headrace.up()
    await headrace.ask("/demo", "Three")
    assert {"context.pruned", "context.compacted"} <= set(await headrace.types("/demo"))
    sent = [request.raw for request in model.requests if request.tool_names]
    offsets = [event["offset"] for event in await headrace.events("/demo", "model.answered")]
    forks = [(await headrace.http.post("/forks/demo", params={"to": f"/f{n}"})).json() for n in range(3)]

    for path in ("/demo", *(fork["path"] for fork in forks)):
        rebuilt = [(await headrace.http.get(f"/requests{path}", params={"at": at})).content for at in offsets]
        assert rebuilt == sent
    missing = await headrace.http.get("/requests/demo", params={"at": 1})
    assert (missing.status_code, missing.json()["detail"]) == (404, "/demo has no model.answered at offset 1")


async def record_two_turns(headrace, model):
    write = Call("bash", {"command": "echo x >> count.txt; echo counted"})
    model.script = in_order(Reply(calls=[write]), Reply("Done."), Reply("Bye."))
    await headrace.ask("/demo", "Count")
    await headrace.ask("/demo", "Leave")
    await headrace.wait_for("/demo", "spending.recorded", 2)
    return write


async def test_replay_shows_where_answers_diverge_and_changes_nothing(headrace, model):
    await headrace.up()
    await record_two_turns(headrace, model)
    before = await headrace.events("/demo")
    other = Call("bash", {"command": "rm count.txt"})
    model.script = in_order(Fault(503), Reply(calls=[other]), Reply("Done."), Reply("Farewell \x1b[2J."))
    (headrace.folder / "prompt.md").write_text("\ufeffBe formal.")

    result = await headrace.cli("replay", "/demo", "--model", "openai/gpt-4o-mini", "--prompt", "prompt.md")

    assert result.returncode == 0, result.stderr
    assert "other tool calls, after: Count" in result.stdout
    assert '+ → bash {"command": "rm count.txt"}' in result.stdout
    assert "- Bye.\n     + Farewell \ufffd[2J." in result.stdout
    assert "3 steps, 1 other tool calls, 1 the same, 1 other words." in result.stdout
    replayed = model.requests[-3:]
    assert all(r.body["model"] == "gpt-4o-mini" and r.system.startswith("Be formal.") for r in replayed)
    assert replayed[1].tool_results == model.requests[1].tool_results
    assert (headrace.workspace / "count.txt").read_text() == "x\n"
    assert await headrace.events("/demo") == before

    first_only = await headrace.cli("replay", "/demo", "--max-steps", "1")
    assert "There are more: add --after" in first_only.stdout
    unknown = await headrace.cli("replay", "/demo", "--model", "no such model")
    assert (unknown.returncode, "unknown model" in unknown.stderr) == (1, True)


async def test_a_replay_goes_on_with_the_next_owner_when_the_worker_dies_in_a_call(headrace, model):
    await headrace.run("ingest")
    agent = await headrace.run("agent", HEADRACE_SESSION_TIMEOUT_SECONDS="2")
    write, gate = await record_two_turns(headrace, model), Gate()
    answers = in_order(Reply(calls=[write]), None, Reply("Done."), Reply("Bye."))
    model.script = lambda request: answers(request) or gate(Reply("Never."))

    replaying = asyncio.create_task(headrace.http.post("/replays/demo"))
    await gate.reached.wait()
    agent.kill()
    await headrace.run("agent")

    *steps, last = map(json.loads, (await replaying).text.splitlines())
    recorded = await headrace.events("/demo", "model.answered")
    assert [(step["offset"], step["verdict"]) for step in steps] == [(e["offset"], "same") for e in recorded]
    assert last == {"done": True, "has_more": False}
    assert (headrace.workspace / "count.txt").read_text() == "x\n"
