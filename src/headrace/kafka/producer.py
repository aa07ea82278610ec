"""One idempotent producer for the whole process."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from headrace.errors import Unavailable
from headrace.kafka.records import Record
from headrace.kafka.rounds import Rounds
from headrace.kafka.topics import MAX_BATCH_BYTES

REQUEST_TIMEOUT_MS = 30_000
STOP_TIMEOUT_SECONDS = 2


class Producer:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._client: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()
        self.rounds = Rounds()

    async def write(self, topic: str, partition: int, records: Iterable[Record]) -> tuple[int, int]:
        """Write as many leading records as fit one batch. Returns the first offset and their count.

        While the broker is down this waits. After an error, the batch may or may not be in the log.
        """
        client = self._client or await self.start()
        batch = client.create_batch()
        for key, value, headers in records:
            if batch.append(key=key, value=value, headers=list(headers), timestamp=None) is None:
                break
        count = batch.record_count()
        try:
            written = await (await client.send_batch(batch, topic, partition=partition))
        except KafkaError as error:
            # aiokafka never repairs its sequence numbers after a failed batch.
            if self._client is client:
                await self.stop()
            raise Unavailable(f"Kafka did not accept a write to {topic}: {error}") from error
        return written.offset, count

    async def start(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._client is None:
                client = AIOKafkaProducer(
                    **self._options,
                    acks="all",
                    enable_idempotence=True,
                    max_batch_size=MAX_BATCH_BYTES,
                    request_timeout_ms=REQUEST_TIMEOUT_MS,
                )
                try:
                    await client.start()
                except KafkaError as error:
                    await client.stop()
                    raise Unavailable(f"can't reach Kafka: {error}") from error
                self._client = client
            return self._client

    async def stop(self) -> None:
        client, self._client = self._client, None
        if client:
            # Left to finish by itself, since other partitions' batches may still be in it.
            with suppress(TimeoutError, KafkaError):
                await asyncio.wait_for(asyncio.shield(client.stop()), STOP_TIMEOUT_SECONDS)
