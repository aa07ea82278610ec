"""One run, decided by its seed: a storm of inputs and faults, then a calm in which all work must end."""

import asyncio
import logging
import random
import sqlite3
import zlib
from collections import Counter
from contextlib import ExitStack, contextmanager
from contextvars import Context
from types import SimpleNamespace
from unittest.mock import patch

from headrace.audit import audit
from tests.simulation.loop import VirtualLoop
from tests.simulation.memory_log import SESSION_TIMEOUT_SECONDS, Broker
from tests.simulation.users import announce_contributor, contribute, use
from tests.simulation.witness import Witness
from tests.simulation.workers import Agent, Disks

WRITE_FAULTS = (
    "kill before",
    "kill after",
    "freeze before",
    "freeze after",
    "refused",
    "unconfirmed",
    "lands late",
)
MAX_CALM_SECONDS = 120

_DISKS = Disks()
_time = SimpleNamespace(time_ns=None)


class World:
    def __init__(self, seed, scripted=None):
        """`scripted` maps the number of a write to its fault, in place of random ones."""
        self.random, self._scripted = random.Random(seed), scripted
        random.seed(seed)  # for the jitter of backoffs
        self.broker = Broker(self.random.randint(1, 2))
        self.broker.on_stored = self._stored
        self.witness = Witness(self)
        self.seen, self.failures, self.agents = Counter(), [], []
        self.writes = self._disks = 0
        self.is_stormy, self.is_over = True, False
        self.has_context = asyncio.Event()
        self._has_contributor = self.random.random() < 0.25
        self._members = []
        self._fault_rate = self.random.choice((0, 0.03, 0.08, 0.2))
        self._slowest = self.random.choice((0.001, 0.01, 0.05))

    async def run(self):
        self._loop = asyncio.get_running_loop()
        for _ in range(self.random.randint(1, 2)):
            self._start(None)
        if self._has_contributor:
            announce_contributor(self.broker)
        await use(self)
        await asyncio.sleep(self.random.uniform(0, 0.5))
        self.is_stormy = False
        await self._settle()
        if self.random.random() < 0.3 and not self.failures:
            # Once more from whatever the log and the disk now hold.
            await asyncio.sleep(self.random.choice((0, 0.6, 3)))
            self.kill(self._members[0])
            await self._settle()
        await self._judge()

    async def end(self):
        self.is_over = True
        for agent in self.agents:
            agent.kill()
        await asyncio.gather(*(task for agent in self.agents for task in agent.tasks), return_exceptions=True)

    @property
    def digest(self):
        records = (record for _, stored in sorted(self.broker.history.items()) for record in stored)
        return zlib.crc32(b"".join(record.value or b"" for record in records))

    def fail(self, complaint, error=None):
        self.failures.append((complaint, error))

    def happens(self, what, chance):
        happens = self.is_stormy and self.random.random() < chance
        self.seen[what] += happens
        return happens

    def latency(self):
        return self.random.random() * self._slowest

    def fault_at_write(self, process):
        self.writes += 1
        if self._scripted is not None:
            fault = self._scripted.get(self.writes)
        else:
            fault = self.random.choice(WRITE_FAULTS) if self.happens("fault", self._fault_rate) else None
        self.seen[fault or "write"] += 1
        return fault

    def kill(self, agent):
        agent.kill()
        self._leave(agent)
        loses_disk = self.random.random() < 0.4
        self.seen["lost store"] += loses_disk
        self._later(0.3, self._start, None if loses_disk else agent.name)

    def freeze(self, agent):
        """The group drops it, and it wakes believing that it still owns its partitions."""
        agent.freeze()
        self._loop.call_later(SESSION_TIMEOUT_SECONDS, self._drop, agent, context=Context())

    def _drop(self, agent):
        self._leave(agent)
        if not self._members:
            self._later(0.1, self._start, None)
        self._later(0.8, self._thaw, agent)

    def rebalance(self):
        self._later(0.05, self._assign)

    def _thaw(self, agent):
        agent.thaw()
        self._later(0.3, self._join, agent)

    def _start(self, folder):
        if self.is_over:
            return
        if folder is None:
            self._disks += 1
            for partition in range(self.broker.topics.partitions):
                self._compact(partition)
        self.agents.append(Agent(self, folder or f"disk{self._disks}"))
        self._join(self.agents[-1])

    def _compact(self, partition):
        journal = self.broker.topics.journal
        before = len(self.broker.history[journal, partition]) - self.random.choice((0, 0, 3))
        self.broker.compact(journal, partition, max(0, before), tombstones_too=self.random.random() < 0.5)

    def _join(self, agent):
        if agent.is_alive and agent.parked is None and agent not in self._members:
            self._members.append(agent)
            self._assign()

    def _leave(self, agent):
        if agent in self._members:
            self._members.remove(agent)
            self.rebalance()

    def _assign(self):
        for index, agent in enumerate(self._members):
            agent.share = set(range(self.broker.topics.partitions)[index :: len(self._members)])
            agent.has_news.set()

    def _later(self, at_most_seconds, action, *arguments):
        # In no process's context, so that it happens whoever is frozen or dead.
        self._loop.call_later(
            self.random.uniform(0.001, at_most_seconds), action, *arguments, context=Context()
        )

    def message_committed(self, message):
        if self._has_contributor and self.is_stormy:
            self._later(0.3, contribute, self, message)

    def _stored(self, record):
        self.witness.stored(record)
        if record.topic == self.broker.topics.late_context:
            self.has_context.set()
        if record.topic == self.broker.topics.inbox:
            for agent in self.agents:
                agent.has_input.set()

    def _owners(self):
        return {
            number: partition
            for agent in self._members
            for number, partition in agent.worker.partitions.items()
            if number in agent.share
            and partition.is_open
            and partition.lease.number == self.witness.leases[number]
        }

    def _is_settled(self):
        owners, topics = self._owners(), self.broker.topics
        return len(owners) == topics.partitions and all(
            partition.inbox.watermark + 1 == len(self.broker.history[topics.inbox, number])
            and partition.lease.lane.done == partition.lease.lane.added
            and not partition._relay._queue
            and not partition.store.paths_due(0, 2**62)
            for number, partition in owners.items()
        )

    async def _settle(self):
        deadline = self._loop.time() + MAX_CALM_SECONDS
        while not self._is_settled() and not self.failures:
            await asyncio.sleep(0.2)
            if self._loop.time() > deadline:
                self.fail("G5: work is still owed, long after the last fault")
            elif len(self._owners()) < self.broker.topics.partitions:
                # A zombie's late claim can fence an idle owner, who learns it from `control`.
                self._announce_owners()

    def _announce_owners(self):
        for agent in self._members:
            for number, lease in self.witness.leases.items():
                agent.hear_of_owner(number, lease)

    async def _judge(self):
        if self.failures:
            return
        for partition in self._owners().values():
            for head in partition.store.heads("/", "", 100):
                self.witness.compare_with_replay(await partition.sessions.runner(head.path))
        for violation in (await audit(self.broker.log(), lambda _: False, settled=True)).violations:
            self.fail(str(violation))


