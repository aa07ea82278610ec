"""From Telegram's webhook to the inbox."""

import pytest

from headrace.channels import Channels, PermanentError
from headrace.errors import Unavailable
from headrace.events.inputs import Attachment
from tests.channels.rig import running
from tests.fakes.chat import Refusal
from tests.fakes.telegram import BOT

pytestmark = pytest.mark.asyncio(loop_scope="module")


def photo(name):
    return [{"file_id": f"{name}-small", "width": 90}, {"file_id": name, "width": 1280}]


@pytest.fixture
def heard(rig, telegram):
    async def post_and_read(path, *updates):
        for update in updates:
            assert await telegram.post(rig.url, update) == 200
        return await rig.stored(f"/telegram/{path}")

    return post_and_read


async def test_a_private_message_is_stored_under_a_key_that_survives_redelivery(rig, telegram, heard, chat):
    update = telegram.update(chat, "Hello")
    said, _ = await heard(chat, update, update)

    assert (said.text, said.sender, said.scope, said.speaker) == (
        "Hello",
        f"telegram:{chat}",
        f"telegram/{chat}",
        "",
    )
    keys = {(event.idempotency_key, event.provenance) for event in rig.inbox(f"/telegram/{chat}")}
    assert keys == {(f"telegram:{BOT['id']}:{update['update_id']}", "channel:telegram")}


async def test_g1_an_update_is_not_confirmed_while_kafka_is_down(rig, telegram, chat, monkeypatch):
    async def down(topic, event):
        raise Unavailable("Kafka is down")

    monkeypatch.setattr(rig.log, "store", down)
    assert await telegram.post(rig.url, telegram.update(chat, "Hello")) == 503


@pytest.mark.parametrize("secret", [None, "", "wrong", "é"])
async def test_g10_a_webhook_needs_the_secret(rig, telegram, chat, secret):
    headers = {} if secret is None else {"X-Telegram-Bot-Api-Secret-Token": secret}
    url = f"{rig.url}/webhooks/telegram"
    async with telegram.client.post(url, json=telegram.update(chat, "Hello"), headers=headers) as answer:
        assert answer.status == 401
    assert await rig.stored(f"/telegram/{chat}") == []


@pytest.mark.parametrize(
    ("body", "status"), [(b"{", 400), (b"[" * 5000, 400), (b" " * (2**20 + 1), 413)], ids=range(3)
)
async def test_a_bad_body_is_refused(rig, telegram, body, status):
    headers = {"X-Telegram-Bot-Api-Secret-Token": telegram.secret}
    async with telegram.client.post(f"{rig.url}/webhooks/telegram", data=body, headers=headers) as answer:
        assert answer.status == status


async def test_unused_and_unreadable_updates_and_bots_get_200_and_nothing_else(telegram, heard, chat):
    updates = [
        [],
        {"update_id": 1, "poll": {}},
        {"update_id": 2, "message": {"chat": "?"}},
        telegram.update(chat, "a post", kind="channel_post"),
        telegram.update(chat, new_chat_title="x"),
        telegram.update(chat, "beep", **{"from": {"id": 5, "is_bot": True}}),
    ]
    assert await heard(chat, *updates) == []


async def test_commands_skip_the_model(telegram, heard, chat):
    texts = ["/new", "/model@headrace_bot gpt-5", "/start", "/etc/hosts is a file"]
    stop_button = {"update_id": 3, "stopped_message_generation": {"chat": {"id": chat}, "draft_id": 1}}
    new, model, start, message, stop = await heard(
        chat, *(telegram.update(chat, text) for text in texts), stop_button
    )

    assert [(command.name, command.argument) for command in (new, model, start, stop)] == [
        ("new", ""),
        ("model", "gpt-5"),
        ("help", ""),
        ("stop", ""),
    ]
    assert message.text == "/etc/hosts is a file"


async def test_in_a_group_only_what_addresses_the_bot_is_heard(telegram, heard, chat):
    own = {"chat": {"id": -chat}, "from": BOT, "text": "Earlier answer"}
    said = await heard(
        -chat,
        telegram.update(-chat, "just chatting, mail me@headrace_bot.test", user=1),
        telegram.update(-chat, "@headrace_bot_two hello", user=1),
        telegram.update(-chat, "/stop@other_bot", user=1),
        telegram.update(-chat, "@Headrace_Bot, hello", user=1),
        telegram.update(-chat, "why?", user=2, reply_to_message=own, message_thread_id=77),
        telegram.update(-chat, "/status", user=2),
    )

    mention, reply, command = said
    assert (mention.text, mention.speaker, mention.sender) == ("hello", "User1", "telegram:1")
    assert (reply.quote, reply.speaker, command.name) == ("Earlier answer", "User2", "status")
    assert {utterance.scope for utterance in said} == {f"telegram/{-chat}"}


