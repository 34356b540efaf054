"""A tiny BERT with random weights, and its forward pass in NumPy."""

import json

import numpy as np
from safetensors.numpy import save_file
from scipy.special import erf, softmax

from tests import samples

WIDTH, HEAD_COUNT = 32, 2
TOKENS = ["[UNK]", "[CLS]", "[SEP]", *sorted(set("".join(samples.TOPICS.values())) - {" "})]


def write_encoder(directory, seed=0):
    """Return the directory, and the weights."""
    rng, shapes = np.random.default_rng(seed), {"embeddings.LayerNorm": (WIDTH,)}
    for name, count in ("word", len(TOKENS)), ("position", 64), ("token_type", 2):
        shapes[f"embeddings.{name}_embeddings"] = count, WIDTH
    for name in ("self.query", "self.key", "self.value", "output.dense"):
        shapes[f"encoder.layer.0.attention.{name}"] = WIDTH, WIDTH
    shapes["encoder.layer.0.intermediate.dense"] = 2 * WIDTH, WIDTH
    shapes["encoder.layer.0.output.dense"] = WIDTH, 2 * WIDTH
    for name in ("attention.output", "output"):
        shapes[f"encoder.layer.0.{name}.LayerNorm"] = (WIDTH,)
    weights = {}
    for name, shape in shapes.items():
        scale = 1 if "word" in name else 0.1
        weights[f"{name}.weight"] = rng.normal(len(shape) == 1, scale, shape).astype(np.float32)
        weights[f"{name}.bias"] = rng.normal(0, 0.1, shape[0]).astype(np.float32)
    config = {
        "model_type": "bert",
        "num_hidden_layers": 1,
        "num_attention_heads": HEAD_COUNT,
        "max_position_embeddings": 64,
    }
    vocabulary = {token: index for index, token in enumerate(TOKENS)}
    options = {"clean_text": True, "handle_chinese_chars": True, "lowercase": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "BertNormalizer", "strip_accents": None, **options},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocabulary,
        },
    }
    samples.write_text(directory / "config.json", json.dumps(config))
    samples.write_text(directory / "tokenizer.json", json.dumps(tokenizer))
    save_file(weights, directory / "model.safetensors")
    return directory, weights


def compute_embedding(weights, text):
    def apply_dense(x, name):
        prefix = f"encoder.layer.0.{name}"
        return x @ weights[f"{prefix}.weight"].T + weights[f"{prefix}.bias"]

    def normalize_layer(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    ids = [1, *map(TOKENS.index, text), 2]
    words, positions, types = (
        weights[f"embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    x = normalize_layer(words[ids] + positions[: len(ids)] + types[0], "embeddings")
    query, key, value = (
        apply_dense(x, f"attention.self.{name}").reshape(len(ids), HEAD_COUNT, -1).swapaxes(0, 1)
        for name in ("query", "key", "value")
    )
    attention = softmax(query @ key.swapaxes(1, 2) / np.sqrt(WIDTH / HEAD_COUNT), axis=2)
    context = (attention @ value).swapaxes(0, 1).reshape(len(ids), WIDTH)
    x = x + apply_dense(context, "attention.output.dense")
    x = normalize_layer(x, "encoder.layer.0.attention.output")
    hidden = apply_dense(x, "intermediate.dense")
    x = x + apply_dense(hidden * (1 + erf(hidden / np.sqrt(2))) / 2, "output.dense")
    return normalize_layer(x, "encoder.layer.0.output").mean(axis=0)
