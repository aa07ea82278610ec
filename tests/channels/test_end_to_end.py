"""Chats through the whole of `headrace up`, which these tests share."""

import asyncio
import io
import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer
from PIL import Image

from tests.fakes.chat import Refusal
from tests.fakes.model import Call, FakeModel, Fault, Reply, in_order
from tests.fakes.slack import BOT_USER
from tests.support.deployment import Deployment, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

WIDGET = Path(__file__).parents[2] / "examples/channel/widget.py"
WIDGET_SECRET = "the-widget-secret"
ASK_TO_WRITE = '[tools.policy]\nwrite = "ask"\n[limits]\napprovers = ["slack:U2"]'


def last_call_in(fake, chat):
    return [call for call in fake.calls if call.chat == str(chat)][-1]


def echo(request):
    return Reply(f"Re {request.last_user_text.split()[-1]}")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def model():
    async with FakeModel(echo) as fake:
        yield fake


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site():
    """The server behind the example channel."""
    received = asyncio.Queue()

    async def take(request):
        received.put_nowait(await request.json())
        return web.Response()

    app = web.Application()
    app.router.add_post("/", take)
    async with TestServer(app) as server:
        yield str(server.make_url("/")), received


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def headrace(tmp_path_factory, module_cluster_env, model, telegram, slack, site):
    env = module_cluster_env | model.env | telegram.env | slack.env
    env |= {
        "HEADRACE_WIDGET_SECRET": WIDGET_SECRET,
        "HEADRACE_WIDGET_REPLY_URL": site[0],
        "HEADRACE_WIDGET_ALLOW": "ann",
        "HEADRACE_TRANSCRIPTION_MODEL": "openai/whisper-1",
    }
    async with Deployment(tmp_path_factory.mktemp("up"), env) as deployment:
        deployment.configure(f'[channels]\nwidget = "{WIDGET}:Widget"\n{ASK_TO_WRITE}')
        process = await deployment.up()
        yield deployment
        assert await process.stop() == 0
        assert telegram.token not in process.output
        assert "Traceback" not in process.output


@pytest.fixture(autouse=True)
def usual_scripts(model, telegram):
    model.script, telegram.fault = echo, lambda call: None


async def test_g6_a_thousand_updates_delivered_three_times_get_one_reply_each(headrace, telegram, chat):
    chance, faults = (
        random.Random(1),
        [Refusal("Too Many Requests", 429, 1), Refusal("Internal Server Error", 500)],
    )
    telegram.fault = lambda call: chance.choice(faults) if chance.random() < 0.1 else None
    chats = range(chat, chat + 100)

    async def converse(user):
        for number in range(10):
            update = telegram.update(user, f"{user}.{number}")
            statuses = await asyncio.gather(*(telegram.post(headrace.url, update) for _ in range(2)))
            await telegram.wait_for_texts(user, number + 1)
            assert [*statuses, await telegram.post(headrace.url, update)] == [200] * 3
        await telegram.post(headrace.url, telegram.update(user, "last"))
        await telegram.until(lambda: "Re last" in telegram.texts(user), user)

    await asyncio.gather(*map(converse, chats))

    for user in chats:
        assert telegram.texts(user) == [*(f"Re {user}.{number}" for number in range(10)), "Re last"]
    assert Counter(call.is_accepted for call in telegram.calls if call.method == "sendMessage")[False] > 50
    assert not telegram.early_calls
    assert await headrace.wait_for(f"/telegram/{chat}", "reply.delivered", 11)
    assert "headrace_reply_receipts_total" in (await headrace.http.get("/metrics")).text


async def test_an_album_is_one_turn_that_shows_each_image_with_its_caption(headrace, telegram, model, chat):
    model.script, earlier = lambda request: Reply("Three squares."), len(model.requests)
    for colour, caption in {"red": "first caption", "green": "", "blue": "third caption"}.items():
        Image.new("RGB", (8, 8), colour).save(jpeg := io.BytesIO(), "JPEG")
        telegram.files[colour] = jpeg.getvalue()
        photo = [{"file_id": colour, "width": 8}]
        await telegram.post(
            headrace.url, telegram.update(chat, photo=photo, caption=caption, media_group_id="1")
        )

    assert await telegram.wait_for_texts(chat) == ["Three squares."]
    [request] = model.requests[earlier:]
    before, between, _, _ = json.dumps(request.messages).split(";base64,")
    assert "first caption" in before
    assert "third caption" not in before + between
    assert b"third caption" in request.raw


