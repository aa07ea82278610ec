"""Answers each message with the passages that bear on it, or passes."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from prometheus_client import Counter, Gauge, Histogram

from headrace.clock import now_ms
from headrace.errors import HeadraceError
from headrace.events.inputs import MessageReceived
from headrace.events.late_context import MAX_TEXT_CHARS
from headrace.processors import Append, Event, Processor
from headrace.processors.on_kafka import hosting
from headrace.runtime import Runtime
from headrace.settings import load
from headrace_rag.children import keep_running, quieten_libraries
from headrace_rag.index import Found, prepare_index
from headrace_rag.search import Searcher
from headrace_rag.settings import KnowledgeSettings
from headrace_rag.turnstile import Turnstile

NAME = "knowledge"
REFRESH_SECONDS = 1
# A message that has waited this long for its search is passed over, so that a burst soon clears.
MAX_QUEUE_SECONDS = 1
# After downtime, older messages have had their answers.
MAX_AGE_MS = 60_000

_INTRODUCTION = "Passages from the knowledge base that may help. Name the source of any that you use."

SEARCHES = Counter("headrace_knowledge_searches", "Messages that the RAG processor got", ["outcome"])
SEARCH_SECONDS = Histogram("headrace_knowledge_search_seconds", "How long searches took")
INDEXED = Gauge("headrace_knowledge_indexed", "What the index holds", ["kind"])

logger = logging.getLogger(__name__)


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    knowledge = load(KnowledgeSettings)
    if not knowledge.knowledge:
        raise HeadraceError("HEADRACE_KNOWLEDGE is not set; give it a folder of documents")
    if knowledge.wants_embeddings and not knowledge.uses_embeddings:
        logger.warning(
            'searching by keywords alone; to search by meaning too, run: pip install ".[embeddings]"'
        )
    quieten_libraries()
    prepare_index(file := knowledge.index_file(runtime.settings))
    model = knowledge.knowledge_model if knowledge.uses_embeddings else None
    searcher = Searcher(file, model, knowledge.knowledge_min_similarity)
    await _refresh(searcher)
    async with AsyncExitStack() as stack:
        thread = stack.enter_context(ThreadPoolExecutor(1, "search"))
        await stack.enter_async_context(runtime.running(keep_running("headrace_rag.indexer", os.environ)))
        await stack.enter_async_context(runtime.running(_keep_fresh(searcher)))
        await stack.enter_async_context(hosting(runtime, contributor(searcher, knowledge, thread)))
        yield


def contributor(searcher: Searcher, knowledge: KnowledgeSettings, thread: ThreadPoolExecutor) -> Processor:
    turnstile = Turnstile(now_ms)

    async def after_append(event: Event, _: None, append: Append) -> None:
        text = f"{event.payload['text']}\n{event.payload['quote']}"
        found = None
        if now_ms() - event.time < MAX_AGE_MS:
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_QUEUE_SECONDS) as queueing, turnstile.passing():
                    queueing.reschedule(None)
                    with SEARCH_SECONDS.time():
                        found = await asyncio.get_running_loop().run_in_executor(
                            thread, searcher.search, text, knowledge.knowledge_passages
                        )
        SEARCHES.labels("skipped" if found is None else "found" if found else "passed").inc()
        if found:
            await append.context(*cited(found))

    return Processor(
        name=NAME,
        after_append=after_append,
        contributes=True,
        consumes=[MessageReceived.TYPE],
        prefixes=knowledge.knowledge_paths,
    )


def cited(found: list[Found]) -> tuple[str, list[str]]:
    """As many whole passages as fit in one contribution, and their sources."""
    text = _INTRODUCTION
    sources: list[str] = []
    for passage in found:
        source = ", ".join(filter(None, (passage.file, passage.place)))
        entry = "\n".join(filter(None, (f"\n\nSource: {source}", passage.heading, passage.text)))
        if len(text) + len(entry) <= MAX_TEXT_CHARS:
            text += entry
            sources.append(source)
    return text, list(dict.fromkeys(sources))


async def _keep_fresh(searcher: Searcher) -> None:
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        await _refresh(searcher)


async def _refresh(searcher: Searcher) -> None:
    try:
        await asyncio.to_thread(searcher.refresh)
    except Exception as error:  # such as a model that has left the cache; the indexer fetches it again
        logger.warning("can't load the new vectors: %s", str(error).strip().partition("\n")[0])
    INDEXED.labels("passages").set(searcher.passages)
    INDEXED.labels("vectors").set(searcher.vectors)
    INDEXED.labels("skipped_files").set(searcher.skipped_files)
