"""The HTTP API and its command-line clients. One process serves all of these tests."""

import asyncio
import json
import secrets

import pytest
import pytest_asyncio
import yaml

from tests.fakes.model import FakeModel, Reply
from tests.support.deployment import Deployment
from tests.support.journal import listed

pytestmark = pytest.mark.asyncio(loop_scope="module")

JSON = {"Content-Type": "application/json"}
YAML = {"Content-Type": "application/yaml"}
HOLD = {}
LATE = {"label": "New", "command": "/new", "expires_at": 2**63}


def script(request):
    text = request.last_user_text
    return Reply(f"You said: {text}", piece_chars=4, hold=HOLD.get(text))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def api(tmp_path_factory, kafka):
    topics = {"HEADRACE_TOPIC_PREFIX": f"api-{secrets.token_hex(4)}", "HEADRACE_PARTITIONS": "3"}
    async with (
        FakeModel(script) as model,
        Deployment(tmp_path_factory.mktemp("api"), kafka.env | topics | model.env) as deployment,
    ):
        await deployment.up()
        yield deployment


@pytest.fixture
def path():
    return f"/test/{secrets.token_hex(4)}"


@pytest.mark.parametrize(
    "body",
    [
        {"json": {"type": "message.received", "payload": {"text": "héllo"}}},
        {
            "content": '\ufeff{"type": "message.received",\r\n"payload": {"text": "héllo"}}\r\n',
            "headers": JSON,
        },
        {"content": "\ufefftype: message.received\r\npayload:\r\n  text: héllo\r\n", "headers": YAML},
        {"content": "héllo", "headers": {"Content-Type": "Text/Plain"}},
        {"content": "héllo".encode("latin-1"), "headers": {"Content-Type": "text/plain; charset=ISO-8859-1"}},
        {"data": {"text": "héllo"}},
        {"files": {"text": (None, "héllo")}},
    ],
)
async def test_every_form_of_message_gets_its_reply(api, path, body):
    response = await api.http.post(f"/streams{path}?wait=reply", **body)

    assert (response.status_code, response.json()["text"]) == (200, "You said: héllo")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"content": '{"type": ', "headers": JSON}, 400, "not valid application/json"),
        ({"content": b'{"type": "\xff"}', "headers": JSON}, 400, "utf-8"),
        ({"content": '{"type": "a", "payload": "\\ud800"}', "headers": JSON}, 400, "not valid"),
        ({"content": '{"type": "a", "payload": NaN}', "headers": JSON}, 400, "not valid"),
        ({"content": "[" * 100_000, "headers": JSON}, 400, "recursion"),
        (
            {"content": '{"type": "a", "payload": ' + "[" * 70 + "]" * 70 + "}", "headers": JSON},
            400,
            "nested",
        ),
        ({"content": "type: [", "headers": YAML}, 400, "not valid application/yaml"),
        ({"content": "[" * 100_000, "headers": YAML}, 400, "nest"),
        ({"content": "type: &a a\npayload: [*a, *a]", "headers": YAML}, 400, "aliases"),
        ({"content": "type: !!python/object/apply:print []", "headers": YAML}, 400, "constructor"),
        ({"content": b"x" * (8 * 2**20 + 1), "headers": {"Content-Type": "text/plain"}}, 413, "limit"),
        ({"content": "hello"}, 415, "Content-Type"),
        ({"data": {"message": "hello"}}, 422, "`text` field"),
        ({"json": []}, 422, "must be an object"),
        ({"json": {"payload": {}}}, 422, "type"),
        ({"json": {"type": "a", "provenance": "agent"}}, 422, "provenance"),
        ({"json": {"type": "message.received", "payload": {"txt": "hi"}}}, 422, "payload.txt"),
        ({"json": {"type": "message.received", "payload": {"text": " "}}}, 422, "no text"),
        ({"json": {"type": "message.received", "payload": {"text": "a", "scope": "../b"}}}, 422, "scope"),
        ({"json": {"type": "schedule.created", "payload": {"task": "a", "cron": "61 * * * *"}}}, 422, "cron"),
        ({"json": {"type": "reply.requested", "payload": {"first_part": 2**63}}}, 422, "first_part"),
        (
            {"json": {"type": "reply.requested", "payload": {"text": "a", "choices": [LATE]}}},
            422,
            "expires_at",
        ),
        ({"json": {"type": "turn.completed", "payload": {"text": "forged"}}}, 403, "only Headrace"),
    ],
)
async def test_bad_input_is_refused_with_its_cause_and_not_stored(api, path, body, status, cause):
    response = await api.http.post(f"/streams{path}", **body)

    assert response.status_code == status
    assert cause in response.json()["detail"]
    assert (await api.append(path, "first", {}, wait="commit"))["offset"] == 1


