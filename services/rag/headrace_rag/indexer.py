"""Keeps the index in step with the folder.

It is a process of its own, at a low priority, so that no search waits for parsing or embedding.
"""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from headrace.logs import start_logging
from headrace.settings import Settings, load
from headrace_rag.children import end_with_parent
from headrace_rag.documents import Unreadable, find_documents, read_document
from headrace_rag.index import Index
from headrace_rag.settings import KnowledgeSettings

if TYPE_CHECKING:
    from headrace_rag.embedding import Embedder

MIN_SCAN_PAUSE_SECONDS = 2
# A large folder is scanned less often, so that scanning takes at most this share of a core.
MAX_SCAN_SHARE = 0.02
PROGRESS_SECONDS = 10
MODEL_RETRY_SECONDS = 300
PASSAGES_PER_COMMIT = 32
# About a tenth of a contested core. At the lowest priority, a busy machine would never be indexed.
NICENESS = 10

logger = logging.getLogger("headrace_rag.indexer")


class Indexer:
    def __init__(self, folder: Path, index: Index) -> None:
        self._folder, self._index = folder, index
        self._unlisted: set[str] = set()
        self._embedded_through = 0
        self.scan_seconds = 0.0

    def read_changes(self) -> int:
        """Index new and changed files, and forget those that are gone. Returns how many there were."""
        started, known = time.process_time(), self._index.stamps()
        errors: list[OSError] = []
        files = {name: (file, _stamp(file)) for name, file in find_documents(self._folder, errors.append)}
        self.scan_seconds = time.process_time() - started
        for error in errors:
            if error.filename not in self._unlisted:
                logger.warning("can't list %r: %s", error.filename, error.strerror)
        self._unlisted = {error.filename for error in errors}
        if str(self._folder) in self._unlisted:  # a mount that comes back shouldn't cost a whole new index
            return 0
        gone = known.keys() - files.keys()
        for name in gone:
            self._index.remove(name)
        changed = [name for name, (_, stamp) in files.items() if known.get(name) != stamp]
        report_at = time.monotonic() + PROGRESS_SECONDS
        for done, name in enumerate(changed, start=1):
            self._read(name, *files[name])
            if time.monotonic() > report_at:
                report_at = time.monotonic() + PROGRESS_SECONDS
                logger.info("read %d of %d files", done, len(changed))
        if gone or changed:
            self._index.drop_unused_vectors()
        return len(gone) + len(changed)

    def embed_some(self, embedder: "Embedder", seconds: float) -> bool:
        """Embed for about this long. Returns whether there was anything to embed."""
        stop_at, before = time.monotonic() + seconds, self._embedded_through
        while batch := self._index.unembedded(self._embedded_through, PASSAGES_PER_COMMIT):
            self._index.put_vectors([(p.digest, embedder.embed(p.content).tobytes()) for p in batch])
            self._embedded_through = batch[-1].id
            if time.monotonic() > stop_at:
                break
        return self._embedded_through > before

    def _read(self, name: str, file: Path, stamp: str) -> None:
        try:
            self._index.put(name, stamp, read_document(file, self._folder))
        except Unreadable as error:
            logger.warning("skipped %r: %s", name, error)
            self._index.put(name, stamp, (), str(error))


def _stamp(file: Path) -> str:
    with suppress(OSError):
        status = file.stat()
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return "missing"


def _load_model(name: str) -> "Embedder | None":
    try:
        from headrace_rag.embedding import Embedder

        return Embedder(name, may_download=True)
    except Exception as error:  # the hub, the tokenizer and the runtime each raise their own
        reason = str(error).strip().partition("\n")[0]
        logger.warning("searching by keywords alone, since the model %s can't be loaded: %s", name, reason)
        return None


def keep_indexed(knowledge: KnowledgeSettings, index: Index) -> None:
    assert knowledge.knowledge
    indexer, embedder, load_at, is_first = Indexer(knowledge.knowledge, index), None, 0.0, True
    for name, problem in index.problems().items():
        logger.warning("skipped %r: %s", name, problem)
    while True:
        if (changes := indexer.read_changes()) or is_first:
            counts = (len(index.stamps()), changes, len(index.problems()), index.passage_count())
            logger.info("indexed %d files (%d changed, %d skipped): %d passages", *counts)
        is_first = False
        if knowledge.uses_embeddings and not embedder and time.monotonic() > load_at:
            embedder, load_at = _load_model(knowledge.knowledge_model), time.monotonic() + MODEL_RETRY_SECONDS
        pause = max(MIN_SCAN_PAUSE_SECONDS, indexer.scan_seconds / MAX_SCAN_SHARE)
        if embedder and indexer.embed_some(embedder, max(pause, PROGRESS_SECONDS)):
            total = index.passage_count()
            logger.info("embedded %d of %d passages", total - index.unembedded_count(), total)
        else:
            time.sleep(pause)


def main() -> None:
    end_with_parent(grace_seconds=0)
    os.nice(NICENESS)
    settings, knowledge = load(Settings), load(KnowledgeSettings)
    start_logging(settings)
    file = knowledge.index_file(settings)
    with FileLock(file.with_suffix(".lock")):  # replicas that share a home share one indexer
        keep_indexed(knowledge, Index(file))


if __name__ == "__main__":
    main()
