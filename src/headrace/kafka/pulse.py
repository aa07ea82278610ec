"""Whether Kafka answers, even while nothing is being written."""

import asyncio

from headrace.errors import Unavailable
from headrace.kafka.log import WRITE_TIMEOUT_SECONDS, Log

INTERVAL_SECONDS = 1


class Pulse:
    def __init__(self, log: Log) -> None:
        self._log = log
        self.problem: str | None = None

    async def keep_taking(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            try:
                async with asyncio.timeout(WRITE_TIMEOUT_SECONDS):
                    producer = await self._log.producer.start()
                    answered = await producer.client.force_metadata_update()
            except (TimeoutError, Unavailable):
                answered = False
            self.problem = None if answered else "no broker answers"
