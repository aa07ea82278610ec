"""Messages and commands that arrive while a turn runs."""

import psutil

from tests.fakes.model import Call, Reply, in_order
from tests.support.deployment import until
from tests.support.journal import Gate

WAIT_FOR_GO = Call("bash", {"command": "echo x >> ran; until [ -e go ]; do sleep 0.05; done; echo finished"})


def said(request):
    return [(message["role"], message.get("content")) for message in request.messages[1:]]


async def test_messages_during_a_slow_tool_are_seen_once_in_order_and_get_one_reply(headrace, model):
    model.script = in_order(Reply(calls=[WAIT_FOR_GO]), Reply("All four."))
    await headrace.up()
    await headrace.send("/demo", "A", key="A")
    await until((headrace.workspace / "ran").exists)
    for text in "BCD":
        await headrace.send("/demo", text, key=text, wait="commit")

    (headrace.workspace / "go").touch()

    assert [await headrace.ask("/demo", text, key=text) for text in "ABCD"] == ["All four."] * 4
    assert (headrace.workspace / "ran").read_text() == "x\n"
    assert len(model.requests) == 2
    assert [role for role, _ in said(model.requests[1])] == [
        "user",
        "assistant",
        "tool",
        "user",
        "user",
        "user",
    ]
    assert [text for role, text in said(model.requests[1]) if role == "user"] == list("ABCD")
    assert len(await headrace.events("/demo", "turn.completed")) == 1


async def test_a_burst_that_cancelled_a_call_gets_one_answer_after_a_kill(headrace, model):
    gate = Gate()
    model.script = lambda request: gate(Reply(f"Up to {request.last_user_text}."))
    first = await headrace.up()
    await headrace.send("/demo", "A", key="A")
    await gate.reached.wait()
    await headrace.send("/demo", "B")
    await until(lambda: len(model.requests) == 2)
    await headrace.send("/demo", "C", wait="commit")

    first.kill()
    gate.open()
    await headrace.up()

    assert await headrace.ask("/demo", "A", key="A") == "Up to C."
    assert said(model.requests[-1]) == [("user", text) for text in "ABC"]
    assert len(await headrace.events("/demo", "model.answered")) == 1


async def test_stop_ends_the_turn_its_processes_and_its_children(headrace, model):
    def script(request):
        if "Another agent" in request.last_user_text:
            return Reply(calls=[Call("bash", {"command": "echo x >> ran; sleep 600", "timeout": 600})])
        if request.last_user_text == "Go":
            return Reply(
                calls=[Call("delegate_task", {"task": "Sleep", "background": n == 0}) for n in range(3)]
            )
        return Reply("Hello again.")

    model.script = script
    process = psutil.Process((await headrace.up()).pid)

    def sleepers():
        return [child for child in psutil.process_iter(["name"]) if is_sleeper(child)]

    def is_sleeper(child):
        try:
            return child.info["name"] == "sleep" and process in child.parents()
        except psutil.NoSuchProcess:
            return False

    await headrace.send("/demo", "Go", key="k")
    await until(lambda: len(sleepers()) == 3)

    assert await headrace.ask("/demo", "/stop") == "Stopped."

    await until(lambda: not sleepers())
    assert (await headrace.send("/demo", "Go", key="k", wait="reply"))["type"] == "turn.cancelled"
    for number in (1, 2, 3):
        await headrace.wait_for(f"/demo/sub/{number}", "turn.cancelled")
    assert await headrace.ask("/demo", "Hello") == "Hello again."
    assert {"task.finished", "reply.requested"}.isdisjoint(await headrace.types("/demo"))
