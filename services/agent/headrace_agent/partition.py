"""One partition, from its takeover until it moves on."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from headrace.channels import Channels
from headrace.channels.registry import channel_name
from headrace.clock import now_ms
from headrace.deployed.registry import Deployments
from headrace.deployed.sandbox import Sandbox
from headrace.errors import HeadraceError, Unavailable
from headrace.events import Event
from headrace.events.codec import FromNewerRelease
from headrace.kafka.log import Log
from headrace.owners import Cursor, Owners
from headrace_agent.activity import Activity
from headrace_agent.apologies import Apologies
from headrace_agent.core.rules import Rules
from headrace_agent.deployed.processors import Processors
from headrace_agent.inbox import MAX_TIME_MS, Inbox
from headrace_agent.journal.lease import TOMBSTONES_PER_SWEEP, Lease
from headrace_agent.journal.relay import Relay
from headrace_agent.journal.store import Row
from headrace_agent.late_context.contributors import Contributors
from headrace_agent.models import Models
from headrace_agent.observability import metrics
from headrace_agent.reads.feed import Feed, Watcher
from headrace_agent.revocations import Revocations
from headrace_agent.runner import Performer
from headrace_agent.sessions import Sessions

TICK_SECONDS = 0.5
# Over a tick, so that a session is in memory by the time that its timer is due.
LOAD_BEFORE_DUE_MS = 750
EVENTS_PER_READ = 200
# A takeover looks for the work of those revoked this lately. The rest ends when it is next due.
RECENT_REVOCATION_MS = 86_400_000
MAX_DRAIN_SECONDS = 10
MAX_LAST_CHECKPOINT_SECONDS = 2

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Crew:
    """What all of a worker's partitions work with."""

    performer: Performer
    rules_of: Callable[[str], Rules]
    channels: Channels
    deployments: Deployments = field(kw_only=True)
    sandbox: Sandbox = field(kw_only=True)
    revocations: Revocations = field(kw_only=True)
    models: Models
    owners: Owners = field(kw_only=True)
    trace: Callable[[Event], None] | None = field(default=None, kw_only=True)


