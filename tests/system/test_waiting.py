"""Sub-agents, schedules, approvals and budgets, each with its worker killed at an awkward moment."""

import json
from datetime import UTC, datetime, timedelta

from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.schedules import ScheduleCreated
from tests.fakes.model import Call, Fault, Reply, in_order
from tests.support.deployment import records, until
from tests.support.journal import Gate, listed

ASK_FOR_BASH = '[tools.policy]\nbash = "ask"'
APPEND_LINE = Call("bash", {"command": "echo x >> count.txt"})


def is_child(request):
    return "Another agent gave you this task" in request.last_user_text


async def replies(headrace):
    """What reached the `replies` topic, without the relay's repeats."""
    async with headrace.log() as log:
        events = [await log.decode(record) for record in await records(log, log.topics.replies)]
    return list({(e.path, e.offset): (e.path, e.payload.text) for e in events}.values())


async def test_children_run_in_parallel_and_their_parent_gets_each_outcome_once_across_a_kill(
    headrace, model
):
    gate = Gate()

    async def script(request):
        if not is_child(request):
            tasks = [
                Call("delegate_task", {"task": task, "fork": task == "slow"})
                for task in ("slow", "quick", "fail")
            ]
            return Reply(" | ".join(request.tool_results)) if request.tool_results else Reply(calls=tasks)
        assert "delegate_task" not in request.tool_names
        task = request.last_user_text.split()[-1]
        assert ("The plan" in request.last_user_text) == (task == "slow")
        return (
            await gate(Reply("slow done"))
            if task == "slow"
            else Fault(400)
            if task == "fail"
            else Reply("quick done")
        )

    model.script = script
    first = await headrace.up()
    await headrace.send("/demo", "The plan", key="k")
    await headrace.wait_for("/demo", "task.finished", 2)
    await gate.reached.wait()

    first.kill()
    gate.open()
    await headrace.up()

    slow, quick, failed = (await headrace.ask("/demo", "The plan", key="k")).split(" | ")
    assert (slow, quick) == ("slow done", "quick done")
    assert failed.startswith("The sub-agent failed")
    assert len(await headrace.events("/demo", "task.finished")) == 3
    assert len(await listed(headrace, "/demo/sub/")) == 3

    await headrace.http.delete("/streams/demo")

    async def children_are_erased():
        return not await listed(headrace, "/demo")

    await until(children_are_erased)


async def test_a_background_child_answers_in_the_chat_of_an_idle_parent_after_a_kill(headrace, model):
    gate = Gate()
    parent = in_order(
        Reply(calls=[Call("delegate_task", {"task": "Dig", "background": True})]), Reply("On it.")
    )
    model.script = lambda request: gate(Reply("Found gold.")) if is_child(request) else parent(request)
    first = await headrace.up()
    assert await headrace.ask("/demo", "Go") == "On it."
    await gate.reached.wait()

    first.kill()
    gate.open()
    await headrace.up()

    await headrace.wait_for("/demo", "reply.requested")
    await headrace.ask("/demo", "And?")
    assert "Found gold." in model.requests[-1].last_user_text
    assert (await replies(headrace))[:2] == [("/demo", "On it."), ("/demo", "Found gold.")]


async def test_a_parent_hears_at_once_that_its_child_was_erased(headrace, model):
    gate = Gate()
    parent = in_order(Reply(calls=[Call("delegate_task", {"task": "Dig"})]), Reply("Gone."))
    model.script = lambda request: gate(Reply("Too late.")) if is_child(request) else parent(request)
    await headrace.up()
    await headrace.send("/demo", "Go", key="k")
    await gate.reached.wait()

    assert (await headrace.http.delete("/streams/demo/sub/1")).is_success

    assert await headrace.ask("/demo", "Go", key="k") == "Gone."
    assert "erased" in model.requests[-1].tool_results[0]
    gate.open()


async def test_background_children_and_their_parent_share_the_turns_budget(headrace, model):
    headrace.configure("[limits]\ntokens_per_turn = 1_000_000")
    dig = Reply(calls=[Call("delegate_task", {"task": "Dig", "background": True})])
    parent = in_order(dig, dig, dig, Reply("On it."))
    model.script = lambda request: Reply("Dug.") if is_child(request) else parent(request)
    await headrace.up()

    assert await headrace.ask("/demo", "Go") == "On it."

    shares = [task["payload"]["max_tokens"] for task in await headrace.events("/demo", "task.delegated")]
    assert len(shares) == 3
    assert sum(shares) < 1_000_000


async def test_a_schedule_that_came_due_in_downtime_fires_once_among_two_workers(headrace, model):
    gate = Gate()

    def script(request):
        if "is due" in request.last_user_text:
            return gate(Reply(request.last_user_text.split()[-1]))
        soon = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
        return (
            Reply("Set.")
            if request.tool_results
            else Reply(calls=[Call("schedule_task", {"task": "Tea", "at": soon})])
        )

    model.script = script
    await headrace.run("ingest")
    first = await headrace.run("agent")
    await headrace.send("/once", "Remind me")
    await gate.reached.wait()
    first.kill()  # just after it fired
    gate.open()
    missed = ScheduleCreated(
        id="yearly", task="Cake", due_at=now_ms() - 3 * 366 * 86_400_000, cron="0 9 1 1 *"
    )
    async with headrace.log() as log:
        await log.publish(
            log.topics.inbox, Event(path="/cron", time=now_ms(), provenance="owner", payload=missed)
        )

    await headrace.run("agent", "agent")

    async def has_answered_the_schedule():
        return "Tea" in [end["payload"]["text"] for end in await headrace.events("/once", "turn.completed")]

    await until(has_answered_the_schedule)
    assert (await headrace.wait_for("/cron", "turn.completed"))[-1]["payload"]["text"] == "Cake"
    assert [len(await headrace.events(path, "schedule.fired")) for path in ("/once", "/cron")] == [1, 1]
    (pending,) = json.loads((await headrace.cli("schedules", "list", "--json")).stdout)
    assert (pending["id"], datetime.fromisoformat(pending["due_at"]) > datetime.now(UTC)) == ("yearly", True)


