"""Conversion of a BERT cross-encoder's safetensors weights to an ONNX graph with 8-bit matrices, without torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

_CONTRIB_DOMAIN = "com.microsoft"
_MAX_QUANTIZED_WEIGHT = 63
"""Weights use 7 bits, because 8-bit products saturate on processors without VNNI instructions."""


class _GraphBuilder:
    def __init__(self, weights: dict[str, NDArray[Any]], epsilon: float) -> None:
        self.weights, self.epsilon = weights, epsilon
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []

    def add_constant(self, array: NDArray[Any]) -> str:
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name

    def add_weight(self, name: str) -> str:
        return self.add_constant(self.weights[name])

    def add_node(self, operator: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        name = f"node_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], domain=domain, **attributes))
        return name

    def add_linear(self, input_name: str, layer: str) -> str:
        matrix = self.weights[f"{layer}.weight"].T
        scales = np.maximum(np.abs(matrix).max(axis=0), np.float32(1e-9)) / np.float32(_MAX_QUANTIZED_WEIGHT)
        return self.add_node(
            "DynamicQuantizeMatMul", input_name, self.add_constant(np.rint(matrix / scales).astype(np.int8)),
            self.add_constant(scales), "", self.add_weight(f"{layer}.bias"), domain=_CONTRIB_DOMAIN,
        )  # fmt: skip

    def add_normalized_sum(self, first: str, second: str, layer: str) -> str:
        scale, bias = self.add_weight(f"{layer}.LayerNorm.weight"), self.add_weight(f"{layer}.LayerNorm.bias")
        return self.add_node(
            "LayerNormalization", self.add_node("Add", first, second), scale, bias, epsilon=self.epsilon
        )

    def add_embedding(self, table: str, ids: str) -> str:
        half_precision_table = self.weights[f"bert.embeddings.{table}_embeddings.weight"].astype(np.float16)
        rows = self.add_node("Gather", self.add_constant(half_precision_table), ids)
        return self.add_node("Cast", rows, to=TensorProto.FLOAT)

    def add_encoder_layer(self, queries: str, hidden: str, layer: str, head_count: int) -> str:
        """Add a transformer layer that computes outputs only for the positions in `queries`."""
        context = self.add_node(
            "MultiHeadAttention", self.add_linear(queries, f"{layer}.attention.self.query"),
            self.add_linear(hidden, f"{layer}.attention.self.key"),
            self.add_linear(hidden, f"{layer}.attention.self.value"), domain=_CONTRIB_DOMAIN, num_heads=head_count,
        )  # fmt: skip
        attention = self.add_linear(context, f"{layer}.attention.output.dense")
        attended = self.add_normalized_sum(attention, queries, f"{layer}.attention.output")
        expanded = self.add_node("Gelu", self.add_linear(attended, f"{layer}.intermediate.dense"))
        return self.add_normalized_sum(self.add_linear(expanded, f"{layer}.output.dense"), attended, f"{layer}.output")


def convert_to_onnx(config_path: Path, weights_path: Path) -> bytes:
    """Return a serialized model from `input_ids`, `token_type_ids` and `position_ids` of one pair to its logit."""
    config = json.loads(config_path.read_bytes())
    builder = _GraphBuilder(load_file(weights_path), config["layer_norm_eps"])
    tokens = builder.add_node(
        "Add", builder.add_embedding("word", "input_ids"), builder.add_embedding("token_type", "token_type_ids")
    )
    hidden = builder.add_normalized_sum(tokens, builder.add_embedding("position", "position_ids"), "bert.embeddings")
    layer_count = config["num_hidden_layers"]
    for index in range(layer_count):
        queries = hidden
        if index == layer_count - 1:  # the classifier reads only the first position
            queries = builder.add_node("Gather", hidden, builder.add_constant(np.array([0])), axis=1)
        hidden = builder.add_encoder_layer(
            queries, hidden, f"bert.encoder.layer.{index}", config["num_attention_heads"]
        )
    pooled = builder.add_node("Tanh", builder.add_linear(hidden, "bert.pooler.dense"))
    logit = builder.add_linear(pooled, "classifier")
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, [1, "length"])
        for name in ("input_ids", "token_type_ids", "position_ids")
    ]
    outputs = [helper.make_tensor_value_info(logit, TensorProto.FLOAT, [1, 1, 1])]
    model = helper.make_model(
        helper.make_graph(builder.nodes, "cross_encoder", inputs, outputs, builder.initializers),
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(_CONTRIB_DOMAIN, 1)],
        ir_version=10,
    )
    return bytes(model.SerializeToString())
