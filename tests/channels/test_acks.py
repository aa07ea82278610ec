"""Typing, reactions and drafts."""

import asyncio

import pytest

from tests.channels.rig import running
from tests.fakes.chat import Refusal

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def typing_in(rig, telegram, chat):
    """How often the chat was shown typing, once every signal sent so far has been handled."""
    [neighbour] = rig.neighbours(chat, 1)
    count = len(telegram.calls_of("sendChatAction", neighbour))
    await rig.signal(f"/telegram/{neighbour}")
    await telegram.wait_for_calls("sendChatAction", neighbour, count + 1)
    return actions_in(telegram, chat).count("typing")


def actions_in(telegram, chat):
    return [call.arguments["action"] for call in telegram.calls_of("sendChatAction", chat)]


async def test_typing_starts_without_any_agent(rig, telegram, chat):
    await telegram.post(
        rig.url, telegram.update(-chat, "@headrace_bot hi", is_topic_message=True, message_thread_id=7)
    )

    [call] = await telegram.wait_for_calls("sendChatAction", -chat)
    assert call.arguments == {"chat_id": -chat, "message_thread_id": 7, "action": "typing"}


async def test_slack_gets_one_reaction_for_a_message(rig, slack, chat):
    event = slack.event(f"D{chat}", "Hello")
    await slack.post(rig.url, event)
    await slack.wait_for_calls("reactions.add", f"D{chat}")
    for again in (event, later := slack.event(f"D{chat}", "More")):
        await slack.post(rig.url, again)

    calls = await slack.wait_for_calls("reactions.add", f"D{chat}", 2)
    assert [(call.arguments["name"], call.arguments["timestamp"]) for call in calls] == [
        ("eyes", sent["event"]["ts"]) for sent in (event, later)
    ]


async def test_typing_is_refreshed_and_a_failed_call_is_not_retried(rig, telegram, chat):
    telegram.fail("sendChatAction", chat, Refusal("Internal Server Error", 500))
    for count in (1, 2, 3):
        await rig.signal(f"/telegram/{chat}", is_first=count == 1)
        await telegram.wait_for_calls("sendChatAction", chat, count)
    await rig.signal(f"/telegram/{chat}", has_ended=True)

    assert await typing_in(rig, telegram, chat) == 3


async def test_stale_signals_and_those_from_before_the_reply_are_dropped(rig, telegram, chat):
    await rig.signal(f"/telegram/{chat}", age_ms=60_000)
    await rig.reply(f"/telegram/{chat}", "Done")
    await rig.wait_for_inbox(f"/telegram/{chat}")
    await rig.signal(f"/telegram/{chat}", is_first=True, age_ms=3000)

    assert await typing_in(rig, telegram, chat) == 0


async def test_a_signal_that_waits_behind_a_slow_call_ends_with_its_turn(rig, telegram, chat):
    telegram.fail("sendChatAction", chat, hold := asyncio.Event())
    await rig.signal(f"/telegram/{chat}", is_first=True)
    await telegram.wait_for_calls("sendChatAction", chat)
    await rig.signal(f"/telegram/{chat}")
    await rig.signal(f"/telegram/{chat}", has_ended=True)
    await typing_in(rig, telegram, chat)
    hold.set()

    assert await typing_in(rig, telegram, chat) == 1


async def test_typing_that_a_quick_reply_overtakes_is_cancelled(rig, telegram, chat):
    telegram.fail("sendChatAction", chat, hold := asyncio.Event())
    await rig.signal(f"/telegram/{chat}", is_first=True)
    await telegram.wait_for_calls("sendChatAction", chat)
    await rig.reply(f"/telegram/{chat}", "Done")
    await telegram.wait_for_texts(chat)
    hold.set()

    await telegram.wait_for_calls("sendChatAction", chat, 2)
    assert actions_in(telegram, chat) == ["typing", "cancel"]


async def test_a_slack_thread_has_a_status_until_even_a_silent_turn_ends(rig, slack, chat):
    thread, method = f"C{chat}/100.1", "assistant.threads.setStatus"
    for path in (f"D{chat}", thread, thread):
        await rig.signal(f"/slack/T1/{path}")
    await slack.until(lambda: slack.statuses.get(thread))
    await rig.reply(f"/slack/T1/{thread}", "Halfway")
    await slack.wait_for_texts(thread)
    while not slack.statuses.get(thread):  # as the agent does, all through a turn
        await rig.signal(f"/slack/T1/{thread}")
    await rig.signal(f"/slack/T1/{thread}", has_ended=True)

    await slack.until(lambda: not slack.statuses[thread])
    assert sum(bool(call.arguments["status"]) for call in slack.calls_of(method, thread)) == 2
    assert not slack.rejections


async def test_a_429_quiets_only_its_chat(rig, telegram, chat):
    telegram.fail("sendChatAction", chat, Refusal("Too Many Requests", 429, 60))
    await rig.signal(f"/telegram/{chat}")
    await typing_in(rig, telegram, chat)
    await rig.signal(f"/telegram/{chat}")

    assert await typing_in(rig, telegram, chat) == 1


async def test_drafts_are_throttled_and_groups_get_typing_instead(rig, telegram, chat, monkeypatch):
    monkeypatch.setattr("headrace_acks.signals.MIN_DRAFT_INTERVAL_SECONDS", 3600)
    await rig.signal(f"/telegram/{chat}", draft="😀" * 5000)
    await telegram.wait_for_calls("sendMessageDraft", chat)
    for path in (f"/telegram/{chat}", f"/telegram/{-chat}"):
        await rig.signal(path, draft="more")

    assert await typing_in(rig, telegram, chat) == 0
    assert await telegram.wait_for_calls("sendChatAction", -chat)
    assert [call.is_accepted for call in telegram.calls_of("sendMessageDraft", chat)] == [True]


async def test_a_redelivery_after_a_restart_shows_no_typing(cluster_env, telegram, chat):
    update = telegram.update(chat, "Hello")
    for _ in range(2):
        async with running(cluster_env | telegram.env, "ingest", "acks") as rig:
            await telegram.post(rig.url, update)
            assert await typing_in(rig, telegram, chat) == 1
