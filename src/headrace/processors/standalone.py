"""A processor on Kafka, in a process of its own."""

import asyncio
from collections.abc import Callable

from headrace.config import Config
from headrace.host import READY_POLL_SECONDS
from headrace.kafka.log import open_log
from headrace.kafka.topics import find_topics
from headrace.processors.client import Client
from headrace.processors.definition import Processor
from headrace.processors.on_kafka import hosting
from headrace.runtime import Runtime
from headrace.settings import Cluster, Settings


async def run_on_kafka(
    settings: Settings, cluster: Cluster, processor: Processor, on_ready: Callable[[], None]
) -> None:
    """With only a processor's broker rights: it creates no topic, and never reads `control`."""
    async with open_log(cluster, find_topics) as log, Client(settings, processor.name) as client:
        runtime = Runtime(settings, Config(settings.home), log)
        async with hosting(runtime, processor, client.append):
            while runtime.problems() and not runtime.failure:  # noqa: ASYNC110
                await asyncio.sleep(READY_POLL_SECONDS)
            if not runtime.failure:
                on_ready()
            await runtime.stopping.wait()
    if runtime.failure:
        raise runtime.failure
