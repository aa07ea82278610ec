"""Turning a stored session back into state.

A snapshot makes that cost what the live context costs. It is only a local cache, valid for the
exact code that wrote it, so the core is free to change its state between releases.
"""

import asyncio
import hashlib
import pickle
from functools import cache
from pathlib import Path

import pydantic

from headrace import events, notebook
from headrace.events.codec import Undecodable
from headrace_agent import core
from headrace_agent.core.fold import fold
from headrace_agent.core.state import Session
from headrace_agent.journal.lease import Lease
from headrace_agent.journal.store import Head, Store

EVENTS_PER_PAGE = 200
EVENTS_BETWEEN_SNAPSHOTS = 32


async def load_session(lease: Lease, head: Head) -> tuple[Session, int]:
    """The state, and the offset that its snapshot had reached."""
    snapshot = lease.store.snapshot(head.path, _code_version())
    session: Session = pickle.loads(snapshot) if snapshot else Session()
    snapshot_offset = session.offset
    while session.offset < head.number:
        if session.offset > snapshot_offset:
            await asyncio.sleep(0)  # a long history must not hold up other sessions
        rows = lease.store.rows(head.path, head.incarnation, session.offset, EVENTS_PER_PAGE)
        if not rows or rows[-1].number != session.offset + len(rows):
            raise Undecodable(f"the journal of {head.path} has a gap after offset {session.offset}")
        for row in rows:
            fold(session, await lease.read(row))
    return session, snapshot_offset


def snapshot_if_worthwhile(store: Store, path: str, session: Session, snapshot_offset: int) -> None:
    """Only for a session whose events are all committed."""
    if session.offset - snapshot_offset >= EVENTS_BETWEEN_SNAPSHOTS:
        store.keep_snapshot(path, _code_version(), pickle.dumps(session))


@cache
def _code_version() -> str:
    digest = hashlib.sha256(pydantic.VERSION.encode() + Path(notebook.__file__).read_bytes())
    for package in (core, events):
        for file in sorted(Path(package.__path__[0]).glob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()
