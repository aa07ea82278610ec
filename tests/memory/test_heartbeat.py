"""The HEARTBEAT.md check-in. Ticks are a second apart here."""

import asyncio

import pytest

from tests.fakes.model import Fault, Reply
from tests.fakes.telegram import FakeTelegram
from tests.memory.scripts import is_check_in, is_distillation, merged
from tests.support.deployment import until

PATH = "/_heartbeat"


@pytest.fixture
async def telegram(headrace):
    headrace.configure("[heartbeat]\nevery_seconds = 1\ndistil_over_bytes = 0\n")
    async with FakeTelegram() as fake:
        headrace.env |= fake.env | {"HEADRACE_TELEGRAM_OWNER": "1,2"}
        yield fake


async def say(headrace, telegram, chat, text):
    """As an owner. Returns once their scope knows of it."""

    async def reports():
        events = await headrace.events("/_scopes/owner", "spending.recorded")
        return sum(event["provenance"] == f"session:/telegram/{chat}" for event in events)

    async def has_reported():
        return await reports() > before

    before = await reports()
    await telegram.post(headrace.url, telegram.update(chat, text))
    await until(has_reported)


async def ticks_pass(headrace):
    """Each distillation takes a tick, which shows that the heartbeat is running."""
    for _ in range(2):
        done = len(await headrace.events("/_scopes/clock", "memory.distilled"))
        await headrace.http.post("/memory/notes", json={"text": "Tick"}, params={"scope": "clock"})
        await headrace.wait_for("/_scopes/clock", "memory.distilled", done + 1)


def scripted(model, check_in):
    model.script = lambda request: (
        check_in(request)
        if is_check_in(request)
        else merged(request)
        if is_distillation(request)
        else Reply("Hi.")
    )


async def test_a_check_in_is_small_silent_and_reaches_the_owners_latest_chat(headrace, model, telegram):
    answers = ["NO_REPLY", "NO_REPLY", "The backup is late."]
    scripted(model, lambda _: Reply(answers.pop(0) if answers else "NO_REPLY"))
    checklist = headrace.folder / "HEARTBEAT.md"
    checklist.write_bytes("\ufeff# Checklist\r\n\r\n<!-- Add tasks\r\nhere -->\r\n- [ ]\r\n".encode())
    await headrace.up()
    for chat in (1, 2):
        await say(headrace, telegram, chat, "A long history")
    await telegram.post(headrace.url, telegram.update(3, "Not an owner"))
    await telegram.wait_for_texts(3, 1)
    await headrace.ask("/a-script", "Not a chat")

    await ticks_pass(headrace)
    assert not await headrace.events(PATH)

    checklist.write_text("- Check the backup")
    await headrace.wait_for(PATH, "turn.completed", 4)

    assert await telegram.wait_for_texts(2, 2) == ["Hi.", "The backup is late."]
    assert telegram.texts(1) == telegram.texts(3) == ["Hi."]
    check_ins = list(filter(is_check_in, model.requests))
    assert {len(request.messages) for request in check_ins} == {2}
    assert not {"ask_user", "schedule_task"} & set(check_ins[0].tool_names)
    assert "The backup is late." in check_ins[3].last_user_text
    await say(headrace, telegram, 2, "Which backup?")
    asked = next(request for request in model.requests if "Which backup?" in request.last_user_text)
    assert "The backup is late." in asked.last_user_text


async def test_check_ins_pause_after_repeated_failures_until_the_owner_writes(headrace, model, telegram):
    scripted(model, lambda _: Fault(401))
    await headrace.up()
    await say(headrace, telegram, 1, "Hello")
    (headrace.workspace / "heartbeat.md").write_text("Check the backup")

    assert "paused" in (await telegram.wait_for_texts(1, 2))[1]
    await ticks_pass(headrace)
    assert len(list(filter(is_check_in, model.requests))) == 3

    scripted(model, lambda _: Reply("NO_REPLY"))
    await say(headrace, telegram, 1, "I fixed the key")
    await headrace.wait_for(PATH, "turn.completed", 2)
    assert len(telegram.texts(1)) == 3


async def test_g2_a_check_in_fires_once_although_its_worker_is_killed_in_it(headrace, model, telegram):
    release = asyncio.Event()

    async def check_in(_):
        await release.wait()
        return Reply("The backup is late.")

    scripted(model, check_in)
    headrace.configure(f"[heartbeat]\nevery_seconds = {366 * 24 * 3600}\n")
    headrace.env["HEADRACE_SESSION_TIMEOUT_SECONDS"] = "2"
    await headrace.run("ingest", "reply", "agent")
    first = headrace.processes[-1]
    await say(headrace, telegram, 1, "Hello")
    await first.stop()
    (headrace.folder / "HEARTBEAT.md").write_text("Check the backup")

    doomed = await headrace.run("agent")
    await until(lambda: any(map(is_check_in, model.requests)))
    doomed.kill()
    release.set()
    await headrace.run("agent", "agent")

    assert await telegram.wait_for_texts(1, 2) == ["Hi.", "The backup is late."]
    await say(headrace, telegram, 1, "Thanks")
    assert await telegram.wait_for_texts(1, 3) == ["Hi.", "The backup is late.", "Hi."]
    types = await headrace.types(PATH)
    assert (types.count("heartbeat.started"), types.count("heartbeat.reported")) == (1, 1)
    assert "turn.resumed" in types
