"""The reply service, against the strict fakes."""

import asyncio
import os

import pytest

from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.delivery import File, ReplyDelayed, ReplyDelivered, ReplyFailed, ReplyRequested
from headrace.kafka import share
from headrace.kafka.records import Record
from headrace_reply import outbox
from tests.channels.rig import running
from tests.fakes.chat import Refusal

pytestmark = pytest.mark.asyncio(loop_scope="module")

THREE_PARTS = "\n\n".join(letter * 3000 for letter in "abc")


async def letters(rig, telegram, path):
    async with telegram.client.get(f"{rig.url}/dead-letters") as answer:
        return [letter for letter in (await answer.json())["letters"] if letter["path"] == path]


async def redrive(rig, telegram, letter_id):
    async with telegram.client.post(f"{rig.url}/dead-letters/{letter_id}/redrive") as answer:
        return answer.status


async def test_a_delivery_is_receipted_to_its_session(rig, telegram, chat):
    position = await rig.reply(f"/telegram/{chat}", "Hello **you**")

    [receipt] = await rig.wait_for_inbox(f"/telegram/{chat}")
    assert [call.arguments["text"] for call in telegram.sent(chat)] == ["Hello <b>you</b>"]
    assert (receipt.type, receipt.provenance, receipt.cause, receipt.incarnation) == (
        "reply.delivered",
        "service:reply",
        7,
        3,
    )
    assert receipt.payload.position == position


async def test_g6_replies_keep_their_order_and_resume_at_the_part_that_failed(rig, telegram, chat):
    telegram.fail("sendMessage", chat, None, Refusal("Bad Gateway", 502), None, Refusal("Slow down", 429, 1))
    await rig.reply(f"/telegram/{chat}", THREE_PARTS)
    await rig.reply(f"/telegram/{chat}", "next")

    assert [text[0] for text in await telegram.wait_for_texts(chat, 4)] == ["a", "b", "c", "n"]
    assert not telegram.early_calls


async def test_g6_what_the_relay_publishes_again_is_sent_once(rig, telegram, chat):
    path = f"/telegram/{chat}"
    positions = [await rig.reply(path, text) for text in ("one", "two")]
    for position in positions:
        await rig.reply(path, "again", position=position)
    await rig.reply(path, "three")

    assert await telegram.wait_for_texts(chat, 3) == ["one", "two", "three"]


async def test_g7_a_stuck_chat_with_a_long_queue_delays_no_other(rig, telegram, chat, monkeypatch):
    monkeypatch.setattr(share, "MAX_RECORDS_IN_HAND", 10)
    monkeypatch.setattr(outbox, "MAX_REPLIES_IN_MEMORY_PER_CHAT", 3)
    [neighbour], hold = rig.neighbours(chat, 1), asyncio.Event()
    telegram.fail("sendMessage", chat, hold)
    for number in range(25):
        await rig.reply(f"/telegram/{chat}", f"reply {number}")
    await rig.reply(f"/telegram/{neighbour}", "not held up")

    assert await telegram.wait_for_texts(neighbour) == ["not held up"]
    assert not telegram.sent(chat)
    hold.set()
    assert await telegram.wait_for_texts(chat, 25) == [f"reply {number}" for number in range(25)]


async def test_markup_that_is_refused_goes_once_as_readable_text(rig, telegram, chat):
    telegram.fail("sendMessage", chat, Refusal("Bad Request: can't parse entities: Unmatched end tag"))
    await rig.reply(f"/telegram/{chat}", "**x < y** and [doc](https://example.test/a)")

    assert await telegram.wait_for_texts(chat) == ["x < y and doc (https://example.test/a)"]
    assert "parse_mode" not in telegram.sent(chat)[0].arguments


