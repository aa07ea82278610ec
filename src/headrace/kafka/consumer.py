"""The group consumer of the services that have no table.

`work(share)` runs once for each partition that the group assigns to this process. What it does
before reading the share is the takeover. The records end when the partition is revoked, and `work`
then has a few seconds to settle what it began, before the last commit.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, Literal

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.errors import KafkaError

from headrace.errors import Unavailable
from headrace.kafka.connection import CONSUMER_METADATA_MAX_AGE_MS
from headrace.kafka.share import Share
from headrace.retry import persist
from headrace.runtime import Runtime

# Also the longest that aiokafka leaves a partition unfetched after a pause or a busy event loop.
FETCH_WAIT_MS = 250
POLL_WAIT_MS = 60_000
MAX_COMMIT_INTERVAL_SECONDS = 1
COMMIT_TIMEOUT_SECONDS = 2
SETTLE_TIMEOUT_SECONDS = 10
REBALANCE_TIMEOUT_MS = 30_000
LEAVE_TIMEOUT_SECONDS = 2
PAUSE_AFTER_ERROR_SECONDS = 0.5

Work = Callable[[Share], Coroutine[Any, Any, None]]

logger = logging.getLogger(__name__)


class GroupConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        runtime: Runtime,
        group: str,
        topics: Sequence[str],
        work: Work,
        *,
        first_start: Literal["earliest", "latest"] = "earliest",
    ) -> None:
        """Partitions with the same number go to the same member, whatever their topic."""
        self._runtime, self._topics, self._work = runtime, topics, work
        self._group = f"{runtime.log.cluster.topic_prefix}.{group}"
        self._first_start = first_start
        self._session_seconds = runtime.log.cluster.session_timeout_seconds
        self._tick_seconds = min(MAX_COMMIT_INTERVAL_SECONDS, self._session_seconds / 4)
        self._shares: dict[TopicPartition, Share] = {}
        self._workers: list[asyncio.Task[None]] = []
        self._committed: dict[TopicPartition, tuple[int, str]] = {}
        """Has an entry for each share whose work has begun."""
        self._has_joined = False
        self._surely_member_at = monotonic()

    def problem(self) -> str | None:
        begun = sum(offset >= 0 for offset, _ in self._committed.values())
        if not self._has_joined or begun < len(self._shares):
            return f"joining the consumer group {self._group}"
        return next((share.problem for share in self._shares.values() if share.problem), None)

    async def still_holds(self, share: Share) -> bool:
        """Ask before an effect. A process that was frozen waits here until the group has answered."""
        while self._may_have_been_dropped() and not share.revoked.is_set():
            await share.sleep(self._tick_seconds)
        return not share.revoked.is_set()

    async def run(self) -> None:
        """Consume until cancelled, then settle, commit and leave the group."""
        await persist(self._run)

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        # Nothing is awaited here, so every share exists before its first record is fetched.
        for place in assigned:
            share = Share(self._runtime.log, place.topic, place.partition, partial(self._set_paused, place))
            self._shares[place] = share
            self._workers.append(self._runtime.spawn(self._hold(place, share)))
        self._has_joined, self._surely_member_at = True, monotonic()

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        for share in self._shares.values():
            share.revoke()
        if workers := self._workers:
            await asyncio.wait(workers, timeout=SETTLE_TIMEOUT_SECONDS)
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
        await self._commit()
        self._shares, self._workers, self._committed = {}, [], {}

    async def _run(self) -> None:
        self._client = AIOKafkaConsumer(
            **self._runtime.log.client_options,
            group_id=self._group,
            group_instance_id=self._runtime.member_name,
            enable_auto_commit=False,
            auto_offset_reset=self._first_start,
            metadata_max_age_ms=CONSUMER_METADATA_MAX_AGE_MS,
            fetch_max_wait_ms=FETCH_WAIT_MS,
            session_timeout_ms=int(self._session_seconds * 1000),
            heartbeat_interval_ms=int(self._tick_seconds * 1000),
            rebalance_timeout_ms=REBALANCE_TIMEOUT_MS,
            partition_assignment_strategy=[RangePartitionAssignor],
        )
        self._client.subscribe(self._topics, listener=self)
        try:
            await self._client.start()
            async with self._runtime.running(self._keep_committing()):
                await self._keep_fetching()
        except KafkaError as error:
            raise Unavailable(f"can't join the consumer group {self._group}: {error}") from error
        finally:
            self._has_joined = False
            await self.on_partitions_revoked(())
            with suppress(TimeoutError, KafkaError):
                await asyncio.wait_for(self._client.stop(), LEAVE_TIMEOUT_SECONDS)
            # A rebalance that was under way may have assigned partitions meanwhile.
            await self.on_partitions_revoked(())

    async def _keep_fetching(self) -> None:
        while True:
            try:
                for place, records in (await self._client.getmany(timeout_ms=POLL_WAIT_MS)).items():
                    if share := self._shares.get(place):
                        share.feed(records)
            except KafkaError as error:
                logger.warning("%s can't read from Kafka: %s", self._group, error)
                await asyncio.sleep(PAUSE_AFTER_ERROR_SECONDS)

    async def _hold(self, place: TopicPartition, share: Share) -> None:
        while not share.revoked.is_set():
            try:
                async with asyncio.timeout(COMMIT_TIMEOUT_SECONDS):
                    # The public `committed()` leaves out the note.
                    stored = (await self._client._coordinator.fetch_committed_offsets([place])).get(place)
                    position = await self._client.position(place)
            except (KafkaError, TimeoutError):
                await share.sleep(PAUSE_AFTER_ERROR_SECONDS)
                continue
            share.begin(position, stored.metadata if stored else "")
            self._committed[place] = share.progress()
            # Otherwise a restart before the first record would begin at the end again, and skip some.
            if not stored and self._first_start == "latest":
                self._committed[place] = (-1, "")
            await self._work(share)
            return

    async def _keep_committing(self) -> None:
        while True:
            # The group refuses the commit of a member that it has dropped.
            is_in_doubt, asked_at = self._may_have_been_dropped(), monotonic()
            if await self._commit(even_if_unchanged=is_in_doubt):
                self._surely_member_at = asked_at
            await asyncio.sleep(self._tick_seconds)

    async def _commit(self, *, even_if_unchanged: bool = False) -> bool:
        committed = self._committed
        offsets = {place: self._shares[place].progress() for place in committed}
        if offsets and (even_if_unchanged or offsets != committed):
            try:
                async with asyncio.timeout(COMMIT_TIMEOUT_SECONDS):
                    await self._client.commit(offsets)
            except (KafkaError, TimeoutError) as error:
                logger.info("%s could not commit: %r", self._group, error)
                return False
            committed.update(offsets)
        return True

    def _may_have_been_dropped(self) -> bool:
        return monotonic() - self._surely_member_at > self._session_seconds - self._tick_seconds

    def _set_paused(self, place: TopicPartition, is_paused: bool) -> None:
        (self._client.pause if is_paused else self._client.resume)(place)


async def run_in_one_process(
    runtime: Runtime, name: str, job: Callable[[], Coroutine[Any, Any, None]]
) -> None:
    """Of all the processes that call this with one name, run `job` in one, and move it if that dies."""

    async def while_elected(share: Share) -> None:
        async with runtime.running(job()):
            async for record in share.records():
                share.finish(record.offset)

    # `control` has one partition, so the group gives it to one member.
    control = [runtime.log.topics.control]
    await GroupConsumer(runtime, name, control, while_elected, first_start="latest").run()
