"""Killing the broker, or the process that owns it."""

import asyncio
import os
import signal
import socket
from pathlib import Path

import psutil
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import NewTopic

from headrace.broker import embedded_broker
from headrace.broker.ports import LOOPBACK, stored_ports
from headrace.errors import HeadraceError
from headrace.kafka.connection import client_options
from headrace.settings import Settings
from tests.support.kafka import KafkaBroker, admin_client
from tests.support.processes import is_alive

POLL_SECONDS = 0.01


def kill_owner(broker: KafkaBroker) -> list[psutil.Process]:
    """Returns the processes that it leaves behind."""
    assert broker.owner
    orphans = psutil.Process(broker.owner.pid).children(recursive=True)
    broker.owner.kill()
    return orphans


async def test_acknowledged_records_survive_a_kill_and_a_change_of_ports(tmp_path: Path) -> None:
    settings = Settings(home=tmp_path)
    async with embedded_broker(settings) as first:
        async with admin_client(first.cluster) as admin:
            await admin.create_topics([NewTopic("kept", 1, 1)])
        async with AIOKafkaProducer(**client_options(first.cluster), enable_idempotence=True) as producer:
            await producer.send_and_wait("kept", b"before the kill")
        os.kill(first.pid, signal.SIGKILL)
        await first.exited()

    ports = stored_ports(tmp_path / "broker/ports")
    assert ports
    with socket.create_server((LOOPBACK, ports.client)), socket.create_server((LOOPBACK, ports.controller)):
        async with embedded_broker(settings) as second:
            assert second.cluster.brokers != first.cluster.brokers
            options = client_options(second.cluster)
            async with AIOKafkaConsumer("kept", **options, auto_offset_reset="earliest") as consumer:
                assert (await consumer.getone()).value == b"before the kill"


async def test_it_ends_with_a_killed_owner_and_the_next_owner_waits_for_that(tmp_path: Path) -> None:
    with KafkaBroker(tmp_path) as old:
        # Frozen, so that the old JVM is certain to be there when the new owner arrives.
        os.kill(old.pid, signal.SIGSTOP)
        orphans = kill_owner(old)
        asyncio.get_running_loop().call_later(1, os.kill, old.pid, signal.SIGCONT)
        async with embedded_broker(Settings(home=tmp_path)) as new:
            assert not any(is_alive(process) for process in orphans if process.pid == old.pid)
            assert new.cluster.brokers == (old.env["HEADRACE_BROKERS"],)
    while any(map(is_alive, orphans)):
        await asyncio.sleep(POLL_SECONDS)


async def test_a_crash_during_the_first_formatting_heals(tmp_path: Path) -> None:
    draft = tmp_path / "broker/data.new"
    draft.mkdir(parents=True)
    (draft / "meta.properties").write_text("version=1\ncluster.id=torn")
    async with embedded_broker(Settings(home=tmp_path)):
        assert not draft.exists()


async def test_a_cancelled_start_leaves_no_jvm(tmp_path: Path) -> None:
    async def start() -> None:
        async with embedded_broker(Settings(home=tmp_path)):
            await asyncio.Event().wait()

    earlier = set(psutil.Process().children())
    starting = asyncio.create_task(start())
    while not (started := set(psutil.Process().children()) - earlier):
        assert not starting.done()
        await asyncio.sleep(POLL_SECONDS)
    await asyncio.sleep(POLL_SECONDS)
    starting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await starting
    assert not any(map(is_alive, started))


async def test_a_broker_that_cannot_start_says_why(tmp_path: Path) -> None:
    with pytest.raises(HeadraceError, match=r"Invalid value many for configuration num\.io\.threads"):
        async with embedded_broker(Settings(home=tmp_path), {"num.io.threads": "many"}):
            pass
