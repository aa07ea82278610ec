"""Webhooks and channels that headrace.toml adds, the shipped examples among them."""

import hmac
import json
from pathlib import Path

import pytest
import pytest_asyncio

from headrace.errors import HeadraceError
from tests.channels.rig import running

pytestmark = pytest.mark.asyncio(loop_scope="module")

EXAMPLES = Path(__file__).parents[2] / "examples"
SECRET = "a-secret-for-webhooks"
SECRETS = {"GITHUB_WEBHOOK_SECRET": SECRET, "ALERTS_SECRET": SECRET}
MORE_WEBHOOKS = """
[webhooks.plain]
secret_env = "ALERTS_SECRET"

[webhooks.alerts]
secret_env = "ALERTS_SECRET"
header = "X-Token"
path = "/alerts/{{ body.host }}"
template = "{{ body.text }} {{ headers['x-token'] }}"
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def rig(module_cluster_env, tmp_path_factory):
    config = tmp_path_factory.mktemp("webhooks") / "headrace.toml"
    config.write_text((EXAMPLES / "github-webhook/headrace.toml").read_text() + MORE_WEBHOOKS)
    async with running(module_cluster_env | SECRETS, "ingest", config=config) as rig:
        yield rig


@pytest.fixture
def post(rig, telegram):
    async def call(name, headers, **body):
        async with telegram.client.post(f"{rig.url}/webhooks/{name}", headers=headers, **body) as answer:
            return answer.status

    return call


def from_github(event, delivery, number, secret=SECRET, **fields):
    repository = {"name": "site", "owner": {"login": "acme"}}
    issue = {"number": number, "title": "It broke {{ 6 * 7 }}", "body": None}
    body = json.dumps(
        {"repository": repository, "issue": issue, "sender": {"login": "ann"}} | fields
    ).encode()
    headers = {
        "Content-Type": "application/json",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": delivery,
        "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest(),
    }
    return {"headers": headers, "data": body}


async def test_the_github_example_gives_each_issue_a_session(rig, post):
    assert await post("github", **from_github("issues", "d1", 1, action="opened")) == 200
    assert (
        await post(
            "github", **from_github("issue_comment", "d2", 1, action="created", comment={"body": "/stop"})
        )
        == 200
    )

    opened, comment = await rig.wait_for_inbox("/github/acme/site/1", 2)
    assert opened.payload.text.endswith("Title: It broke {{ 6 * 7 }}")
    assert (opened.idempotency_key, opened.payload.scope) == ("webhook:github:d1", "webhooks/github")
    assert comment.type == "message.received"


async def test_g10_a_wrong_signature_is_refused_and_other_events_are_ignored(rig, post):
    assert await post("github", **from_github("issues", "d3", 2, secret="guess", action="opened")) == 401
    assert await post("github", **from_github("ping", "d4", 2)) == 200
    assert (
        await post("github", **from_github("issues", "d5", 2, action="opened", sender={"type": "Bot"})) == 200
    )
    assert await rig.stored("/github/acme/site/2") == []


async def test_by_default_a_bearer_token_admits_the_body_as_the_message(rig, post):
    assert await post("plain", {}, data="no") == 401
    assert await post("plain", {"Authorization": f"Bearer {SECRET}"}, data=f"Disk full {SECRET}") == 200
    assert await post("unknown", {}, data="no") == 404
    assert [said.text for said in await rig.stored("/webhooks/plain")] == ["Disk full [redacted]"]


async def test_a_sender_cannot_steer_the_path_out_of_its_segment(rig, post):
    token = {"X-Token": SECRET}
    assert await post("alerts", token, data={"host": "../telegram/42", "text": "down"}) == 200
    assert [await post("alerts", token, json={"host": host, "text": "down"}) for host in ("..", "")] == [
        422,
        422,
    ]
    assert await post("alerts", token | {"Content-Type": "application/json"}, data="{") == 400
    assert [said.text for said in await rig.stored("/alerts/..-telegram-42")] == ["down"]


@pytest.mark.parametrize(
    ("toml", "env", "complaint"),
    [
        ('[webhooks.a]\nsecret_env = "UNSET"', {}, "webhooks.a: the variable"),
        ('[webhooks.a]\nsecret_env = "ALERTS_SECRET"\ntemplate = "{{"', {}, "webhooks.a.template, line 1"),
        ('[webhooks.slack]\nsecret_env = "ALERTS_SECRET"', {}, "the name of a channel"),
        ('[channels]\na = "missing.py:A"', {}, "channels.a: can't load"),
        ('[channels]\na = "pathlib:Path"', {}, "not a subclass of Channel"),
        ("", {"HEADRACE_TELEGRAM_ALLOW": "@ann"}, "HEADRACE_TELEGRAM_ALLOW: list numeric ids"),
        ("", {"HEADRACE_TELEGRAM_TOKEN": "Use this token: 1:a"}, "HEADRACE_TELEGRAM_TOKEN: paste only"),
        ("", {"HEADRACE_SLACK_TOKEN": "xapp-1"}, "goes in HEADRACE_SLACK_APP_TOKEN"),
    ],
)
async def test_a_bad_setting_stops_start_up_with_one_line(module_cluster_env, tmp_path, toml, env, complaint):
    (config := tmp_path / "headrace.toml").write_text(toml)
    with pytest.raises(HeadraceError, match=complaint):
        async with running(module_cluster_env | SECRETS | env, "ingest", config=config):
            pass
