"""Notes, long-term memory and distilling, through the tools, the API and the command line."""

import asyncio
import json
import sys

from tests.fakes.model import Fault, Reply
from tests.memory.scripts import calling, is_distillation, merged, obey
from tests.support.deployment import until

SCOPE = "/_scopes/owner"
EAGER = "[heartbeat]\nevery_seconds = 1\ndistil_over_bytes = 0\n"


async def memory(headrace):
    return (await headrace.http.get("/memory")).raise_for_status().json()


async def note(headrace, text):
    return (await headrace.http.post("/memory/notes", json={"text": text})).raise_for_status().json()["id"]


async def edit(headrace, text, version):
    return await headrace.http.put("/memory", json={"text": text, "version": version})


async def test_no_note_overwrites_another_and_any_worker_has_them_all(headrace, model):
    model.script = obey
    first = await headrace.up()
    await asyncio.gather(headrace.ask("/a", "Hello"), headrace.ask("/b", "Hello"))
    assert "session.briefed" not in await headrace.types("/a")

    await headrace.ask("/b", calling("remember", note="The dog is called Rex"))
    assert (await headrace.cli("memory", "add", "Ann lives in Zürich")).returncode == 0
    await asyncio.gather(*(headrace.ask(f"/n/{n}", calling("remember", note=f"Fact {n}.")) for n in range(8)))
    await headrace.ask("/a", calling("remember", note="我喜欢绿茶"))
    await first.stop()
    await headrace.up(HEADRACE_HOME=str(headrace.folder / "another-machine"))

    await headrace.ask("/c", "Hello")
    for fact in ("Rex", "Zürich", "绿茶", *(f"Fact {n}." for n in range(8))):
        assert model.requests[-1].system.count(fact) == 1
    for query, fact in {"dogs": "Rex", "zurich": "Ann", "绿茶": "绿茶", 'Ann" OR (': "Ann"}.items():
        found = await headrace.ask("/c", calling("recall", query=query))
        assert fact in found
        assert len(found.splitlines()) == 1
    assert await headrace.ask("/c", calling("recall", query="giraffe")) == "Nothing in memory matches."
    day = (await memory(headrace))["notes"][0]["time"][:10]
    assert "Rex" in await headrace.ask("/c", calling("recall", query=day))
    assert len(await headrace.events("/c", "session.briefed")) == 1


async def test_a_note_spares_its_own_sessions_prefix_and_the_prompt_stays_bounded(headrace, model):
    model.script = obey
    await headrace.up()

    await headrace.ask("/a", calling("remember", note="Likes oolong"))
    await headrace.ask("/a", "And now?")
    assert len({request.system for request in model.requests}) == 1

    await headrace.ask("/a", "/new")
    await headrace.ask("/a", "Hello")
    assert "Likes oolong" in model.requests[-1].system

    await asyncio.gather(*(note(headrace, f"Filler {n} " + "x" * 1000) for n in range(60)))
    await headrace.ask("/a", "Hello")
    assert len(model.requests[-1].system) < len(model.requests[0].system) + 10_000
    assert "oolong" in await headrace.ask("/b", calling("recall", query="oolong"))


