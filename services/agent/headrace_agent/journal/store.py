"""One journal partition, cached in SQLite.

1. `apply` is the only way in, for live writes and recovery alike, and only takes what Kafka has.
2. An event counts only if its lease is that of the latest claim before it (G4).
3. A transaction stays open between calls to `save`. A crash loses it, and recovery reads it again.
"""

import logging
import sqlite3
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

from headrace.events.codec import Codec, Undecodable
from headrace.events.plumbing import PartitionCheckpointed, PartitionClaimed
from headrace.kafka.large import is_stand_in
from headrace.kafka.records import SCHEMA_HEADER, Fetched, Record
from headrace.paths import RESERVED
from headrace_agent.journal import layout

# A store with another number is thrown away and rebuilt from the journal.
LAYOUT_VERSION = 2
MAX_PAGE_BYTES = 4 * 2**20

# With the default page size, a tool result of a few kilobytes wastes half of a page.
_TABLES = f"""
pragma page_size = 16384;
pragma journal_mode = wal;
pragma synchronous = normal;
pragma secure_delete = on;
create table if not exists progress (
    id integer primary key, position, lease, claim_key, partitions, watermark, relayed, processed);
create table if not exists events (
    position integer primary key, path, incarnation, number, key, idempotency_key, relay, fingerprint, value);
create index if not exists events_by_number on events (path, incarnation, number);
create index if not exists events_by_key on events (path, idempotency_key) where idempotency_key not null;
create table if not exists sessions (path primary key, incarnation, number, due, time) without rowid;
create index if not exists sessions_by_due on sessions (due) where due not null;
create table if not exists doomed (key primary key, stand_in) without rowid;
create table if not exists prompts (sha256 primary key, fingerprint, value);
create table if not exists snapshots (path primary key, version, state);
create table if not exists processor_states (path, version, number, state, primary key (path, version));
pragma user_version = {LAYOUT_VERSION};
"""

logger = logging.getLogger(__name__)


@dataclass
class Progress:
    position: int = -1
    """The last journal offset applied."""
    lease: int = -1
    claim_key: bytes = b""
    partitions: int = 0
    """As the first claim saw."""
    watermark: int = -1
    relayed: int = -1
    processed: int = -1


class Row(NamedTuple):
    position: int
    number: int
    fingerprint: str
    value: bytes


class Head(NamedTuple):
    path: str
    incarnation: int
    number: int
    due: int | None
    time: int


