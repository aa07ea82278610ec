"""Tools that share no code with Headrace read the topics, through each kind of schema registry."""

import asyncio
import io
import json
import subprocess
from contextlib import suppress
from functools import cache

import avro.schema
import httpx
import pytest
from avro.io import BinaryDecoder, DatumReader

from headrace.events import catalog
from headrace.kafka.topics import ROLES
from tests.fakes.telegram import FakeTelegram
from tests.support.deployment import Process, free_port, records, until
from tests.support.kafka import Redpanda
from tests.support.programs import TOOLS, missing, program


def consume(env, topic, registry):
    """Debian builds kcat without Avro, so Apache's library decodes what kcat reads."""
    command = [program("kcat"), "-C", "-e", "-q", "-b", env["HEADRACE_BROKERS"], "-t", topic]
    if password := env.get("HEADRACE_SASL_PASSWORD"):
        command += ["-Xsecurity.protocol=SASL_PLAINTEXT", "-Xsasl.mechanism=PLAIN"]
        command += [f"-Xsasl.username={env['HEADRACE_SASL_USERNAME']}", f"-Xsasl.password={password}"]
    stream = io.BytesIO(subprocess.check_output([*command, "-f", "%S\\n%s"], env={}, timeout=60))

    @cache
    def reader(schema_id):
        found = httpx.get(f"{registry}/schemas/ids/{schema_id}", trust_env=False, timeout=60)
        return DatumReader(avro.schema.parse(found.raise_for_status().json()["schema"]))

    events = []
    while size := stream.readline():
        if int(size) > 0:  # not a tombstone
            value = io.BytesIO(stream.read(int(size)))
            assert value.read(1) == b"\0"
            events.append(reader(int.from_bytes(value.read(4))).read(BinaryDecoder(value)))
            assert not value.read()
    return events


async def check_decoding(headrace, registry):
    async with FakeTelegram() as telegram:
        await headrace.up(**telegram.env)
        await telegram.post(headrace.url, telegram.update(42, "héllo ☃"))
        await headrace.wait_for("/telegram/42", "reply.delivered")
    prefix = headrace.env["HEADRACE_TOPIC_PREFIX"]
    reads = (asyncio.to_thread(consume, headrace.env, f"{prefix}.{role}", registry) for role in ROLES)
    topics = dict(zip(ROLES, await asyncio.gather(*reads), strict=True))

    journal = [event for event in topics["journal"] if event["path"] == "/telegram/42"]
    assert [event["type"] for event in journal] == (await headrace.types("/telegram/42"))[: len(journal)]
    assert journal[0]["payload"]["text"] == "héllo ☃"
    assert {"message.received", "reply.delivered"} <= {event["type"] for event in topics["inbox"]}
    assert topics["replies"][0]["payload"]["text"].endswith("héllo ☃")
    assert topics["acks"][0]["type"] == "activity.signalled"
    assert "owner.announced" in {event["type"] for event in topics["control"]}


@pytest.fixture(params=["Apicurio", "Redpanda"])
async def registry(request, kafka, tmp_path):
    program("kcat")
    if request.param == "Redpanda":
        if not isinstance(kafka, Redpanda):
            pytest.skip("needs a Docker engine, and HEADRACE_TEST_REDPANDA=1")
        yield kafka.schema_registry
        return
    jar = next(TOOLS.glob("apicurio/*-runner.jar"), None) or missing("Apicurio Registry")
    port = free_port()
    options = [
        "-Dquarkus.http.host=127.0.0.1",
        f"-Dquarkus.http.port={port}",
        "-XX:TieredStopAtLevel=1",
        "-Xmx512m",
    ]
    server = Process([program("java"), *options, "-jar", jar], {}, tmp_path, "registry")
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"

    def answers():
        assert server.is_alive, server.output
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/subjects", trust_env=False, timeout=30).is_success

    try:
        await until(answers, "the registry to start")
        yield url
    finally:
        server.kill()


async def test_what_kcat_reads_decodes_through_ingests_schema_endpoint(headrace):
    program("kcat")
    await check_decoding(headrace, headrace.url)


async def test_records_carry_the_ids_of_a_real_registry(headrace, registry):
    # Another team's schema takes the first id, so the registry's ids can't be the bundled ones.
    async with httpx.AsyncClient(base_url=registry, trust_env=False, timeout=60) as client:
        other = {"schema": json.dumps({"type": "record", "name": "Other", "fields": []})}
        (await client.post("subjects/other/versions", json=other)).raise_for_status()
    headrace.env["HEADRACE_SCHEMA_REGISTRY"] = registry

    await check_decoding(headrace, registry)

    async with headrace.log() as log:  # registers again, as every start does
        (reply,) = await records(log, log.topics.replies)
        fingerprint = dict(reply.headers)["schema"].decode()
        bundled_id = next(version.id for version in catalog.bundled() if version.fingerprint == fingerprint)
        assert int.from_bytes(reply.value[1:5]) == log.codec.ids[fingerprint] != bundled_id
    assert "ok    registry" in (await headrace.cli("doctor", "--no-call-models")).stdout
