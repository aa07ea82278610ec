"""What a token, and the processors' broker user, may and may not do."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import GroupAuthorizationFailedError, TopicAuthorizationFailedError
from fastapi import HTTPException
from pydantic import SecretStr

from headrace.events.access import TokenIssued
from headrace.kafka.connection import client_options
from headrace_ingest import auth
from headrace_ingest.callers import new_secret, token_key
from tests.processors.support import broker_login, issue
from tests.support.deployment import records

FORGERIES = [
    ("message.received", {"text": "Hi"}),
    ("message.received", {"text": "/approve abc"}),
    ("command.received", {"name": "stop"}),
    ("approval.decided", {"approval_id": "abc", "approved": True}),
    ("model.answered", {"model": "m"}),
    ("turn.completed", {"text": "Hi"}),
    ("context.added", {"name": "rag", "verdict": "block", "text": ""}),
    ("session.configured", {"model": "dear"}),
    ("session.erased", {}),
    ("schedule.created", {"task": "Go", "cron": "* * * * *"}),
    ("agent.triggered", {"text": "Go", "scope": "owner"}),
    ("reply.requested", {"text": "Hi", "choices": [{"label": "OK", "command": "/approve abc"}]}),
]


def bearing(token, **headers):
    return {"Authorization": f"Bearer {token}", **headers}


async def test_g10_a_token_does_only_what_it_was_issued_for(headrace):
    async def post(token, event_type, payload=None, path="/team/a", query="", **fields):
        body = {"type": event_type, "payload": payload or {}, **fields}
        return await headrace.http.post(f"/streams{path}{query}", json=body, headers=bearing(token))

    await headrace.up()
    issued = await headrace.cli(
        "tokens",
        "issue",
        "bot",
        "--prefix=team/",
        "--read=note.*",
        "--append=*, agent.triggered,reply.requested",
    )
    bot = issued.stdout.strip()
    wild, blind = await issue(headrace, "wild", append=["*"]), await issue(headrace, "blind", append=["a"])

    for event_type, payload in FORGERIES:
        assert (await post(bot, event_type, payload)).status_code == 403, event_type
    for path in ("/teammate", "/other", "/_scopes/owner"):
        assert (await post(bot, "note.added", path=path)).status_code == 403
        assert (await headrace.http.get(f"/streams{path}", headers=bearing(bot))).status_code == 403
    assert (await post(wild, "note.added", path="/_scopes/owner")).status_code == 403
    assert (await post(wild, "agent.triggered")).status_code == 403
    assert (await post(blind, "b")).status_code == 403
    assert (await post(bot, "agent.triggered", query="?wait=reply")).status_code == 403
    assert (await post(bot, "note.added", provenance="owner")).status_code == 422
    assert (await post(bot[:-1] + "x", "note.added")).status_code == 401
    for route in ("/streams/team/a", "/feed"):
        assert (await headrace.http.get(route, headers=bearing(blind))).status_code == 403
    for query in ("prefix=/other", "type=message.received"):
        assert (await headrace.http.get(f"/feed?{query}", headers=bearing(bot))).status_code == 403
    assert await headrace.events("/team/a") == []

    # Whatever is added to the API later is the owner's too, unless it is listed here.
    open_to_tokens = {"get /streams/{path}", "post /streams/{path}", "get /feed"}
    for route, methods in (await headrace.http.get("/openapi.json")).json()["paths"].items():
        for method, operation in methods.items():
            if operation.get("security") and f"{method} {route}" not in open_to_tokens:
                response = await headrace.http.request(
                    method, route.replace("{path}", "team/a"), headers=bearing(bot)
                )
                assert response.status_code == 403, (method, route)

    # Its keys are its own, so it can't make a user's message look like a repeat.
    for _ in range(2):
        stored = (await post(bot, "note.added", query="?wait=commit", idempotency_key="k")).json()
        assert (stored["offset"], stored["provenance"]) == (1, "processor:bot")
    assert await headrace.ask("/team/a", "Private", key="k") == "You said: Private"
    await post(bot, "agent.triggered", {"text": "Go"})
    await headrace.wait_for("/team/a", "turn.completed", 2)

    await headrace.append("/team/a", "note.changed", {}, wait="commit")
    page = (await headrace.http.get("/streams/team/a?after=1&limit=2", headers=bearing(bot))).json()
    assert [event["type"] for event in page["events"]] == ["note.changed"]

    async with headrace.log() as log:
        assert not any(
            bot.encode() in (record.value or b"") for record in await records(log, log.topics.control)
        )
    listed = json.loads((await headrace.cli("tokens", "list", "--json")).stdout)
    assert [(token["name"], token["prefixes"]) for token in listed] == [
        ("blind", ["/"]),
        ("bot", ["/team"]),
        ("wild", ["/"]),
    ]
    assert not any({"token", "sha256"} & token.keys() for token in listed)
    for rights, status in (
        ({"name": "bot"}, 409),
        ({"append": ["message.received"]}, 422),
        ({"prefixes": ["/_scopes"]}, 422),
    ):
        body = {"name": "new", "prefixes": ["/"], "append": ["a"], **rights}
        assert (await headrace.http.post("/tokens", json=body)).status_code == status

    await headrace.append("/other", "note.hidden", {}, wait="commit")
    async with (
        headrace.follow("/team/a", **bearing(bot)) as session,
        headrace.http.stream("GET", "/feed?after=start", headers=bearing(bot)) as feed,
    ):
        assert [(await anext(session))[1]["type"] for _ in range(2)] == ["note.added", "note.changed"]
        lines, fed = feed.aiter_lines(), []
        while (line := await anext(lines)) != "event: caught-up":
            fed += [json.loads(line[6:])["type"]] if line.startswith('data: {"') else []
        assert fed == ["note.added", "note.changed"]

        assert (await headrace.cli("tokens", "revoke", "bot")).returncode == 0
        await headrace.append("/team/a", "note.secret", {}, wait="commit")
        assert [message async for message in session] == []
        assert "note.secret" not in "".join([line async for line in lines])
    assert (await post(bot, "note.added")).status_code == 401


async def test_g10_the_processors_broker_user_reads_the_journal_and_writes_only_late_context(headrace, kafka):
    if not (login := await broker_login(headrace, kafka)):
        pytest.skip("this broker has no ACLs")
    async with headrace.log() as log:
        topics, password = log.topics, SecretStr(login["HEADRACE_SASL_PASSWORD"])
        cluster = log.cluster.model_copy(update={"sasl_username": "processor", "sasl_password": password})
    options = client_options(cluster)

    async def write(topic):
        async with AIOKafkaProducer(**options) as producer:
            await producer.send_and_wait(topic, b"x", partition=0)

    async def read(topic, group=None):
        async with AIOKafkaConsumer(**options, group_id=group, enable_auto_commit=False) as consumer:
            consumer.assign([TopicPartition(topic, 0)])
            await consumer._client._wait_on_metadata(topic)
            await (
                consumer.committed(TopicPartition(topic, 0)) if group else consumer.getmany(timeout_ms=100)
            )

    async def refused(attempt, error=TopicAuthorizationFailedError):
        with pytest.raises(error):
            await attempt

    hidden = (topics.inbox, topics.control, topics.replies, topics.acks, topics.dead_letters)
    await asyncio.gather(
        write(topics.late_context),
        read(topics.journal, f"{cluster.topic_prefix}.processor.mine"),
        read(topics.blobs),
        *(refused(write(topic)) for topic in (*hidden, topics.journal, topics.blobs)),
        *(refused(read(topic)) for topic in hidden),
        refused(read(topics.journal, f"{cluster.topic_prefix}.agent"), GroupAuthorizationFailedError),
    )


def test_a_token_over_its_rate_is_told_to_wait_and_others_are_not(monkeypatch):
    issued = {name: new_secret(name) for name in ("busy", "quiet")}
    entries = {
        token_key(name): TokenIssued(
            name=name, sha256=sha256, prefixes=("/",), read=("*",), append=(), issued_at=0
        )
        for name, (_, sha256) in issued.items()
    }
    control = SimpleNamespace(get=lambda key, _: entries.get(key))
    authenticator = auth.Authenticator(
        SimpleNamespace(control=control, settings=SimpleNamespace(owner_token=lambda: "owner"))
    )

    def call(name, second):
        monkeypatch.setattr(auth, "monotonic", lambda: second)
        return authenticator.identify(
            SimpleNamespace(headers={}), SimpleNamespace(credentials=issued[name][0])
        ).name

    for _ in range(auth.MAX_REQUESTS_PER_TOKEN_PER_SECOND):
        call("busy", 1)
    with pytest.raises(HTTPException, match="429"):
        call("busy", 1)
    assert (call("quiet", 1), call("busy", 2)) == ("quiet", "busy")