def delete_store(file: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{file}{suffix}").unlink(missing_ok=True)


class Store:
    def __init__(self, file: Path, codec: Codec) -> None:
        self._file, self._codec = file, codec
        try:
            self._open()
        except sqlite3.DatabaseError as error:
            logger.warning("rebuilding %s from the journal: %s", file.name, error)
            self.reset()

    def _open(self) -> None:
        self._db = sqlite3.connect(self._file)
        if self._db.execute("pragma user_version").fetchone()[0] not in (0, LAYOUT_VERSION):
            raise sqlite3.DatabaseError("it is from another release")
        self._db.executescript(_TABLES)
        saved = self._db.execute("select * from progress").fetchone()
        self.progress = Progress(*saved[1:]) if saved else Progress()

    def reset(self) -> None:
        self._db.close()
        delete_store(self._file)
        self._open()

    def save(self) -> None:
        if self._db.in_transaction:
            self._db.execute("replace into progress values (0, ?, ?, ?, ?, ?, ?, ?)", astuple(self.progress))
            self._db.commit()

    def scrub(self) -> None:
        """Get deleted rows out of the write-ahead log too."""
        self.save()
        self._db.execute("pragma wal_checkpoint(truncate)")

    def close(self) -> None:
        self._db.close()

    # Writing

    def apply(self, records: Iterable[tuple[int, int, Record | Fetched]]) -> set[str]:
        """Apply records, each with its Kafka offset and timestamp. Returns the paths that changed."""
        progress = self.progress
        rows: list[tuple[object, ...]] = []
        heads: dict[str, tuple[object, ...]] = {}
        for position, time, record in records:
            if position <= progress.position:
                continue
            progress.position = position
            key, value, headers = record.key or b"", record.value, dict(record.headers)
            if value is None:
                self._db.execute("delete from doomed where key = ?", (key,))
                continue
            try:
                fingerprint = headers[SCHEMA_HEADER].decode()
                if not key.startswith(layout.EVENT):
                    self._apply_bookkeeping(position, key, fingerprint, value)
                    continue
                path, incarnation, number, lease = layout.parse_event_key(key)
                source = (
                    layout.number(headers[layout.SOURCE_HEADER]) if layout.SOURCE_HEADER in headers else -1
                )
                due = layout.number(headers[layout.DUE_HEADER]) if layout.DUE_HEADER in headers else None
            except (KeyError, ValueError, TypeError, AttributeError, Undecodable):  # a header can be null
                logger.error("ignoring journal record %d, which Headrace did not write", position)
                continue
            if lease != progress.lease:
                self._doom([(key, fingerprint, value)])
                continue
            progress.watermark = max(progress.watermark, source)
            relay = layout.RELAY_HEADER in headers
            idempotency_key = headers.get(layout.KEY_HEADER)
            rows.append(
                (position, path, incarnation, number, key, idempotency_key, relay, fingerprint, value)
            )
            heads[path] = (path, incarnation, number, due, time)
            if number == 0:
                self._insert(rows)
                self._erase(path, incarnation)
        self._insert(rows)
        self._db.executemany("replace into sessions values (?, ?, ?, ?, ?)", heads.values())
        return set(heads)

    def _insert(self, rows: list[tuple[object, ...]]) -> None:
        self._db.executemany("insert into events values (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        rows.clear()

    def _apply_bookkeeping(self, position: int, key: bytes, fingerprint: str, value: bytes) -> None:
        progress = self.progress
        if key.startswith(layout.PROMPT):
            sha256 = key.removeprefix(layout.PROMPT).decode()
            self._db.execute("replace into prompts values (?, ?, ?)", (sha256, fingerprint, value))
            return
        match self._codec.decode(value, fingerprint).payload:
            case PartitionClaimed(partitions=partitions):
                progress.lease, progress.claim_key = position, key
                progress.partitions = progress.partitions or partitions
            case PartitionCheckpointed(watermark=watermark, relayed=relayed, processed=processed):
                progress.watermark = max(progress.watermark, watermark)
                progress.relayed = max(progress.relayed, relayed)
                progress.processed = max(progress.processed, processed)

    def _erase(self, path: str, incarnation: int) -> None:
        older = "from events where path = ? and incarnation < ?"
        self._doom(self._db.execute(f"select key, fingerprint, value {older}", (path, incarnation)))
        self._db.execute(f"delete {older}", (path, incarnation))
        self._db.execute("delete from processor_states where path = ?", (path,))
        self._db.execute("delete from snapshots where path = ?", (path,))

    def _doom(self, records: Iterable[tuple[bytes, str, bytes]]) -> None:
        doomed = [(key, value if is_stand_in(fingerprint) else None) for key, fingerprint, value in records]
        self._db.executemany("replace into doomed values (?, ?)", doomed)

    def keep_snapshot(self, path: str, version: str, state: bytes) -> None:
        self._db.execute("replace into snapshots values (?, ?, ?)", (path, version, state))

    def keep_processor_state(self, path: str, version: str, number: int, state: str | None) -> None:
        self._db.execute("replace into processor_states values (?, ?, ?, ?)", (path, version, number, state))

    def drop_processor_states(self, version: str) -> None:
        self._db.execute("delete from processor_states where version = ?", (version,))

    # Reading

    def processor_state(self, path: str, version: str) -> tuple[int, str | None] | None:
        query = "select number, state from processor_states where path = ? and version = ?"
        row = self._db.execute(query, (path, version)).fetchone()
        return (row[0], row[1]) if row else None

    def paths_after(self, position: int) -> set[str]:
        return {
            path for (path,) in self._db.execute("select path from events where position > ?", (position,))
        }

    def paths_changed(self, prefix: str, since: int) -> set[str]:
        query = "select path from sessions where path >= ? and path < ? and time >= ?"
        return {path for (path,) in self._db.execute(query, (prefix, prefix + "\U0010ffff", since))}

    def head(self, path: str) -> Head | None:
        row = self._db.execute("select * from sessions where path = ?", (path,)).fetchone()
        return Head(*row) if row else None

    def heads(self, prefix: str, after: str, limit: int) -> list[Head]:
        return self._heads("order by path", prefix, after, limit)

    def recent_heads(self, prefix: str, limit: int) -> list[Head]:
        return self._heads("order by time desc", prefix, "", limit)

    def waiting_heads(self, prefix: str, after: str, limit: int) -> list[Head]:
        return self._heads("and due not null order by path", prefix, after, limit)

    def _heads(self, clause: str, prefix: str, after: str, limit: int) -> list[Head]:
        """Sessions that have events. Reserved ones are left out unless the prefix asks for them."""
        query = f"""select * from sessions where path >= ? and path < ? and number > 0
            and (? or substr(path, 1, {len(RESERVED)}) != '{RESERVED}') {clause} limit ?"""
        values = max(prefix, f"{after} "), f"{prefix}\U0010ffff", prefix.startswith(RESERVED), limit
        return [Head(*row) for row in self._db.execute(query, values)]

    def paths_due(self, earliest: int, latest: int) -> list[str]:
        query = "select path from sessions where due between ? and ? order by due"
        return [path for (path,) in self._db.execute(query, (earliest, latest))]

    def rows_before(self, path: str, incarnation: int, before: int, limit: int) -> list[Row]:
        """The newest first."""
        query = """select position, number, fingerprint, value from events
            where path = ? and incarnation = ? and number between 1 and ? order by number desc limit ?"""
        return list(map(Row._make, self._db.execute(query, (path, incarnation, before - 1, limit))))

    def rows(self, path: str, incarnation: int, after: int, limit: int) -> list[Row]:
        """The session's next events. A page also ends at `MAX_PAGE_BYTES`, and after a large event."""
        query = """select position, number, fingerprint, value from events
            where path = ? and incarnation = ? and number > ? order by number limit ?"""
        rows, size = [], 0
        for row in map(Row._make, self._db.execute(query, (path, incarnation, after, limit))):
            rows.append(row)
            if (size := size + len(row.value)) > MAX_PAGE_BYTES or is_stand_in(row.fingerprint):
                break
        return rows

    def rows_from(self, start: int, limit: int) -> tuple[list[tuple[str, Row]], int]:
        """A page of all sessions' events in journal order, with their paths, and where the next begins."""
        query = """select path, position, number, fingerprint, value from events
            where position >= ? order by position limit ?"""
        rows, size = [], 0
        for path, *fields in self._db.execute(query, (start, limit)):
            rows.append((path, row := Row(*fields)))
            size += len(row.value)
            if len(rows) == limit or size > MAX_PAGE_BYTES or is_stand_in(row.fingerprint):
                return rows, row.position + 1
        return rows, max(start, self.progress.position + 1)

    def latest_rows(self, position: int, limit: int, max_bytes: int) -> list[tuple[str, Row]]:
        """Events of all sessions with their paths, newest first."""
        query = """select path, position, number, fingerprint, value from events
            where position < ? order by position desc limit ?"""
        rows = []
        for path, *row in self._db.execute(query, (position, limit)):
            rows.append((path, Row(*row)))
            if (max_bytes := max_bytes - len(row[-1])) < 0:
                break
        return rows

    def row_with_key(self, path: str, idempotency_key: str) -> Row | None:
        query = """select position, number, fingerprint, value from events indexed by events_by_key
            where path = ? and idempotency_key = ?"""
        row = self._db.execute(query, (path, idempotency_key.encode())).fetchone()
        return Row(*row) if row else None

    def rows_to_relay(self) -> list[Row]:
        query = "select position, number, fingerprint, value from events where position > ? and relay"
        return [Row(*row) for row in self._db.execute(query, (self.progress.relayed,))]

    def doomed(self, limit: int) -> list[tuple[bytes, bytes | None]]:
        """Keys that still need a tombstone, each with its value if that stands in for a large one."""
        return self._db.execute("select key, stand_in from doomed limit ?", (limit,)).fetchall()

    def prompt(self, sha256: str) -> Row | None:
        row = self._db.execute(
            "select fingerprint, value from prompts where sha256 = ?", (sha256,)
        ).fetchone()
        return Row(0, 0, *row) if row else None

    def snapshot(self, path: str, version: str) -> bytes | None:
        query = "select state from snapshots where path = ? and version = ?"
        row = self._db.execute(query, (path, version)).fetchone()
        return bytes(row[0]) if row else None
