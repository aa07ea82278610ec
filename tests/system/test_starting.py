"""What a new user meets: the first run, a restart, bad settings, and a broker that is down."""

import subprocess

import pytest
from aiokafka.admin import NewTopic

from tests.support.deployment import TOKEN, Deployment, until
from tests.support.kafka import KafkaBroker, admin_client


def paste(output, word):
    line = next(line for line in output.splitlines() if line.strip().startswith(word))
    return subprocess.run(line, shell=True, check=True, capture_output=True, text=True).stdout


async def test_the_printed_curl_line_works_without_any_setting_and_the_conversation_outlives_a_restart(
    tmp_path,
):
    async with Deployment(tmp_path, {"HEADRACE_TOKEN": ""}) as headrace:
        first = await headrace.up()
        hello = paste(first.output, "curl")
        assert "demo model" in hello
        assert "OPENAI_API_KEY" in hello
        assert "tool.finished" in (await headrace.cli("tail", "--no-follow")).stdout
        assert (headrace.home / "token").read_text().strip() not in first.output
        refused = headrace.launch("up")
        assert await refused.exit_status() == 1
        assert "already running" in refused.output

        assert await first.stop() == 0
        assert "Traceback" not in first.output
        second = await headrace.up()

        assert "message 2 of our conversation" in paste(second.output, "curl")


@pytest.mark.parametrize(
    ("env", "toml", "cause"),
    [
        ({"HEADRACE_PORT": "http"}, "", "HEADRACE_PORT"),
        ({"HEADRACE_BROKERS": "kafka://localhost"}, "", "HEADRACE_BROKERS"),
        ({"HEADRACE_MODEL": "nonsense/model"}, "", "nonsense"),
        ({"HEADRACE_TIMEZONE": "Mars/Olympus"}, "", "HEADRACE_TIMEZONE"),
        ({}, "[limits]\nsteps = 3", "limits.steps"),
        ({}, "[limits", "headrace.toml"),
    ],
)
async def test_a_bad_setting_stops_start_up_with_one_line(headrace, env, toml, cause):
    headrace.configure(toml)

    result = await headrace.cli("up", HEADRACE_LOG_LEVEL="warning", **env)

    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert cause in result.stderr


async def test_dotenv_is_read_as_people_save_it(headrace):
    del headrace.env["HEADRACE_TOKEN"]
    (headrace.folder / ".env").write_bytes(
        f"\ufeffHEADRACE_TOKEN = {TOKEN} \r\nHEADRACE_LOG_LEVEL=info\r\n".encode()
    )
    await headrace.up()

    assert await headrace.ask("/demo", "Hi") == "You said: Hi"


@pytest.mark.parametrize(
    ("topic", "settings", "cause"),
    [("journal", {}, "cleanup.policy=delete"), ("inbox", {"retention.ms": "60000"}, "retention.ms=60000")],
)
async def test_a_topic_that_could_lose_history_is_refused(headrace, topic, settings, cause):
    async with admin_client(headrace.cluster) as admin:
        await admin.create_topics(
            [NewTopic(f"{headrace.cluster.topic_prefix}.{topic}", 2, 1, topic_configs=settings)]
        )

    result = await headrace.cli("run", "ingest")

    assert result.returncode == 1
    assert cause in result.stderr


async def test_g1_nothing_is_accepted_while_the_broker_is_down_and_all_goes_on_when_it_is_back(
    tmp_path, model
):
    with KafkaBroker(tmp_path / "kafka") as broker:
        async with Deployment(tmp_path, broker.env | model.env) as headrace:
            process = await headrace.up()
            await headrace.ask("/demo", "Before")
            broker.kill()

            refused = await headrace.http.post(
                "/streams/demo", data={"text": "During"}, headers={"Idempotency-Key": "k"}
            )

            assert refused.status_code == 503
            assert "Kafka" in refused.json()["detail"]
            assert (await headrace.http.get("/readyz")).status_code == 503
            broker.start()

            async def is_taken():
                retry = {"data": {"text": "During"}, "headers": {"Idempotency-Key": "k"}}
                return (await headrace.http.post("/streams/demo?wait=reply", **retry)).status_code == 200

            await until(is_taken)
            assert len(await headrace.events("/demo", "message.received")) == 2
            assert process.is_alive
