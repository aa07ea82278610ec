"""Takes one partition's inputs in order, each once (G1).

The watermark is the last inbox offset handled. It lives in the journal, so it moves with the
partition, and no input is dropped or repeated whatever Kafka's committed offset says.
"""

import sqlite3

from headrace.errors import HeadraceError, Unavailable
from headrace.events import Custom, Event
from headrace.events.codec import FromNewerRelease, Undecodable
from headrace.events.inputs import Input
from headrace.kafka.large import is_part
from headrace.kafka.log import Log
from headrace.kafka.records import Fetched
from headrace.paths import checked_path
from headrace_agent.apologies import Apologies
from headrace_agent.journal.lease import Lease
from headrace_agent.sessions import Refused, Sessions

MAX_UNCOMMITTED_BYTES = 8 * 2**20
MAX_KEY_CHARS = 1024
# 9999-01-01: later times can't be shown.
MAX_TIME_MS = 253_370_764_800_000


class Inbox:
    def __init__(self, log: Log, lease: Lease, sessions: Sessions, apologies: Apologies) -> None:
        self._log, self._lease, self._sessions, self._apologies = log, lease, sessions, apologies
        self.watermark = lease.store.progress.watermark

    async def take(self, record: Fetched) -> None:
        """Raises Unavailable or FromNewerRelease, with the record left for later."""
        if record.offset > self.watermark + 1:
            # Expired records and transaction markers leave gaps too, so look before believing one.
            gap = self._log.reader.read(record.topic, record.partition, self.watermark + 1, record.offset)
            for missed in [missed async for batch in gap for missed in batch]:
                await self._take_next(missed)
        if record.offset > self.watermark:
            await self._take_next(record)

    async def _take_next(self, record: Fetched) -> None:
        event = None
        try:
            if not is_part(record):
                event = self._checked(await self._log.decode(record), record)
                await self._sessions.take(event, record.offset)
        except (Unavailable, FromNewerRelease, sqlite3.Error):  # a failing disk is not the input's fault
            raise
        except Exception as error:
            if self._lease.lane.failure:
                raise self._lease.lane.failure from error
            reason = str(error) if isinstance(error, HeadraceError) else f"the session broke on it: {error!r}"
            await self._log.reject(record, reason)
            if event:
                await self._apologies.for_input(event)
            elif isinstance(error, Undecodable) and (path := self._session_named_by(record)):
                await self._apologies.for_unreadable(path)
        self.watermark = record.offset
        if self._lease.lane.queued_bytes > MAX_UNCOMMITTED_BYTES:
            await self._lease.lane.written()

    def _session_named_by(self, record: Fetched) -> str | None:
        """A key can be any bytes, so it must not bring a session into being."""
        path = (record.key or b"").decode(errors="replace")
        return path if path in self._sessions.runners or self._lease.store.head(path) else None

    def _checked(self, event: Event, record: Fetched) -> Event:
        if not (event.transfer or isinstance(event.payload, Input | Custom)):
            raise Refused(f"only the agent may write {event.type}")
        try:
            checked_path(event.path)
        except ValueError as error:
            raise Refused(str(error)) from None
        if (partition := self._log.topics.partition_of(event.path)) != record.partition:
            raise Refused(f"{event.path} belongs on partition {partition}; partition by murmur2 of the path")
        if not 0 <= event.time <= MAX_TIME_MS or len(event.idempotency_key or "") > MAX_KEY_CHARS:
            raise Refused("the time or the idempotency key is out of range")
        if event.origin and not event.transfer:
            raise Refused("a copy must name its transfer")
        if event.idempotency_key or event.transfer:
            return event
        # With the time, since a session that was copied has had keys from another partition.
        return event.model_copy(update={"idempotency_key": f"inbox:{record.offset}:{record.timestamp}"})
