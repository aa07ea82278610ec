"""How commands that only look at Kafka reach it."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from headrace.broker.embedded import embedded_broker, stored_cluster
from headrace.errors import Unavailable
from headrace.kafka.topics import probe
from headrace.settings import Cluster, Settings, load


def find_cluster() -> Cluster:
    """The one in HEADRACE_BROKERS, or else this home's embedded broker."""
    cluster = load(Cluster)
    return cluster if cluster.brokers else stored_cluster(load(Settings))


@asynccontextmanager
async def running_cluster() -> AsyncIterator[Cluster]:
    """Like `find_cluster`, but an embedded broker that is at rest is run meanwhile."""
    cluster = find_cluster()
    async with AsyncExitStack() as stack:
        if not load(Cluster).brokers:
            try:
                await probe(cluster)
            except Unavailable:
                cluster = (await stack.enter_async_context(embedded_broker(load(Settings)))).cluster
        yield cluster


def quiet_clients() -> None:
    """The command reports each fault itself, once."""
    logging.disable()
