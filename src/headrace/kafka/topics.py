"""The topics, created where they are missing and checked at every start."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.conn import create_conn, get_ip_port_afi
from aiokafka.errors import KafkaConnectionError, KafkaError, TopicAlreadyExistsError, for_code
from aiokafka.partitioner import murmur2

from headrace.errors import HeadraceError, Unavailable
from headrace.kafka.connection import client_options
from headrace.settings import Cluster

DEFAULT_PARTITIONS = 24
MAX_BATCH_BYTES = 1_000_000
CREATION_TIMEOUT_SECONDS = 30
CONNECT_TIMEOUT_MS = 10_000

_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
MIN_QUEUE_RETENTION_MS = 7 * _DAY_MS

_UNLIMITED = {"retention.ms": -1, "retention.bytes": -1}
# The lag bounds how long an erased session's bytes stay on the broker.
_COMPACTED = _UNLIMITED | {"cleanup.policy": "compact", "max.compaction.lag.ms": _DAY_MS}
_QUEUE = _UNLIMITED | {"cleanup.policy": "delete", "retention.ms": 30 * _DAY_MS, "segment.ms": _DAY_MS}
# Losing a signal costs nothing, so these are spared the fsync.
_BRIEF = {
    "cleanup.policy": "delete",
    "retention.ms": _HOUR_MS,
    "segment.ms": _HOUR_MS,
    "flush.messages": 2**62,
}

_SETTINGS = {
    "inbox": _QUEUE,
    "journal": _COMPACTED,
    "late-context": _BRIEF,
    "replies": _QUEUE,
    "acks": _BRIEF,
    "blobs": _COMPACTED,
    "control": _COMPACTED,
    "dead-letters": _QUEUE,
}
ROLES = tuple(_SETTINGS)


class TopicsMissing(HeadraceError):
    """No service has run on this cluster, under this prefix."""


@dataclass(frozen=True)
class Topics:
    inbox: str
    journal: str
    late_context: str
    replies: str
    acks: str
    blobs: str
    control: str
    dead_letters: str
    partitions: int
    """Of every topic but `control`, which has one."""

    def partition_of(self, path: str) -> int:
        """As Java's default partitioner chooses."""
        return _hash(path) % self.partitions


@lru_cache(maxsize=4096)  # murmur2 is pure Python, and a turn asks for the same paths many times
def _hash(path: str) -> int:
    return int(murmur2(path.encode()) & 0x7FFFFFFF)


async def ensure_topics(cluster: Cluster) -> Topics:
    names = _roles_by_name(cluster)
    async with _admin(cluster) as admin:
        existing = await _partition_counts(admin, names)
        data_counts = [count for name, count in existing.items() if names[name] != "control"]
        partitions = data_counts[0] if data_counts else cluster.partitions or DEFAULT_PARTITIONS
        wanted = {name: 1 if role == "control" else partitions for name, role in names.items()}
        if missing := [name for name in names if name not in existing]:
            replicas = min(3, len((await admin.describe_cluster())["brokers"]))
            await _create(admin, [_new_topic(name, names[name], wanted[name], replicas) for name in missing])
        try:
            async with asyncio.timeout(CREATION_TIMEOUT_SECONDS):
                while len(existing := await _partition_counts(admin, names)) < len(names):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise Unavailable(f"Kafka has not finished creating {', '.join(missing)}") from None
        await _verify_settings(admin, names)
    return _topics(names, existing, partitions)


async def existing_topics(cluster: Cluster, *, verify: bool = False) -> Topics:
    """For those who only look: it creates nothing."""
    names = _roles_by_name(cluster)
    async with _admin(cluster) as admin:
        existing = await _partition_counts(admin, names)
        if missing := [name for name in names if name not in existing]:
            raise TopicsMissing(f"these topics don't exist yet: {', '.join(missing)}")
        if verify:
            await _verify_settings(admin, names)
    return _topics(names, existing, existing[f"{cluster.topic_prefix}.journal"])


async def find_topics(cluster: Cluster) -> Topics:
    """For a processor, from whom the broker hides most topics."""
    names, journal = _roles_by_name(cluster), f"{cluster.topic_prefix}.journal"
    async with _admin(cluster) as admin:
        counts = await _partition_counts(admin, names)
    if journal not in counts:
        raise TopicsMissing(f"Kafka has no topic {journal} that this user may read; has Headrace run there?")
    return _topics(names, counts, counts[journal])


def _roles_by_name(cluster: Cluster) -> dict[str, str]:
    return {f"{cluster.topic_prefix}.{role}": role for role in ROLES}