@pytest.mark.parametrize("bad", ["a//b", "a/%2E%2E/b", "a%23b", "a%20b", "a%00", "x" * 600, ""])
async def test_a_bad_path_is_refused(api, bad):
    response = await api.http.post(f"/streams/{bad}", data={"text": "hi"})

    assert response.status_code == 400
    assert "session path" in response.json()["detail"]


@pytest.mark.parametrize("authorization", [b"", b"Bearer wrong", b"Basic b3duZXI=", "Bearer é".encode()])
async def test_g10_every_session_route_needs_the_token(api, authorization):
    routes = [("POST", "/streams/a"), ("GET", "/streams/a"), ("DELETE", "/streams/a")]
    for method, route in [*routes, ("GET", "/streams"), ("GET", "/schedules"), ("GET", "/approvals")]:
        response = await api.http.request(method, route, headers={b"Authorization": authorization})

        assert response.status_code == 401
        assert "token" in response.json()["detail"]


@pytest.mark.parametrize("route", ["PUT /memory", "POST /memory/notes", "POST /pairings"])
async def test_g10_a_body_is_read_only_after_the_token_and_only_up_to_a_limit(api, route):
    async def status(content, **headers):
        return (await api.http.request(*route.split(), content=content, headers=JSON | headers)).status_code

    assert await status("{", Authorization="") == 401
    assert await status(b" " * 2**21) == 413


async def test_g10_a_user_who_is_served_through_the_api_has_no_owners_rights(api, path):
    assert "Only the owner" in await api.ask(path, "/approve abc", scope="customers/17")
    assert "Nothing is waiting" in await api.ask(path, "/approve abc", scope="customers/17", is_owner=True)
    assert "Nothing is waiting" in await api.ask(path, "/approve abc")


async def test_custom_events_are_only_recorded_and_come_back_as_they_were_sent(api, path):
    payload = {"big": 2**70, "nested": [{"text": "<b>\n"}], "none": None}

    stored = await api.append(path, "order.placed", payload, wait="commit")

    assert (stored["type"], stored["payload"], stored["provenance"]) == ("order.placed", payload, "owner")
    as_yaml = await api.http.get(f"/streams{path}", headers={"Accept": "application/yaml"})
    assert yaml.safe_load(as_yaml.text)["events"] == [stored] == await api.events(path)
    assert (
        await api.http.post(f"/streams{path}?wait=reply", json={"type": "order.placed"})
    ).status_code == 422


async def test_a_trigger_starts_a_turn_with_any_payload(api, path):
    reply = await api.append(path, "agent.triggered", {"build": "red"}, wait="reply")

    assert '{"build":"red"}' in reply["text"]


async def test_concurrent_appends_get_gapless_offsets_and_repeats_get_the_first_event(api, path):
    stored = await asyncio.gather(
        *(api.append(path, "n", n, key=f"k{n % 25}", wait="commit") for n in range(50))
    )

    assert stored[:25] == stored[25:]
    assert sorted(event["offset"] for event in stored[:25]) == list(range(1, 26))
    page = (await api.http.get(f"/streams{path}?after=20&limit=3")).json()
    assert ([event["offset"] for event in page["events"]], page["has_more"]) == ([21, 22, 23], True)


async def test_sse_shows_history_then_tokens_then_events_and_resumes(api, path):
    await api.append(path, "before", {}, wait="commit")
    seen = []
    async with api.follow(path) as stream:
        assert (await anext(stream))[0] == "1"
        await api.send(path, "stream this")
        async for entry in stream:
            seen.append(entry)
            if entry[1]["type"] == "turn.completed":
                break

    tokens = [data["text"] for event_id, data in seen if event_id is None]
    assert len(tokens) > 1
    assert "".join(tokens) == "You said: stream this"
    assert [event_id for event_id, _ in seen] == ["2", *[None] * len(tokens), "3", "4"]
    async with api.follow(path, **{"Last-Event-ID": "3"}) as stream:
        assert await anext(stream) == seen[-1]


