"""Moving sessions between deployments."""

import asyncio
import gzip
import json

import pytest

from headrace.clock import now_ms
from headrace.events import Custom, Event
from tests.fakes.model import Call, Reply, in_order
from tests.support.deployment import Deployment, records
from tests.support.journal import listed
from tests.time_travel.test_forks import story


@pytest.fixture
async def elsewhere(tmp_path, headrace):
    """A second deployment, with topics and a home of its own."""
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    env = {
        name: value for name, value in headrace.env.items() if name not in ("HEADRACE_HOME", "HEADRACE_PORT")
    }
    env["HEADRACE_TOPIC_PREFIX"] += "b"
    async with Deployment(folder, env) as deployment:
        yield deployment


async def test_sessions_move_whole_and_importing_twice_is_harmless(headrace, elsewhere, model):
    policy = '[tools.policy]\nwrite = "ask"'
    headrace.configure(policy)
    elsewhere.configure(policy)
    await asyncio.gather(headrace.up(), elsewhere.up())
    await headrace.send("/demo", "To be erased", wait="reply")
    await headrace.http.delete("/streams/demo")
    await headrace.ask("/demo", "Héllo", key="greeting")
    sent = model.requests[-1].raw
    await headrace.append("/demo", "schedule.created", {"id": "s", "task": "Later", "cron": "0 0 1 1 *"})
    await headrace.append("/demo", "order.paid", {"big": 2**70, "text": "x" * 2_000_000}, wait="commit")
    await headrace.ask("/taken", "There")
    await elsewhere.ask("/taken", "Here")
    model.script = in_order(Reply(calls=[Call("write", {"path": "a", "content": "b"})]), Reply("Written."))
    await headrace.ask("/asking", "Write")
    await headrace.http.put("/memory", json={"text": "Likes tea.", "version": 0})
    for text in ("Has a cat.", "Withdrawn."):
        note = (await headrace.http.post("/memory/notes", json={"text": text})).json()
    await headrace.http.delete(f"/memory/notes/{note['id']}")
    await headrace.http.post("/memory/notes", params={"scope": "telegram/7"}, json={"text": "Is Ann."})
    file = str(headrace.folder / "backup.jsonl.gz")

    assert (await headrace.cli("export", file)).returncode == 0
    first = json.loads((await elsewhere.cli("import", file, "--json")).stdout)
    second = json.loads((await elsewhere.cli("import", file, "--json")).stdout)

    assert (first["sessions"], second["sessions"], second["already_imported"]) == (3, 0, 3)
    assert first["merged"] == 1
    await elsewhere.http.post("/memory/notes", json={"text": "Last."})
    for scope, texts in {"owner": ["Likes tea.", "Has a cat.", "Last."], "telegram/7": ["Is Ann."]}.items():
        memory = (await elsewhere.http.get("/memory", params={"scope": scope})).json()
        assert [note["text"] for note in memory["notes"]] == texts
    assert "/taken" in first["kept_paths"]
    assert (await elsewhere.events("/taken"))[0]["payload"]["text"] == "Here"
    *copies, closing = await elsewhere.events("/demo")
    assert story(copies) == story(await headrace.events("/demo"))
    assert (closing["type"], closing["incarnation"]) == ("session.imported", 1)
    answer = next(event["offset"] for event in copies if event["type"] == "model.answered")
    assert (await elsewhere.http.get("/requests/demo", params={"at": answer})).content == sent
    assert await elsewhere.ask("/demo", "Héllo", key="greeting") == "You said: Héllo"
    assert (await elsewhere.http.get("/schedules")).json() == (await headrace.http.get("/schedules")).json()
    async with elsewhere.log() as log:
        assert {record.key for record in await records(log, log.topics.replies)} == {b"/taken"}

    (approval,) = (await elsewhere.http.get("/approvals")).json()["approvals"]
    await elsewhere.ask("/asking", f"/approve {approval['approval_id']}")
    await elsewhere.wait_for("/asking", "turn.completed")
    assert (elsewhere.workspace / "a").read_text() == "b"

    some = gzip.decompress((await headrace.http.get("/export", params={"path": ["taken", "/dem"]})).content)
    assert [line["session"]["path"] for line in map(json.loads, some.splitlines()) if "session" in line] == [
        "/taken"
    ]
    refused = await headrace.cli("export", file, "/nothing")
    assert "no session at or below /nothing" in refused.stderr
    assert (await elsewhere.cli("import", file)).returncode == 0  # the earlier backup is still whole


async def test_a_damaged_file_imports_nothing_and_a_whole_one_survives_killed_workers(headrace, elsewhere):
    timeout = {"HEADRACE_SESSION_TIMEOUT_SECONDS": "2"}
    await asyncio.gather(headrace.run("ingest"), elsewhere.run("ingest"))
    source, target = await asyncio.gather(headrace.run("agent", **timeout), elsewhere.run("agent", **timeout))
    async with headrace.log() as log:
        note = Event(path="/long", time=now_ms(), provenance="owner", payload=Custom(type="note", body="1"))
        await asyncio.gather(*(log.publish(log.topics.inbox, note) for _ in range(3000)))
    await headrace.ask("/long", "Hi")
    await headrace.wait_for("/_scopes/owner", "spending.recorded")

    async with headrace.http.stream("GET", "/export") as exporting:
        source.kill()
        await headrace.run("agent")
        whole = await exporting.aread()

    refused = await elsewhere.http.post("/import", content=whole[:-5])
    assert refused.status_code == 422
    assert "cut short" in refused.json()["detail"]
    assert await listed(elsewhere) == []

    importing = asyncio.create_task(elsewhere.http.post("/import", content=whole))
    async with elsewhere.follow("/long") as copied:
        await anext(copied)
        target.kill()
    await elsewhere.run("agent")

    assert (await importing).json()["sessions"] == 2
    for path in ("/long", "/_scopes/owner"):
        assert story((await elsewhere.events(path))[:-1]) == story(await headrace.events(path))
    assert await elsewhere.ask("/long", "Again") == "You said: Again"
