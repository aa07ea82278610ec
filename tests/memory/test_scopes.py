"""Which scope a session gets when nobody names one, and what a change of scope leaves behind."""

from datetime import UTC, datetime

from tests.memory.scripts import calling, obey
from tests.processors.support import issue

PRIVATE = "The safe opens with 1234."


def now():
    return datetime.now(UTC).isoformat()


async def test_g10_a_chat_where_nobody_has_spoken_is_not_the_owners(headrace, model):
    model.script = obey
    await headrace.up()
    await headrace.http.post("/memory/notes", json={"text": PRIVATE})
    await headrace.http.post("/memory/notes?scope=telegram/-9", json={"text": "They meet on Mondays."})
    await headrace.ask("/telegram/-9", "Hello", scope="telegram/-9")
    await headrace.http.delete("/streams/telegram/-9")

    await headrace.append("/telegram/-9", "schedule.created", {"task": calling("recall"), "at": now()})
    (ending,) = await headrace.wait_for("/telegram/-9", "turn.completed")
    await headrace.ask("/slack/T1/C9/1700.1", calling("recall"))

    assert "Mondays" in ending["payload"]["text"]
    assert "Mondays" in model.requests[1].system
    assert not any(PRIVATE.encode() in request.raw for request in model.requests)
    await headrace.ask("/telegram/1", "Hello", scope="owner")
    assert PRIVATE in await headrace.ask("/telegram/1", calling("recall"))


async def test_g10_a_token_gets_one_scope_and_no_way_into_the_owners(headrace, model):
    model.script = obey
    await headrace.up()
    await headrace.http.post("/memory/notes", json={"text": PRIVATE})
    token = await issue(headrace, "bot", ["/team"], read=["*"], append=["agent.triggered"])
    bearer = {"Authorization": f"Bearer {token}"}

    async def trigger(path, text, name="bot"):
        body = {"type": "agent.triggered", "payload": {"text": text}}
        headers = bearer | {"Headrace-Processor": name}
        return (await headrace.http.post(f"/streams{path}?wait=reply", json=body, headers=headers)).json()

    answer = await trigger("/team/a/sub/1", calling("schedule_task", task=calling("recall"), at=now()))
    assert "Scheduled" not in answer["text"]

    # A scope of its own for each name would be a daily budget for each name.
    await trigger("/team/b", "Go", name="alias")
    (spent,) = await headrace.wait_for("/team/b", "spending.recorded")
    assert spent["payload"]["to"] == "/_scopes/processors/bot"


async def test_g10_a_token_reads_the_memory_in_a_briefing_only_if_that_is_named(headrace):
    await headrace.up()
    await headrace.http.post("/memory/notes", json={"text": PRIVATE})
    await headrace.ask("/team/a", "Hello")

    for name, pattern in (("wild", "*"), ("named", "session.briefed")):
        token = await issue(headrace, name, ["/team"], read=[pattern])
        page = await headrace.http.get("/streams/team/a", headers={"Authorization": f"Bearer {token}"})
        assert (PRIVATE in page.text) == (name == "named")


async def test_g10_introspection_leaves_out_another_scopes_briefing(headrace, model):
    model.script = obey
    await headrace.up()
    await headrace.http.post("/memory/notes", json={"text": PRIVATE})
    await headrace.ask("/a", "Hello")

    history = await headrace.ask("/a", calling("introspect", what="history"), scope="webhooks/alerts")

    assert "session.briefed" in history
    assert PRIVATE not in history


async def test_a_fork_has_no_memory_if_its_original_has_none(headrace, model):
    headrace.configure('[agents.shop]\npaths = ["/shop"]\nmemory = false\nfolder = "shop"')
    (skill := headrace.folder / "shop/skills/refunds").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: refunds\ndescription: Refunds.\n---\nAsk for the receipt.")
    model.script = obey
    await headrace.up()
    await headrace.http.post("/memory/notes", json={"text": PRIVATE})
    await headrace.ask("/shop/1", "Hello")
    await headrace.http.post("/forks/shop/1?to=/try")

    answer = await headrace.ask("/try", calling("read_skill", name="refunds"))

    assert not any(PRIVATE in request.system for request in model.requests)
    assert "Ask for the receipt." in answer
