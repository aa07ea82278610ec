"""Text to vectors, and the nearest stored ones. Only this module needs the `embeddings` extra."""

from pathlib import Path

import numkong
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from headrace_rag.index import Index

MAX_TOKENS = 256
VECTORS_PER_BLOCK = 4096

_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")

Vector = NDArray[np.float32]


class Embedder:
    """A sentence-transformers model with mean pooling. Each call uses one core."""

    def __init__(self, model: str, *, may_download: bool) -> None:
        weights, vocabulary = (_model_file(model, name, may_download) for name in _FILES)
        self._tokenizer = Tokenizer.from_file(vocabulary)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]

    def embed(self, text: str) -> Vector:
        # One text at a time: a quantised model's result would otherwise depend on the rest of its batch.
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), np.float32)


class Vectors:
    """The index's vectors in memory. A search compares them all. `refresh` may run beside searches."""

    def __init__(self) -> None:
        self._blocks: list[tuple[NDArray[np.int64], NDArray[np.int8]]] = []
        self._last_id = 0

    def refresh(self, index: Index) -> None:
        blocks = list(self._blocks)
        with index.frozen():
            while rows := index.vectors_after(self._last_id, VECTORS_PER_BLOCK):
                self._last_id = rows[-1][0]
                ids = np.array([number for number, _ in rows])
                values = np.frombuffer(b"".join(vector for _, vector in rows), np.float32)
                matrix = _in_bytes(values.reshape(len(rows), -1))
                if blocks and len(blocks[-1][0]) < VECTORS_PER_BLOCK:
                    earlier_ids, earlier = blocks.pop()
                    ids, matrix = np.concatenate([earlier_ids, ids]), np.concatenate([earlier, matrix])
                blocks.append((ids, matrix))
            if index.vector_count() != sum(len(ids) for ids, _ in blocks):
                kept = np.array(index.vector_ids())
                masks = [np.isin(ids, kept) for ids, _ in blocks]
                blocks = [
                    (ids, matrix) if mask.all() else (ids[mask], matrix[mask])
                    for (ids, matrix), mask in zip(blocks, masks, strict=True)
                    if mask.any()
                ]
        self._blocks = blocks

    def nearest(self, query: Vector, limit: int) -> list[int]:
        if not (blocks := self._blocks):
            return []
        wanted = _in_bytes(query[np.newaxis])
        rows = (np.asarray(numkong.cdist(wanted, matrix, metric="angular"))[0] for _, matrix in blocks)
        distances = np.concatenate(list(rows))
        best = np.argpartition(distances, min(limit, len(distances)) - 1)[:limit]
        ids = np.concatenate([ids for ids, _ in blocks])
        return [int(number) for number in ids[best[np.argsort(distances[best])]]]


def similarity(query: Vector, stored: bytes) -> float:
    return float(np.frombuffer(stored, np.float32) @ query)


def _in_bytes(vectors: Vector) -> NDArray[np.int8]:
    """A search is bound by memory. A byte for each value keeps the angles to about three places."""
    return np.asarray(np.rint(vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True))), np.int8)


def _model_file(model: str, name: str, may_download: bool) -> str:
    if (folder := Path(model).expanduser()).is_dir():
        return str(folder / name)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(model, name), str):
        return cached
    return hf_hub_download(model, name, local_files_only=not may_download)
