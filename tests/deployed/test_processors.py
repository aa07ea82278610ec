"""Code as an event, on real processes."""

import asyncio
import json
import shutil

import psutil

from tests.support.deployment import TOKEN, until
from tests.support.processes import is_alive

PING_PONG = """\
type: processor.configured
payload:
  name: pong
  source: |
    async def after_append(event, state, append):
        if event.type == "ping":
            await append("pong", event.payload)
"""

COUNTER = """
consumes = ["ping"]
initial_state = 0
def reduce(state, event):
    return state + 1
async def after_append(event, state, append):
    for _ in range(event.payload.get("work", 0)):
        pass
    await append("pong", {"count": state})
"""


def on_ping(line):
    return f"consumes = ['ping']\nasync def after_append(event, state, append):\n    {line}"


async def deploy(headrace, path, source, name="p", **fields):
    payload = {"name": name, "source": source, **fields}
    return await headrace.append(path, "processor.configured", payload, wait="commit")


async def listed(headrace):
    return (await headrace.http.get("/deployments")).json()["deployments"]


async def counts(headrace, path, how_many):
    return [pong["payload"]["count"] for pong in await headrace.wait_for(path, "pong", how_many)]


async def test_ping_pong_by_one_curl_then_replaced_removed_and_erased(headrace):
    server = await headrace.up()
    await headrace.ask("/demo", "hello")
    assert not psutil.Process(server.pid).children(), "no sandbox runs until something is deployed"

    curl = await asyncio.create_subprocess_exec(
        *("curl", "-sSf", "--noproxy", "*", "-H", f"Authorization: Bearer {TOKEN}"),
        *("-H", "Content-Type: application/yaml", "--data-binary", PING_PONG, f"{headrace.url}/streams/demo"),
    )
    assert await curl.wait() == 0
    ping = await headrace.append("/demo", "ping", {"n": 1}, wait="commit")
    [pong] = await headrace.wait_for("/demo", "pong")
    assert (pong["payload"], pong["cause"], pong["provenance"]) == (
        {"n": 1},
        ping["offset"],
        "processor:pong",
    )
    assert "processor  pong  /demo" in (await headrace.cli("deployments")).stdout

    await deploy(headrace, "/demo", COUNTER, "pong")
    await headrace.append("/demo", "ping", {})
    _, second = await headrace.wait_for("/demo", "pong", 2)
    assert second["payload"] == {"count": 2}, "the earlier ping is folded, and not answered again"

    await deploy(headrace, "/demo", "", "pong", remove=True)
    await deploy(headrace, "/demo", on_ping("await append('seen')"), "witness")
    await headrace.append("/demo", "ping", {})
    await headrace.wait_for("/demo", "seen")
    assert len(await headrace.events("/demo", "pong")) == 2
    assert [item["name"] for item in await listed(headrace)] == ["witness"]

    await headrace.http.delete("/streams/demo")

    async def is_gone():
        return not await listed(headrace)

    await until(is_gone, "the erased session's processor to go")

    bad = {"type": "processor.configured", "payload": {"name": "bad", "source": "\ndef after_append(:"}}
    refused = await headrace.http.post("/streams/bad", json=bad)
    assert refused.status_code == 422
    assert refused.json()["detail"].startswith("source: line 2: SyntaxError")
    good = {"type": "processor.configured", "payload": {"name": "child", "source": COUNTER}}
    as_processor = await headrace.http.post("/streams/bad", json=good, headers={"Headrace-Processor": "p"})
    assert as_processor.status_code == 403
    assert await headrace.types("/bad") == []


async def test_g7_failing_processors_are_paused_and_nothing_else_notices(headrace):
    await headrace.up()
    faults = {
        "loop": ("while True: pass", "TimeoutError"),
        "hog": ("kept = [str(n) * 1_000_000 for n in range(10_000)]", "MemoryError"),
        "error": ("1 / 0", "line 3: ZeroDivisionError"),
        "forger": ("await append('message.received', {'text': 'hi'})", "can't append message.received"),
        "waker": ("await append('agent.triggered', {'text': 'hi'})", "not among its grants"),
    }
    for name, (line, _) in faults.items():
        await deploy(headrace, "/team", on_ping(line), name, subtree=True)
    await deploy(headrace, "/team", COUNTER, "good", subtree=True)
    await headrace.append("/team/a", "ping", {})
    await headrace.append("/teammate", "ping", {})
    assert await headrace.ask("/team/a", "hello") == "You said: hello"

    for path in ("/team/a", "/team"):
        paused = [
            event["payload"] for event in await headrace.wait_for(path, "processor.paused", len(faults))
        ]
        assert all(
            faults[each["name"]][1] in each["reason"] and each["session"] == "/team/a" for each in paused
        )

    async def all_are_paused():
        return {item["name"] for item in await listed(headrace) if item["paused"]} == faults.keys()

    await until(all_are_paused)
    await deploy(headrace, "/team", on_ping("await append('mended')"), "loop", subtree=True)
    await headrace.append("/team/b", "ping", {})
    await headrace.wait_for("/team/b", "mended")
    assert await counts(headrace, "/team/b", 1) == await counts(headrace, "/team/a", 1) == [1]
    assert not await headrace.events("/team/b", "processor.paused")
    assert await headrace.types("/teammate") == ["ping"]

    wake = on_ping("await append('agent.triggered', {'text': 'wake up'})")
    await deploy(headrace, "/granted", wake, grants=["agent.triggered"])
    await deploy(headrace, "/echo", on_ping("await append('ping')"))
    for path in ("/granted", "/echo"):
        await headrace.append(path, "ping", {})
    assert "wake up" in (await headrace.wait_for("/granted", "turn.completed"))[0]["payload"]["text"]
    assert (
        "feeding themselves" in (await headrace.wait_for("/echo", "processor.paused"))[0]["payload"]["reason"]
    )


async def test_g1_each_event_is_handled_once_across_a_kill_and_a_lost_disk(headrace):
    await headrace.run("ingest")
    worker = await headrace.run("agent")
    await deploy(headrace, "/count", COUNTER, subtree=True)
    paths, pings = ["/count/a", "/count/b", "/count/c"], 12
    for _ in range(pings):
        await asyncio.gather(*(headrace.append(path, "ping", {"work": 1_500_000}) for path in paths))
    for path in paths:
        await headrace.wait_for(path, "ping", pings)
    await headrace.wait_for(paths[0], "pong")
    sandboxes = psutil.Process(worker.pid).children()
    worker.kill()
    await until(lambda: not any(map(is_alive, sandboxes)), "the sandboxes to end with their worker")
    shutil.rmtree(headrace.home / "stores")
    await headrace.append(paths[0], "ping", {})

    await headrace.run("agent")
    for path, total in zip(paths, (pings + 1, pings, pings), strict=True):
        assert await counts(headrace, path, total) == list(range(1, total + 1))
    assert json.loads((await headrace.cli("deployments", "--json")).stdout)[0]["paused"] is None

    async def cursor_is_past_the_pings():
        async with headrace.log() as log:
            journal = log.reader.read(log.topics.journal, log.topics.partition_of(paths[0]))
            events = [
                (record.offset, await log.decode(record)) async for batch in journal for record in batch
            ]
        cursor = max(
            (e.payload.processed for _, e in events if e.type == "partition.checkpointed"), default=-1
        )
        return cursor >= max(position for position, event in events if event.type == "ping")

    await until(cursor_is_past_the_pings)
