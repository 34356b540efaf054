"""A frozen pretrained encoder: the mean of its output over a text's tokens, by ONNX Runtime."""

from __future__ import annotations

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.engine.machine import get_core_count
from textcls_spark.features.encoder_files import explain_load_errors, load_encoder_files
from textcls_spark.progress import ProgressLog
from textcls_spark.spool import SpooledArrays
from textcls_spark.text.strings import StringArray

_TOKEN_BATCH_SIZE = 512
_MAX_BYTES_PER_TOKEN = 16  # More of a text is not tokenized.
_SESSION_LOCK = threading.Lock()
_sessions: dict[str, Any] = {}  # the latest one, by its file's name


@dataclass(frozen=True)
class Encoder:
    """A model stores these fields. The files are read on first use, and go to executors with it."""

    name: str
    sha256: str  # of its files
    max_tokens: int
    width: int

    @classmethod
    def from_name(cls, name: str, max_tokens: int, expected: Encoder | None = None) -> Encoder:
        """Load a directory, or download a model from the Hugging Face Hub."""
        files = load_encoder_files(name, expected, allows_download=True)
        with explain_load_errors(name), _SESSION_LOCK:
            ids = _build_tokenizer(files.arrays, files.max_tokens).encode("中文").ids
            (embedding,) = _encode_batch(_open_session(files.arrays), np.array([ids], np.int64))
        name = str(Path(name).absolute()) if Path(name).is_dir() else name
        encoder = cls(name, files.sha256, min(max_tokens, files.max_tokens), len(embedding))
        vars(encoder)["_arrays"] = files.arrays
        return encoder

    @cached_property
    def _arrays(self) -> SpooledArrays:
        return load_encoder_files(self.name, self, allows_download=False).arrays

    @cached_property
    def _tokenizer(self) -> Any:
        return _build_tokenizer(self._arrays, self.max_tokens)

    def __getstate__(self) -> dict[str, Any]:
        return {**asdict(self), "_arrays": self._arrays, "_is_in_task": True}

    def encode_texts(self, texts: StringArray) -> Array:
        """Return [texts, width]. A Spark task uses one thread, and any other process all cores."""
        with _SESSION_LOCK:
            session, tokenizer = _open_session(self._arrays), self._tokenizer
        max_bytes, offsets = self.max_tokens * _MAX_BYTES_PER_TOKEN, texts.offsets.tolist()
        openings = [
            texts.data[start:stop][:max_bytes].tobytes().decode(errors="ignore")
            for start, stop in pairwise(offsets)
        ]
        rows_by_opening = {opening: row for row, opening in enumerate(dict.fromkeys(openings))}
        ids = [tokenizer.encode(opening).ids for opening in rows_by_opening]
        batches = _batch_by_length(np.array(list(map(len, ids))))
        matrices = (np.array([ids[row] for row in rows], np.int64) for rows in batches)
        apply: Any = map if "_is_in_task" in vars(self) else _get_thread_pool(os.getpid()).map
        embeddings = np.full((len(ids), self.width), np.nan, np.float32)
        results = apply(partial(_encode_batch, session), matrices)
        progress, done_count = ProgressLog(), 0
        for rows, result in zip(batches, results, strict=True):
            embeddings[rows], done_count = result, done_count + len(rows)
            progress.report_progress(f"{done_count:,} of a batch of {len(ids):,} texts encoded")
        return embeddings[[rows_by_opening[opening] for opening in openings]]


def _batch_by_length(lengths: Array) -> list[Array]:
    """Return the row indices of each batch. Its rows have one length, so none is padded."""
    batches = []
    for length in np.unique(lengths[lengths > 0]):
        rows, size = np.flatnonzero(lengths == length), max(_TOKEN_BATCH_SIZE // length, 1)
        batches += np.split(rows, range(size, len(rows), size))
    return batches


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, hence `process_id`."""
    return ThreadPoolExecutor(get_core_count(), "textcls-encoder")


def _encode_batch(session: Any, ids: Array) -> Array:
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    states = session.run(None, {item.name: inputs[item.name] for item in session.get_inputs()})[0]
    return states.mean(axis=1) if states.ndim == 3 else states


def _open_session(arrays: SpooledArrays) -> Any:
    import onnxruntime

    if (session := _sessions.get(arrays.path.name)) is None:
        options, graph = onnxruntime.SessionOptions(), arrays.map_arrays()["graph"].tobytes()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        _sessions.clear()
        _sessions[arrays.path.name] = session
    return session


def _build_tokenizer(arrays: SpooledArrays, max_tokens: int) -> Any:
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_str(
        arrays.map_arrays()["tokenizer"].tobytes().decode()
    )
    if not hasattr(tokenizer, "compile"):  # before version 1, which Python 3.10 cannot install
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
        return tokenizer
    tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_tokens)
    return tokenizer.compile()
