"""One broker, in an awkwardly named home, looked at from outside."""

import os
import stat
from collections.abc import AsyncIterator
from pathlib import Path

import psutil
import pytest
import pytest_asyncio
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaConnectionError

from headrace.broker import EmbeddedBroker, broker_environment, embedded_broker
from headrace.errors import HeadraceError
from headrace.kafka.connection import client_options
from headrace.settings import Cluster, Settings, load
from tests.support.kafka import admin_client

pytestmark = pytest.mark.asyncio(loop_scope="module")
PROVIDER_KEY = "sk-only-for-the-model"


@pytest.fixture(scope="module")
def settings(tmp_path_factory: pytest.TempPathFactory) -> Settings:
    return Settings(home=tmp_path_factory.mktemp("broker") / "a b,c:%t é☃ \\'\"$HOME")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def broker(settings: Settings) -> AsyncIterator[EmbeddedBroker]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", PROVIDER_KEY)
        patch.setenv("HEADRACE_TOPIC_PREFIX", "mine")
        async with embedded_broker(settings, {"log.cleaner.backoff.ms": "123"}) as running:
            yield running
    assert not psutil.pid_exists(running.pid)


async def test_it_creates_topics_at_once_and_keeps_what_it_is_given(broker: EmbeddedBroker) -> None:
    async with admin_client(broker.cluster) as admin:
        created = await admin.create_topics([NewTopic("first", 1, 1)])
        (described,) = await admin.describe_configs([ConfigResource(ConfigResourceType.BROKER, "1")])
    assert [code for _, code, _ in created.topic_errors] == [0]
    actual = {name: value for name, value, *_ in described.resources[0][4]}
    assert actual["log.flush.interval.messages"] == "1"
    assert actual["auto.create.topics.enable"] == "false"
    assert int(actual["offsets.retention.minutes"]) > 10 * 365 * 24 * 60
    assert actual["log.cleaner.backoff.ms"] == "123"


async def test_it_listens_on_two_loopback_ports_and_both_want_the_password(broker: EmbeddedBroker) -> None:
    sockets = psutil.Process(broker.pid).net_connections()
    listening = [socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN]
    assert [address.ip for address in listening] == ["127.0.0.1"] * 2
    for address in listening:
        anonymous = Cluster(brokers=(f"{address.ip}:{address.port}",))
        wrong = client_options(broker.cluster) | {
            "bootstrap_servers": list(anonymous.brokers),
            "sasl_plain_password": "wrong",
        }
        for options in (client_options(anonymous), wrong):
            admin = AIOKafkaAdminClient(**options)
            with pytest.raises(KafkaConnectionError):
                await admin.start()
            await admin.close()


async def test_secrets_are_only_in_private_files(broker: EmbeddedBroker, settings: Settings) -> None:
    password = broker_environment(settings)["HEADRACE_SASL_PASSWORD"]
    jvm = psutil.Process(broker.pid)
    for process in (jvm, *jvm.children()):
        visible = str([process.cmdline(), process.environ()])
        assert password not in visible
        assert PROVIDER_KEY not in visible
    files = [file for file in (settings.home / "broker").iterdir() if file.is_file()]
    holders: list[Path] = [file for file in files if password.encode() in file.read_bytes()]
    assert {file.name for file in holders} == {"password", "server.properties"}
    assert {stat.S_IMODE(file.stat().st_mode) for file in holders} == {0o600}
    assert stat.S_IMODE((settings.home / "broker").stat().st_mode) == 0o700


async def test_the_terminals_signals_do_not_reach_it(broker: EmbeddedBroker) -> None:
    assert os.getsid(broker.pid) != os.getsid(0)


async def test_its_environment_describes_the_same_cluster(
    broker: EmbeddedBroker, settings: Settings, monkeypatch: pytest.MonkeyPatch
) -> None:
    environment = broker_environment(settings)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert load(Cluster).model_dump() == broker.cluster.model_dump()
    assert broker.cluster.topic_prefix == "mine"
    assert (environment["RPK_BROKERS"],) == broker.cluster.brokers


async def test_a_second_owner_is_refused_and_changes_nothing(
    broker: EmbeddedBroker, settings: Settings
) -> None:
    before = broker_environment(settings)
    with pytest.raises(HeadraceError, match="already running"):
        async with embedded_broker(settings):
            pass
    assert broker_environment(settings) == before
    assert psutil.pid_exists(broker.pid)


async def test_it_logs_to_the_home(broker: EmbeddedBroker, settings: Settings) -> None:
    assert broker.log_file.is_relative_to(settings.home)
    assert broker.log_file.read_text()
