"""Reading a known stretch of one partition, outside any consumer group."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from headrace.errors import Unavailable
from headrace.kafka.connection import CONSUMER_METADATA_MAX_AGE_MS
from headrace.kafka.records import Fetched

MAX_READERS = 64
MAX_RECORDS_PER_BATCH = 2000
FETCH_WAIT_MS = 100


class Reader:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._slots = asyncio.Semaphore(MAX_READERS)

    async def read(
        self, topic: str, partition: int, start: int = 0, stop: int | None = None
    ) -> AsyncIterator[list[Fetched]]:
        """Batches of what is still stored from `start` to before `stop`, or to the present end."""
        if stop is not None and start >= stop:
            return
        place = TopicPartition(topic, partition)
        async with self._slots, self.consumer(place, fetch_max_wait_ms=FETCH_WAIT_MS) as consumer:
            end = (await consumer.end_offsets([place]))[place]
            stop = end if stop is None else min(stop, end)
            consumer.seek(place, start)
            while await consumer.position(place) < stop:
                try:
                    fetched = await consumer.getmany(
                        timeout_ms=FETCH_WAIT_MS, max_records=MAX_RECORDS_PER_BATCH
                    )
                except OffsetOutOfRangeError:
                    await consumer.seek_to_beginning(place)
                    continue
                if batch := [record for record in fetched.get(place, ()) if start <= record.offset < stop]:
                    yield batch

    async def end(self, topic: str, partition: int) -> int:
        """The offset that the partition's next record will get."""
        place = TopicPartition(topic, partition)
        async with self._slots, self.consumer(place) as consumer:
            return int((await consumer.end_offsets([place]))[place])

    @asynccontextmanager
    async def consumer(self, *places: TopicPartition, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
        consumer = AIOKafkaConsumer(
            metadata_max_age_ms=CONSUMER_METADATA_MAX_AGE_MS,
            **self._options,
            **{"enable_auto_commit": False, "auto_offset_reset": "none"} | options,
        )
        try:
            await consumer.start()
            consumer.assign(places)
            yield consumer
        except KafkaError as error:
            raise Unavailable(f"can't read {places[0].topic} from Kafka: {error}") from error
        finally:
            # In a task, because stopping while the broker is down can raise a stray CancelledError.
            await asyncio.wait([asyncio.create_task(consumer.stop())])
