"""Allow lists and pairing."""

import pytest
import pytest_asyncio

from headrace.events.access import PairingApproved, PairingRevoked
from headrace_ingest.channels import pairing, threads
from tests.channels.rig import running
from tests.fakes.chat import Call
from tests.fakes.slack import BOT_USER

pytestmark = pytest.mark.asyncio(loop_scope="module")

FRIEND, OWNER, OPEN_GROUP = 1, 2, -3


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def rig(module_cluster_env, telegram, slack):
    lists = {
        "HEADRACE_TELEGRAM_ALLOW": f"{FRIEND}, {OPEN_GROUP}",
        "HEADRACE_TELEGRAM_OWNER": str(OWNER),
        "HEADRACE_SLACK_ALLOW": "COPEN",
    }
    async with running(module_cluster_env | telegram.env | slack.env | lists, "ingest", "acks") as rig:
        yield rig


@pytest.fixture
def api(rig, telegram):
    async def call(method, path, **body):
        async with telegram.client.request(method, rig.url + path, json=body or None) as answer:
            return answer.status, await answer.json(content_type=None)

    return call


async def scopes(rig, telegram, chat, text="@headrace_bot hi", user=0):
    assert await telegram.post(rig.url, telegram.update(chat, text, user=user)) == 200
    return [said.scope for said in await rig.stored(f"/telegram/{chat}")]


async def code_given_to(fake, chat):
    return (await fake.wait_for_texts(chat))[-1].split()[-1]


async def test_g10_a_stranger_gets_one_code_and_nothing_is_stored(rig, telegram, chat):
    for text in ("Hello", "/status", "Hello?"):
        assert await scopes(rig, telegram, chat, text) == []
    await scopes(rig, telegram, chat + 1)
    await telegram.wait_for_texts(chat + 1)

    [greeting] = telegram.texts(chat)
    assert "headrace pair approve" in greeting
    assert not telegram.calls_of("sendChatAction", chat)


@pytest.mark.parametrize("is_owner", [False, True])
async def test_an_approved_code_lets_its_holder_in_until_it_is_revoked(rig, telegram, api, chat, is_owner):
    await scopes(rig, telegram, chat)
    code = await code_given_to(telegram, chat)
    assert code in [request["code"] for request in (await api("GET", "/pairings"))[1]["pending"]]

    status, approved = await api("POST", "/pairings", code=code.lower(), is_owner=is_owner)
    assert (status, approved["sender"]) == (200, f"telegram:{chat}")
    assert await scopes(rig, telegram, chat) == ["owner" if is_owner else f"telegram/{chat}"]
    assert await scopes(rig, telegram, -chat, user=chat) == [f"telegram/{-chat}"]
    assert (await api("POST", "/pairings", code=code))[0] == 404

    assert [(await api("DELETE", f"/pairings/telegram:{chat}"))[0] for _ in range(2)] == [204, 404]
    assert len(await scopes(rig, telegram, chat)) == 1


@pytest.mark.parametrize(
    ("user", "is_owner", "ends_work"),
    [(OWNER, True, False), (FRIEND, False, False), (FRIEND, True, True), (9, False, True)],
)
async def test_g10_revoking_ends_work_unless_the_settings_give_the_same_rights(
    rig, api, user, is_owner, ends_work
):
    control, sender = rig.runtime.control, f"telegram:{user}"
    await control.put(
        f"pairing/{sender}", PairingApproved(sender=sender, name="", is_owner=is_owner), "owner"
    )

    assert (await api("DELETE", f"/pairings/{sender}"))[0] == 204

    assert (sender in [entry.sender for _, entry in control.entries(PairingRevoked)]) == ends_work


async def test_an_expired_code_is_refused(rig, telegram, api, chat, monkeypatch):
    monkeypatch.setattr(pairing, "CODE_LIFETIME_MS", 0)
    await scopes(rig, telegram, chat)

    assert (await api("POST", "/pairings", code=await code_given_to(telegram, chat)))[0] == 404


async def test_allow_lists_name_users_and_groups(rig, telegram, chat):
    assert await scopes(rig, telegram, FRIEND) == [f"telegram/{FRIEND}"]
    assert await scopes(rig, telegram, OWNER) == ["owner"]
    assert await scopes(rig, telegram, OPEN_GROUP, user=chat) == [f"telegram/{OPEN_GROUP}"]
    assert await scopes(rig, telegram, -chat, user=chat) == []
    assert await scopes(rig, telegram, -chat, user=OWNER) == [f"telegram/{-chat}"]
    assert not telegram.sent(-chat)


async def test_g10_a_press_passes_the_gate_as_the_one_who_pressed(rig, telegram, chat):
    group = -chat
    message = Call("sendMessage", str(group), {}, message_id="5")
    presses = [telegram.press(message, "/approve 1", user=user) for user in (chat, FRIEND, OWNER)]
    for press in presses:
        assert await telegram.post(rig.url, press) == 200

    assert [(said.sender, said.scope, said.is_owner) for said in await rig.stored(f"/telegram/{group}")] == [
        (f"telegram:{FRIEND}", f"telegram/{group}", False),
        (f"telegram:{OWNER}", f"telegram/{group}", True),
    ]
    assert "don't know you" in telegram.toasts[presses[0]["callback_query"]["id"]]


async def test_g10_slack_is_closed_too(rig, slack):
    await slack.post(rig.url, slack.event("C1", f"<@{BOT_USER}> hi", ts="1.1", thread_ts="1.0"))
    await slack.post(rig.url, slack.event("D1", "hi"))

    assert await code_given_to(slack, "D1")
    assert await rig.stored("/slack/T1/D1") == await rig.stored("/slack/T1/C1/1.0") == []
    assert {call.method for call in slack.calls} == {"chat.postMessage"}


async def test_strangers_and_threads_cannot_fill_the_control_topic(
    rig, telegram, slack, api, chat, monkeypatch
):
    monkeypatch.setattr(threads, "MAX_THREADS", 2)
    for number in range(4):
        await slack.post(rig.url, slack.event("COPEN", f"<@{BOT_USER}> hi", ts=f"{number}.1"))
    joined = threads.Threads(rig.runtime.control)
    assert [joined.has_joined(f"/slack/T1/COPEN/{number}.1") for number in range(4)] == [
        False,
        False,
        True,
        True,
    ]

    pairings = pairing.Pairings(rig.runtime.control, None)
    for number in range(pairing.MAX_PENDING + 5):
        await pairings._code_for(f"telegram:{chat + number}", "", "")
    assert len((await api("GET", "/pairings"))[1]["pending"]) == pairing.MAX_PENDING
