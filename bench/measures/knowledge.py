"""How often RAG makes the late-context window, on 50,000 passages at 20 messages a second."""

import asyncio
import os
import random
import statistics
from collections.abc import AsyncIterator
from datetime import datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.figures import Figure, at_least
from bench.knowledge_corpus import DEFAULTS, QUESTIONS, indexed, source_files, write_manual, write_sources
from bench.stage import Running, Stage
from bench.systems.headrace import Headrace
from bench.turns import Script
from bench.users import together
from headrace.settings import Settings
from headrace_rag.settings import KnowledgeSettings

PASSAGES = 50_000
MESSAGES_PER_SECOND = 20
MESSAGES = 600
# Longer than the indexer takes to notice new files.
NOTICE_SECONDS = 3

_chats = count(1_000_000)


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    with TemporaryDirectory() as scratch:
        folder, home, sources = Path(scratch, "documents"), Path(scratch, "home"), source_files()
        write_sources(folder / "first", stage.sized(PASSAGES), sources)
        write_manual(folder)
        write_sources(more := Path(scratch, "more"), stage.sized(PASSAGES // 10), sources)
        file = KnowledgeSettings(knowledge=folder).index_file(Settings(home=home))
        yield Figure("RAG: passages", "passages", _index_with_random_vectors(folder, file))
        os.sync()  # or the broker's first fsyncs would wait for the index to reach the disk
        # Every message then gets passages. A pass leaves nothing in the journal to count.
        env = {"HEADRACE_KNOWLEDGE": str(folder), "HEADRACE_KNOWLEDGE_MIN_SIMILARITY": "0"}
        async with stage.running(Headrace, env=env | {"HEADRACE_HOME": str(home)}) as running:
            async for figure in _load(running, stage.sized(MESSAGES), "at rest"):
                yield figure
            await asyncio.to_thread(more.rename, folder / "more")
            await asyncio.sleep(NOTICE_SECONDS)
            async for figure in _load(running, stage.sized(MESSAGES), "while indexing"):
                yield figure


def _index_with_random_vectors(folder: Path, file: Path) -> int:
    """A search compares every vector, so its cost doesn't depend on the values."""
    import numpy as np

    from headrace_rag.embedding import Embedder

    width = len(Embedder(DEFAULTS.knowledge_model, may_download=True).embed("any text"))
    with indexed(folder, file) as (index, _):
        passages = index.unembedded(0, index.passage_count())
        vectors = np.random.default_rng(0).standard_normal((len(passages), width), np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        index.put_vectors((p.digest, vector.tobytes()) for p, vector in zip(passages, vectors, strict=True))
        return len(passages)


async def _load(running: Running[Headrace], messages: int, name: str) -> AsyncIterator[Figure]:
    async def ask(chat: int) -> None:
        # At random moments, as people do, and so sometimes several at once.
        await asyncio.sleep(random.uniform(0, messages / MESSAGES_PER_SECOND))
        await running.users.ask(Script(preface=f"{random.choice(list(QUESTIONS['answers']))} "), chat)

    chats = [next(_chats) for _ in range(messages)]
    await together(map(ask, chats))
    in_time, delays_ms = 0, []
    for chat in chats:
        events = {e["type"]: e for e in (await running.system.get(f"/streams/telegram/{chat}"))["events"]}
        if added := events.get("context.added"):
            in_time += not added["payload"]["is_late"]
            asked, answered = (datetime.fromisoformat(e["time"]) for e in (events["message.received"], added))
            delays_ms.append(1000 * (answered - asked).total_seconds())
    yield Figure(f"RAG {name}: made the window", "%", 100 * in_time / messages, at_least(99))
    yield Figure(f"RAG {name}: webhook to context, p50", "ms", statistics.median(delays_ms))
    yield Figure(f"RAG {name}: webhook to context, p99", "ms", statistics.quantiles(delays_ms, n=100)[98])
