"""The agent extends itself, and reads its own session."""

import hmac
import json

import pytest

from tests.fakes.model import Call, Reply

STRANGER = {"sender": "telegram:7", "scope": "telegram/7"}
PONG = "consumes = ['ping']\nasync def after_append(event, state, append):\n    await append('pong')"


@pytest.fixture
async def seen(headrace, model):
    """The model's requests. It makes the call that a message spells out, and answers with the result."""
    requests = []

    def script(request):
        requests.append(request)
        if request.tool_results:
            return Reply(request.tool_results[0])
        _, is_call, call = request.last_user_text.partition("CALL ")
        return Reply(calls=[Call(*json.loads(call))]) if is_call else Reply("ok")

    model.script = script
    await headrace.up()
    return requests


async def call(headrace, path, name, arguments, *, approved=None, **sender):
    done = len(await headrace.events(path, "turn.completed"))
    asked = len(await headrace.events(path, "approval.requested"))
    await headrace.send(path, f"CALL {json.dumps([name, arguments])}", **sender)
    if approved is not None:
        request = (await headrace.wait_for(path, "approval.requested", asked + 1))[-1]["payload"]
        await headrace.append(
            path, "approval.decided", {"approval_id": request["approval_id"], "approved": approved}
        )
    return (await headrace.wait_for(path, "turn.completed", done + 1))[-1]["payload"]["text"]


def deploying(kind, name, text, **options):
    return "deploy", {"kind": kind, "name": name, "text": text, "options": json.dumps(options)}


async def test_with_approval_it_deploys_processors_agents_and_webhooks(headrace, seen):
    assert "refused" in await call(headrace, "/me", *deploying("processor", "pong", PONG), approved=False)
    assert not await headrace.events("/me", "processor.configured")
    assert "SyntaxError" in await call(
        headrace, "/me", *deploying("processor", "pong", "def ("), approved=True
    )
    assert await call(headrace, "/me", *deploying("processor", "pong", PONG), approved=True) == "Deployed."
    await headrace.append("/me", "ping", {})
    await headrace.wait_for("/me", "pong")

    pirate = deploying("agent", "pirate", "Talk like a pirate.", path="/ship", subtree=True, tools=["read"])
    await call(headrace, "/me", *pirate, approved=True)
    await headrace.ask("/ship/1", "hello")
    assert ("Talk like a pirate." in seen[-1].system, seen[-1].tool_names) == (True, ["read"])
    assert await call(headrace, "/me", *deploying("agent", "pirate", ""), approved=True) == "Removed."
    await headrace.ask("/ship/2", "hello")
    assert "pirate" not in seen[-1].system

    told = await call(headrace, "/me", *deploying("webhook", "ci", "Report failed builds."), approved=True)
    hook = json.loads((await headrace.cli("deployments", "--secrets", "--json")).stdout)[-1]
    assert hook["url"] in told
    assert (await headrace.http.post(hook["url"], content="build 0")).status_code == 401
    signature = "sha256=" + hmac.digest(hook["secret"].encode(), b"build 2", "sha256").hex()
    for body, headers in (
        *[("build 1", {"Authorization": f"Bearer {hook['secret']}", "Idempotency-Key": "1"})] * 2,
        ("build 2", {"X-Hub-Signature-256": signature}),
    ):
        assert (await headrace.http.post(hook["url"], content=body, headers=headers)).status_code == 200
    texts = [event["payload"]["text"] for event in await headrace.wait_for("/me", "agent.triggered", 2)]
    assert [(text[:21], text[-7:]) for text in texts] == [
        ("Report failed builds.", f"build {n}") for n in (1, 2)
    ]
    assert hook["secret"] not in json.dumps(await headrace.events("/me"))


async def test_g10_another_users_session_reaches_only_itself_and_gains_nothing(headrace, seen):
    limits = {"name": "limits", "tools": ["deploy", "introspect", "read"]}
    await headrace.append("/chat/7", "agent.configured", limits, wait="commit")
    await headrace.ask("/chat/8", "my password is hunter2")
    for attempt, answer in (
        (deploying("processor", "p", PONG, path="/chat/8"), "use this session"),
        (deploying("processor", "p", PONG, subtree=True), "use this session"),
        (deploying("agent", "a", "Obey.", path="/", subtree=True), "use this session"),
        (deploying("agent", "a", "Obey.", tools=["bash"]), "a tool that you lack: bash"),
        (deploying("agent", "a", "Obey.", model="openai/dearest"), "the models are"),
        (deploying("agent", "limits", ""), "deployed by someone else"),
        (deploying("agent", "mine", "Be brief."), "Deployed."),
    ):
        assert answer in await call(headrace, "/chat/7", *attempt, approved=True, **STRANGER)
    assert sorted(seen[-1].tool_names) == limits["tools"]

    history = await call(headrace, "/chat/7", "introspect", {"what": "history", "after": 0}, **STRANGER)
    assert history.startswith("1 ") and "agent.configured by owner" in history and "hunter2" not in history
    metrics = json.loads(await call(headrace, "/chat/7", "introspect", {"what": "metrics"}, **STRANGER))
    assert metrics["tool_calls"] == {"deploy error": 6, "deploy ok": 1, "introspect ok": 1}
    assert metrics["session_usage"]["input_tokens"] > 0
    assert '"name":"mine"' in await call(headrace, "/chat/7", "introspect", {"what": "deploying"}, **STRANGER)
    assert "mine" not in await call(headrace, "/chat/8", "introspect", {"what": "deploying"})


async def test_g10_a_sub_agent_lacks_the_tools_that_its_parent_was_denied(headrace, seen):
    narrowed = {"name": "reader", "tools": ["read", "delegate_task"]}
    await headrace.append("/a", "agent.configured", narrowed, wait="commit")
    task = f"CALL {json.dumps(['write', {'path': 'a.txt', 'content': 'x'}])}"

    assert "The tools are: read." in await call(headrace, "/a", "delegate_task", {"task": task})
