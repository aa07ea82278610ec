"""Correctly signed webhooks with damaged bodies: each is stored, ignored or refused, and none is a fault."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.channels.rig import running
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import BOT, FakeTelegram
from tests.robustness.fuzzing import damaged_bytes, damaged_json, seeded

SECRET = "a-secret-for-the-custom-webhook"
CONFIG = """
[webhooks.custom]
secret_env = "CUSTOM_SECRET"
path = "/alerts/{{ body.host }}"
template = "{{ body.alert.text }} {{ body.tags | join(', ') }}"
"""


def telegram_bodies(telegram):
    photo = [{"file_id": "f", "width": 9}]
    earlier = telegram.update(-5, "Earlier")["message"] | {"from": BOT}
    return [
        telegram.update(5, "/status@headrace_bot", entities=[{"url": "u", "user": BOT}]),
        telegram.update(-5, "Hi", reply_to_message=earlier, is_topic_message=True, message_thread_id=4),
        telegram.update(5, caption="Look", photo=photo, media_group_id="g", quote={"text": "q"}),
        telegram.update(5, "Again", kind="edited_message", location={"latitude": 1.5, "longitude": 2}),
        {"update_id": 1, "stopped_message_generation": {"chat": {"id": 5}, "message_thread_id": 4}},
    ]


def slack_bodies(slack):
    edit = {"ts": "1.2", "user": "U1", "text": "New", "edited": {"ts": "1.3"}}
    return [
        slack.event("D1", "<https://example.com|Hi>", files=[{"id": "F1", "name": "a", "mimetype": "a/b"}]),
        slack.event("C1", "<@UBOT> hi", kind="app_mention", attachments=[{"is_share": True, "text": "q"}]),
        slack.event("D1", subtype="message_changed", message=edit, previous_message={"ts": "1.2"}),
        {"type": "url_verification", "challenge": "c"},
    ]


@st.composite
def damaged_bodies(draw, bodies):
    body = draw(st.sampled_from(bodies))
    if draw(st.integers(0, 4)) == 4:
        return draw(damaged_bytes(json.dumps(body).encode()))
    return json.dumps(draw(damaged_json(body))).encode()


@pytest.mark.parametrize("name", ["telegram", "slack", "custom"])
async def test_a_damaged_webhook_is_never_a_server_error(name, cluster_env, tmp_path):
    (config := tmp_path / "headrace.toml").write_text(CONFIG)
    loop, statuses = asyncio.get_running_loop(), set()
    async with FakeTelegram() as telegram, FakeSlack() as slack:
        bodies = {
            "telegram": telegram_bodies(telegram),
            "slack": slack_bodies(slack),
            "custom": [{"host": "db1", "alert": {"text": "Full"}, "tags": ["a", "b"]}],
        }[name]
        proofs = {"X-Telegram-Bot-Api-Secret-Token": telegram.secret, "Authorization": f"Bearer {SECRET}"}
        env = cluster_env | telegram.env | slack.env | {"CUSTOM_SECRET": SECRET}
        async with running(env, "ingest", config=config) as rig:

            async def post(body):
                headers = slack.signed(body) | proofs
                async with slack.client.post(
                    f"{rig.url}/webhooks/{name}", data=body, headers=headers
                ) as answer:
                    return answer.status

            @seeded(100)
            @given(damaged_bodies(bodies))
            def check(body):
                statuses.add(status := asyncio.run_coroutine_threadsafe(post(body), loop).result())
                assert status in (200, 400, 422)

            await asyncio.to_thread(check)
    assert statuses >= {200, 400}