async def test_a_forum_topic_is_a_session_and_its_creation_is_no_reply(telegram, heard, chat):
    created = {"chat": {"id": -chat}, "from": BOT, "forum_topic_created": {"name": "Ideas"}}
    topic = {"is_topic_message": True, "message_thread_id": 7, "reply_to_message": created}
    updates = [telegram.update(-chat, text, **topic) for text in ("chatter", "@headrace_bot hi")]

    assert [(said.text, said.quote) for said in await heard(f"{-chat}/7", *updates)] == [("hi", "")]


async def test_an_anonymous_admin_speaks_as_the_group(telegram, heard, chat):
    anonymous = {"from": {"id": 1087968824, "is_bot": True}, "sender_chat": {"id": -chat, "title": "Team"}}
    [said] = await heard(-chat, telegram.update(-chat, "@headrace_bot hi", **anonymous))

    assert (said.sender, said.speaker) == (f"telegram:{-chat}", "Team")


async def test_a_quoted_part_is_preferred_to_the_whole_message(telegram, heard, chat):
    earlier = {"chat": {"id": chat}, "text": "one two three"}
    [said] = await heard(chat, telegram.update(chat, "this", reply_to_message=earlier, quote={"text": "two"}))

    assert said.quote == "two"


async def test_an_edit_is_heard_only_if_the_text_changed(rig, telegram, heard, chat):
    first = telegram.update(chat, "Helo", message_id=5)
    unseen, edit = (
        telegram.update(chat, text, kind="edited_message", message_id=5) for text in ("Helo", "Hello")
    )
    said = await heard(chat, first, unseen, edit, edit)

    assert [(message.text, message.is_edit) for message in said] == [
        ("Helo", False),
        ("Hello", True),
        ("Hello", True),
    ]
    assert len({event.idempotency_key for event in rig.inbox(f"/telegram/{chat}")}) == 2


async def test_each_photo_of_an_album_keeps_its_caption_and_waits_for_the_rest(telegram, heard, chat):
    captions = {"a": {"caption": "first"}, "b": {}, "c": {"caption": "third"}}
    album = [
        telegram.update(chat, photo=photo(name), media_group_id="1", **rest)
        for name, rest in captions.items()
    ]
    said = await heard(chat, *album)

    assert [(item.attachments[0].source, item.text) for item in said] == [
        ("a", "first"),
        ("b", ""),
        ("c", "third"),
    ]
    assert all(item.hold_ms for item in said)


async def test_in_a_group_one_caption_addresses_the_whole_album(telegram, heard, chat):
    captions = {"a": "", "b": "@headrace_bot look", "c": ""}
    album = [
        telegram.update(-chat, photo=photo(n), media_group_id="2", caption=text)
        for n, text in captions.items()
    ]
    other = telegram.update(-chat, photo=photo("d"), media_group_id="3")

    assert [item.attachments[0].source for item in await heard(-chat, *album, other)] == ["a", "b", "c"]


async def test_documents_and_voice_notes_are_referenced(telegram, heard, chat):
    document = telegram.update(
        chat, document={"file_id": "d", "file_name": "a.pdf", "mime_type": "application/pdf"}
    )
    voice = telegram.update(chat, voice={"file_id": "v"}, message_id=8)

    assert [said.attachments for said in await heard(chat, document, voice)] == [
        (Attachment(source="d", name="a.pdf", media_type="application/pdf"),),
        (Attachment(source="v", name="voice-8.ogg", media_type="audio/ogg", is_voice=True),),
    ]


async def test_files_are_downloaded_up_to_the_limit(rig, telegram, monkeypatch):
    telegram.files |= {"small": b"content", "big": bytes(21 * 2**20)}
    for name, value in telegram.env.items():
        monkeypatch.setenv(name, value)
    async with Channels(rig.runtime.config) as channels:
        channel = channels.serving("/telegram/1")
        assert await channel.download(Attachment(source="small", name="", media_type="")) == b"content"
        with pytest.raises(PermanentError, match="too big"):
            await channel.download(Attachment(source="big", name="", media_type=""))


async def test_while_the_api_is_down_private_chats_work_and_groups_are_asked_again(
    cluster_env, telegram, chat
):
    telegram.fail("getMe", "", Refusal("Bad Gateway", 502))
    telegram.fail("setWebhook", "", Refusal("Bad Gateway", 502))
    public = {"HEADRACE_TELEGRAM_WEBHOOK_URL": "https://bot.example.test/webhooks/telegram"}
    async with running(cluster_env | telegram.env | public, "ingest") as rig:
        assert await telegram.post(rig.url, telegram.update(chat, "Hello")) == 200
        mention = telegram.update(-chat, "@headrace_bot hello")
        assert [await telegram.post(rig.url, mention) for _ in range(2)] == [503, 200]
        assert await telegram.until(lambda: telegram.webhook_url) == public["HEADRACE_TELEGRAM_WEBHOOK_URL"]
        assert telegram.calls_of("setWebhook")[-1].arguments["secret_token"] == telegram.secret
