"""The index on disk: passages, their words and their vectors, in one SQLite file.

One process writes, a file to a transaction. Readers never wait for it, and never see half a file.
Vectors are kept by content, so editing or moving a file embeds only what is new.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from headrace_rag.passages import Passage

LOCK_WAIT_SECONDS = 60

_TABLES = """
pragma journal_mode = wal;
create table if not exists files (name text primary key, stamp text, problem text);
create table if not exists passages (
    id integer primary key autoincrement, file text, place text, heading text, text text, digest blob
);
create index if not exists passages_by_file on passages (file);
create index if not exists passages_by_digest on passages (digest);
create table if not exists vectors (id integer primary key autoincrement, digest blob unique, vector blob);
create virtual table if not exists words using fts5 (
    file, heading, text, content = passages, content_rowid = id,
    tokenize = 'porter unicode61 remove_diacritics 2'
);
"""


class Found(NamedTuple):
    id: int
    file: str
    place: str
    heading: str
    text: str
    digest: bytes

    @property
    def content(self) -> str:
        """What is embedded."""
        return f"{self.heading}\n{self.text}".strip()


class Index:
    """For one thread at a time."""

    def __init__(self, file: Path) -> None:
        self._db = sqlite3.connect(file, timeout=LOCK_WAIT_SECONDS, check_same_thread=False)
        self._db.executescript("pragma synchronous = normal; pragma mmap_size = 1073741824")

    def create(self) -> None:
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    # Writing

    def put(self, name: str, stamp: str, passages: Iterable[Passage], problem: str = "") -> None:
        rows = [(name, *p, hashlib.sha256(f"{p.heading}\n{p.text}".encode()).digest()[:16]) for p in passages]
        with self._db:
            self._delete(name)
            self._db.execute("insert into files values (?, ?, ?)", (name, stamp, problem))
            self._db.executemany("insert into passages values (null, ?, ?, ?, ?, ?)", rows)
            self._db.execute(
                "insert into words (rowid, file, heading, text) "
                "select id, file, heading, text from passages where file = ?",
                (name,),
            )

    def remove(self, name: str) -> None:
        with self._db:
            self._delete(name)

    def _delete(self, name: str) -> None:
        self._db.execute(
            "insert into words (words, rowid, file, heading, text) "
            "select 'delete', id, file, heading, text from passages where file = ?",
            (name,),
        )
        self._db.execute("delete from passages where file = ?", (name,))
        self._db.execute("delete from files where name = ?", (name,))

    def put_vectors(self, vectors: Iterable[tuple[bytes, bytes]]) -> None:
        with self._db:
            self._db.executemany("insert or ignore into vectors values (null, ?, ?)", vectors)

    def drop_unused_vectors(self) -> None:
        with self._db:
            self._db.execute("delete from vectors where digest not in (select digest from passages)")

    # Reading

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Reads in the block see one state."""
        self._db.execute("begin")
        try:
            yield
        finally:
            self._db.rollback()

    def version(self) -> int:
        """Changes whenever another connection writes."""
        return self._number("pragma data_version")

    def stamps(self) -> dict[str, str]:
        return dict(self._db.execute("select name, stamp from files"))

    def problems(self) -> dict[str, str]:
        return dict(self._db.execute("select name, problem from files where problem != ''"))

    def passage_count(self) -> int:
        return self._number("select count(*) from passages")

    def vector_count(self) -> int:
        return self._number("select count(*) from vectors")

    def unembedded_count(self) -> int:
        return self._number("select count(*) from passages where digest not in (select digest from vectors)")

    def unembedded(self, after: int, limit: int) -> list[Found]:
        query = "select * from passages where id > ? and digest not in (select digest from vectors) limit ?"
        return [Found(*row) for row in self._db.execute(query, (after, limit))]

    def vectors_after(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        query = "select id, vector from vectors where id > ? order by id limit ?"
        return self._db.execute(query, (after, limit)).fetchall()

    def vector_ids(self) -> list[int]:
        return [number for (number,) in self._db.execute("select id from vectors")]

    def vector_of(self, passage: Found) -> bytes | None:
        row = self._db.execute("select vector from vectors where digest = ?", (passage.digest,)).fetchone()
        return bytes(row[0]) if row else None

    def with_vectors(self, ids: Sequence[int]) -> list[Found]:
        query = "select p.* from vectors v join passages p using (digest) where v.id = ? limit 1"
        return [Found(*row) for number in ids for row in self._db.execute(query, (number,))]

    def count_with(self, word: str, limit: int) -> int:
        query = "select count(*) from (select 1 from words where words match ? limit ?)"
        return self._number(query, _quoted(word), limit)

    def has_word(self, passage: Found, word: str) -> bool:
        query = "select count(*) from words where words match ? and rowid = ?"
        return bool(self._number(query, _quoted(word), passage.id))

    def best_for(self, words: Sequence[str], limit: int) -> list[Found]:
        """By BM25."""
        query = """select p.* from (
            select rowid, bm25(words) as score from words where words match ? order by score limit ?
        ) best join passages p on p.id = best.rowid order by score"""
        return [Found(*row) for row in self._db.execute(query, (" OR ".join(map(_quoted, words)), limit))]

    def _number(self, query: str, *values: object) -> int:
        return int(self._db.execute(query, values).fetchone()[0])


def prepare_index(file: Path) -> None:
    """Create it if it is missing. It is only a cache of the folder, so a damaged one is started afresh."""
    try:
        _create(file)
    except sqlite3.OperationalError:  # locked or out of space, and not damaged
        raise
    except sqlite3.DatabaseError:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{file}{suffix}").unlink(missing_ok=True)
        _create(file)


def _create(file: Path) -> None:
    index = Index(file)
    try:
        index.create()
    finally:
        index.close()


def _quoted(word: str) -> str:
    return '"' + word.replace('"', '""') + '"'
