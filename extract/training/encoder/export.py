"""Export trained weights as the ONNX graphs that inference runs, in 8 bits."""

import shutil
import tempfile
from pathlib import Path

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from safetensors.torch import load_file
from torch import Tensor, nn

from extract.language.model import features
from extract.training.encoder.network import PAIR_SIZE, Network


class _EncoderGraph(nn.Module):
    """Reads one window, or one predicate's description."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.encoder = network.encoder

    def forward(self, columns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        columns = columns[None]
        mask = torch.ones_like(columns[..., 0])
        hidden = self.encoder(columns, mask)
        return hidden[0], self.encoder.score_spans(hidden, columns)[0], self.encoder.embed_predicates(columns, mask)[0]


class _PairGraph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.pair_head = network.pair_head

    def forward(self, hidden: Tensor, columns: Tensor, spans: Tensor, predicates: Tensor) -> tuple[Tensor, ...]:
        outputs = self.pair_head(hidden[None], columns[None], spans[None], spans[None, :, 0] > 0, predicates)
        return tuple(output[0] for output in outputs)


def export_network(pretrained_directory: Path, weights_path: Path, output_directory: Path) -> None:
    """Write `encoder.onnx`, `pairs.onnx` and `tokenizer.json`. `weights_path` lacks the frozen word embeddings."""
    network = Network(str(pretrained_directory)).eval()
    network.encoder.transformer.set_attn_implementation("eager")
    network.load_state_dict(network.state_dict() | load_file(weights_path))
    tokens, mentions, predicates = (torch.export.Dim(name) for name in ("tokens", "mentions", "predicates"))
    columns = torch.ones(24, features.IS_WORD_END + 1, dtype=torch.int64)
    with tempfile.TemporaryDirectory() as directory:
        float_path = Path(directory) / "encoder.onnx"
        _export_graph(
            _EncoderGraph(network), {"columns": (columns, tokens)}, ["hidden", "spans", "predicate"], float_path
        )
        # Without VNNI instructions, products of full-range 8-bit values overflow; `reduce_range` prevents that.
        quantize_dynamic(
            float_path,
            output_directory / "encoder.onnx",
            op_types_to_quantize=["MatMul", "Gather"],
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
            extra_options={"MatMulConstBOnly": True},
        )
    inputs = {
        "hidden": (torch.zeros(24, network.encoder.shapes.embedding_dim), tokens),
        "columns": (columns, tokens),
        "spans": (torch.ones(5, 2, dtype=torch.int64), mentions),
        "predicates": (torch.zeros(7, 2 * PAIR_SIZE + 1), predicates),
    }
    _export_graph(_PairGraph(network), inputs, ["classes", "stated", "ended"], output_directory / "pairs.onnx")
    shutil.copyfile(pretrained_directory / "tokenizer.json", output_directory / "tokenizer.json")


def _export_graph(graph: nn.Module, inputs: dict[str, tuple[Tensor, object]], outputs: list[str], path: Path) -> None:
    """Export `graph`. `inputs` gives an example of each input, and the symbol for its first dimension."""
    program = torch.onnx.export(
        graph.eval(),
        kwargs={name: example for name, (example, _) in inputs.items()},
        dynamic_shapes={name: {0: dimension} for name, (_, dimension) in inputs.items()},
        output_names=outputs,
        verbose=False,
    )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the machine that trained
    program.save(path)
