"""Publishes what committed events call for, in journal order, at least once.

The reply service drops repeats by the journal position, which only rises within a partition.
Sessions drop them by the idempotency key.
"""

import asyncio
from functools import partial

from headrace.deployed.registry import Deployments
from headrace.events.delivery import POSITION_HEADER
from headrace.kafka.log import Log
from headrace.retry import persist
from headrace_agent.core.outgoing import outgoing
from headrace_agent.journal.lease import Lease
from headrace_agent.journal.store import Row

MAX_EVENTS_PER_ROUND = 500


class Relay:
    def __init__(self, log: Log, lease: Lease, deployments: Deployments) -> None:
        self._log, self._lease, self._deployments = log, lease, deployments
        self._queue = lease.store.rows_to_relay()
        self._has_work = asyncio.Event()
        self.published = 0

    @property
    def relayed(self) -> int:
        """No journal position up to this one has anything left to publish."""
        return self._queue[0].position - 1 if self._queue else self._lease.store.progress.position

    def add(self, rows: list[Row]) -> None:
        self._queue += rows
        self._has_work.set()

    async def run(self) -> None:
        while True:
            while rows := self._queue[:MAX_EVENTS_PER_ROUND]:
                await persist(partial(self._publish, rows))
                del self._queue[: len(rows)]
                self.published += len(rows)
            self._has_work.clear()
            await self._has_work.wait()

    async def _publish(self, rows: list[Row]) -> None:
        events = [(row.position, await self._lease.read(row)) for row in rows]
        log, replies, inputs = self._log, [], []
        for position, event in events:
            for leaving in outgoing(event):
                if leaving.path == event.path:
                    replies.append((leaving, [(POSITION_HEADER, b"%d" % position)]))
                else:
                    inputs.append(leaving)
        # Each kind is queued without a pause, so a failure can't let a later one overtake an earlier one.
        # Replies go first and alone: a user is waiting, and the broker syncs a request's partitions in turn.
        await asyncio.gather(*(log.publish(log.topics.replies, *reply) for reply in replies))
        await asyncio.gather(*(log.publish(log.topics.inbox, event) for event in inputs))
        for _, event in events:
            if Deployments.concern(event):
                await self._deployments.record(event)
