"""Runs deployed processors over one partition's committed events.

1. The partition's checkpoint holds a cursor: every processor has handled the journal up to there.
2. A new owner folds what is before the cursor without effects, and handles the rest.
3. An append's key is its processor's version, its cause and its number, so a repeat is dropped.
4. Each processor has a task of its own, which serves its sessions in turn. No turn waits for it (G7).
"""

import asyncio
import logging
from collections.abc import Iterable

from headrace.clock import now_ms
from headrace.deployed.registry import Deployment, Deployments
from headrace.deployed.sandbox import CodeFailed, Description, Request, Sandbox
from headrace.errors import HeadraceError, Unavailable
from headrace.events import Custom, Event, Payload
from headrace.events.codec import FromNewerRelease
from headrace.events.deployed import ProcessorConfigured, ProcessorPaused
from headrace.events.inputs import AgentTriggered
from headrace.processors import Event as HandledEvent
from headrace.processors.append import payload_of
from headrace.rights import own_key, processor_provenance
from headrace_agent.journal.lease import Lease
from headrace_agent.journal.store import Head
from headrace_agent.sessions import Refused, Sessions

EVENTS_PER_VISIT = 50
RETRY_SECONDS = 5

logger = logging.getLogger(__name__)


class Processors:
    def __init__(self, lease: Lease, sessions: Sessions, deployments: Deployments, sandbox: Sandbox) -> None:
        self.lease, self.sessions, self.sandbox = lease, sessions, sandbox
        self._deployments, self._store = deployments, lease.store
        self.first_cursor = lease.store.progress.processed
        self.visits = 0
        self._noticed = lease.store.progress.position
        self._running: dict[str, tuple[_Processor, asyncio.Task[None]]] = {}
        self._follow_deployments(is_takeover=True)
        deployments.watchers.append(self._follow_deployments)

    @property
    def cursor(self) -> int:
        behind = (at for processor, _ in self._running.values() for at in processor.behind.values())
        return min(behind, default=self._noticed)

    def notice(self, paths: set[str]) -> None:
        """These sessions have newly committed events."""
        for processor, _ in self._running.values():
            processor.fall_behind(paths, self._noticed)
        self._noticed = self._store.progress.position

    def close(self) -> None:
        self._deployments.watchers.remove(self._follow_deployments)
        for _, task in self._running.values():
            task.cancel()

    def _follow_deployments(self, *, is_takeover: bool = False) -> None:
        wanted = {d.version: d for d in self._deployments.of(ProcessorConfigured) if not d.record.paused}
        for version in self._running.keys() - wanted.keys():
            self._running.pop(version)[1].cancel()
            self._store.drop_processor_states(version)
        new = [_Processor(wanted[version], self) for version in wanted.keys() - self._running.keys()]
        unhandled = self._store.paths_after(self.first_cursor) if new and is_takeover else None
        for processor in new:
            deployment = processor.deployment
            # Events may have come in between the deployment and the news of it.
            since = (deployment.path, deployment.record.time)
            paths = self._store.paths_changed(*since) if unhandled is None else unhandled
            processor.fall_behind(paths, self.first_cursor)
            self._running[deployment.version] = processor, asyncio.create_task(self._run(processor))

    async def _run(self, processor: "_Processor") -> None:
        try:
            await processor.run()
        except Exception as error:  # the partition's next owner goes on from the cursor
            self.lease.lane.close(error)


