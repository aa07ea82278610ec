"""A processor as a consumer group on the journal. Its cursor is the group's offset."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from headrace import events
from headrace.clock import now_ms
from headrace.events import Custom, Payload, catalog
from headrace.events.codec import Undecodable
from headrace.events.late_context import ContextContributed, ContributorAnnounced
from headrace.events.plumbing import RecordSplit
from headrace.kafka.consumer import GroupConsumer
from headrace.kafka.fence import Fence
from headrace.kafka.log import Log
from headrace.kafka.presence import announce
from headrace.kafka.records import SCHEMA_HEADER, Fetched, header
from headrace.kafka.share import Share
from headrace.processors.definition import Event, Processor
from headrace.processors.engine import Engine
from headrace.processors.presence import present
from headrace.retry import persist
from headrace.rights import GROUP_PREFIX, own_key, processor_provenance
from headrace.runtime import Runtime

Appender = Callable[[Event, Payload, str], Awaitable[None]]

logger = logging.getLogger(__name__)


@asynccontextmanager
async def hosting(
    runtime: Runtime, processor: Processor, append: Appender | None = None
) -> AsyncIterator[None]:
    """Run a processor in this process, which is not ready until the processor has caught up.

    Without `append` its events go straight to the inbox, which takes a service's own broker rights.
    """
    member = _Member(runtime.log, processor, _Outlet(runtime.log, processor.name, append))
    topics = [runtime.log.topics.journal]
    group = GroupConsumer(runtime, GROUP_PREFIX + processor.name, topics, member.work, first_start="latest")
    runtime.checks[processor.name] = lambda: group.problem() or ("catching up" if member.behind else None)
    try:
        async with runtime.running(group.run()):
            yield
    finally:
        del runtime.checks[processor.name]


class _Outlet:
    def __init__(self, log: Log, name: str, append: Appender | None) -> None:
        self._log, self._name, self._append = log, name, append

    async def append(self, cause: Event, payload: Payload, key: str) -> None:
        if self._append:
            await self._append(cause, payload, key)
        else:
            await self._log.store(
                self._log.topics.inbox, self._event(cause, payload, own_key(self._name, key))
            )

    async def contribute(self, message: Event, answer: ContextContributed) -> None:
        await self._log.store(self._log.topics.late_context, self._event(message, answer, None))

    def _event(self, cause: Event, payload: Payload, key: str | None) -> events.Event:
        return events.Event(
            path=cause.path,
            incarnation=cause.incarnation,
            time=now_ms(),
            idempotency_key=key,
            cause=cause.offset,
            provenance=processor_provenance(self._name),
            payload=payload,
        )


class _Member:
    def __init__(self, log: Log, processor: Processor, outlet: _Outlet) -> None:
        self._log, self._processor, self._outlet = log, processor, outlet
        self.behind: set[Share] = set()
        self._unwanted = {
            version.fingerprint
            for version in catalog.bundled()
            if not (processor.must_see(version.type) or version.type in (Custom.TYPE, RecordSplit.TYPE))
        }

    async def work(self, share: Share) -> None:
        self.behind.add(share)
        try:
            async with Engine(self._processor, self._outlet) as engine:
                await self._follow(share, engine, await self._replay(share, engine))
                await engine.settled()
        finally:
            self.behind.discard(share)

    async def _replay(self, share: Share, engine: Engine) -> Fence:
        """Fold what was handled before. Without a state to rebuild, the committed lease is enough."""
        if not self._processor.reduce and share.note:
            return Fence(int(share.note))
        fence, start = Fence(), 0

        async def read_on() -> None:
            nonlocal start
            async for batch in self._log.reader.read(share.topic, share.partition, start, share.start):
                for record in batch:
                    if (
                        fence.admits(record)
                        and self._processor.reduce
                        and (event := await self._event(record))
                    ):
                        engine.fold(event)
                    start = record.offset + 1
                if share.revoked.is_set():
                    return

        await persist(read_on)
        if not share.revoked.is_set():
            share.note = str(fence.lease)
        return fence

    async def _follow(self, share: Share, engine: Engine, fence: Fence) -> None:
        end = await persist(partial(self._log.reader.end, share.topic, share.partition))
        async with AsyncExitStack() as presence:
            if share.start >= end:
                await presence.enter_async_context(self._caught_up(share))
            async for record in share.records():
                if fence.admits(record) and (event := await self._event(record)):
                    engine.submit(event, partial(share.finish, record.offset))
                else:
                    share.finish(record.offset)
                share.note = str(fence.lease)
                if share in self.behind and record.offset + 1 >= end:
                    await presence.enter_async_context(self._caught_up(share))

    async def _event(self, record: Fetched) -> Event | None:
        path = (record.key or b"").partition(b"#")[0].decode(errors="replace")
        if header(record, SCHEMA_HEADER) in self._unwanted or not self._processor.covers(path):
            return None
        try:
            event = await persist(partial(self._log.decode, record))
        except Undecodable as error:  # such as a large event whose session is being erased
            logger.warning("%s: skipping a record of %s: %s", self._processor.name, path, error)
            return None
        return Event.from_journal(event) if self._processor.must_see(event.type) else None

    @asynccontextmanager
    async def _caught_up(self, share: Share) -> AsyncIterator[None]:
        def say(prefixes: Sequence[str]) -> Awaitable[None]:
            contributor = ContributorAnnounced(name=self._processor.name, prefixes=tuple(prefixes))
            return announce(self._log, contributor, share.partition)

        async with present(self._processor, say):
            self.behind.discard(share)
            yield
