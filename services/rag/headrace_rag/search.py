"""Finding the passages that bear on a message, by their words, their meaning, or both."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from headrace_rag.index import Found, Index
from headrace_rag.passages import plain

if TYPE_CHECKING:
    from headrace_rag.embedding import Embedder, Vector, Vectors

# With these, a search costs about the same whatever the message and however common its words.
MAX_QUESTION_CHARS = 600
MAX_WORDS = 24
MAX_SCORED_MATCHES = 8000
CANDIDATES = 20

# Reciprocal rank fusion. Small, so that either method's first choice beats a middling one of both.
FUSION_DAMPING = 5
# The share of a question's words, weighted by rarity, that makes a passage relevant by words alone.
MIN_COVERAGE = 0.5
# What the model finds this much less similar than required is a chance meeting of words.
SIMILARITY_ALLOWANCE = 0.15

Method = Literal["bm25", "vectors", "hybrid"]

_WORD = re.compile(r"[^\W_]+")
_FILLER = re.compile(
    r"a|about|again|all|also|am|an|and|any|are|as|at|be|been|but|by|bye|can|could|d|did|do|does|don|for|from|get"
    r"|good|great|had|has|have|he|hello|her|here|hey|hi|his|how|i|if|in|is|it|its|just|know|ll|m|many|me|much|my"
    r"|no|not|of|ok|okay|on|or|our|please|re|s|she|should|so|some|sure|t|tell|than|thank|thanks|that|the|their"
    r"|them|then|there|these|they|this|to|us|ve|was|we|were|what|when|where|which|who|why|will|with|would|yes"
    r"|you|your"
)


class Searcher:
    """`search` is for one thread at a time, and `refresh` for another."""

    def __init__(self, file: Path, model: str | None, min_similarity: float) -> None:
        self._index, self._watched = Index(file), Index(file)
        self._model, self._min_similarity = model, min_similarity
        self._version: int | None = None
        self._meaning: tuple[Embedder, Vectors] | None = None
        self.passages = self.vectors = self.skipped_files = 0

    def refresh(self) -> None:
        """Take in what the indexer has added. Until there are vectors, words alone serve."""
        if self._version == (version := self._watched.version()):
            return
        self._version = version
        self.passages, self.skipped_files = self._watched.passage_count(), len(self._watched.problems())
        vectors = self._watched.vector_count()
        if self._model and (vectors or self._meaning):
            from headrace_rag.embedding import Embedder, Vectors

            meaning = self._meaning or (Embedder(self._model, may_download=False), Vectors())
            meaning[1].refresh(self._watched)
            self._meaning, self.vectors = meaning, vectors

    def search(
        self, message: str, limit: int, method: Method = "hybrid", *, all_: bool = False
    ) -> list[Found]:
        """The best passages, of those that are relevant or of all."""
        half = MAX_QUESTION_CHARS // 2  # a long message tends to ask at its start or its end
        question = plain(message if len(message) <= 2 * half else f"{message[:half]} {message[-half:]}")
        words = [
            word for word in dict.fromkeys(_WORD.findall(question.lower())) if not _FILLER.fullmatch(word)
        ]
        if not words:
            return []
        with self._index.frozen():
            counts = {word: self._index.count_with(word, MAX_SCORED_MATCHES) for word in _spread(words)}
            rankings = [self._by_words(counts)] if method != "vectors" else []
            query = None
            if method != "bm25" and self._meaning:
                embedder, vectors = self._meaning
                query = embedder.embed(question)
                rankings.append(self._index.with_vectors(vectors.nearest(query, CANDIDATES)))
            best = _fused(rankings)[:limit]
            return [passage for passage in best if all_ or self._is_relevant(passage, counts, query)]

    def close(self) -> None:
        self._index.close()
        self._watched.close()

    def _by_words(self, counts: dict[str, int]) -> list[Found]:
        """Common words take the longest to score and say the least, so the rarest are taken first."""
        words: list[str] = []
        matches = 0
        for word in sorted(counts, key=counts.__getitem__):
            matches += counts[word]
            if counts[word] and (matches <= MAX_SCORED_MATCHES or not words):
                words.append(word)
        return self._index.best_for(words, CANDIDATES) if words else []

    def _is_relevant(self, passage: Found, counts: dict[str, int], query: "Vector | None") -> bool:
        if query is not None and (stored := self._index.vector_of(passage)):
            from headrace_rag.embedding import similarity

            shortfall = self._min_similarity - similarity(query, stored)
            if shortfall <= 0:
                return True
            # The model makes little of names and codes, so having every word is enough.
            return self._coverage(passage, counts) >= (
                MIN_COVERAGE if shortfall < SIMILARITY_ALLOWANCE else 1
            )
        return self._coverage(passage, counts) >= MIN_COVERAGE

    def _coverage(self, passage: Found, counts: dict[str, int]) -> float:
        # A word that no document has is rarer than any that one has.
        weights = {word: math.log(2 + self.passages / (count or 0.5)) for word, count in counts.items()}
        held = (
            weight for word, weight in weights.items() if counts[word] and self._index.has_word(passage, word)
        )
        return sum(held) / sum(weights.values())


def _spread(words: list[str]) -> list[str]:
    return words if len(words) <= MAX_WORDS else words[: MAX_WORDS // 2] + words[-MAX_WORDS // 2 :]


def _fused(rankings: list[list[Found]]) -> list[Found]:
    """Copies of a passage count as one."""
    passages: dict[bytes, Found] = {}
    scores: Counter[bytes] = Counter()
    for ranking in rankings:
        for rank, (digest, passage) in enumerate({found.digest: found for found in ranking}.items()):
            passages.setdefault(digest, passage)
            scores[digest] += 10**6 // (FUSION_DAMPING + rank)
    return [passages[digest] for digest, _ in scores.most_common()]
