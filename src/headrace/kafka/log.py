"""The event log as services use it: publish an event, decode a record, reject one."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from prometheus_client import Counter

from headrace.clock import now_ms
from headrace.errors import Unavailable
from headrace.events import Event
from headrace.events.codec import Codec
from headrace.events.plumbing import RecordRejected, RecordSplit
from headrace.kafka import large
from headrace.kafka.connection import client_options
from headrace.kafka.lane import Lane, OnWritten
from headrace.kafka.producer import Producer
from headrace.kafka.reader import Reader
from headrace.kafka.records import SCHEMA_HEADER, Fetched, Header, header, record_of
from headrace.kafka.topics import Topics, ensure_topics
from headrace.settings import Cluster

WRITE_TIMEOUT_SECONDS = 5
MAX_QUEUED_BYTES_PER_PARTITION = 128 * 2**20
MAX_DEAD_KEY_BYTES = 4096

logger = logging.getLogger(__name__)
_dead_letters = Counter("headrace_dead_letters", "Records that were set aside, by their topic", ["topic"])


class Log:
    def __init__(self, cluster: Cluster, topics: Topics, codec: Codec) -> None:
        self.cluster, self.topics, self.codec = cluster, topics, codec
        self.client_options = client_options(cluster)
        self.producer = Producer(self.client_options)
        self.reader = Reader(self.client_options)
        self._lanes: dict[tuple[str, int], Lane] = {}

    def publish(self, topic: str, event: Event, headers: Sequence[Header] = ()) -> asyncio.Future[int]:
        """Queue an event under its path, in call order. The future gives its Kafka offset.

        It waits as long as the broker is down. Raises Unavailable, now or through the future.
        """
        return self._enqueue(topic, event, headers).written()

    def signal(self, topic: str, event: Event) -> None:
        """Publish without caring whether it arrives."""
        with suppress(Unavailable):
            self._enqueue(topic, event, ()).send()

    async def store(self, topic: str, event: Event) -> int:
        """Publish for a caller who is waiting, and so must hear soon if Kafka is down."""
        try:
            async with asyncio.timeout(WRITE_TIMEOUT_SECONDS):
                return await self.publish(topic, event)
        except TimeoutError:
            raise Unavailable("Kafka did not confirm the write in time; it may be down") from None

    async def decode(self, record: Fetched) -> Event:
        """Raises Undecodable, FromNewerRelease or, for a large record, Unavailable."""
        return await self.whole(
            self.codec.decode(record.value, header(record, SCHEMA_HEADER)), record.partition
        )

    async def whole(self, event: Event, partition: int) -> Event:
        """The event itself, or the large one that it stands in for."""
        if not isinstance(event.payload, RecordSplit):
            return event
        return await large.join(self.reader, self.codec, event.payload, partition)

    async def reject(self, record: Fetched, reason: str, delivered_parts: int = 0) -> None:
        """Copy a record to `dead-letters`."""
        logger.warning(
            "dead letter from %s[%d] at %d: %s", record.topic, record.partition, record.offset, reason
        )
        rejected = RecordRejected(
            topic=record.topic,
            partition=record.partition,
            offset=record.offset,
            reason=reason,
            key=record.key or b"",
            value=record.value or b"",
            fingerprint=header(record, SCHEMA_HEADER),
            delivered_parts=delivered_parts,
        )
        event = Event(time=now_ms(), provenance="log", payload=rejected)
        lane = self.shared_lane(self.topics.dead_letters, record.partition)
        lane.add(record_of(self.codec, rejected.key[:MAX_DEAD_KEY_BYTES], event))
        await lane.written()
        _dead_letters.labels(record.topic).inc()

    def shared_lane(self, topic: str, partition: int) -> Lane:
        """The process's lane to a partition. Raises Unavailable rather than queue without end."""
        lane = self._lanes.get((topic, partition))
        if lane is None or lane.failure:
            lane = self._lanes[topic, partition] = Lane(self.producer, self.codec, topic, partition)
        elif lane.stalled_seconds > WRITE_TIMEOUT_SECONDS:
            raise Unavailable("Kafka is not confirming writes; it may be down")
        elif lane.queued_bytes > MAX_QUEUED_BYTES_PER_PARTITION:
            raise Unavailable("Kafka is not keeping up with writes")
        return lane

    def journal_lane(self, partition: int, on_written: OnWritten) -> Lane:
        topics = self.topics
        return Lane(
            self.producer,
            self.codec,
            topics.journal,
            partition,
            parts_topic=topics.blobs,
            on_written=on_written,
        )

    def _enqueue(self, topic: str, event: Event, headers: Sequence[Header]) -> Lane:
        lane = self.shared_lane(topic, self.topics.partition_of(event.path))
        lane.add(record_of(self.codec, event.path.encode(), event, headers))
        return lane


@asynccontextmanager
async def open_log(
    cluster: Cluster, topics_of: Callable[[Cluster], Awaitable[Topics]] = ensure_topics
) -> AsyncIterator[Log]:
    ids = None
    if cluster.schema_registry:
        from headrace.events.registry import register_schemas  # httpx is slow to import

        ids = await register_schemas(cluster.schema_registry)
    log = Log(cluster, await topics_of(cluster), Codec(ids))
    await log.producer.start()
    try:
        yield log
    finally:
        await log.producer.stop()
