"""`headrace doctor` and `headrace tail --topic`, which look at Kafka without changing it."""

import json

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from headrace.kafka.records import Record
from tests.fakes.model import Fault, in_order
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.support.deployment import free_port, until
from tests.support.kafka import admin_client


async def examine(headrace, *options, **env):
    done = await headrace.cli("doctor", "--json", *options, **env)
    findings = {finding["subject"]: finding for finding in json.loads(done.stdout)}
    assert all(finding["fix"] for finding in findings.values() if finding["status"] != "ok")
    return done.returncode, findings


async def test_a_healthy_deployment_passes_and_each_fault_is_named(headrace, model):
    async with FakeTelegram(polled=True) as telegram, FakeSlack(socket_mode=True) as slack:
        headrace.env |= telegram.env | slack.env
        for _ in range(2):  # the first look created nothing
            status, found = await examine(headrace, "--no-call-models")
            assert [found[name]["status"] for name in ("broker", "topics", "server")] == [
                "ok",
                "warning",
                "failed",
            ]
        assert status == 1
        assert not model.requests

        await headrace.up()
        status, found = await examine(headrace)
        assert status == 0, found
        assert {"broker", "topics", "server", "model", "sandbox", "telegram", "slack"} <= found.keys()
        assert len(model.requests) == 1

        model.script = in_order(Fault(401))
        async with headrace.log() as log, admin_client(log.cluster) as admin:
            brief = {"retention.ms": "1000"}
            await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, log.topics.inbox, brief)])
        status, found = await examine(
            headrace,
            HEADRACE_TOKEN="another-token",
            HEADRACE_SLACK_APP_TOKEN="xapp-mistaken",
            HEADRACE_TELEGRAM_WEBHOOK_SECRET="never-registered",
        )
        assert status == 1
        assert "retention.ms=1000" in found["topics"]["detail"]
        assert "HEADRACE_TOKEN" in found["server"]["fix"]
        assert "key" in found["model"]["fix"]
        assert "invalid_auth" in found["slack"]["detail"]
        assert "HEADRACE_TELEGRAM_WEBHOOK_URL" in found["telegram"]["detail"]


async def test_beside_an_agent_it_checks_that_agent(headrace):
    headrace.env["HEADRACE_HEALTH_PORT"] = str(free_port())
    await headrace.run("agent")
    status, found = await examine(headrace)
    assert status == 0, found
    assert "ingest is not here" in found["server"]["detail"]


async def test_a_bad_setting_is_a_finding(headrace):
    done = await headrace.cli("doctor", HEADRACE_PORT="eighty")
    assert done.returncode == 1
    assert done.stdout.startswith("FAIL  settings  HEADRACE_PORT")


async def test_tail_decodes_a_topic_whatever_it_holds(headrace):
    await headrace.up()
    await headrace.ask("/a", "first \x1b[2J")
    await headrace.append("/b", "note", {"text": "x" * 950_000}, wait="commit")
    async with headrace.log() as log:
        await log.producer.write(log.topics.inbox, 0, [Record(b"/b", b"not avro")])

    async def tail(*arguments):
        done = await headrace.cli("tail", "--no-follow", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    large, broken = sorted(
        map(json.loads, (await tail("/b", "--topic", "inbox", "--json")).splitlines()),
        key=lambda r: "error" in r,
    )
    assert len(large["event"]["payload"]["text"]) == 950_000
    assert "Avro" in broken["error"]
    lines = await tail("a", "--topic", f"{log.topics.journal}")
    assert "turn.completed     You said: first \ufffd[2J" in lines
    assert "/b" not in lines
    assert '"pass_phrase": "[redacted]"' in await tail("--topic", "control")

    following = headrace.launch("tail", "--topic", "Journal")
    await until(lambda: "You said: first" in following.output)
    await headrace.ask("/a", "second")
    await until(lambda: "You said: second" in following.output)
    assert "choose from inbox" in (await headrace.cli("tail", "--topic", "nope")).stderr
