"""Searches one partition's sessions, newest events first.

There is no index, so appends pay nothing for it. The store is read in short slices, one slice at a time
in the whole process, with a rest after each. A request that runs out of time says where to go on.
"""

import asyncio
import re
from functools import cache
from typing import Any

from aiohttp import web

from headrace.events import Custom, Event, Payload, catalog
from headrace.events.between import TaskDelegated
from headrace.events.delivery import ReplyRequested
from headrace.events.inputs import AgentTriggered, MessageReceived
from headrace.events.public import iso_time
from headrace.events.steps import ModelAnswered, ToolFinished
from headrace.kafka.large import is_stand_in
from headrace.paths import RESERVED
from headrace_agent.journal.store import Row
from headrace_agent.partition import Partition
from headrace_agent.reads.responses import json_response

MAX_SECONDS = 2
ROWS_PER_SLICE = 256
BYTES_PER_SLICE = 128 * 2**10
REST_SECONDS = 0.001
CONTEXT_CHARS = 90

_SEARCHED = (
    MessageReceived,
    AgentTriggered,
    TaskDelegated,
    ModelAnswered,
    ToolFinished,
    ReplyRequested,
    Custom,
)
_TERM = re.compile(r'["“”„]([^"“”„]*)["“”„]?|([^\s"“”„]+)')
_one_slice_at_a_time = asyncio.Lock()


class Query:
    """Words and quoted phrases, all of which an event must hold, in any letter case."""

    def __init__(self, text: str) -> None:
        terms = [words for phrase, word in _TERM.findall(text) if (words := (phrase or word).split())]
        self._words = [word.casefold() for words in terms for word in words]
        self._patterns = [re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE) for words in terms]

    def may_match(self, avro: bytes) -> bool:
        """Avro stores text as it is, so most events need no decoding."""
        text = avro.decode(errors="replace").casefold()
        return all(word in text for word in self._words)

    def excerpt(self, text: str) -> dict[str, str] | None:
        matches = [pattern.search(text) for pattern in self._patterns]
        if not (matches and all(matches) and (first := matches[0])):
            return None
        start, end = max(0, first.start() - CONTEXT_CHARS), first.end() + CONTEXT_CHARS
        return {
            "before": "…" * (start > 0) + text[start : first.start()],
            "match": " ".join(first[0].split()),
            "after": text[first.end() : end] + "…" * (end < len(text)),
        }


async def search(request: web.Request, partition: Partition) -> web.StreamResponse:
    query, prefix = Query(request.query["q"]), request.query["prefix"]
    before, limit = int(request.query["before"]), int(request.query["limit"])
    loop, hits = asyncio.get_running_loop(), []
    deadline = loop.time() + MAX_SECONDS
    while before and loop.time() < deadline:
        async with _one_slice_at_a_time:
            rows = partition.store.latest_rows(before, ROWS_PER_SLICE, BYTES_PER_SLICE)
            candidates = [row for path, row in rows if _is_within(path, prefix) and _is_candidate(row, query)]
            await asyncio.sleep(REST_SECONDS)
        before = rows[-1][1].position if rows else 0
        for row in candidates:
            if hit := _hit(await partition.lease.read(row), query):
                hits.append(hit)
            if len(hits) == limit or loop.time() > deadline:
                return json_response({"hits": hits, "before": row.position})
            await asyncio.sleep(0)
    return json_response({"hits": hits, "before": before})


def _is_within(path: str, prefix: str) -> bool:
    return path.startswith(prefix) and not path.startswith(RESERVED)


def _is_candidate(row: Row, query: Query) -> bool:
    return (
        query.may_match(row.value) if row.fingerprint in _searched_schemas() else is_stand_in(row.fingerprint)
    )


@cache
def _searched_schemas() -> set[str]:
    types = {kind.TYPE for kind in _SEARCHED}
    return {version.fingerprint for version in catalog.bundled() if version.type in types}


def _hit(event: Event, query: Query) -> dict[str, Any] | None:
    excerpt = query.excerpt(_text_of(event.payload))
    place = {"path": event.path, "offset": event.offset, "type": event.type, "time": iso_time(event.time)}
    return excerpt and place | excerpt


def _text_of(payload: Payload) -> str:
    match payload:
        case ModelAnswered():
            return "\n".join(
                [payload.text, *(f"{call.name} {call.arguments}" for call in payload.tool_calls)]
            )
        case ToolFinished():
            return payload.output
        case Custom():
            return payload.body
        case MessageReceived() | AgentTriggered() | TaskDelegated() | ReplyRequested():
            return payload.text
    return ""
