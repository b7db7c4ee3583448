"""Run the trained encoder on onnxruntime."""

from collections.abc import Collection
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import onnxruntime

from extract.language.markdown.plain_text import PlainText, Span
from extract.language.model import decoding, features
from extract.language.model.decoding import FloatArray, WindowPrediction
from extract.language.model.windows import Window, build_windows
from graph.model.ontology import Ontology

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
KNOWN_MENTION_LOGIT = 1.0
"""The least logit of a span that names an entity of the knowledge base."""


class Model:
    def __init__(self, directory: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a window is too small to gain from threads, which would busy-wait
        options.enable_mem_pattern = False  # a pattern is cached for each input shape, and every window has its own
        self.encoder = onnxruntime.InferenceSession(directory / "encoder.onnx", options, ["CPUExecutionProvider"])
        self.pair_head = onnxruntime.InferenceSession(directory / "pairs.onnx", options, ["CPUExecutionProvider"])
        self.tokenizer = features.load_tokenizer(str(directory / "tokenizer.json"))


@cache
def load_model() -> Model:
    return Model(WEIGHTS_DIRECTORY)


def predict_windows(plain: PlainText, ontology: Ontology, known_spans: Collection[Span] = ()) -> list[WindowPrediction]:
    """Score the mentions of `plain`, and their pairs against each accepted predicate of `ontology`."""
    keys, vectors = _embed_ontology(ontology)
    return [_predict_window(window, keys, vectors, known_spans) for window in build_windows(plain)] if keys else []


@lru_cache(maxsize=32)
def _embed_ontology(ontology: Ontology) -> tuple[list[str], FloatArray]:
    predicates = [term for term in ontology.predicates.values() if term.accepted and not term.mapped_to]
    descriptions = [features.describe_predicate(term.label, term.phrases) for term in predicates]
    return [term.key for term in predicates], np.array(list(map(_embed_predicate, descriptions)))


@lru_cache(maxsize=8192)
def _embed_predicate(description: str) -> FloatArray:
    model = load_model()
    vector: FloatArray
    [vector] = model.encoder.run(["predicate"], {"columns": features.encode_predicate(model.tokenizer, description)})
    return vector


def _predict_window(
    window: Window, keys: list[str], vectors: FloatArray, known_spans: Collection[Span]
) -> WindowPrediction:
    model = load_model()
    encoded = features.encode_window(model.tokenizer, window)
    hidden, span_logits = model.encoder.run(["hidden", "spans"], {"columns": encoded.columns})
    if known_spans:
        spans_by_token = {i: span for i, at in enumerate(encoded.offsets) if (span := window.to_text_span(at))}
        first_tokens = {span[0]: index for index, span in spans_by_token.items()}
        last_tokens = {span[1]: index for index, span in spans_by_token.items()}
        for start, end in known_spans:
            if start in first_tokens and end in last_tokens:
                cell = first_tokens[start], last_tokens[end]
                span_logits[cell] = max(span_logits[cell], KNOWN_MENTION_LOGIT)
    spans = decoding.select_spans(span_logits)
    inputs = {"hidden": hidden, "columns": encoded.columns, "spans": spans, "predicates": vectors}
    return decoding.decode_window(window, encoded, span_logits, spans, model.pair_head.run(None, inputs), keys)
