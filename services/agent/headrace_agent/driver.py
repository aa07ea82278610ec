"""Faust, and every override of it.

Faust runs the consumer group, assigns the inbox together with the journal table's changelog, and
feeds the routing agent. Its durability is not relied on: as shipped it drops input during a
rebalance, commits offsets past failed writes, and fences no zombie. The overrides reach into
private parts of faust-streaming 0.15.3 and aiokafka 0.14.0, hence the exact pins.
"""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as stock
from faust.types import TP
from mode import Service

from headrace.errors import HeadraceError, Unavailable
from headrace.kafka.connection import CONSUMER_METADATA_MAX_AGE_MS, tls_context
from headrace.kafka.records import Fetched
from headrace.runtime import Runtime
from headrace.settings import Cluster
from headrace_agent.worker import Worker

FETCH_WAIT_MS = 100
MAX_RECORDS_PER_POLL = 500
MAX_RECORDS_IN_A_ROW = 100
MAX_BACKLOG_RECORDS = 1000
BACKLOG_PAUSE_SECONDS = 0.002
CRASH_CHECK_SECONDS = 0.5
STOP_TIMEOUT_SECONDS = 3


class Journal(faust.Table[bytes, bytes]):
    """The table. The worker's leases write its changelog and keep its contents, in SQLite."""

    worker: Worker

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        await self.worker.assign({tp.partition for tp in assigned if tp.topic == self.changelog_topic_name})


class Tables(TableManager):
    """Recovers each partition by itself, as part of taking its lease.

    Faust's own recovery pauses all input, replays at a twentieth of a plain reader's speed,
    swallows errors, and ends by clearing queues that already hold new input.
    """

    async def on_start(self) -> None:
        await self._update_channels()

    def on_partitions_revoked(self, revoked: set[TP]) -> None:
        pass

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        app: Any = self.app
        # Every partition is paused here. Each is resumed, and sought, once its lease is ready.
        app.flow_control.resume()
        app.consumer.resume_flow()
        await app._fetcher.maybe_start()
        for table in self.values():
            await table.on_rebalance(assigned, revoked, newly_assigned, generation_id)
        app.on_rebalance_end()


class Thread(stock.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: stock.Transport) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        # A partition whose records sat unread is left out of the next poll, which Faust makes last 1.5 s.
        consumer._fetch_max_wait_ms = FETCH_WAIT_MS
        return consumer

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        # Faust's pause only filters, so aiokafka would go on to fetch the changelog for nobody.
        changelogs = self.app.tables.changelog_topics
        self._ensure_consumer().pause(*(TopicPartition(*tp) for tp in assigned if tp.topic in changelogs))
        await super().on_partitions_assigned(assigned, generation_id)


class _NeverEmpty(set[TP]):
    """With no active partition Faust sleeps for a second, and aiokafka fetches from all of them."""

    def __bool__(self) -> bool:
        return True


class Consumer(stock.Consumer):
    backlog: asyncio.Queue[Any] | None = None

    def _new_consumer_thread(self) -> Thread:
        return Thread(self, loop=self.loop, beacon=self.beacon)

    def _reset_state(self) -> None:
        super()._reset_state()
        self._active_partitions = _NeverEmpty()

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:  # noqa: ASYNC109
        # Faust's queue must never fill: a rebalance empties it without waking whoever waits to put.
        while self.backlog and self.backlog.qsize() > MAX_BACKLOG_RECORDS:  # noqa: ASYNC110
            await asyncio.sleep(BACKLOG_PAUSE_SECONDS)
        return await super()._getmany(active_partitions, timeout)

    async def wait_first(self, *waits: Any, **options: Any) -> Any:
        """Hand each message to its stream directly. Faust makes four tasks to do it."""
        if options:
            return await Service.wait_first(self, *waits, **options)
        deliver, suspended = waits
        suspended.close()
        return await deliver

    async def verify_all_partitions_active(self) -> None:
        """Faust would log an error for the changelog, which this consumer never reads."""


class Transport(stock.Transport):
    Consumer = Consumer


class Boot(BootStrategy):
    enable_kafka_producer = False


class App(faust.App):
    BootStrategy = Boot


