"""Keyword search over one scope's memory."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing

MAX_TERMS = 32


def best_matches(texts: Sequence[str], query: str, limit: int) -> list[str]:
    """The best first, and of equals the earlier in `texts`. This blocks."""
    terms = re.findall(r"\w+(?:-\w+)*", query.casefold())[:MAX_TERMS]
    if not terms:
        return list(texts[:limit])
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute(
            "create virtual table memory using fts5(text, tokenize='porter unicode61 remove_diacritics 2')"
        )
        index.executemany("insert into memory(rowid, text) values (?, ?)", enumerate(texts))
        rows = index.execute(
            "select rowid from memory where memory match ? order by rank, rowid limit ?",
            (" OR ".join(f'"{term}"' for term in terms), limit),
        )
        found = [number for (number,) in rows]
    # The index knows whole words only, and some scripts put no spaces between theirs.
    parts = [term for term in terms if len(term) > 3 or not term.isascii()]
    found += (number for number, text in enumerate(texts) if any(part in text.casefold() for part in parts))
    return [texts[number] for number in dict.fromkeys(found)][:limit]
