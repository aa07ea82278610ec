"""A real Kafka, secured as hosted ones are: one listener with TLS and SCRAM, one with client certificates."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from headrace.broker.jars import cache_folder, cached, pinned_jars
from headrace.broker.jvm import Java
from headrace.broker.ports import LOOPBACK, choose_ports, free_port
from headrace.broker.properties import render, server_properties
from headrace.settings import Settings, stored_secret
from tests.support.kafka import KafkaBroker

USERNAME = "alice"
PASSWORD = "correct-horse-é"
MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")


@dataclass(frozen=True)
class SecuredKafka:
    authority: trustme.CA
    scram_address: str
    certificate_address: str


@contextmanager
def secured_kafka(home: Path) -> Iterator[SecuredKafka]:
    folder = Settings(home=home).folder("broker")
    ports = choose_ports(folder / "ports")
    own = server_properties(ports, stored_secret(folder / "password"), "unused")
    taken = set(ports)
    while len(taken) < len(ports) + 2:
        taken.add(free_port())
    scram, mutual = (f"{LOOPBACK}:{port}" for port in taken - set(ports))
    listeners = f",SCRAM://{scram},MUTUAL://{mutual}"
    authority = trustme.CA()
    overrides = _tls_properties(authority) | {
        "listeners": own["listeners"] + listeners,
        "advertised.listeners": own["advertised.listeners"] + listeners,
        "listener.security.protocol.map": own["listener.security.protocol.map"]
        + ",SCRAM:SASL_SSL,MUTUAL:SSL",
        "listener.name.mutual.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": f"RULE:^.*$/{USERNAME}/",
        "super.users": own["super.users"] + f";User:{USERNAME}",
        "listener.name.scram.sasl.enabled.mechanisms": ",".join(MECHANISMS),
    }
    for mechanism in MECHANISMS:
        login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        overrides[f"listener.name.scram.{mechanism.lower()}.sasl.jaas.config"] = login
    asyncio.run(_format_with_user(folder, own))
    with KafkaBroker(home, overrides):
        yield SecuredKafka(authority, scram, mutual)


def _tls_properties(authority: trustme.CA) -> dict[str, str]:
    server = authority.issue_cert(LOOPBACK)
    key = load_pem_private_key(server.private_key_pem.bytes(), None)
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
        "ssl.keystore.certificate.chain": server.cert_chain_pems[0].bytes().decode(),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": authority.cert_pem.bytes().decode(),
    }


async def _format_with_user(folder: Path, properties: dict[str, str]) -> None:
    """SCRAM users live in the cluster's metadata, and aiokafka has no call that adds one."""
    (folder / "server.properties").write_text(render(properties))
    arguments = ["format", "--cluster-id=c2VjdXJlZC10ZXN0LWthZg", "--config=server.properties"]
    for mechanism in MECHANISMS:
        arguments += ["--add-scram", f"{mechanism}=[name={USERNAME},password={PASSWORD}]"]
    with (folder / "format.out").open("wb") as output:
        java = Java(await cached(pinned_jars(), cache_folder()), folder, output)
        async with java.running("kafka.tools.StorageTool", *arguments) as process:
            assert await process.wait() == 0, (folder / "format.out").read_text()
