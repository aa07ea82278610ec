"""Delivery across kill -9, a frozen process and a broker restart."""

import asyncio

import pytest

from headrace.events.delivery import ReplyDelayed, ReplyDelivered
from tests.channels.rig import running
from tests.fakes.chat import Refusal
from tests.fakes.model import Call, FakeModel, Reply
from tests.fakes.slack import BOT_USER, FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.support.deployment import Deployment, until
from tests.support.kafka import KafkaBroker

QUICK_TAKEOVER = {"HEADRACE_SESSION_TIMEOUT_SECONDS": "2"}
OWNERS = {"HEADRACE_TELEGRAM_OWNER": "1", "HEADRACE_SLACK_OWNER": "U1"}


@pytest.fixture
async def telegram():
    async with FakeTelegram(polled=True) as fake:
        yield fake


@pytest.fixture
def env(cluster_env, telegram):
    return cluster_env | telegram.env | QUICK_TAKEOVER


async def test_g6_a_restart_during_a_long_wait_keeps_the_wait_and_resends_nothing(tmp_path, env, telegram):
    async with Deployment(tmp_path, env) as headrace, running(env) as rig:
        sender = await headrace.run("reply")
        others = rig.neighbours(1, 5)
        telegram.fail("sendMessage", 1, None, Refusal("Too Many Requests", 429, 8))
        await rig.reply("/telegram/1", "a" * 4000 + "\n\n" + "b" * 4000)
        await rig.wait_for_inbox("/telegram/1", 1, ReplyDelayed)
        for count in (1, 2):
            for chat in others:
                await rig.reply(f"/telegram/{chat}", f"number {count}")
            for chat in others:
                await rig.wait_for_inbox(f"/telegram/{chat}", count, ReplyDelivered)
            sender.kill()
            sender = await headrace.run("reply")
        for chat in (1, *others):
            await rig.reply(f"/telegram/{chat}", "last")

        assert [text[0] for text in await telegram.wait_for_texts(1, 3)] == ["a", "b", "l"]
        for chat in others:
            assert await telegram.wait_for_texts(chat, 3) == ["number 1", "number 2", "last"]
        assert not telegram.early_calls


async def test_g6_a_repeat_from_the_relay_is_dropped_after_a_handover_too(env, telegram):
    async with running(env, "reply") as rig:
        position = await rig.reply("/telegram/1", "once")
        await rig.wait_for_inbox("/telegram/1")
    async with running(env, "reply") as rig:
        await rig.reply("/telegram/1", "once", position=position)
        await rig.reply("/telegram/1", "last")

        assert await telegram.wait_for_texts(1, 2) == ["once", "last"]


async def test_g6_a_frozen_sender_that_wakes_does_not_send_what_its_successor_did(tmp_path, env, telegram):
    async with Deployment(tmp_path, env) as headrace, running(env) as rig:
        frozen = await headrace.run("reply")
        telegram.fail("sendMessage", 1, Refusal("Too Many Requests", 429, 2))
        await rig.reply("/telegram/1", "once")
        await rig.wait_for_inbox("/telegram/1", 1, ReplyDelayed)
        frozen.freeze()
        async with running(env, "reply"):
            await rig.wait_for_inbox("/telegram/1", 1, ReplyDelivered)
            frozen.thaw()
        await rig.reply("/telegram/1", "last")

        assert await telegram.wait_for_texts(1, 2) == ["once", "last"]


async def test_g1_updates_replayed_after_a_kill_get_one_reply_each(tmp_path, env, telegram):
    async def never(request):
        await asyncio.Event().wait()

    async with (
        FakeModel(lambda request: Reply("first")) as model,
        Deployment(tmp_path, env | model.env) as headrace,
    ):
        process = await headrace.up()
        answered, interrupted = telegram.update(1, "one"), telegram.update(1, "two")
        telegram.offer(answered)
        await headrace.wait_for("/telegram/1", "reply.delivered")
        model.script = never
        telegram.offer(interrupted)
        await telegram.until(lambda: not telegram.unconfirmed)
        process.kill()

        model.script = lambda request: Reply("second")
        telegram.offer(answered, interrupted)
        await headrace.up()
        await telegram.wait_for_texts(1, 2)
        telegram.offer(telegram.update(1, "/help"))
        await headrace.wait_for("/telegram/1", "command.answered")

        assert telegram.texts(1)[:2] == ["first", "second"]
        assert len(await headrace.events("/telegram/1", "message.received")) == 2
        assert len(await headrace.events("/telegram/1", "turn.completed")) == 2


async def test_g3_a_button_pressed_after_a_kill_runs_the_call_once(tmp_path, env, telegram):
    """By polling and by Socket Mode, in a forum topic and in a thread."""
    call = Call("bash", {"command": "echo x >> count.txt"})
    async with (
        FakeSlack(socket_mode=True) as slack,
        FakeModel(lambda request: Reply("Ran it.") if request.tool_results else Reply(calls=[call])) as model,
        Deployment(tmp_path, env | slack.env | model.env | OWNERS) as headrace,
    ):
        headrace.configure('[tools.policy]\nbash = "ask"')
        process = await headrace.up()
        telegram.offer(
            telegram.update(-5, "@headrace_bot go", user=2, is_topic_message=True, message_thread_id=7)
        )
        await slack.push(slack.event("C1", f"<@{BOT_USER}> go", ts="100.1", user="U2"))
        in_topic, in_thread = await telegram.wait_for_buttons(-5), await slack.wait_for_buttons("C1/100.1")
        for path in ("/telegram/-5/7", "/slack/T1/C1/100.1"):
            await headrace.wait_for(path, "reply.delivered")
        process.kill()

        telegram.offer(*[telegram.press(in_topic, in_topic.buttons["Approve"], user=1)] * 2)
        await until(lambda: not slack.sockets)
        await headrace.up()
        press = slack.press(in_thread, in_thread.buttons["Approve"], user="U1")
        envelopes = {await slack.push(press) for _ in range(2)}

        assert (await telegram.wait_for_texts(-5, 3))[1:] == ["Approved.", "Ran it."]
        assert (await slack.wait_for_texts("C1/100.1", 3))[1:] == ["Approved.", "Ran it."]
        await slack.until(lambda: envelopes <= slack.acknowledged)
        assert [file.read_text() for file in headrace.home.rglob("count.txt")] == ["x\n"] * 2
        assert not (in_topic.buttons or in_thread.buttons or telegram.open_queries)
        audit = await headrace.cli("audit")
        assert audit.returncode == 0, audit.stdout + audit.stderr


async def test_g6_delivery_carries_on_after_the_broker_is_killed(tmp_path, telegram):
    with KafkaBroker(tmp_path / "kafka") as broker:
        env = broker.env | telegram.env | QUICK_TAKEOVER | {"HEADRACE_PARTITIONS": "1"}
        async with running(env, "reply") as rig:
            await rig.reply("/telegram/1", "before")
            await rig.wait_for_inbox("/telegram/1")
            await asyncio.to_thread(broker.kill)
            await asyncio.to_thread(broker.start)
            await rig.reply("/telegram/1", "after")

            assert await telegram.wait_for_texts(1, 2) == ["before", "after"]
