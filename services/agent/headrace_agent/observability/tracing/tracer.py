"""Reads a turn back from the journal once it has ended, so a crash in its middle loses no span."""

import asyncio
import logging
from collections.abc import Callable

import orjson

from headrace.errors import Unavailable
from headrace.events import Event
from headrace.events.delivery import Receipt
from headrace.events.steps import TURN_ENDINGS, CommandAnswered, Ending
from headrace.kafka.topics import Topics
from headrace.logs import place
from headrace.owners import Cursor, Owners
from headrace_agent.observability.tracing.spans import Span, TurnSpans, delivery_span
from headrace_agent.observability.tracing.turns import delegation_of, opening_of, trace_id
from headrace_agent.partition import Partition

MAX_TURNS_IN_HAND = 5000
STOP_TIMEOUT_SECONDS = 1

Export = Callable[[int, list[Span]], None]

logger = logging.getLogger(__name__)


class Tracer:
    def __init__(
        self, partitions: dict[int, Partition], topics: Topics, owners: Owners, export: Export
    ) -> None:
        self._partitions, self._topics, self._owners, self._export = partitions, topics, owners, export
        self._tasks: set[asyncio.Task[None]] = set()

    def notice(self, event: Event) -> None:
        if isinstance(event.payload, (*TURN_ENDINGS, Receipt)) and len(self._tasks) < MAX_TURNS_IN_HAND:
            task = asyncio.create_task(self._trace(event))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def stop(self) -> None:
        if self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=STOP_TIMEOUT_SECONDS)
            for task in late:
                task.cancel()

    async def _trace(self, event: Event) -> None:
        if not (partition := self._partitions.get(self._topics.partition_of(event.path))):
            return
        try:
            await partition.sessions.committed()
            if isinstance(event.payload, Receipt):
                await self._trace_delivery(partition, event)
            else:
                await self._trace_turn(partition, event)
        except Exception as error:
            if partition.is_open:
                logger.warning("a turn could not be traced: %r", error, extra=place(event))

    async def _trace_turn(self, partition: Partition, ending: Event) -> None:
        path, incarnation = ending.path, ending.incarnation or 0
        if opening := await opening_of(partition.lease, path, incarnation, ending.offset):
            spans = TurnSpans(opening)
            cursor = Cursor(incarnation, opening.offset - 1)
            async for event in partition.events_after(path, cursor, ending.offset - 1):
                if event.incarnation != incarnation:
                    return
                spans.add(event)
            self._export(await self._trace_id(opening), spans.finish(ending))

    async def _trace_delivery(self, partition: Partition, receipt: Event) -> None:
        path, incarnation, offset = receipt.path, receipt.incarnation or 0, receipt.cause or 0
        for row in partition.store.rows(path, incarnation, offset - 1, 1):
            reply = await partition.lease.read(row)
            is_of_a_turn = isinstance(reply.payload, Ending) and type(reply.payload) is not CommandAnswered
            if is_of_a_turn and (opening := await opening_of(partition.lease, path, incarnation, offset)):
                self._export(trace_id(opening), [delivery_span(opening, reply, receipt)])

    async def _trace_id(self, opening: Event) -> int:
        """A sub-agent's task belongs to the trace of the turn that gave it."""
        if not (delegation := delegation_of(opening)):
            return trace_id(opening)
        parent, incarnation, offset = delegation.split("#")
        try:
            _, body = await self._owners.ask_about(parent, "trace", incarnation=incarnation, offset=offset)
        except Unavailable:
            return trace_id(opening)
        return int(found, 16) if (found := orjson.loads(body)) else trace_id(opening)
