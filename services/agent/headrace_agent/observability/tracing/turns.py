"""Which turn an event belongs to, from the journal alone.

A turn is the stretch after one ending, up to and including the next. The first event of that stretch
names its trace, so every worker finds the same ids, before and after a crash.
"""

import asyncio
import hashlib
from functools import cache

from headrace.events import PAYLOADS, Event, catalog
from headrace.events.between import TaskDelegated
from headrace.events.steps import TURN_ENDINGS
from headrace.kafka.large import is_stand_in
from headrace_agent.journal.lease import Lease
from headrace_agent.journal.store import Row

EVENTS_PER_PAGE = 32


async def opening_of(lease: Lease, path: str, incarnation: int, offset: int) -> Event | None:
    """The first event of the turn that holds `offset`. None if the session was erased."""
    if not (rows := lease.store.rows(path, incarnation, offset - 1, 1)):
        return None
    first = rows[0]
    while first.number > 1:
        earlier = lease.store.rows_before(path, incarnation, first.number, EVENTS_PER_PAGE)
        if not earlier:
            return None
        for row in earlier:
            if await _ends_a_turn(lease, row):
                return await lease.read(first)
            first = row
        await asyncio.sleep(0)
    return await lease.read(first)


def trace_id(opening: Event) -> int:
    # With the time, two deployments that share a collector don't share ids.
    return _hash(f"{opening.path}#{opening.incarnation}#{opening.offset}#{opening.time}", 16)


def span_id(place: str) -> int:
    return _hash(place, 8)


def place_of(event: Event) -> str:
    """Also the idempotency key under which the event is relayed to another session."""
    return f"{event.path}#{event.incarnation}#{event.offset}"


def delegation_of(opening: Event) -> str | None:
    """For a sub-agent's task, the place of the parent's event that gave it."""
    is_task = isinstance(opening.payload, TaskDelegated) and opening.payload.to == opening.path
    return opening.idempotency_key if is_task else None


def _hash(text: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:size])


async def _ends_a_turn(lease: Lease, row: Row) -> bool:
    if is_stand_in(row.fingerprint):
        return isinstance((await lease.read(row)).payload, TURN_ENDINGS)
    return row.fingerprint in _ending_fingerprints()


@cache
def _ending_fingerprints() -> set[str]:
    return {version.fingerprint for version in catalog.bundled() if PAYLOADS[version.type] in TURN_ENDINGS}