async def test_the_command_line_makes_and_cancels_a_schedule(headrace):
    await headrace.up()

    made = await headrace.cli(
        "schedules", "add", "/demo", "Stand up", "--cron", "0 9 * * 1-5", "--timezone", "Asia/Tokyo"
    )

    assert "Stand up" in (await headrace.cli("schedules", "list")).stdout
    assert (await headrace.cli("schedules", "cancel", made.stdout.strip())).returncode == 0
    assert (await headrace.cli("schedules", "list")).stdout == ""


async def test_an_approval_outlives_its_worker_and_only_the_right_person_gives_it(headrace, model):
    headrace.configure(ASK_FOR_BASH)
    model.script = in_order(Reply(calls=[APPEND_LINE]), Reply("Ran it."))
    await headrace.run("ingest")
    first = await headrace.run("agent")
    asked = await headrace.send("/demo", "Go", wait="reply")
    (pending,) = (await headrace.http.get("/approvals")).json()["approvals"]
    assert (asked["type"], pending["name"]) == ("approval.requested", "bash")
    assert "echo x >> count.txt" in asked["text"]
    assert "Only the owner" in await headrace.ask(
        "/demo", f"/approve {pending['approval_id']}", sender="telegram:7"
    )
    assert not (headrace.workspace / "count.txt").exists()

    first.kill()
    for _ in range(2):
        await headrace.append(
            "/demo", "approval.decided", {"approval_id": pending["approval_id"], "approved": True}
        )
    await headrace.run("agent")

    await headrace.wait_for("/demo", "turn.completed")
    assert (headrace.workspace / "count.txt").read_text() == "x\n"


async def test_a_childs_approval_is_asked_and_given_in_its_parents_chat(headrace, model):
    headrace.configure(ASK_FOR_BASH)

    def script(request):
        call = APPEND_LINE if is_child(request) else Call("delegate_task", {"task": "Count"})
        return Reply("Done.") if request.tool_results else Reply(calls=[call])

    model.script = script
    await headrace.up()
    await headrace.send("/demo", "Go", key="k")
    (request,) = await headrace.wait_for("/demo", "reply.requested")
    assert "count.txt" in (await headrace.cli("approvals", "list")).stdout

    assert await headrace.ask("/demo", request["payload"]["choices"][0]["command"]) == "Approved."

    assert await headrace.ask("/demo", "Go", key="k") == "Done."
    assert (headrace.workspace / "count.txt").read_text() == "x\n"


async def test_a_question_waits_across_a_kill_for_its_answer(headrace, model):
    model.script = in_order(
        Reply(calls=[Call("ask_user", {"question": "Which colour?"})]), Reply("Blue it is.")
    )
    first = await headrace.up()
    assert await headrace.ask("/demo", "Paint it") == "Which colour?"

    first.kill()
    await headrace.up()

    assert await headrace.ask("/demo", "Blue") == "Blue it is."
    assert len(await headrace.events("/demo", "question.asked")) == 1


async def test_a_daily_budget_is_shared_by_sessions_and_workers_and_outlives_them(headrace, model):
    headrace.configure("[limits]\ntokens_per_day = 100")
    await headrace.run("ingest")
    first = await headrace.run("agent")
    assert await headrace.ask("/ann/0", "Hi", scope="ann") == "You said: Hi"

    first.kill()
    await headrace.run("agent", "agent")
    await headrace.wait_for("/_scopes/ann", "spending.recorded")

    for number in range(1, 6):
        assert "budget is used up" in await headrace.ask(f"/ann/{number}", "Hi", scope="ann")
    assert await headrace.ask("/bob", "Hi", scope="bob") == "You said: Hi"
    assert len(model.requests) == 2


async def test_a_session_that_feeds_itself_stays_paused_across_a_kill_until_someone_writes(headrace, model):
    async def react(event_type, cause):
        body = {"type": event_type, "cause": cause}
        return await headrace.http.post("/streams/loop", json=body, params={"wait": "commit", "timeout": 1})

    first = await headrace.up()
    await headrace.append("/loop", "ping", {}, wait="commit")
    while "session.paused" not in (types := await headrace.types("/loop")):
        assert len(types) < 500
        await react("agent.triggered", len(types))

    first.kill()
    await headrace.up()

    assert (await react("pong", 2)).status_code == 202
    await headrace.ask("/loop", "Stop that")
    assert "pong" not in await headrace.types("/loop")
    await headrace.http.post("/streams/loop", json={"type": "pong", "cause": 2})
    await headrace.wait_for("/loop", "pong")