class Group:
    """What the worker asks of Faust's consumer, which lives on a thread of its own."""

    def __init__(self, app: App, inbox: str) -> None:
        self._app: Any = app
        self._inbox = inbox

    async def read_inbox_from(self, partition: int, offset: int) -> None:
        consumer, tp = self._app.consumer, TP(self._inbox, partition)

        async def seek() -> None:
            self._kafka.seek(TopicPartition(*tp), offset)

        # In this order, nothing that is fetched after the seek is filtered out.
        consumer.resume_partitions({tp})
        consumer._read_offset.pop(tp, None)
        with suppress(Unavailable):  # a rebalance has begun, and will seek again
            await self._on_thread(seek())

    def pause_inbox(self, partition: int) -> None:
        self._app.consumer.pause_partitions({TP(self._inbox, partition)})

    async def commit(self, offsets: dict[int, int]) -> None:
        await self._on_thread(
            self._kafka.commit({TopicPartition(self._inbox, n): at for n, at in offsets.items()})
        )

    def rejoin(self) -> None:
        self._app.consumer._thread.thread_loop.call_soon_threadsafe(self._kafka._coordinator.request_rejoin)

    @property
    def _kafka(self) -> AIOKafkaConsumer:
        return self._app.consumer._thread._consumer

    async def _on_thread(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(work, self._app.consumer._thread.thread_loop)
            )
        except KafkaError as error:
            raise Unavailable(str(error)) from error


def build_app(runtime: Runtime, worker: Worker, folder: Path) -> App:
    cluster, topics = runtime.log.cluster, runtime.log.topics
    app = App(
        f"{cluster.topic_prefix}.agent",
        broker=[f"kafka://{address}" for address in cluster.brokers],
        broker_credentials=_credentials(cluster),
        broker_client_id="headrace-agent",
        broker_session_timeout=cluster.session_timeout_seconds,
        broker_heartbeat_interval=min(1, cluster.session_timeout_seconds / 6),
        broker_rebalance_timeout=30,
        broker_max_poll_interval=60,
        broker_max_poll_records=MAX_RECORDS_PER_POLL,
        consumer_auto_offset_reset="earliest",
        consumer_group_instance_id=runtime.member_name,
        consumer_metadata_max_age_ms=CONSUMER_METADATA_MAX_AGE_MS,
        datadir=folder,
        key_serializer="raw",
        value_serializer="raw",
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        topic_partitions=topics.partitions,
        web_enabled=False,
        TableManager=Tables,
        Table=Journal,
    )
    app.transport = Transport(app.conf.broker, app)
    journal: Any = app.Table(
        "journal", changelog_topic=app.topic(topics.journal, acks=False, allow_empty=True)
    )
    journal.worker = worker
    worker.group = Group(app, topics.inbox)

    # Without acks Faust commits nothing. The worker commits only what the journal holds.
    @app.agent(app.topic(topics.inbox, acks=False, allow_empty=True), name="route")
    async def route(stream: Any) -> None:
        consumer: Any = app.consumer
        consumer.backlog = backlog = stream.channel.queue
        async for first in stream.events():
            for record in _with_those_waiting(first, backlog):
                await worker.route(record)

    return app


def _with_those_waiting(first: Any, backlog: asyncio.Queue[Any]) -> Iterator[Fetched]:
    """A stream gives one event for each turn of the loop. Taken in a row, they cost half the CPU."""
    yield first.message
    for _ in range(MAX_RECORDS_IN_A_ROW - 1):
        if backlog.empty():
            return
        yield backlog.get_nowait().message


@asynccontextmanager
async def running(runtime: Runtime, app: App) -> AsyncIterator[None]:
    try:
        await app.start()
        async with runtime.running(_watch(app)):
            yield
    finally:
        await asyncio.wait([asyncio.create_task(app.stop())], timeout=STOP_TIMEOUT_SECONDS)


async def _watch(app: App) -> None:
    """An embedded app that crashes only sets a flag."""
    while not app.crashed:  # noqa: ASYNC110
        await asyncio.sleep(CRASH_CHECK_SECONDS)
    raise HeadraceError(f"the agent's consumer crashed: {app.crash_reason!r}")


def _credentials(cluster: Cluster) -> faust.SASLCredentials | faust.SSLCredentials | None:
    tls = tls_context(cluster)
    if cluster.sasl_password:
        password = cluster.sasl_password.get_secret_value()
        return faust.SASLCredentials(
            username=cluster.sasl_username,
            password=password,
            mechanism=cluster.sasl_mechanism,
            ssl_context=tls,
        )
    return faust.SSLCredentials(tls) if tls else None