async def test_g5_typing_runs_during_a_turn_and_never_after_its_ending(headrace, telegram, model, chat):
    releases = {ending: asyncio.Event() for ending in ("answer", "error", "stop")}

    async def slow(request):
        await releases[ending := request.last_user_text.split()[-1]].wait()
        return Fault(401) if ending == "error" else Reply("Done.")

    async def converse(user, ending):
        telegram.fail("sendChatAction", user, Refusal("Internal Server Error", 500))
        await telegram.post(headrace.url, telegram.update(user, f"End by {ending}"))
        await telegram.wait_for_calls("sendChatAction", user, 2)
        if ending == "stop":
            await telegram.post(headrace.url, telegram.update(user, "/stop"))
        else:
            releases[ending].set()
        [told] = await telegram.wait_for_texts(user)
        await headrace.wait_for(f"/telegram/{user}", "reply.delivered")

        assert (told == "Done.") == (ending == "answer")
        await telegram.until(lambda: last_call_in(telegram, user).arguments.get("action") != "typing", user)

    model.script = slow
    await asyncio.gather(*(converse(user, ending) for user, ending in enumerate(releases, start=chat)))


async def test_the_stop_button_of_a_draft_stops_the_turn(headrace, telegram, model, chat):
    model.script = lambda request: Reply("A long answer that never ends", hold=asyncio.Event())
    await telegram.post(headrace.url, telegram.update(chat, "Go"))
    draft = (await telegram.wait_for_calls("sendMessageDraft", chat))[0].arguments
    assert draft["can_stop"]
    stop = {"chat": {"id": chat, "type": "private"}, "draft_id": draft["draft_id"]}
    await telegram.post(headrace.url, {"update_id": 1, "stopped_message_generation": stop})

    assert await telegram.wait_for_texts(chat) == ["Stopped."]


async def test_g10_only_an_approvers_press_counts_and_a_stale_one_is_told_so(headrace, slack, model):
    write = Call("write", {"path": "approved.txt", "content": "<!here> *x*"})
    model.script, thread = in_order(Reply(calls=[write]), Reply("Written.")), "C2/100.1"
    await slack.post(headrace.url, slack.event("C2", f"<@{BOT_USER}> go", ts="100.1"))
    request = await slack.wait_for_buttons(thread)
    buttons = dict(request.buttons)
    assert '"<!here> *x*"' in request.text

    await slack.post(headrace.url, slack.press(request, buttons["Approve"], user="U1"))
    assert "Only the owner" in (await slack.wait_for_texts(thread, 2))[1]
    assert request.buttons
    await slack.post(headrace.url, slack.press(request, buttons["Approve"], user="U2"))
    assert (await slack.wait_for_texts(thread, 4))[2:] == ["Approved.", "Written."]
    await slack.post(headrace.url, slack.press(request, buttons["Deny"], user="U2"))
    assert "Nothing is waiting" in (await slack.wait_for_texts(thread, 5))[4]
    assert not request.buttons
    assert [file.read_text() for file in headrace.home.rglob("approved.txt")] == ["<!here> *x*"]


async def test_choices_that_no_chat_could_show_are_refused(headrace):
    for choice in ({"label": "Go", "command": "hello"}, {"label": "", "command": "/stop"}):
        event = {"type": "reply.requested", "payload": {"text": "Well?", "choices": [choice]}}
        assert (await headrace.http.post("/streams/telegram/1", json=event)).status_code == 422


async def test_a_document_is_saved_and_the_agent_posts_it_back_in_mid_turn(headrace, telegram, model, chat):
    finish = asyncio.Event()

    async def script(request):
        if not request.tool_results:
            saved = re.search(r"attachments/[\w.-]+csv", request.last_user_text)[0]
            return Reply(calls=[Call("post", {"text": "Here", "file": name}) for name in (saved, "../x")])
        await finish.wait()
        return Reply(" | ".join(request.tool_results))

    model.script, telegram.files["sheet"] = script, b"a,b\r\n1,2\r\n"
    document = {"file_id": "sheet", "file_name": "../my sheet.csv", "mime_type": "text/csv"}
    await telegram.post(headrace.url, telegram.update(chat, document=document, caption="Look"))

    assert await telegram.wait_for_texts(chat) == ["Here"]
    assert telegram.sent(chat)[0].arguments["document"][1] == telegram.files["sheet"]
    finish.set()
    assert re.fullmatch(r"Sent\. \| .*Outside the workspace.*", (await telegram.wait_for_texts(chat, 2))[1])
    [posted] = await headrace.events(f"/telegram/{chat}", "reply.requested")
    assert posted["cause"] == (await headrace.events(f"/telegram/{chat}", "model.answered"))[0]["offset"]


