"""Text embedding. The default model runs on onnxruntime; any other model requires the `models` extra."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from graph.errors import UnavailableError
from graph.settings import DEFAULT_EMBEDDING_MODEL, DEFAULT_RERANK_MODEL, get_settings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# The hub's HTTP client passes these to epoll, which raises OverflowError above 2**31 ms. Cap them at one day.
for _variable in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
    if os.environ.get(_variable, "").isdecimal():
        os.environ[_variable] = str(min(int(os.environ[_variable]), 86_400))

type Vectors = NDArray[np.float32]

MODEL_REVISIONS = {
    DEFAULT_EMBEDDING_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9",
    DEFAULT_RERANK_MODEL: "233902d25c440f23af6f7d6e94d2946bac0bee0a",
}
"""Hub commits. Stored vectors depend on the embedding model's revision, so changing it requires a reindex."""

MODEL_LOAD_TIMEOUT_SECONDS = 5.0
"""How long a request waits for a model to load before it continues without embeddings."""
_RETRY_DELAY_SECONDS = 60.0
_MAX_SEQUENTIAL_TEXTS = 8
THREAD_COUNT = min(os.cpu_count() or 1, 16)
_ONNX_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")

_model_futures: dict[tuple[object, str], tuple[float, Future[Any]]] = {}
_lock = threading.Lock()


class Embedder(Protocol):
    """An embedding model that returns unit vectors."""

    max_tokens: int

    def count_tokens(self, text: str) -> int:
        """Return the number of tokens in `text`, for comparison with `max_tokens`."""

    def embed_query(self, text: str) -> Vectors: ...

    def embed_passages(self, texts: Sequence[str]) -> Vectors: ...


def load_embedder(model_name: str, *, timeout: float | None = None) -> Embedder:
    if model_name != DEFAULT_EMBEDDING_MODEL:
        return get_or_load_model(SentenceTransformerEmbedder, model_name, timeout)
    # Once downloaded, the default model loads quickly, so no timeout applies.
    is_downloaded = (get_model_directory(model_name) / _ONNX_FILES[-1]).exists()
    return get_or_load_model(OnnxEmbedder, model_name, None if is_downloaded else timeout)


def try_load_embedder(model_name: str) -> Embedder | None:
    try:
        return load_embedder(model_name, timeout=MODEL_LOAD_TIMEOUT_SECONDS)
    except UnavailableError:
        return None


def preload_model() -> None:
    """Download and load the model for new knowledge bases, showing progress. Raise `UnavailableError` on failure."""
    load_embedder(get_settings().embedding_model).embed_query("warm")