class _Processor:
    def __init__(self, deployment: Deployment, partition: Processors) -> None:
        assert isinstance(deployment.configured, ProcessorConfigured)
        self.deployment, self._configured = deployment, deployment.configured
        self._partition, self._store, self._sessions = partition, partition.lease.store, partition.sessions
        self._provenance = processor_provenance(self._configured.name)
        self.behind: dict[str, int] = {}
        """Sessions with events to handle, each with a journal position before the first of them."""
        self._has_work = asyncio.Event()
        self._description: Description | None = None
        self._is_paused = False

    def fall_behind(self, paths: Iterable[str], position: int) -> None:
        for path in paths:
            if not self._is_paused and self.deployment.covers(path):
                self.behind.setdefault(path, position)
                self._has_work.set()

    async def run(self) -> None:
        while not self._is_paused:
            await self._has_work.wait()
            path = next(iter(self.behind))
            try:
                reached = await self._visit(path)
            except (Unavailable, FromNewerRelease) as error:
                logger.warning("%s waits: %s", self._provenance, error)
                await asyncio.sleep(RETRY_SECONDS)
                continue
            except Exception:  # one broken session must not stop the rest
                logger.exception("%s can't handle %s", self._provenance, path)
                reached = None
            self._partition.visits += 1
            position = self.behind.pop(path)
            if reached is not None:
                self.behind[path] = max(position, reached)
            if not self.behind:
                self._has_work.clear()
            await asyncio.sleep(0)
        self.behind.clear()

    async def _visit(self, path: str) -> int | None:
        """Handle a session's next events. Returns the position reached, or None if there were none."""
        if not (head := self._store.head(path)):
            return None
        offset, state = self._store.processor_state(path, self.deployment.version) or (0, None)
        if not (rows := self._store.rows(path, head.incarnation, offset, EVENTS_PER_VISIT)):
            return None
        for row in rows:
            event = await self._partition.lease.read(row)
            is_new = row.position > self._partition.first_cursor and self.deployment.precedes(event)
            try:
                state = await self._handle(event, state, has_effects=is_new and not event.origin)
            except CodeFailed as failure:
                await self._pause(event, str(failure))
                return None
        # The cached state says that these events are handled, so their appends must be safe first.
        await self._sessions.committed()
        if self._is_current(head):
            self._store.keep_processor_state(path, self.deployment.version, rows[-1].number, state)
        return rows[-1].position

    def _is_current(self, head: Head) -> bool:
        now = self._store.head(head.path)
        return now is not None and now.incarnation == head.incarnation

    async def _handle(self, event: Event, state: str | None, *, has_effects: bool) -> str | None:
        sandbox, source = self._partition.sandbox, self._configured.source
        described = self._description = self._description or await sandbox.describe(source)
        is_consumed = not described.consumes or event.type in described.consumes
        if not (is_consumed and (has_effects or described.reduces)):
            return state
        outcome = await sandbox.handle(
            source, state or described.state, HandledEvent.from_journal(event), has_effects=has_effects
        )
        await self._append(event, outcome.appends)
        return outcome.state

    async def _append(self, cause: Event, requests: list[Request]) -> None:
        deployment, payloads = self.deployment, list(map(self._permitted, requests))
        for number, (request, payload) in enumerate(zip(requests, payloads, strict=True)):
            usual_key = f"{deployment.version}:{cause.offset}:{number}"
            key = f"{deployment.id}:{request.key}" if request.key else usual_key
            reaction = Event(
                path=cause.path,
                incarnation=cause.incarnation,
                time=now_ms(),
                idempotency_key=own_key(self._configured.name, key),
                cause=cause.offset,
                provenance=self._provenance,
                payload=payload,
            )
            try:
                await self._sessions.take(reaction, None)
            except Refused as refusal:
                # A processor that only looks on is not to blame for the session's loop.
                if cause.provenance == self._provenance or isinstance(payload, AgentTriggered):
                    raise CodeFailed(str(refusal)) from None

    def _permitted(self, request: Request) -> Payload:
        try:
            payload = payload_of(request.type, {} if request.payload is None else request.payload)
        except (HeadraceError, ValueError) as error:
            raise CodeFailed(str(error)) from None
        if not isinstance(payload, Custom) and payload.TYPE not in self._configured.grants:
            raise CodeFailed(f"it appended {payload.TYPE}, which is not among its grants")
        return payload

    async def _pause(self, event: Event, reason: str) -> None:
        record, version = self.deployment.record, self.deployment.version
        runner = await self._sessions.runner(event.path)
        if runner.incarnation != event.incarnation:  # the event has been erased, and the reason may quote it
            return
        self._is_paused = True
        logger.warning("paused %s of %s at %s", self._provenance, record.home, event.path)
        if not self._sessions.has_key(event.path, key := own_key(self._configured.name, f"{version}:paused")):
            paused = ProcessorPaused(
                to=record.home,
                to_incarnation=record.incarnation,
                name=self._configured.name,
                version=version,
                session=event.path,
                offset=event.offset,
                reason=reason,
            )
            runner.append(paused, event.offset, key)
        await self._sessions.committed()
