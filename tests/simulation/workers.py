"""A simulated agent process: the real Worker and all below it, on a faulty network and a disk in memory."""

import asyncio
import sqlite3
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

from headrace.errors import Unavailable
from headrace.events.plumbing import OwnerAnnounced
from headrace.kafka.rounds import Rounds
from headrace_agent.worker import Worker
from tests.simulation.loop import PROCESS, Process, must_be_alive
from tests.simulation.outside import crew


class _Connection:
    """To a database that outlives its process, less whatever was not committed."""

    def __init__(self, database):
        self._database = database

    def __getattr__(self, name):
        if self._database is None:
            raise sqlite3.ProgrammingError("Cannot operate on a closed database.")
        return getattr(self._database, name)

    def close(self):
        self.rollback()
        self._database = None

    def executescript(self, script):
        if not self.execute("pragma user_version").fetchone()[0]:
            self._database.executescript(script)


class Disks:
    """Stands in for `sqlite3.connect`. Databases are reused, since making one costs more than a turn."""

    def __init__(self):
        self._in_use, self._spare = {}, []

    def connect(self, file, **_):
        if file not in self._in_use:
            self._in_use[file] = self._spare.pop() if self._spare else sqlite3.connect(":memory:")
        return _Connection(self._in_use[file])

    def wipe(self):
        for database in self._in_use.values():
            database.rollback()
            for (table,) in database.execute(
                "select name from sqlite_schema where type = 'table'"
            ).fetchall():
                database.execute(f"delete from {table}")
            database.commit()
            self._spare.append(database)
        self._in_use.clear()


class Client:
    """One process's connection to the broker. Every write is a place where a fault may strike."""

    def __init__(self, world):
        self._world, self._broker, self._random = world, world.broker, world.random
        self.rounds = Rounds()

    async def write(self, topic, partition, records):
        process, random = must_be_alive(), self._random
        fault = self._world.fault_at_write(process)
        if fault == "kill before":
            self._world.kill(process)
            raise asyncio.CancelledError
        if fault == "freeze before":
            self._world.freeze(process)
        # A batch may end after any record, so a crash can cut the journal anywhere.
        count = random.randint(1, len(records)) if fault or random.random() < 0.1 else len(records)
        batch = list(records[:count])
        if fault == "lands late":
            asyncio.get_running_loop().call_later(
                random.uniform(0, 1), self._broker.store, topic, partition, batch
            )
        await asyncio.sleep(self._world.latency())
        if fault in ("refused", "lands late"):
            raise Unavailable("the write failed")
        first = self._broker.store(topic, partition, batch)
        if fault == "kill after":
            self._world.kill(process)
            raise asyncio.CancelledError
        if fault == "freeze after":
            self._world.freeze(process)
            await asyncio.sleep(0)
        if fault == "unconfirmed":
            raise Unavailable("the write was not confirmed")
        return first, count

    async def read(self, topic, partition, start=0, stop=None):
        if stop is None or start < stop:
            await asyncio.sleep(self._world.latency())
            must_be_alive()
            if batch := self._broker.fetch(topic, partition, start, stop):
                yield batch

    async def end(self, topic, partition):
        return len(self._broker.history[topic, partition])

    def consumer(self, place, **_):
        return nullcontext(_Follower(self._world, place))


class _Follower:
    """As much of a Kafka consumer as `late-context` needs. It always starts from the beginning."""

    def __init__(self, world, place):
        self._world, self._place, self._records = world, place, world.broker.history[place]

    async def end_offsets(self, _):
        return {self._place: len(self._records)}

    async def offsets_for_times(self, _):
        return {self._place: self._records[0] if self._records else None}

    def seek(self, _, offset):
        self._next = offset

    async def getmany(self, **_):
        while self._next == len(self._records):
            self._world.has_context.clear()
            await self._world.has_context.wait()
        fetched, self._next = self._records[self._next :], len(self._records)
        return {self._place: fetched}


class _SilentControl:
    """Announcements only hasten a zombie's end, so without them the fence alone must hold."""

    def __init__(self):
        self.watchers = []

    async def put(self, *_):
        pass

    async def changed(self):
        await asyncio.Future()

    def entries(self, _):
        return ()

    def get(self, *_):
        return None


class Agent(Process):
    """Also the worker's consumer group, which redelivers and drops input as Faust does."""

    def __init__(self, world, folder):
        super().__init__(folder)
        self._world = world
        self._positions = {}
        self.has_input = asyncio.Event()
        self.has_news = asyncio.Event()
        self.share = set()
        log = world.broker.log(Client(world))
        self._control = _SilentControl()
        runtime = SimpleNamespace(log=log, control=self._control, spawn=self._spawn_vital)
        partitions = {}
        self.worker = Worker(runtime, Path(folder), crew(world, log, self._control, partitions), partitions)
        self.worker.group = self
        self._spawn_vital(self._route())
        self._spawn_vital(self._follow_group())

    async def read_inbox_from(self, partition, offset):
        self._positions[partition] = offset
        self.has_input.set()

    def rejoin(self):
        self._world.rebalance()

    def hear_of_owner(self, partition, lease):
        for watcher in self._control.watchers:
            watcher("", OwnerAnnounced(partition=partition, lease=lease, url="", pass_phrase=""))

    def _spawn_vital(self, work):
        task = self.spawn(work) if PROCESS.get() is not self else asyncio.create_task(work)
        task.add_done_callback(self._report)
        return task

    def _report(self, task):
        if not task.cancelled() and task.exception() and self.is_alive:
            self._world.fail(f"{self.name} crashed", task.exception())

    async def _follow_group(self):
        while True:
            await self.has_news.wait()
            self.has_news.clear()
            await self.worker.assign(set(self.share))
            must_be_alive()

    async def _route(self):
        world, inbox = self._world, self._world.broker.topics.inbox
        while True:
            await self.has_input.wait()
            self.has_input.clear()
            for partition in list(self._positions):
                records = world.broker.history[inbox, partition]
                while (offset := self._positions[partition]) < len(records):
                    must_be_alive()
                    self._positions[partition] = offset + 1
                    if world.happens("redelivery", 0.02):
                        self._positions[partition] = world.random.randint(0, offset)
                    if offset + 1 == len(records) or not world.happens("dropped fetch", 0.05):
                        await self.worker.route(records[offset])