class OnnxEmbedder:
    """all-MiniLM-L6-v2 with 8-bit weights.

    Texts are not batched: that avoids padding, and with quantized weights a vector would depend on the other texts in
    its batch. A latency-sensitive text uses two threads. Bulk texts use one thread each, which is more efficient.
    """

    max_tokens = 256

    def __init__(self, model_name: str) -> None:
        import tokenizers

        tokenizer_path, self.weights_path = (fetch_model_file(model_name, filename) for filename in _ONNX_FILES)
        self.tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_path))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.low_latency_session = create_session(self.weights_path, thread_count=min(THREAD_COUNT, 2))

    @cached_property
    def single_thread_session(self) -> Any:
        return create_session(self.weights_path, thread_count=1)

    def count_tokens(self, text: str) -> int:
        return len(self.tokenizer.encode(text))

    def embed_query(self, text: str) -> Vectors:
        return self._embed_text(self.low_latency_session, text)

    def embed_passages(self, texts: Sequence[str]) -> Vectors:
        if len(texts) <= _MAX_SEQUENTIAL_TEXTS:
            return np.stack([self.embed_query(text) for text in texts])
        # A CLI command runs on the main thread and has a user waiting. Worker jobs run on other threads.
        in_background = threading.current_thread() is not threading.main_thread()
        return np.stack(
            list(_get_thread_pool(in_background).map(partial(self._embed_text, self.single_thread_session), texts))
        )

    def _embed_text(self, session: Any, text: str) -> Vectors:
        *tokens, end_token = self.tokenizer.encode(text).ids
        ids = np.array([[*tokens[: self.max_tokens - 1], end_token]], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        pooled: Vectors = session.run(None, inputs)[0][0].mean(axis=0)
        return pooled / float(np.sqrt(pooled @ pooled))


class SentenceTransformerEmbedder:
    """Any sentence-transformers model, on a GPU if there is one."""

    def __init__(self, model_name: str) -> None:
        self.model = load_sentence_transformers_model("SentenceTransformer", model_name)
        self.max_tokens: int = self.model.max_seq_length
        self.lock = threading.Lock()  # the tokenizer mutates its own settings on each call

    def count_tokens(self, text: str) -> int:
        with self.lock:
            return len(self.model.tokenizer(text, verbose=False)["input_ids"])

    def embed_query(self, text: str) -> Vectors:
        return self._encode_texts(self.model.encode_query, text)

    def embed_passages(self, texts: Sequence[str]) -> Vectors:
        batches = (list(texts[i : i + 16]) for i in range(0, len(texts), 16))  # a query can run between batches
        return np.concatenate([self._encode_texts(self.model.encode_document, batch) for batch in batches])

    def _encode_texts(self, encode: Callable[..., Any], texts: str | list[str]) -> Vectors:
        with self.lock:
            return np.asarray(encode(texts, normalize_embeddings=True, show_progress_bar=False), np.float32)


def get_or_load_model[Model](loader: Callable[[str], Model], model_name: str, timeout: float | None) -> Model:
    """Load a model once, on a separate thread, so that a slow download blocks a caller for at most `timeout`."""
    with _lock:
        started_at, future = _model_futures.get((loader, model_name), (0.0, None))
        if future is None or (
            future.done() and future.exception() and time.monotonic() > started_at + _RETRY_DELAY_SECONDS
        ):
            started_at, future = _model_futures[loader, model_name] = time.monotonic(), Future()
            threading.Thread(target=_load_into_future, args=(future, loader, model_name), daemon=True).start()
    try:
        error = future.exception(timeout and max(0.0, started_at + timeout - time.monotonic()))
    except TimeoutError:
        raise UnavailableError(f"The model {model_name} is still loading.") from None
    if error:
        raise UnavailableError(
            f"The model {model_name} cannot be loaded: {str(error).strip().splitlines()[0]}"
        ) from error
    model: Model = future.result()
    return model


def _load_into_future(future: Future[Any], loader: Callable[[str], Any], model_name: str) -> None:
    try:
        future.set_result(loader(model_name))
    except Exception as error:  # noqa: BLE001 - re-raised in the waiting threads
        future.set_exception(error if str(error).strip() else RuntimeError(repr(error)))


def get_model_directory(repository: str) -> Path:
    return get_settings().cache.absolute() / repository.replace("/", "--")


def fetch_model_file(repository: str, filename: str) -> Path:
    """Return the path of a model file, downloading it from the Hugging Face Hub only if it is not cached."""
    directory = get_model_directory(repository)
    if not (directory / filename).exists():
        from huggingface_hub import hf_hub_download

        try:
            hf_hub_download(repository, filename, revision=MODEL_REVISIONS[repository], local_dir=directory)
        except Exception as error:
            raise UnavailableError(
                f"{filename} could not be fetched ({type(error).__name__}). Check the network or, offline, copy "
                f"{directory} from a machine that has it."
            ) from error
    return directory / filename


def create_session(weights_path: Path, thread_count: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.enable_mem_pattern = False  # it would cache a memory plan for every input length
    # A second thread helps only if it spins between operators. Spinning for longer slows down a busy machine.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "20")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(weights_path, options, providers=["CPUExecutionProvider"])


def load_sentence_transformers_model(class_name: str, model_name: str) -> Any:
    try:
        import sentence_transformers
    except ImportError:
        raise UnavailableError(
            "it requires the `models` extra. In Hitherto's source directory, run: pip install '.[models]'"
        ) from None
    cache_directory = str(get_settings().cache.absolute() / "models")
    model_class = partial(
        getattr(sentence_transformers, class_name),
        cache_folder=cache_directory,
        revision=MODEL_REVISIONS.get(model_name),
    )
    try:  # do not contact the Hub if the model is cached
        return model_class(model_name, local_files_only=True)
    except OSError:
        return model_class(model_name)


@cache
def _get_thread_pool(in_background: bool) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREAD_COUNT, "embed", _lower_thread_priority if in_background else None)


def _lower_thread_priority() -> None:
    if os.uname().sysname == "Linux":  # on Linux, niceness applies to the thread, not the process
        os.nice(10)
