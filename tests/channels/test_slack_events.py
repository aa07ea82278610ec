"""From Slack's Events API and Socket Mode to the inbox."""

import asyncio
import json

import pytest

from headrace.channels import Channels, PermanentError
from headrace.errors import Unavailable
from headrace.events.inputs import Attachment
from tests.channels.rig import running
from tests.fakes.chat import Refusal
from tests.fakes.slack import BOT_USER, FakeSlack
from tests.support.deployment import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

MENTION = f"<@{BOT_USER}>"


@pytest.fixture
def heard(rig, slack):
    async def post_and_read(place, *events):
        for event in events:
            assert await slack.post(rig.url, event) == 200
        return await rig.stored(f"/slack/T1/{place}")

    return post_and_read


def keys(rig, place):
    return {event.idempotency_key for event in rig.inbox(f"/slack/T1/{place}")}


async def test_the_handshake_is_answered(rig, slack):
    body = b'{"type": "url_verification", "challenge": "abc"}'
    async with slack.client.post(
        f"{rig.url}/webhooks/slack", data=body, headers=slack.signed(body)
    ) as answer:
        assert await answer.json() == {"challenge": "abc"}


async def test_g10_unsigned_altered_and_replayed_requests_are_refused(rig, slack, chat):
    body = json.dumps(slack.event(f"D{chat}", "Hello")).encode()
    for headers in ({}, slack.signed(body + b" "), slack.signed(body, 400), slack.signed(body, -400)):
        async with slack.client.post(f"{rig.url}/webhooks/slack", data=body, headers=headers) as answer:
            assert answer.status == 401
    assert await rig.stored(f"/slack/T1/D{chat}") == []


async def test_the_top_level_of_a_dm_is_one_session(slack, heard, chat):
    first, command = await heard(
        f"D{chat}",
        slack.event(f"D{chat}", "a &lt; b, see <https://example.test/?a=1&amp;b=2|this>"),
        slack.event(f"D{chat}", " /new"),
        slack.event(f"D{chat}", "aside", thread_ts="100.1"),
    )

    assert first.text == "a < b, see this (https://example.test/?a=1&b=2)"
    assert (first.sender, first.scope, first.speaker, command.name) == ("slack:U1", "slack/T1/U1", "", "new")
    assert [said.text for said in await heard(f"D{chat}/100.1")] == ["aside"]


async def test_g1_retries_are_stored_under_the_same_key_even_if_seen_first(rig, slack, heard, chat):
    event = slack.event(f"D{chat}", "Hello")
    assert [await slack.post(rig.url, event, retry) for retry in (1, 2)] == [200, 200]

    assert await heard(f"D{chat}")
    assert len(keys(rig, f"D{chat}")) == 1


@pytest.mark.parametrize("order", ["mention first", "message first", "at once"])
async def test_a_mention_that_arrives_twice_has_one_key(rig, slack, heard, chat, order):
    twins = [
        slack.event(f"C{chat}", f"{MENTION} hi", kind=kind, ts="100.1") for kind in ("app_mention", "message")
    ]
    if order == "at once":
        await asyncio.gather(*(slack.post(rig.url, event) for event in twins))
        twins = []
    said = await heard(f"C{chat}/100.1", *(reversed(twins) if order == "message first" else twins))

    assert {(copy.text, copy.speaker, copy.scope) for copy in said} == {
        ("hi", "Name of U1 (U1)", f"slack/T1/C{chat}")
    }
    assert len(keys(rig, f"C{chat}/100.1")) == 1


async def test_a_joined_thread_is_heard_by_every_replica_and_others_are_not(
    module_cluster_env, slack, heard, chat
):
    channel = f"C{chat}"
    await heard(
        "", slack.event(channel, f"{MENTION} one", ts="100.1"), slack.event(channel, "chatter", ts="200.1")
    )
    async with running(module_cluster_env | slack.env, "ingest") as replica:
        for thread in ("100.1", "200.1"):
            assert (
                await slack.post(replica.url, slack.event(channel, "more", thread_ts=thread, user="U2"))
                == 200
            )

    assert [(said.text, said.quote) for said in await heard(f"{channel}/100.1")] == [
        ("one", ""),
        ("more", ""),
    ]
    assert await heard(f"{channel}/200.1") == []


