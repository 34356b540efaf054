"""A BERT encoder's safetensors weights as an ONNX graph, with 8-bit matrix products.

Activations are quantised for each token, so a text's embedding does not depend on its batch.
Weights use 7 bits, which cannot saturate on processors without VNNI. All texts of a batch have one
length, so the graph needs no attention mask.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from textcls_spark.arrays import Array

_MAX_WEIGHT, _MAX_ACTIVATION, _ZERO_POINT = 63, 127, 128


def build_bert_graph(config: dict[str, Any], weights: dict[str, Array]) -> bytes:
    """Return a model from `input_ids` [texts, tokens] to the last layer's states."""
    graph = _BertGraph(config, weights)
    states = graph.add_embeddings("input_ids")
    for index in range(config["num_hidden_layers"]):
        states = graph.add_layer(states, f"encoder.layer.{index}")
    inputs = [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])]
    outputs = [helper.make_tensor_value_info(states, TensorProto.FLOAT, None)]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "bert", inputs, outputs, graph.constants),
        opset_imports=opsets,
        ir_version=8,
    )
    return bytes(model.SerializeToString())


class _BertGraph:
    def __init__(self, config: dict[str, Any], weights: dict[str, Array]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._config = config
        self._weights = {
            name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): array
            for name, array in weights.items()
        }

    def add_embeddings(self, ids: str) -> str:
        words, positions, types = (
            self._get_weight(f"embeddings.{name}_embeddings.weight")
            for name in ("word", "position", "token_type")
        )
        length = self._add_node("Shape", ids, start=1)
        offsets = self._add_node("Slice", positions + types[0], np.array([0]), length)
        states = self._add_node("Add", self._add_node("Gather", words, ids), offsets)
        return self._add_norm(states, "embeddings")

    def add_layer(self, states: str, prefix: str) -> str:
        head_count = self._config["num_attention_heads"]
        quantized = self._add_quantization(states)
        projections = (
            self._add_dense(quantized, f"{prefix}.attention.self.{name}")
            for name in ("query", "key", "value")
        )
        context = self._add_node(
            "MultiHeadAttention", *projections, domain="com.microsoft", num_heads=head_count
        )
        states = self._add_residual(context, states, f"{prefix}.attention.output")
        hidden = self._add_dense(self._add_quantization(states), f"{prefix}.intermediate.dense")
        hidden = self._add_node("Gelu", hidden, domain="com.microsoft")
        return self._add_residual(hidden, states, f"{prefix}.output")

    def _add_residual(self, x: str, residual: str, prefix: str) -> str:
        projected = self._add_dense(self._add_quantization(x), f"{prefix}.dense")
        return self._add_norm(self._add_node("Add", projected, residual), prefix)

    def _add_norm(self, x: str, prefix: str) -> str:
        scale, bias = (self._get_weight(f"{prefix}.LayerNorm.{n}") for n in ("weight", "bias"))
        epsilon = float(self._config.get("layer_norm_eps", 1e-12))
        return self._add_node("LayerNormalization", x, scale, bias, epsilon=epsilon)

    def _add_quantization(self, x: str) -> tuple[str, str]:
        """Return `x` as bytes, and each token's largest magnitude."""
        peaks = self._add_node("ReduceMax", self._add_node("Abs", x), axes=[2])
        peaks = self._add_node("Add", peaks, np.float32(1e-12))
        step, scaled = np.float32(1 / _MAX_ACTIVATION), self._add_node("Div", x, peaks)
        return self._add_node("QuantizeLinear", scaled, step, np.uint8(_ZERO_POINT)), peaks

    def _add_dense(self, quantized: tuple[str, str], prefix: str) -> str:
        matrix = self._get_weight(f"{prefix}.weight")
        steps = np.abs(matrix).max(axis=1) / _MAX_WEIGHT + np.float32(1e-12)
        product = self._add_node(
            "MatMulIntegerToFloat",
            quantized[0],
            np.rint(matrix / steps[:, None]).astype(np.int8).T,
            np.float32(1 / _MAX_ACTIVATION),
            steps,
            np.uint8(_ZERO_POINT),
            domain="com.microsoft",
        )
        product = self._add_node("Mul", product, quantized[1])
        return self._add_node("Add", product, self._get_weight(f"{prefix}.bias"))

    def _get_weight(self, name: str) -> Array:
        return self._weights[name].astype(np.float32, copy=False)

    def _add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a node's name or a constant. Return the new node's name."""
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"constant{len(self.constants)}")
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), names[-1]))
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output
