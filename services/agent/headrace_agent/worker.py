"""This process's share of the partitions.

Kafka's group protocol says who should own a partition; the lease decides who does. When the two
disagree, the worker asks for a rebalance rather than claim again, so two workers never duel.
"""

import asyncio
import logging
import sqlite3
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from headrace.errors import HeadraceError, Unavailable
from headrace.events import Payload
from headrace.events.codec import FromNewerRelease
from headrace.events.plumbing import OwnerAnnounced
from headrace.kafka.records import Fetched
from headrace.owners import announce
from headrace.retry import persist
from headrace.runtime import Runtime
from headrace_agent.journal.lease import Lease, LeaseLost
from headrace_agent.journal.store import Store, delete_store
from headrace_agent.observability import metrics
from headrace_agent.partition import Crew, Partition

COMMIT_INTERVAL_SECONDS = 2
REJOIN_PAUSE_SECONDS = 0.2
# A store speeds up its partition's return, but misses the erasures meanwhile.
UNUSED_STORE_SECONDS = 3600

logger = logging.getLogger(__name__)


class Group(Protocol):
    """The consumer group, which Faust runs."""

    async def read_inbox_from(self, partition: int, offset: int) -> None: ...
    def pause_inbox(self, partition: int) -> None: ...
    async def commit(self, offsets: dict[int, int]) -> None: ...
    def rejoin(self) -> None: ...


class Worker:
    group: Group

    def __init__(self, runtime: Runtime, folder: Path, crew: Crew, partitions: dict[int, Partition]) -> None:
        self._runtime, self._log, self._folder = runtime, runtime.log, folder
        self._crew = crew
        self.url = self.pass_phrase = ""
        self.partitions = partitions
        """Those that are being served."""
        self._assigned: set[int] | None = None
        self._tenures: dict[int, asyncio.Task[None]] = {}
        self._held_back: dict[int, str] = {}
        self._store_expiries: dict[int, asyncio.TimerHandle] = {}
        self._is_stopping = False
        metrics.SESSIONS.set_function(lambda: sum(len(p.sessions.runners) for p in partitions.values()))
        runtime.control.watchers.append(self._notice_rival)

    def problem(self) -> str | None:
        if self._assigned is None:
            return "joining its consumer group"
        if self._held_back:
            return next(iter(self._held_back.values()))
        waiting = self._assigned - self.partitions.keys()
        return f"recovering {len(waiting)} partitions" if waiting else None

    async def assign(self, numbers: set[int]) -> None:
        """Follow a rebalance. Sessions on partitions that stay are not disturbed."""
        self._assigned = numbers
        for number in self.partitions.keys() - numbers:
            self.partitions[number].must_leave.set()
        wanted = numbers | self.partitions.keys()
        await self._end_tenures({n for n, task in self._tenures.items() if n not in wanted or task.done()})
        self._expire_stores_except(numbers)
        for number in numbers - self._held_back.keys():
            if partition := self.partitions.get(number):
                await self.group.read_inbox_from(number, partition.inbox.watermark + 1)
            elif number not in self._tenures and not self._is_stopping:
                self._tenures[number] = self._runtime.spawn(self._hold(number))

    async def route(self, record: Fetched) -> None:
        """A record that can't be taken now is simply dropped: it stays above the watermark."""
        partition = self.partitions.get(record.partition)
        if partition and partition.is_open and not self._is_stopping:
            try:
                await partition.inbox.take(record)
            except Exception as error:
                partition.lease.lane.close(error)

    async def commit_offsets(self) -> None:
        """Only lag figures rely on these."""
        committed: dict[int, int] = {}
        while True:
            await asyncio.sleep(COMMIT_INTERVAL_SECONDS)
            offsets = {n: partition.store.progress.watermark + 1 for n, partition in self.partitions.items()}
            if offsets and offsets != committed:
                with suppress(Unavailable):
                    await self.group.commit(offsets)
                    committed = offsets

    async def stop(self) -> None:
        self._is_stopping = True
        await asyncio.gather(*(partition.settle() for partition in self.partitions.values()))
        await self._end_tenures(set(self._tenures))

    def _store_file(self, number: int) -> Path:
        return self._folder / f"{number}.sqlite"

    def _expire_stores_except(self, numbers: set[int]) -> None:
        for number in numbers & self._store_expiries.keys():
            self._store_expiries.pop(number).cancel()
        for number in set(range(self._log.topics.partitions)) - numbers - self._store_expiries.keys():
            self._store_expiries[number] = asyncio.get_running_loop().call_later(
                UNUSED_STORE_SECONDS, delete_store, self._store_file(number)
            )

    async def _end_tenures(self, numbers: set[int]) -> None:
        tasks = [self._tenures.pop(number) for number in numbers]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _hold(self, number: int) -> None:
        await self._crew.owners.ask_to_release(number)
        try:
            with closing(Store(self._store_file(number), self._log.codec)) as store:
                await self._serve(await Lease.take(self._log, number, store, self.url))
        except sqlite3.OperationalError as error:
            raise HeadraceError(f"can't use {self._store_file(number)}: {error}") from error
        except FromNewerRelease as error:
            self.group.pause_inbox(number)
            self._held_back[number] = f"partition {number} waits: {error}"
            logger.error(self._held_back[number])
            try:
                await asyncio.Future()
            finally:
                del self._held_back[number]
        except Unavailable as error:
            logger.warning("giving up partition %d: %s", number, error)
        await asyncio.sleep(REJOIN_PAUSE_SECONDS)
        if number in (self._assigned or ()):
            self.group.rejoin()

    async def _serve(self, lease: Lease) -> None:
        number = lease.partition
        address = OwnerAnnounced(
            partition=number, lease=lease.number, url=self.url, pass_phrase=self.pass_phrase
        )
        await persist(partial(announce, self._runtime.control, address))
        partition = Partition(self._log, lease, self._crew)
        self.partitions[number] = partition
        try:
            for key, rival in self._runtime.control.entries(OwnerAnnounced):
                self._notice_rival(key, rival)
            await self.group.read_inbox_from(number, partition.inbox.watermark + 1)
            await partition.run()
        finally:
            del self.partitions[number]
            partition.close()

    def _notice_rival(self, _: str, entry: Payload | None) -> None:
        """Without this an idle owner would learn that it is fenced only at its next write."""
        if isinstance(entry, OwnerAnnounced):
            partition = self.partitions.get(entry.partition)
            if partition and entry.lease > partition.lease.number:
                partition.lease.lane.close(LeaseLost("another worker has claimed it"))