async def test_an_unseen_thread_is_seeded_once_with_a_bounded_history(slack, heard, chat):
    channel = f"C{chat}"
    slack.threads[f"{channel}/300.1"] = [
        {"user": "U9", "text": f"line {n}", "ts": f"300.{n}"} for n in range(1, 90)
    ]
    mentions = [slack.event(channel, f"{MENTION} {text}", thread_ts="300.1") for text in ("sum up", "again")]
    first, second = await heard(f"{channel}/300.1", *mentions)

    lines = first.quote.splitlines()
    assert (len(lines), lines[0], lines[-1], second.quote) == (30, "U9: line 1", "U9: line 89", "")


async def test_a_mention_is_heard_even_if_the_lookups_fail(slack, heard, chat):
    slack.fail("conversations.replies", f"C{chat}", Refusal("missing_scope"))
    slack.fail("users.info", "", Refusal("ratelimited", 429, 30))
    [said] = await heard(f"C{chat}/1.1", slack.event(f"C{chat}", f"{MENTION} hi", thread_ts="1.1", user="U7"))

    assert (said.text, said.speaker, said.quote) == ("hi", "U7", "")


async def test_bots_itself_and_housekeeping_are_ignored(slack, heard, chat):
    dm = f"D{chat}"
    own_without_authorizations = slack.event(dm, "mine", user=BOT_USER) | {"authorizations": []}
    events = [
        slack.event(dm, "beep", bot_id="B2"),
        slack.event(dm, "mine", user=BOT_USER),
        own_without_authorizations,
        slack.event(dm, "joined", subtype="channel_join"),
        slack.event(dm, subtype="message_deleted"),
        slack.event(dm, kind="reaction_added"),
        slack.event(dm, "odd", ts="../x"),
        {"type": "app_rate_limited"},
    ]
    assert await heard(dm, *events) == []


async def test_an_edit_has_one_key_of_its_own_and_a_link_preview_is_no_edit(rig, slack, heard, chat):
    channel, old = f"C{chat}", {"user": "U1", "ts": "100.1", "text": f"{MENTION} helo"}
    new = old | {"text": f"{MENTION} hello", "edited": {"ts": "101.0"}}
    said = await heard(
        f"{channel}/100.1",
        slack.event(channel, **old),
        slack.event(channel, subtype="message_changed", message=old, previous_message=old),
        slack.event(channel, subtype="message_changed", message=new, previous_message=old),
        slack.event(channel, kind="app_mention", **new),
    )

    assert [(message.text, message.is_edit) for message in said] == [
        ("helo", False),
        ("hello", True),
        ("hello", True),
    ]
    assert len(keys(rig, f"{channel}/100.1")) == 2


async def test_g10_shared_files_are_fetched_from_slack_alone(rig, slack, telegram, heard, chat, monkeypatch):
    slack.files["F1"], slack.file_links["F2"] = b"content", f"{telegram.url}/elsewhere"
    files = [{"id": "F1", "name": "a.png", "mimetype": "image/png"}, {"id": "F2"}]
    [said] = await heard(f"D{chat}", slack.event(f"D{chat}", subtype="file_share", files=files))
    assert said.attachments[0] == Attachment(source="F1", name="a.png", media_type="image/png")

    for name, value in slack.env.items():
        monkeypatch.setenv(name, value)
    async with Channels(rig.runtime.config) as channels:
        channel = channels.serving("/slack/T1/D1")
        assert await channel.download(said.attachments[0]) == b"content"
        with pytest.raises(PermanentError, match="outside Slack"):
            await channel.download(said.attachments[1])


async def test_g1_socket_mode_acknowledges_only_what_is_stored_and_reconnects(cluster_env, monkeypatch):
    async with FakeSlack(socket_mode=True) as slack, running(cluster_env | slack.env, "ingest") as rig:
        refused = []

        async def down(topic, event):
            refused.append(event)
            raise Unavailable("Kafka is down")

        with monkeypatch.context() as patch:
            patch.setattr(rig.log, "store", down)
            lost = await slack.push(slack.event("D1", "while Kafka is down"))
            await until(lambda: refused)

        for number, ending in enumerate(["refresh", "close"], start=2):
            await slack.sockets[-1].send_str("not json")
            envelope = await slack.push(slack.event("D1", ending))
            await slack.until(lambda envelope=envelope: envelope in slack.acknowledged)
            old = slack.sockets[-1]
            await (
                old.close()
                if ending == "close"
                else old.send_json({"type": "disconnect", "reason": "warning"})
            )
            await slack.wait_for_calls("apps.connections.open", count=number)
            await slack.until(lambda old=old: slack.sockets and slack.sockets[-1] is not old)

        assert lost not in slack.acknowledged
        assert [said.text for said in await rig.stored("/slack/T1/D1")] == ["refresh", "close"]
        assert await slack.post(rig.url, slack.event("D1", "signed with an empty secret")) == 404
