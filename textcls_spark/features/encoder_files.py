"""An encoder's files. Only JSON, safetensors and ONNX are read, so none of its code runs."""

from __future__ import annotations

import hashlib
import importlib.util
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from textcls_spark.errors import TextclsError
from textcls_spark.spool import SpooledArrays

if TYPE_CHECKING:
    from textcls_spark.features.encoder import Encoder

_CONFIG, _TOKENIZER, _SAFETENSORS = "config.json", "tokenizer.json", "model.safetensors"
_ONNX_FILES = ("model.onnx", "onnx/model.onnx")
_LIBRARIES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")


class EncoderFiles(NamedTuple):
    arrays: SpooledArrays  # the bytes of `graph`, in ONNX, and of `tokenizer`
    sha256: str
    max_tokens: int


def load_encoder_files(name: str, expected: Encoder | None, allows_download: bool) -> EncoderFiles:
    if missing := [library for library in _LIBRARIES if not importlib.util.find_spec(library)]:
        raise TextclsError(f"An encoder needs {missing[0]}. Install 'textcls-spark[encoder]'.")
    with explain_load_errors(name):
        config = json.loads(_find_file(name, [_CONFIG], allows_download).read_bytes())
        tokenizer = _find_file(name, [_TOKENIZER], allows_download).read_bytes()
        candidates = [_SAFETENSORS] * _is_bert(config) + list(_ONNX_FILES)
        weights_path = _find_file(name, candidates, allows_download)
        digest = hashlib.sha256(json.dumps(config, sort_keys=True).encode() + tokenizer)
        digest.update(weights := weights_path.read_bytes())
        if expected and digest.hexdigest() != expected.sha256:
            raise TextclsError(
                f"The encoder {name} is not the one that the model was trained with: "
                f"{expected.name}, of SHA-256 {expected.sha256[:12]}. Give that one with --encoder."
            )
        if weights_path.suffix != ".onnx":
            from safetensors.numpy import load

            from textcls_spark.features.bert_graph import build_bert_graph

            weights = build_bert_graph(config, load(weights))
        max_tokens = config.get("max_position_embeddings", 514) - 2  # Some count two for padding.
    arrays = SpooledArrays.from_arrays(
        graph=np.frombuffer(weights, np.uint8), tokenizer=np.frombuffer(tokenizer, np.uint8)
    )
    return EncoderFiles(arrays, digest.hexdigest(), max_tokens)


@contextmanager
def explain_load_errors(name: str) -> Iterator[None]:
    try:
        yield
    except TextclsError:
        raise
    except Exception as error:  # Each library has exceptions of its own for a damaged file.
        raise TextclsError(
            f"The encoder {name} cannot be loaded: {error!r:.300}. Download it again, or give "
            "--encoder another."
        ) from error


def _is_bert(config: dict[str, Any]) -> bool:
    kinds = config.get("hidden_act", "gelu"), config.get("position_embedding_type", "absolute")
    return config.get("model_type") == "bert" and kinds == ("gelu", "absolute")


def _find_file(name: str, candidates: list[str], allows_download: bool) -> Path:
    from huggingface_hub import hf_hub_download

    is_directory, cause = Path(name).is_dir(), "it is not in that directory"
    # The cache comes first: it needs no network, and a later revision would be another encoder.
    for candidate, is_cached in product(candidates, (True, False)[: 1 + allows_download]):
        if (path := Path(name, candidate)).is_file():
            return path
        try:
            if not is_directory:
                return Path(hf_hub_download(name, candidate, local_files_only=is_cached))
        except Exception as error:
            cause = str(error).strip().partition("\n")[0][:200]
    if not (allows_download or is_directory):
        cause = f"only --encoder {name} downloads it"
    raise TextclsError(
        f"The encoder {name} has no {' or '.join(candidates)} here: {cause.rstrip('.')}. Give "
        f"--encoder a directory or a name on the Hugging Face Hub, with {_CONFIG}, {_TOKENIZER}, "
        "and BERT's weights as safetensors or any model's as ONNX."
    )