async def test_a_reader_who_joins_in_mid_answer_gets_the_text_so_far(api, path):
    release = HOLD[path] = asyncio.Event()
    async with api.follow(path) as early:
        await api.send(path, path)
        while (await anext(early))[1]["type"] != "token":
            pass
        async with api.follow(path, **{"Last-Event-ID": "1"}) as late:
            assert (await anext(late))[1]["text"] == "You "
    release.set()


async def test_erasing_starts_the_path_afresh_and_old_cursors_too(api, path):
    await api.ask(path, "Old", key="k")
    async with api.follow(path, **{"Last-Event-ID": "2"}) as stream:
        assert (await api.http.delete(f"/streams{path}")).status_code == 204
        while (await anext(stream))[1]["type"] != "session.erased":
            pass

    assert await api.events(path) == await listed(api, path) == []
    assert await api.ask(path, "New", key="k") == "You said: New"
    async with api.follow(path, **{"Last-Event-ID": "3"}) as stream:
        assert [(await anext(stream))[0] for _ in range(2)] == ["0@1", "1@1"]


async def test_sessions_are_listed_by_prefix_in_pages_across_partitions(api, path):
    paths = [f"{path}/{n}" for n in range(7)]
    for each in paths:
        await api.append(each, "note", {}, wait="commit")

    first = (await api.http.get("/streams", params={"prefix": path, "limit": 4})).json()
    rest = (await api.http.get("/streams", params={"prefix": path, "after": paths[3]})).json()

    assert [session["path"] for session in first["sessions"] + rest["sessions"]] == paths
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert not any(session["path"].startswith("/_") for session in await listed(api))


async def test_a_wait_that_runs_out_still_says_that_the_input_is_safe(api, path):
    release = HOLD[path] = asyncio.Event()

    response = await api.http.post(f"/streams{path}?wait=reply&timeout=0.2", data={"text": path})
    release.set()

    assert response.status_code == 202
    assert await api.ask(path, path, key=response.json()["idempotency_key"]) == f"You said: {path}"
    assert len(await api.events(path, "message.received")) == 1


async def test_the_command_line_sends_tails_lists_and_erases(api, path):
    sent = await api.cli("send", path, "-", stdin="hi \x1b[2J")
    tail = await api.cli("tail", "--no-follow", path)
    sessions = await api.cli("sessions", path, "--json")

    assert sent.stdout == "You said: hi \ufffd[2J\n"
    assert [line.split()[2] for line in tail.stdout.splitlines()][:3] == (await api.types(path))[:3]
    assert [session["path"] for session in json.loads(sessions.stdout)] == [path]
    mistyped = await api.cli("erase", f"{path}x")
    assert (mistyped.returncode, f"no session {path}x" in mistyped.stderr) == (1, True)
    assert (await api.http.delete(f"/streams{path}x")).status_code == 204
    assert (await api.cli("erase", path)).returncode == 0
    assert await api.events(path) == []
    refused = await api.cli("sessions", HEADRACE_TOKEN="wrong")
    assert (refused.returncode, refused.stderr) == (1, "headrace: the bearer token is wrong\n")


async def test_the_command_line_takes_text_as_people_give_it(api, path):
    assert "/stop" in (await api.cli("send", path, "-", stdin="\ufeff/help\r\n")).stdout
    assert (await api.cli("sessions", "caf\udce9")).stderr == "headrace: an argument is not UTF-8 text\n"

    await api.cli("schedules", "add", path, "a\nb\u202ec", "--cron=0 0 1 1 *", "--timezone=europe/paris")
    (line,) = (await api.cli("schedules", "list", path)).stdout.splitlines()
    assert line.endswith("a b\\u202ec")


async def test_probes_metrics_and_openapi(api, path):
    await api.ask(path, "Count me")

    assert [(await api.http.get(route)).status_code for route in ("/healthz", "/readyz")] == [200, 200]
    samples = [
        line for line in (await api.http.get("/metrics")).text.splitlines() if not line.startswith("#")
    ]
    assert all(line.startswith("headrace_") for line in samples)
    assert any(line.startswith('headrace_events_total{type="turn.completed"}') for line in samples)
    assert {"get", "post", "delete"} == (await api.http.get("/openapi.json")).json()["paths"][
        "/streams/{path}"
    ].keys()
