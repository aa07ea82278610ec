"""Forks, on real processes."""

import asyncio
import re

from headrace.clock import now_ms
from headrace.events import Custom, Event
from tests.fakes.model import Call, Reply, in_order
from tests.support.deployment import records, until

APPEND_LINE = Call("bash", {"command": "echo x >> count.txt"})


def story(events):
    return [(e["offset"], e["type"], e["time"], e["provenance"], e["cause"], e["payload"]) for e in events]


async def test_a_fork_goes_on_from_any_offset_and_repeats_nothing(headrace, model):
    headrace.configure('[agents.shop]\npaths = ["/shop"]\nprompt = "You run a shop."')
    model.script = lambda request: (
        Reply(" | ".join(request.tool_results))
        if request.tool_results
        else Reply(calls=[APPEND_LINE, Call("read", {"path": "count.txt"})])
    )
    await headrace.up()
    await headrace.append("/shop/1", "schedule.created", {"task": "Later", "cron": "0 0 1 1 *"})
    await headrace.ask("/shop/1", "Count")
    await headrace.wait_for("/shop/1", "spending.recorded")
    original = await headrace.events("/shop/1")
    called = next(event["offset"] for event in original if event["type"] == "model.answered")
    model.script = lambda request: Reply(f"Forked: {request.tool_results}")

    for at in range(1, len(original) + 1):
        response = await headrace.http.post("/forks/shop/1", params={"at": at, "to": f"/try/{at}"})
        assert response.status_code == 201, response.text
        assert (await headrace.ask(f"/try/{at}", "And now?")).startswith("Forked")
        events = await headrace.events(f"/try/{at}")
        assert story(events[:at]) == story(original[:at])
        assert [event["origin"] for event in events[: at + 1]] == ["/shop/1"] * at + [None]
        assert events[at]["type"] == "session.forked"

    assert (headrace.workspace / "count.txt").read_text() == "x\n"
    effect, reading = (e["payload"] for e in await headrace.events(f"/try/{called}", "tool.finished"))
    assert "Not run" in effect["output"]
    assert reading["outcome"] == "ok"
    assert all(request.system.startswith("You run a shop.") for request in model.requests)
    schedules = (await headrace.http.get("/schedules")).json()["schedules"]
    assert [schedule["path"] for schedule in schedules] == ["/shop/1"]
    assert await headrace.events("/shop/1") == original

    async def spending_matches_the_calls_made():
        spent = await headrace.events("/_scopes/owner", "spending.recorded")
        paths = ["/shop/1", *(f"/try/{at}" for at in range(1, len(original) + 1))]
        answers = [e for path in paths for e in await headrace.events(path, "model.answered")]
        usages = [e["payload"]["usage"] for e in answers if not e["origin"]]
        metrics = (await headrace.http.get("/metrics")).text
        counted = re.search(r'headrace_events_total{type="model.answered"} (\S+)', metrics)[1]
        return float(counted) == len(usages) and sum(e["payload"]["tokens"] for e in spent) == sum(
            usage["input_tokens"] + usage["output_tokens"] for usage in usages
        )

    await until(spending_matches_the_calls_made)
    async with headrace.log() as log:
        replies = [await log.decode(record) for record in await records(log, log.topics.replies)]
    assert not any(reply.origin for reply in replies)
    assert [reply.path for reply in replies].count("/shop/1") == 1


async def test_the_children_of_a_fork_have_the_tools_of_its_original(headrace, model):
    headrace.configure('[agents.shop]\npaths = ["/shop"]\ntools = ["ls", "delegate_task"]')
    await headrace.up()
    await headrace.ask("/shop/1", "Hello")
    await headrace.http.post("/forks/shop/1", params={"to": "/elsewhere"})

    def script(request):
        if request.last_user_text.endswith("Go") and not request.tool_results:
            return Reply(calls=[Call("delegate_task", {"task": "Look"})])
        return Reply("Seen.")

    model.script = script
    await headrace.ask("/elsewhere", "Go")

    (child,) = [request for request in model.requests if request.last_user_text.endswith("Look")]
    assert list(child.tool_names) == ["ls"]


async def test_what_can_and_cannot_be_forked(headrace, model):
    model.script = in_order(Reply(calls=[Call("delegate_task", {"task": "Look"})]), Reply("Seen."))
    await headrace.up()
    await headrace.ask("/demo", "Go")

    made = await headrace.cli("fork", "demo/sub/1", "--at", "1")
    child_fork = made.stdout.strip()
    await headrace.wait_for(child_fork, "turn.completed")
    assert len(await headrace.events("/demo", "task.finished")) == 1
    again = (await headrace.http.post(f"/forks{child_fork}")).json()["path"]
    assert await headrace.ask(again, "Still there?") == "Seen."

    for source, query, fault in [
        ("/demo", {"to": "/demo"}, "exists already"),
        ("/demo/sub/1", {"to": child_fork, "at": 1}, "exists already"),
        ("/demo", {"at": 999}, "ends at offset"),
        ("/nothing", {}, "has no events"),
        ("/demo", {"to": "/telegram/42"}, "path of a chat"),
        ("/demo", {"to": "/demo/sub/7"}, "a sub-agent"),
        ("/demo", {"to": "/a/../b"}, "segment"),
        ("/_scopes/owner", {}, "can't be forked"),
    ]:
        response = await headrace.http.post(f"/forks{source}", params=query)
        assert response.is_client_error
        assert fault in response.json()["detail"]

    rivals = await asyncio.gather(
        *(headrace.http.post(f"/forks{source}", params={"to": "/prize"}) for source in ("/demo", again))
    )
    assert sorted(response.status_code for response in rivals) == [201, 409]
    winner = next(response.json() for response in rivals if response.is_success)
    assert (
        story(await headrace.events("/prize"))[: winner["at"]]
        == story(await headrace.events(winner["source"]))[: winner["at"]]
    )


async def test_a_fork_survives_the_death_of_the_worker_and_of_ingest_halfway(headrace, model):
    ingest, agent = await asyncio.gather(
        headrace.run("ingest"), headrace.run("agent", HEADRACE_SESSION_TIMEOUT_SECONDS="2")
    )
    notes = 3000
    async with headrace.log() as log:
        note = Event(path="/long", time=now_ms(), provenance="owner", payload=Custom(type="note", body="1"))
        await asyncio.gather(*(log.publish(log.topics.inbox, note) for _ in range(notes)))
    await headrace.ask("/long", "Hi")
    query = {"at": notes + 1, "to": "/copy"}

    forking = asyncio.create_task(headrace.http.post("/forks/long", params=query))
    async with headrace.follow("/copy") as copied:
        await anext(copied)
        agent.kill()
        ingest.kill()
    await asyncio.gather(forking, return_exceptions=True)
    await headrace.run("ingest", "agent")
    assert "session.forked" not in await headrace.types("/copy")
    assert len(model.requests) == 1

    assert (await headrace.http.post("/forks/long", params=query)).status_code == 201

    await headrace.wait_for("/copy", "turn.completed")
    events = await headrace.events("/copy")
    assert story(events[: notes + 1]) == story((await headrace.events("/long"))[: notes + 1])
    assert [event["type"] for event in events].count("session.forked") == 1
    assert len(model.requests) == 2
