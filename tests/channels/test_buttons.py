"""From a reply's choices to buttons, and from a press back to the inbox."""

import pytest

from headrace.events.delivery import Choice, File, ReplyDelivered
from headrace.events.inputs import CommandReceived
from tests.fakes.chat import Refusal

pytestmark = pytest.mark.asyncio(loop_scope="module")

CHOICES = (Choice(label="Approve", command="/approve 1f"), Choice(label="Deny", command="/deny 1f"))


async def offered(rig, fake, path, chat, text="May I?", **fields):
    await rig.reply(path, text, choices=CHOICES, **fields)
    return await fake.wait_for_buttons(chat)


async def assert_one_command_under_redelivery(rig, fake, path, press, sender):
    assert [await fake.post(rig.url, press) for _ in range(2)] == [200, 200]
    first, again = await rig.wait_for_inbox(path, 2, CommandReceived)
    assert (first.payload.name, first.payload.argument, first.payload.sender) == ("deny", "1f", sender)
    assert first.idempotency_key == again.idempotency_key


@pytest.mark.parametrize(
    ("place", "fields"),
    [("{}", {}), ("-{}/7", {}), ("-{}", {"message_thread_id": 55})],
    ids=["private", "topic", "reply chain"],
)
async def test_g1_a_telegram_press_is_a_command_in_the_session_that_asked(rig, telegram, chat, place, fields):
    path = f"/telegram/{place.format(chat)}"
    message = await offered(rig, telegram, path, path.split("/")[2])
    press = telegram.press(message, message.buttons["Deny"], user=chat, **fields)

    await assert_one_command_under_redelivery(rig, telegram, path, press, f"telegram:{chat}")
    assert telegram.toasts[press["callback_query"]["id"]] == ""


@pytest.mark.parametrize("place", ["D{}", "D{}/100.1", "C{}/100.1"])
async def test_g1_a_slack_press_is_a_command_in_the_session_that_asked(rig, slack, chat, place):
    path = f"/slack/T1/{place.format(chat)}"
    message = await offered(rig, slack, path, place.format(chat))
    has_replies = {} if "/" in place else {"thread_ts": message.message_id}
    press = slack.press(message, message.buttons["Deny"], user="U7", **has_replies)

    await assert_one_command_under_redelivery(rig, slack, path, press, "slack:U7")


async def test_a_press_that_is_no_command_or_has_no_known_place_is_only_acknowledged(rig, telegram, chat):
    path = f"/telegram/{-chat}"
    message = await offered(rig, telegram, path, -chat)
    forum = {"id": -chat, "type": "supergroup", "is_forum": True}
    for press in (telegram.press(message, "hello"), telegram.press(message, "/stop", date=0, chat=forum)):
        assert await telegram.post(rig.url, press) == 200
        assert "no longer works" in telegram.toasts[press["callback_query"]["id"]]

    assert not any(isinstance(payload, CommandReceived) for payload in await rig.stored(path))


@pytest.mark.parametrize("platform", ["telegram", "slack"])
async def test_buttons_come_last_and_leave_without_changing_the_text(rig, telegram, slack, chat, platform):
    fake, name, path = {
        "telegram": (telegram, chat, f"/telegram/{chat}"),
        "slack": (slack, f"C{chat}/1.1", f"/slack/T1/C{chat}/1.1"),
    }[platform]
    file = File(name="a.txt", media_type="text/plain", data=b"a")
    message = await offered(rig, fake, path, name, "```\n" + "@here a < b\n" * 600 + "```", files=(file,))
    *earlier, last = fake.sent(name)
    assert last is message
    assert "".join(fake.texts(name)).count("@here a < b") == 600
    assert not any(call.buttons for call in earlier)

    text, receipts = message.text, await rig.wait_for_inbox(path, len(earlier) + 1, ReplyDelivered)
    await rig.reply(path, withdraws=receipts[-1].payload.offer)
    await fake.until(lambda: not message.buttons)
    assert message.text == text


async def test_buttons_that_cannot_be_removed_hold_nothing_up(rig, telegram, chat):
    path = f"/telegram/{chat}"
    await offered(rig, telegram, path, chat)
    [receipt] = await rig.wait_for_inbox(path)
    telegram.fail("editMessageReplyMarkup", chat, Refusal("Bad Request: message to edit not found"))
    await rig.reply(path, withdraws=receipt.payload.offer)
    await rig.reply(path, "next")

    assert await telegram.wait_for_texts(chat, 2) == ["May I?", "next"]