async def test_a_reply_to_a_deleted_message_goes_without_the_reference(rig, telegram, chat):
    telegram.fail("sendMessage", -chat, Refusal("Bad Request: message to be replied not found"))
    await rig.reply(f"/telegram/{-chat}/9", "answer", reply_to="55")

    await telegram.wait_for_texts(-chat)
    first, second = (call.arguments for call in telegram.calls_of("sendMessage", -chat))
    assert first["reply_parameters"] == {"message_id": 55, "allow_sending_without_reply": True}
    assert "reply_parameters" not in second
    assert second["message_thread_id"] == 9


async def test_a_reply_follows_a_group_that_became_a_supergroup(rig, telegram, chat):
    moved = Refusal("Bad Request: group chat was upgraded", parameters={"migrate_to_chat_id": -chat - 1})
    telegram.fail("sendMessage", -chat, moved)
    await rig.reply(f"/telegram/{-chat}", "answer")

    assert await telegram.wait_for_texts(-chat - 1) == ["answer"]


@pytest.mark.parametrize(("fault", "copies"), [("drop before", 1), ("drop after", 2)])
async def test_g6_a_broken_connection_is_recorded_as_unknown_and_retried(rig, telegram, chat, fault, copies):
    telegram.fail("sendMessage", chat, fault)
    await rig.reply(f"/telegram/{chat}", "answer")

    delayed, delivered = await rig.wait_for_inbox(f"/telegram/{chat}", 2)
    assert delayed.payload.outcome_unknown
    assert telegram.token not in delayed.payload.reason
    assert isinstance(delivered.payload, ReplyDelivered)
    assert telegram.texts(chat) == ["answer"] * copies


async def test_unknown_outcomes_are_retried_only_so_often(rig, telegram, chat):
    telegram.fail("sendMessage", chat, *["drop before"] * 3)
    await rig.reply(f"/telegram/{chat}", "answer")

    [notice] = await telegram.wait_for_texts(chat)
    assert "may or may not have arrived" in notice
    assert [type(receipt) for receipt in await rig.stored(f"/telegram/{chat}")] == [ReplyDelayed] * 2 + [
        ReplyFailed
    ]


async def test_g5_a_refused_reply_is_journalled_told_and_blocks_nothing(rig, telegram, chat):
    telegram.fail("sendMessage", chat, Refusal(f"Bad Request: no to {telegram.token}"))
    await rig.reply(f"/telegram/{chat}", "refused")
    await rig.reply(f"/telegram/{chat}", "later")

    notice, later = await telegram.wait_for_texts(chat, 2)
    assert notice == "My reply could not be delivered: Telegram answered 400: Bad Request: no to [redacted]."
    assert later == "later"
    assert await rig.wait_for_inbox(f"/telegram/{chat}", 1, ReplyFailed)


async def test_a_dead_letter_can_be_listed_and_redriven_once(rig, telegram, chat):
    path = f"/telegram/{chat}"
    telegram.fail("sendMessage", chat, Refusal("Forbidden: bot was blocked by the user", 403))
    await rig.reply(path, "for later")
    await rig.wait_for_inbox(path, 1, ReplyFailed)

    [letter] = await letters(rig, telegram, path)
    assert "blocked" in letter["reason"]
    assert len(telegram.calls_of("sendMessage", chat)) == 1
    assert [await redrive(rig, telegram, letter["id"]) for _ in range(2)] == [202, 202]
    first, second = await rig.wait_for_inbox(path, 2, ReplyRequested)
    assert first.payload.text == "for later"
    assert first.idempotency_key == second.idempotency_key
    assert await letters(rig, telegram, path) == []
    assert [await redrive(rig, telegram, bad) for bad in ("0-99999", "99-0", "x")] == [404, 404, 422]


async def test_a_redriven_reply_goes_on_from_the_part_that_failed(rig, telegram, chat):
    path, blocked = f"/telegram/{chat}", Refusal("Forbidden: bot was blocked by the user", 403)
    telegram.fail("sendMessage", chat, None, blocked, None, blocked)
    reply = ReplyRequested(text=THREE_PARTS)
    for count in (1, 2):
        await rig.reply(path, **dict(reply))
        await rig.wait_for_inbox(path, count, ReplyFailed)
        await redrive(rig, telegram, (await letters(rig, telegram, path))[0]["id"])
        reply = (await rig.wait_for_inbox(path, count, ReplyRequested))[-1].payload
    await rig.reply(path, **dict(reply))

    assert [text[0] for text in await telegram.wait_for_texts(chat, 3)] == ["a", "b", "c"]


