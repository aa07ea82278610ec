"""Reaching a secured cluster with nothing but the HEADRACE_* variables."""

import secrets
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import trustme

from headrace.errors import HeadraceError
from headrace.kafka.connection import client_options
from headrace.kafka.producer import Producer
from headrace.kafka.reader import Reader
from headrace.kafka.records import Record
from headrace.kafka.topics import ensure_topics
from headrace.settings import Cluster, load
from tests.support.secured_kafka import MECHANISMS, PASSWORD, USERNAME, SecuredKafka, secured_kafka

Configure = Callable[..., Cluster]


@pytest.fixture(scope="module")
def secured(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SecuredKafka]:
    with secured_kafka(tmp_path_factory.mktemp("secured")) as kafka:
        yield kafka


@pytest.fixture
def configure(secured: SecuredKafka, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Configure:
    """Loads settings that work, but for the changes given. An empty value unsets one."""
    secured.authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    working = {
        "brokers": secured.scram_address,
        "tls_ca_file": tmp_path / "ca.pem",
        "sasl_username": USERNAME,
        "sasl_password": PASSWORD,
        "topic_prefix": f"test-{secrets.token_hex(4)}",
        "partitions": 1,
    }

    def configured(**changes: object) -> Cluster:
        for name, value in (working | changes).items():
            monkeypatch.setenv(f"HEADRACE_{name.upper()}", str(value))
        return load(Cluster)

    return configured


async def assert_round_trip(cluster: Cluster) -> None:
    topics = await ensure_topics(cluster)
    producer = Producer(client_options(cluster))
    try:
        await producer.write(topics.inbox, 0, [Record(b"/demo", b"hello", ())])
    finally:
        await producer.stop()
    batches = Reader(client_options(cluster)).read(topics.inbox, 0)
    assert [record.value async for batch in batches for record in batch] == [b"hello"]


async def refusal(cluster: Cluster) -> str:
    with pytest.raises(HeadraceError) as error:
        await ensure_topics(cluster)
    message = str(error.value)
    assert "\n" not in message
    assert not cluster.sasl_password or cluster.sasl_password.get_secret_value() not in message
    return message


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_tls_with_scram(configure: Configure, mechanism: str) -> None:
    await assert_round_trip(configure(sasl_mechanism=mechanism))


async def test_tls_with_a_client_certificate(
    configure: Configure, secured: SecuredKafka, tmp_path: Path
) -> None:
    client = secured.authority.issue_cert("headrace.example")
    client.cert_chain_pems[0].write_to_path(tmp_path / "client.pem")
    client.private_key_pem.write_to_path(tmp_path / "client.key")
    cluster = configure(
        brokers=secured.certificate_address,
        tls_cert_file=tmp_path / "client.pem",
        tls_key_file=tmp_path / "client.key",
        sasl_username="",
        sasl_password="",
    )
    await assert_round_trip(cluster)


async def test_a_wrong_password_is_named(configure: Configure) -> None:
    assert "invalid credentials" in await refusal(configure(sasl_password="battery-staple"))


async def test_a_wrong_mechanism_is_named(configure: Configure) -> None:
    assert "UnsupportedSaslMechanism" in await refusal(configure(sasl_mechanism="PLAIN"))


async def test_a_certificate_from_another_authority_is_refused(configure: Configure, tmp_path: Path) -> None:
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    assert "certificate verify failed" in await refusal(configure(tls_ca_file=tmp_path / "other.pem"))


async def test_a_private_authority_is_not_trusted_by_default(configure: Configure) -> None:
    assert "certificate verify failed" in await refusal(configure(tls="true", tls_ca_file=""))


async def test_a_certificate_for_another_name_is_refused(configure: Configure, secured: SecuredKafka) -> None:
    by_name = secured.scram_address.replace("127.0.0.1", "localhost")
    assert "Hostname mismatch" in await refusal(configure(brokers=by_name))


async def test_forgetting_tls_points_at_the_settings(configure: Configure) -> None:
    assert "_TLS" in await refusal(configure(tls_ca_file=""))


async def test_forgetting_the_credentials_points_at_the_settings(configure: Configure) -> None:
    assert "_SASL" in await refusal(configure(sasl_username="", sasl_password=""))
