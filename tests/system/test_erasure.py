"""What is left on disk of an erased session, and of topics that were tampered with."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.support.deployment import Deployment, until
from tests.support.kafka import QUICK_LOG_CLEANING, KafkaBroker, admin_client

AT_ONCE = {"segment.ms": "100", "file.delete.delay.ms": "0"}
COMPACT = AT_ONCE | {
    "cleanup.policy": "compact",
    "max.compaction.lag.ms": "100",
    "delete.retention.ms": "100",
}
EXPIRE = AT_ONCE | {"retention.ms": "1000"}


def holders(folder, secret):
    """The names of the folders whose files hold the secret. The broker deletes files as this runs."""
    found = set()
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                if not name.endswith("index") and secret.encode() in Path(parent, name).read_bytes():
                    found.add(Path(parent).name)
    return found


async def test_an_erased_session_leaves_the_stores_at_once_and_the_broker_as_it_cleans(tmp_path, model):
    secret = secrets.token_hex(8)
    with KafkaBroker(tmp_path / "kafka", QUICK_LOG_CLEANING) as broker:
        env = broker.env | model.env | {"HEADRACE_PARTITIONS": "1"}
        async with (
            Deployment(tmp_path, env) as headrace,
            headrace.log() as log,
            admin_client(log.cluster) as admin,
        ):
            await headrace.up()
            for text in (secret, f"{secret} " * 100_000):
                await headrace.ask("/private", text)
            assert holders(broker.folder, secret) == {
                f"headrace.{t}-0" for t in ("inbox", "journal", "blobs", "replies")
            }

            await headrace.http.delete("/streams/private")

            await until(lambda: not holders(headrace.home, secret), "the store to forget")
            topics = log.topics
            haste = {
                topics.journal: COMPACT,
                topics.blobs: COMPACT,
                topics.inbox: EXPIRE,
                topics.replies: EXPIRE,
            }
            await admin.alter_configs(
                [ConfigResource(ConfigResourceType.TOPIC, *entry) for entry in haste.items()]
            )

            async def is_gone():
                # Only closed segments are cleaned, and a write closes one.
                await headrace.append("/other", "note", "x" * 1_000_000, wait="commit")
                return not holders(broker.folder, secret)

            await until(is_gone, "the broker to forget")
            assert await headrace.ask("/other", "Still here?") == "You said: Still here?"


async def test_g1_a_recreated_inbox_stops_the_agent_rather_than_let_it_skip_input(headrace):
    first = await headrace.up()
    await headrace.ask("/demo", "Hi")
    await first.stop()
    async with admin_client(headrace.cluster) as admin:
        await admin.delete_topics([f"{headrace.cluster.topic_prefix}.inbox"])

        async def is_deleted():
            return f"{headrace.cluster.topic_prefix}.inbox" not in await admin.list_topics()

        await until(is_deleted)

    result = await headrace.cli("run", "agent")

    assert result.returncode == 1
    assert "shorter than the journal remembers" in result.stderr