async def test_records_that_are_no_replies_become_dead_letters_and_block_nothing(rig, telegram, chat):
    path, topics = f"/telegram/{chat}", rig.log.topics
    rig.log.shared_lane(topics.replies, topics.partition_of(path)).add(Record(path.encode(), b"not avro"))
    await rig.log.store(
        topics.replies, Event(path=path, time=now_ms(), provenance="x", payload=ReplyRequested(text="?"))
    )
    await rig.reply(path, "fine")

    assert await telegram.wait_for_texts(chat) == ["fine"]
    damaged, _ = await letters(rig, telegram, path)
    assert await redrive(rig, telegram, damaged["id"]) == 409


async def test_other_paths_are_ignored_and_a_channel_that_is_off_fails(cluster_env):
    async with running(cluster_env, "reply") as rig:
        await rig.reply("/demo/1", "for the API")
        await rig.reply("/slack/T1/D1", "nobody can send this")

        [failed] = await rig.wait_for_inbox("/slack/T1/D1")
        assert "no settings for slack" in failed.payload.reason
        assert await rig.stored("/demo/1") == []


async def test_a_file_takes_a_short_text_as_caption_and_a_long_one_as_follow_up(rig, telegram, chat):
    report = File(name="report é.bin", media_type="application/octet-stream", data=os.urandom(3 * 2**20))
    await rig.reply(f"/telegram/{chat}", "x" * 1500, files=(report,))
    await rig.reply(
        f"/telegram/{chat}", "**short**", files=(File(name="a.png", media_type="image/png", data=b"png"),)
    )

    assert await telegram.wait_for_texts(chat, 3) == ["", "x" * 1500, "short"]
    assert [call.method for call in telegram.sent(chat)] == ["sendDocument", "sendMessage", "sendPhoto"]
    assert telegram.sent(chat)[0].arguments["document"] == (report.name, report.data)


async def test_a_photo_that_telegram_refuses_goes_as_a_document(rig, telegram, chat):
    telegram.fail("sendPhoto", chat, Refusal("Bad Request: PHOTO_INVALID_DIMENSIONS"))
    await rig.reply(f"/telegram/{chat}", files=(File(name="a.png", media_type="image/png", data=b"png"),))

    await telegram.wait_for_texts(chat)
    assert telegram.sent(chat)[0].method == "sendDocument"


async def test_slack_gets_text_and_files_in_the_thread(rig, slack, chat):
    thread = f"C{chat}/100.1"
    slack.fail("chat.postMessage", thread, Refusal("ratelimited", 429, 1), Refusal("service_unavailable"))
    await rig.reply(
        f"/slack/T1/{thread}", "**here** <!here>", files=(File(name="a.txt", media_type="", data=b"hi"),)
    )

    assert await slack.wait_for_texts(thread, 2) == ["*here* <!here>", ""]
    assert slack.files[slack.sent(thread)[1].arguments["files"][0]["id"]] == b"hi"
    assert not slack.early_calls
    assert not slack.rejections


@pytest.mark.parametrize(("error", "is_final"), [("is_archived", True), ("internal_error", False)])
async def test_slack_errors_arrive_with_status_200(rig, slack, chat, error, is_final):
    slack.fail("chat.postMessage", f"D{chat}", Refusal(error))
    await rig.reply(f"/slack/T1/D{chat}", "answer")

    receipt = (await rig.wait_for_inbox(f"/slack/T1/D{chat}"))[0].payload
    assert error in receipt.reason
    assert isinstance(receipt, ReplyFailed) if is_final else receipt.outcome_unknown
