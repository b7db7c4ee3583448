"""Cross-encoder scoring. The default model runs on onnxruntime; any other model requires the `models` extra."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Protocol

import numpy as np

from graph.search import embeddings
from graph.settings import DEFAULT_RERANK_MODEL, get_settings

MAX_PAIR_TOKENS = 320
_CONVERTED_FILENAME = "model_int8_v1.onnx"


class Reranker(Protocol):
    def compute_logits(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return the log-odds that each of `texts` answers `query`."""


def load_reranker(*, timeout: float | None = None) -> Reranker:
    """Return the configured model. Raise `UnavailableError` if it cannot be loaded within `timeout` seconds."""
    model_name = get_settings().rerank_model
    if model_name != DEFAULT_RERANK_MODEL:
        return embeddings.get_or_load_model(SentenceTransformerReranker, model_name, timeout)
    # Once converted, the default model loads quickly, so no timeout applies.
    is_converted = _get_converted_path(model_name).exists()
    return embeddings.get_or_load_model(OnnxReranker, model_name, None if is_converted else timeout)


def preload_model() -> None:
    """Download and load the model if `recall` uses it. Raise `UnavailableError` on failure."""
    if get_settings().recall_rerank:
        load_reranker()


def compute_rerank_scores(query: str, texts: Sequence[str]) -> list[float]:
    """Return cross-encoder scores for `texts`, normalized from 0 for the worst to 1 for the best."""
    logits = load_reranker().compute_logits(query, texts)
    min_logit, logit_range = min(logits), max(logits) - min(logits)
    return [(logit - min_logit) / logit_range if logit_range else 1.0 for logit in logits]


class OnnxReranker:
    """ms-marco-MiniLM-L6-v2 with 8-bit weights. Pairs are not batched, so that no score depends on another text."""

    def __init__(self, model_name: str) -> None:
        import tokenizers

        self.tokenizer = tokenizers.Tokenizer.from_file(str(embeddings.fetch_model_file(model_name, "tokenizer.json")))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_PAIR_TOKENS)
        self.session = embeddings.create_session(_ensure_converted(model_name), thread_count=1)

    def compute_logits(self, query: str, texts: Sequence[str]) -> list[float]:
        return list(_get_thread_pool().map(partial(self._compute_logit, query), texts))

    def _compute_logit(self, query: str, text: str) -> float:
        encoding = self.tokenizer.encode(query, text)
        inputs = {
            "input_ids": np.array([encoding.ids], np.int64),
            "token_type_ids": np.array([encoding.type_ids], np.int64),
            "position_ids": np.arange(len(encoding), dtype=np.int64)[np.newaxis],
        }
        return float(self.session.run(None, inputs)[0].item())


class SentenceTransformerReranker:
    """Any sentence-transformers cross-encoder, on a GPU if there is one."""

    def __init__(self, model_name: str) -> None:
        self.model = embeddings.load_sentence_transformers_model("CrossEncoder", model_name)
        self.lock = threading.Lock()  # the tokenizer mutates its own settings on each call

    def compute_logits(self, query: str, texts: Sequence[str]) -> list[float]:
        pairs = [(query, text) for text in texts]
        with self.lock:  # raw logits: a sigmoid would compress the differences among relevant passages
            logits = self.model.predict(pairs, batch_size=4, activation_fn=lambda x: x, show_progress_bar=False)
        return [float(logit) for logit in logits]


def _get_converted_path(model_name: str) -> Path:
    return embeddings.get_model_directory(model_name) / _CONVERTED_FILENAME


def _ensure_converted(model_name: str) -> Path:
    """Return the path of the ONNX model, which is converted from the published weights on first use."""
    from filelock import FileLock

    path = _get_converted_path(model_name)
    if path.exists():
        return path
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            from graph.search.cross_encoder_graph import convert_to_onnx

            config_path, weights_path = (
                embeddings.fetch_model_file(model_name, filename) for filename in ("config.json", "model.safetensors")
            )
            partial_path = path.with_suffix(".partial")
            partial_path.write_bytes(convert_to_onnx(config_path, weights_path))
            partial_path.replace(path)
            weights_path.unlink()
    return path


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    """Return a pool apart from the embedder's, so that a query does not wait for a bulk embedding job."""
    return ThreadPoolExecutor(embeddings.THREAD_COUNT, "rerank")
