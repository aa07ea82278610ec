"""Recall@5 of the RAG processor by BM25, vectors and both, on model-labelled questions."""

import math
from collections.abc import AsyncIterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from bench.figures import Figure
from bench.knowledge_corpus import DEFAULTS, QUESTIONS, indexed, write_manual
from bench.stage import Stage
from headrace_rag.search import Method, Searcher

TOP = 5


async def measure(_: Stage) -> AsyncIterator[Figure]:
    from headrace_rag.embedding import Embedder

    with TemporaryDirectory() as scratch:
        folder, file = Path(scratch), Path(scratch, "index.sqlite")
        write_manual(folder)
        with indexed(folder, file) as (index, indexer):
            indexer.embed_some(Embedder(DEFAULTS.knowledge_model, may_download=True), math.inf)
            yield Figure("Recall: passages searched", "passages", index.passage_count())
        with closing(Searcher(file, DEFAULTS.knowledge_model, DEFAULTS.knowledge_min_similarity)) as searcher:
            searcher.refresh()
            for method in get_args(Method):
                passes = [not searcher.search(message, TOP, method) for message in QUESTIONS["unrelated"]]
                yield Figure(f"Recall@5, {method}", "%", _recall(searcher, method, all_=True))
                yield Figure(
                    f"Recall@5, {method}, of what is sent", "%", _recall(searcher, method, all_=False)
                )
                yield Figure(f"Unrelated messages passed, {method}", "%", _percent(passes))


def _recall(searcher: Searcher, method: Method, *, all_: bool) -> float:
    return _percent(
        [
            any(found.heading in answers for found in searcher.search(question, TOP, method, all_=all_))
            for question, answers in QUESTIONS["answers"].items()
        ]
    )


def _percent(outcomes: list[bool]) -> float:
    return 100 * sum(outcomes) / len(outcomes)