async def test_voice_notes_are_transcribed_and_a_lost_file_is_explained(
    headrace, telegram, slack, model, chat
):
    telegram.files["note"], slack.files["F1"], model.transcript = b"OggS one", b"webm two", "Buy some milk."
    await telegram.post(headrace.url, telegram.update(chat, voice={"file_id": "note"}))
    await telegram.wait_for_texts(chat)
    assert "Buy some milk." in model.requests[-1].last_user_text

    clip = {"id": "F1", "name": "clip.webm", "mimetype": "audio/webm", "subtype": "slack_audio"}
    await slack.post(headrace.url, slack.event(f"D{chat}", subtype="file_share", files=[clip]))
    await slack.wait_for_texts(f"D{chat}")
    assert "Buy some milk." in model.requests[-1].last_user_text
    assert model.recordings == [b"OggS one", b"webm two"]

    telegram.fail("getFile", "", Refusal("Bad Request: file is too big"))
    await telegram.post(headrace.url, telegram.update(chat, document={"file_id": "huge"}))
    await telegram.wait_for_texts(chat, 2)
    assert "file is too big" in model.requests[-1].last_user_text


async def test_commands_are_answered_without_the_model(headrace, telegram, model, chat):
    earlier = len(model.requests)
    for count, command in enumerate(
        ["/help", "/status", "/model", "/usage", "/compact", "/stop", "/new"], start=1
    ):
        await telegram.post(headrace.url, telegram.update(chat, command))
        await telegram.wait_for_texts(chat, count)

    assert len(model.requests) == earlier
    assert not telegram.rejections


async def test_a_slack_thread_is_one_conversation_with_one_reply_to_each_message(headrace, slack, model):
    twins = [
        slack.event("C1", f"<@{BOT_USER}> one", kind=kind, ts="100.1") for kind in ("app_mention", "message")
    ]
    await asyncio.gather(*(slack.post(headrace.url, event, retry) for event in twins for retry in (0, 1)))
    await slack.wait_for_texts("C1/100.1")
    await slack.post(headrace.url, slack.event("C1", "two", thread_ts="100.1", user="U2"), retry=1)

    assert await slack.wait_for_texts("C1/100.1", 2) == ["Re one", "Re two"]
    assert b"Re one" in model.requests[-1].raw
    assert "Name of U2" in model.requests[-1].last_user_text


async def test_anything_with_the_right_can_send_a_reply_and_the_cli_redrives_it(headrace, telegram, chat):
    path = f"/telegram/{chat}"
    telegram.fail("sendMessage", chat, Refusal("Forbidden: bot was blocked by the user", 403))
    await headrace.append(path, "reply.requested", {"text": "Your build is done"})
    await headrace.wait_for(path, "reply.failed")

    [line] = (await headrace.cli("dead-letters", "list")).stdout.splitlines()
    assert "blocked" in line
    assert (await headrace.cli("dead-letters", "redrive", *line.split()[:1] * 2)).returncode == 0
    await headrace.append(path, "reply.requested", {"text": "last"})
    assert await telegram.wait_for_texts(chat, 2) == ["Your build is done", "last"]


async def test_g10_in_the_example_channel_a_stranger_is_paired_and_revoked_from_the_cli(
    headrace, model, site
):
    async def say(number, text):
        headers = {"Authorization": f"Bearer {WIDGET_SECRET}"}
        body = {"id": str(number), "user": "bob", "text": text}
        assert (await headrace.http.post("/webhooks/widget", json=body, headers=headers)).status_code == 200
        return await heard()

    async def heard():
        await until(site[1].qsize)
        return site[1].get_nowait()["text"]

    earlier = len(model.requests)
    code = (await say(1, "hello")).split()[-1]
    assert len(model.requests) == earlier
    assert (
        await headrace.http.get("/pairings", headers={"Authorization": "Bearer guess"})
    ).status_code == 401
    assert code in (await headrace.cli("pair", "list")).stdout
    assert (await headrace.cli("pair", "approve", code)).stdout == "Paired widget:bob\n"
    assert "paired" in await heard()
    assert await say(2, "again") == "Re again"
    await headrace.append("/widget/bob", "schedule.created", {"task": "Greet him", "cron": "0 0 1 1 *"})
    await headrace.wait_for("/widget/bob", "schedule.created")
    assert (await headrace.cli("pair", "revoke", "widget:bob")).returncode == 0
    await headrace.wait_for("/widget/bob", "schedule.cancelled")
    assert await headrace.ask("/widget/bob", "Still there?") == ""
    assert "pair approve" in await say(3, "and now?")