class Partition:
    def __init__(self, log: Log, lease: Lease, crew: Crew) -> None:
        self.lease, self.store, self.crew = lease, lease.store, crew
        self.feed = Feed()
        self.sessions = Sessions(lease, log.codec, self.feed, crew.performer, crew.rules_of)
        self._apologies = Apologies(self.sessions, crew.channels)
        self.sessions.on_stuck = self._apologies.for_session
        self.inbox = Inbox(log, lease, self.sessions, self._apologies)
        self._relay = Relay(log, lease, crew.deployments)
        self._processors = Processors(lease, self.sessions, crew.deployments, crew.sandbox)
        self._contributors = Contributors(log, lease, self.sessions)
        self._activity = Activity(log, crew.channels)
        self.sessions.trace = crew.trace
        self.must_leave = asyncio.Event()
        lease.on_committed = self._on_committed

    @property
    def is_open(self) -> bool:
        return not self.lease.lane.failure

    async def run(self) -> None:
        """Serve until the partition is handed over. Raises if the lease is lost."""
        try:
            async with asyncio.TaskGroup() as tasks:
                duties = [
                    tasks.create_task(self._relay.run()),
                    tasks.create_task(self._contributors.run()),
                    tasks.create_task(self._apologies.run()),
                    tasks.create_task(self._wake_sessions()),
                    tasks.create_task(self._follow_revocations()),
                    tasks.create_task(self._keep_house()),
                    tasks.create_task(self._raise_failure()),
                ]
                await self.must_leave.wait()
                logger.info("handing over partition %d", self.lease.partition)
                await self.settle()
                for duty in duties:
                    duty.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def events_after(
        self, path: str, cursor: Cursor, through: int | None = None
    ) -> AsyncIterator[Event]:
        """Committed events, moving `cursor` along. After an erasure it starts over, from the marker."""
        while head := self.store.head(path):
            if head.incarnation != cursor.incarnation:
                cursor.incarnation, cursor.offset = head.incarnation, -1
            limit = EVENTS_PER_READ if through is None else min(EVENTS_PER_READ, through - cursor.offset)
            if not (rows := self.store.rows(path, cursor.incarnation, cursor.offset, max(0, limit))):
                return
            for row in rows:
                event = await self.lease.read(row)
                cursor.offset = row.number
                yield event
            if len(rows) == EVENTS_PER_READ:
                await asyncio.sleep(0)

    async def changed(self, watcher: Watcher) -> None:
        if self.is_open:
            await watcher.changed.wait()
        watcher.changed.clear()
        if not self.is_open:
            raise Unavailable("the partition has moved")

    async def settle(self) -> None:
        """Start nothing new, and let side effects finish, since no other worker may repeat them (G3)."""
        self.sessions.drain()
        if tools := [task for runner in self.sessions.runners.values() for task in runner.running.values()]:
            await asyncio.wait(tools, timeout=MAX_DRAIN_SECONDS)
        with suppress(TimeoutError, HeadraceError, sqlite3.Error):
            await asyncio.wait_for(self.checkpoint(), MAX_LAST_CHECKPOINT_SECONDS)

    async def checkpoint(self) -> None:
        # Until a deployment is relayed, its processor has not had the chance to fall behind.
        processed = min(self._processors.cursor, self._relay.relayed)
        await self.lease.checkpoint(self.inbox.watermark, self._relay.relayed, processed)
        self.store.save()

    def close(self) -> None:
        self._processors.close()
        self.sessions.stop()
        self.lease.close()
        self.feed.wake()

    def _on_committed(self, paths: set[str], to_relay: list[Row]) -> None:
        self.feed.wake(paths)
        self._processors.notice(paths)
        if to_relay:
            self._relay.add(to_relay)

    async def _raise_failure(self) -> None:
        raise await self.lease.lane.broken

    async def _wake_sessions(self) -> None:
        """Load sessions that owe work, at first all of them, and then those whose timers are near."""
        earliest = 0
        while True:
            for path in self.store.paths_due(earliest, now_ms() + LOAD_BEFORE_DUE_MS):
                if path not in self.sessions.runners:
                    await self._wake(path)
            earliest = 1
            await asyncio.sleep(TICK_SECONDS)

    async def _follow_revocations(self) -> None:
        """Have the sessions that may hold a revoked person's work end it now."""
        revocations, since = self.crew.revocations, now_ms() - RECENT_REVOCATION_MS
        known = {sender: time for sender, time in revocations.times.items() if time < since}
        while True:
            known |= (news := await revocations.beyond(known))
            channels = {sender.partition(":")[0] for sender in news}
            for path in dict.fromkeys([*self.sessions.runners, *self.store.paths_due(0, MAX_TIME_MS)]):
                if channel_name(path) in channels:
                    await self._wake(path)
                    if (runner := self.sessions.runners.get(path)) and not runner.is_stopped:
                        runner.resume(was_at_work=False)

    async def _wake(self, path: str) -> None:
        try:
            await self.sessions.runner(path)
        except (Unavailable, FromNewerRelease, sqlite3.Error):
            raise
        except Exception:
            logger.exception("can't load the session", extra={"path": path})
            metrics.FAULTS.labels("load").inc()
            self._apologies.for_session(path)
        await asyncio.sleep(0)

    async def _keep_house(self) -> None:
        checkpointed = (self.inbox.watermark, self._relay.published, self._processors.visits)
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._activity.signal(self.sessions.runners.values())
            # Listed first: the checkpoint must cover every record that is about to be buried.
            doomed = self.store.doomed(TOMBSTONES_PER_SWEEP)
            progress = (self.inbox.watermark, self._relay.published, self._processors.visits)
            if doomed or progress != checkpointed:
                await self.checkpoint()
                checkpointed = progress
            if doomed:
                await self.lease.bury(doomed)
            for path in await self.sessions.unload_idle():
                await self._wake(path)
            self.store.save()