class _Complaints(logging.Handler):
    """The agent logs an error only for a fault of its own."""

    world = None

    def emit(self, record):
        self.world.fail(record.getMessage(), record.exc_info and record.exc_info[1])


_COMPLAINTS = _Complaints(logging.ERROR)


@contextmanager
def simulating():
    """Puts the agent on the virtual clock and the disks in memory."""
    database = SimpleNamespace(**vars(sqlite3) | {"connect": _DISKS.connect})
    with ExitStack() as stack:
        stack.enter_context(patch("headrace.clock.time", _time))
        stack.enter_context(
            patch("headrace_agent.late_context.contributors.monotonic", lambda: _time.time_ns() / 1e9)
        )
        stack.enter_context(patch("headrace_agent.journal.store.sqlite3", database))
        stack.enter_context(patch("headrace_agent.journal.loading.EVENTS_BETWEEN_SNAPSHOTS", 3))
        stack.enter_context(patch("headrace_agent.journal.loading.EVENTS_PER_PAGE", 8))
        stack.enter_context(patch("headrace_agent.observability.metrics.count", lambda *_, **__: None))
        for logger in map(logging.getLogger, ("headrace", "headrace_agent")):
            stack.enter_context(patch.multiple(logger, handlers=[_COMPLAINTS], propagate=False))
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


def simulate(seed, scripted=None):
    """Call inside `simulating()`. Returns the world, with its `failures`."""
    loop = VirtualLoop()
    _time.time_ns = loop.time_ns
    world = _COMPLAINTS.world = World(seed, scripted)

    def callback_failed(_, context):
        # A dead process leaves futures that nobody reads.
        if "handle" in context:
            world.fail(context["message"], context.get("exception"))

    loop.set_exception_handler(callback_failed)
    try:
        loop.run_until_complete(world.run())
    except Exception as error:
        world.fail("the run broke off", error)
    finally:
        loop.run_until_complete(world.end())
        loop.close()
        _DISKS.wipe()
    return world