def _topics(names: dict[str, str], counts: dict[str, int], partitions: int) -> Topics:
    for name, count in counts.items():
        if count != (wanted := 1 if names[name] == "control" else partitions):
            raise HeadraceError(f"topic {name} has {count} partitions, and must have {wanted}")
    return Topics(**{role.replace("-", "_"): name for name, role in names.items()}, partitions=partitions)


@asynccontextmanager
async def _admin(cluster: Cluster) -> AsyncIterator[AIOKafkaAdminClient]:
    await probe(cluster)
    admin = AIOKafkaAdminClient(**client_options(cluster))
    try:
        await admin.start()
        yield admin
    except KafkaConnectionError:
        # A broker that wants a login lets the probe through, and hangs up on the first real request.
        raise Unavailable("Kafka closed the connection; check HEADRACE_SASL_* and _TLS*") from None
    except KafkaError as error:
        raise Unavailable(f"Kafka could not set up the topics: {error}") from None
    finally:
        await admin.close()


async def probe(cluster: Cluster) -> None:
    """Connect once by hand, because aiokafka's clients only log why they could not."""
    options = client_options(cluster)
    faults = []
    for address in options.pop("bootstrap_servers"):
        host, port, _ = get_ip_port_afi(address)
        try:
            (await create_conn(host, port, request_timeout_ms=CONNECT_TIMEOUT_MS, **options)).close()
            return
        except (OSError, KafkaError) as error:
            faults.append(f"{address}: {str(error) or type(error).__name__}")
    raise Unavailable(
        f"can't connect to Kafka ({'; '.join(faults)}); check HEADRACE_BROKERS, _SASL_* and _TLS*"
    )


async def _partition_counts(admin: AIOKafkaAdminClient, names: dict[str, str]) -> dict[str, int]:
    # Asking for topics by name would let the broker create them with its defaults.
    return {
        topic["topic"]: len(topic["partitions"])
        for topic in await admin.describe_topics()
        if topic["topic"] in names and topic["partitions"]
    }


def _new_topic(name: str, role: str, partitions: int, replicas: int) -> NewTopic:
    settings = _SETTINGS[role] | {
        "min.insync.replicas": replicas // 2 + 1 if replicas > 2 else 1,
        "unclean.leader.election.enable": "false",
        "max.message.bytes": MAX_BATCH_BYTES + 48_588,
    }
    return NewTopic(
        name, partitions, replicas, topic_configs={key: str(value) for key, value in settings.items()}
    )


async def _create(admin: AIOKafkaAdminClient, topics: list[NewTopic]) -> None:
    for name, code, message in (await admin.create_topics(topics)).topic_errors:
        if code and for_code(code) is not TopicAlreadyExistsError:
            raise HeadraceError(f"Kafka refused to create topic {name}: {message or for_code(code).__name__}")


async def _verify_settings(admin: AIOKafkaAdminClient, names: dict[str, str]) -> None:
    durable = [name for name, role in names.items() if _SETTINGS[role] is not _BRIEF]
    for response in await admin.describe_configs(
        [ConfigResource(ConfigResourceType.TOPIC, n) for n in durable]
    ):
        for code, message, _, name, entries in response.resources:
            if code:
                raise Unavailable(
                    f"can't read the settings of topic {name}: {message or for_code(code).__name__}"
                )
            actual = {key: value for key, value, *_ in entries}
            if fix := unsafe_setting(names[name], actual):
                key, value = fix
                raise HeadraceError(
                    f"topic {name} could lose events with {key}={actual[key]}; set it to {value}"
                )


def unsafe_setting(role: str, actual: dict[str, str]) -> tuple[str, object] | None:
    """A setting under which a durable topic could lose events, with a safe value."""
    wanted = _SETTINGS[role]
    if actual["cleanup.policy"] != wanted["cleanup.policy"]:
        return "cleanup.policy", wanted["cleanup.policy"]
    if wanted is _QUEUE and 0 <= int(actual["retention.ms"]) < MIN_QUEUE_RETENTION_MS:
        return "retention.ms", wanted["retention.ms"]
    if wanted is _QUEUE and int(actual["retention.bytes"]) >= 0:
        return "retention.bytes", -1
    if int(actual["max.message.bytes"]) < MAX_BATCH_BYTES:
        return "max.message.bytes", MAX_BATCH_BYTES
    # The second is Redpanda's: it acknowledges before it fsyncs.
    for risky in ("unclean.leader.election.enable", "write.caching"):
        if actual.get(risky) == "true":
            return risky, "false"
    return None