async def test_the_owner_edits_memory_and_a_stale_edit_is_refused(headrace, model):
    model.script = obey
    await headrace.up()
    (headrace.folder / "new.md").write_bytes("\ufeff- Likes tea\r\n- Has a cat\r\n".encode())

    first = json.loads((await headrace.cli("memory", "edit", "new.md", "--json")).stdout)
    assert first["text"] == "- Likes tea\n- Has a cat"
    racers = await asyncio.gather(*(edit(headrace, f"- Edit {n}", first["version"]) for n in range(5)))
    assert sorted(response.status_code for response in racers) == [200, 409, 409, 409, 409]
    stale = await headrace.cli("memory", "edit", "-", "--base", str(first["version"]), stdin="- Stale")
    assert (stale.returncode, stale.stderr.count("\n")) == (1, 1)
    assert "not saved" in stale.stderr

    assert (await headrace.cli("memory", "restore", str(first["version"]))).returncode == 0
    editor = f'{sys.executable} -c \'import sys; open(sys.argv[1], "a").write("- Plays chess")\''
    assert "Saved" in (await headrace.cli("memory", "edit", EDITOR=editor)).stdout
    assert len(json.loads((await headrace.cli("memory", "history", "--json")).stdout)) == 4

    wrong = await note(headrace, "Hates \x1b[2Jtea")
    assert "Hates \ufffd[2Jtea" in (await headrace.cli("memory", "show")).stdout
    await headrace.ask("/a", "Hello")
    assert "Hates" in model.requests[-1].system
    assert (await headrace.cli("memory", "forget", str(wrong))).returncode == 0
    assert "chess" in await headrace.ask("/a", calling("recall", query="chess hates"))
    assert b"Hates" not in model.requests[-1].raw
    assert "- Likes tea\n- Has a cat\n- Plays chess" in model.requests[-1].system

    for response, status in (
        (await headrace.http.delete(f"/memory/notes/{wrong}"), 404),
        (await headrace.http.get("/memory/versions/999"), 404),
        (await headrace.http.get("/memory", params={"scope": "../x"}), 400),
        (await headrace.http.post("/memory/notes", json={"text": " "}), 422),
        (await edit(headrace, "x" * 12_001, 0), 422),
        (await headrace.http.get("/memory", headers={"Authorization": "Bearer wrong"}), 401),
    ):
        assert response.status_code == status


async def test_a_distillation_loses_nothing_to_a_note_an_edit_or_a_killed_worker(headrace, model):
    release = asyncio.Event()

    async def script(request):
        if not is_distillation(request):
            return obey(request)
        await release.wait()
        return merged(request)

    model.script = script
    headrace.configure(EAGER)
    worker = await headrace.up(HEADRACE_SESSION_TIMEOUT_SECONDS="2")
    await note(headrace, "First fact")
    await until(lambda: len(model.requests) == 1)

    await edit(headrace, "- The owner's line", 0)
    await until(lambda: len(model.requests) == 2)
    worker.kill()
    await headrace.up()
    await until(lambda: len(model.requests) == 3)
    await note(headrace, "Second fact")
    release.set()

    first, second = await headrace.wait_for(SCOPE, "memory.distilled", 2)
    assert first["payload"]["text"] == "- The owner's line\n- First fact"
    assert second["payload"]["text"] == "- The owner's line\n- First fact\n- Second fact"
    assert len(model.requests) == 4
    assert [note["is_distilled"] for note in (await memory(headrace))["notes"]] == [True, True]
    await headrace.ask("/a", "Hello")
    assert model.requests[-1].system.count("Second fact") == 1


async def test_failed_distillations_keep_everything_and_then_pause(headrace, model):
    failures = [Fault(500), Reply("Half of it", cut_off=True), Reply("Done!")]
    model.script = lambda request: failures.pop(0) if failures else merged(request)
    headrace.configure(EAGER)
    await headrace.up()
    long_term = "\n".join(f"- Old fact number {n}" for n in range(50))
    await edit(headrace, long_term, 0)
    await note(headrace, "New fact")

    await headrace.wait_for(SCOPE, "memory.distillation_failed", 3)

    kept = await memory(headrace)
    assert (kept["long_term"], kept["is_distilling_paused"]) == (long_term, True)
    assert [note["is_distilled"] for note in kept["notes"]] == [False]
    listed = (await headrace.http.get("/streams", params={"prefix": SCOPE})).json()
    assert listed["sessions"][0]["status"] == "idle"

    await note(headrace, "Newer fact")
    await headrace.wait_for(SCOPE, "memory.distilled")
    assert (await memory(headrace))["long_term"] == f"{long_term}\n- New fact\n- Newer fact"
