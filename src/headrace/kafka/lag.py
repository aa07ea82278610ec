"""How far each of this deployment's consumer groups is behind, as Kafka sees it.

Asked of the broker, so a service that is down has a figure too.
"""

import asyncio
from dataclasses import dataclass

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from headrace.errors import Unavailable
from headrace.kafka.log import Log
from headrace.kafka.topics import ROLES

TIMEOUT_SECONDS = 4


@dataclass(frozen=True)
class Lag:
    group: str
    topic: str
    partition: int
    records: int


async def measure_lag(log: Log) -> list[Lag]:
    """Raises Unavailable."""
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            committed = await _committed(log)
            places = list({place for offsets in committed.values() for place in offsets})
            async with log.reader.consumer(*places) as consumer:
                starts, ends = await consumer.beginning_offsets(places), await consumer.end_offsets(places)
    except (KafkaError, TimeoutError) as error:
        raise Unavailable(f"can't read the consumer groups' offsets: {error!r}") from None
    return [
        Lag(group, place.topic, place.partition, max(0, ends[place] - max(offset, starts[place])))
        for group, offsets in sorted(committed.items())
        for place, offset in sorted(offsets.items())
    ]


async def _committed(log: Log) -> dict[str, dict[TopicPartition, int]]:
    prefix = f"{log.cluster.topic_prefix}."
    # Groups on `control` only elect a member.
    topics = {prefix + role for role in ROLES} - {log.topics.control}
    # These two owe every record, even before they have ever run.
    committed = {
        prefix + group: {TopicPartition(topic, number): 0 for number in range(log.topics.partitions)}
        for group, topic in (("agent", log.topics.inbox), ("reply", log.topics.replies))
    }
    admin = AIOKafkaAdminClient(**log.client_options)
    try:
        await admin.start()
        for group, *_ in await admin.list_consumer_groups():
            if group.startswith(prefix):
                for place, stored in (await admin.list_consumer_group_offsets(group)).items():
                    if place.topic in topics:
                        committed.setdefault(group, {})[place] = stored.offset
    finally:
        await admin.close()
    return committed
