"""Indexing and search compared with knowledge-rag: python -m tests.benchmarks.search_peer DATA

Both get the same SciFact abstracts (BENCH_DOCUMENTS, 2,000: several minutes) and the same 8-bit model file, with no
reranker. The peer is called over stdio, its default, and timed from a warm start; `hitherto add` is timed from process
start. The queries are those whose relevant abstracts are all present, each run once, in alternating batches. The peer's
indexing is also timed on the 32-bit model file, which its library loads by default.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from huggingface_hub import snapshot_download

from graph.search import embeddings
from graph.settings import DEFAULT_EMBEDDING_MODEL
from tests.benchmarks import peers, scifact
from tests.benchmarks.harness import (
    KB_NAME,
    format_latency,
    get_p50,
    get_resident_megabytes,
    open_empty_deployment,
    record_result,
    time_calls,
)

DOCUMENT_COUNT = int(os.environ.get("BENCH_DOCUMENTS", 2_000))
SECTION = f"Comparison with knowledge-rag, {DOCUMENT_COUNT:,} abstracts"
BATCH_SIZE = 25
QUANTIZED_WEIGHTS, FULL_PRECISION_WEIGHTS = "onnx/model_quantized.onnx", "onnx/model.onnx"
MODEL_FILES = ["config.json", "token*.json", "special_tokens_map.json", QUANTIZED_WEIGHTS, FULL_PRECISION_WEIGHTS]
CONFIG = {
    "models": {
        "embedding": {"model": DEFAULT_EMBEDDING_MODEL, "dimensions": 384, "gpu": False},
        "reranker": {"enabled": False},
    }
}


@contextmanager
def start_knowledge_rag(directory, weights):
    """Start knowledge-rag, and yield a function that calls its tools."""
    home = peers.PEERS_DIRECTORY / "knowledge-rag"
    if not (home / "bin/knowledge-rag").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "-q", "knowledge-rag==4.11.1"], check=True)
    model = snapshot_download(
        DEFAULT_EMBEDDING_MODEL, allow_patterns=MODEL_FILES, local_dir=peers.PEERS_DIRECTORY / "model"
    )
    (directory / "config.yaml").write_text(json.dumps(CONFIG))
    (directory / "documents").mkdir()
    (directory / "documents/warm.md").write_text(
        "A first document, so that the model is loaded before the clock starts."
    )
    command = [home / "bin/python", "-P", Path(__file__).with_name("engines") / "knowledge_rag.py", model, weights]
    peer_environment = {"KNOWLEDGE_RAG_DIR": str(directory), "KNOWLEDGE_RAG_WATCHER_DISABLED": "1"}
    with peers.start_stdio_server(command, peer_environment) as call:
        yield lambda tool, **arguments: json.loads(call(tool, arguments)["content"][0]["text"])


def wait_until_indexed(call):
    while (status := call("get_reindex_status")["reindex"])["active"]:
        time.sleep(0.25)
    assert not status.get("last_error"), status


@contextmanager
def start_indexed_peer(weights, abstracts):
    """Yield the peer's tool-call function and its indexing time in milliseconds."""
    with tempfile.TemporaryDirectory() as name, start_knowledge_rag(Path(name), weights) as call:
        wait_until_indexed(call)
        scifact.write_abstracts(Path(name, "documents/scifact"), abstracts)
        (indexing_ms,), _ = time_calls(lambda _: (call("reindex_documents"), wait_until_indexed(call)), [None])
        assert call("get_index_stats")["stats"]["total_documents"] == DOCUMENT_COUNT + 1
        yield call, indexing_ms


def format_rate(milliseconds):
    return f"{DOCUMENT_COUNT / milliseconds * 1000:.1f} documents/s"


def main(data_directory):
    abstracts = scifact.load_abstracts(data_directory)[:DOCUMENT_COUNT]
    abstract_ids = {item["_id"] for item in abstracts}
    texts, relevant = zip(
        *{query_text: ids for query_text, ids in scifact.load_queries(data_directory) if ids <= abstract_ids}.items(),
        strict=True,
    )
    embeddings.preload_model()
    with start_indexed_peer(FULL_PRECISION_WEIGHTS, abstracts) as (_, peer_full_precision_ms):
        pass
    with (
        start_indexed_peer(QUANTIZED_WEIGHTS, abstracts) as (call, peer_indexing_ms),
        tempfile.TemporaryDirectory() as name,
        open_empty_deployment() as deployment,
    ):
        files = scifact.write_abstracts(Path(name, "scifact"), abstracts)
        (hitherto_indexing_ms,), _ = time_calls(lambda _: deployment.run_cli("add", KB_NAME, files), [None])
        with deployment.start_server() as (server, url):
            client, hitherto_times, peer_times = deployment.create_client(url), [], []
            client.wait_for_models()
            assert not client.call_tool("search_chunks", {"query": "warm"})["notes"]
            call("search_knowledge", query="warm")
            for batch in (texts[offset : offset + BATCH_SIZE] for offset in range(0, len(texts), BATCH_SIZE)):
                peer_times += time_calls(lambda query: call("search_knowledge", query=query, max_results=6), batch)[0]
                time.sleep(0.5)  # for the peer's threads to stop spinning
                hitherto_times += time_calls(lambda query: client.call_tool("search_chunks", {"query": query}), batch)[
                    0
                ]
            quality = fmean(scifact.score_queries(client, list(zip(texts, relevant, strict=True))))
            resident_mb = get_resident_megabytes(server.pid)
        replies = [call("search_knowledge", query=query, max_results=10) for query in texts]

    ratio = peer_indexing_ms / hitherto_indexing_ms
    record_result(
        SECTION, "indexing", format_rate(hitherto_indexing_ms), target="3x", is_target_met=ratio >= 3,
        ratios={"indexing: knowledge-rag": ratio},
        comparison=f"{format_rate(peer_indexing_ms)}: {ratio:.1f}x. "
        f"On 32-bit weights, {format_rate(peer_full_precision_ms)}: "
        f"{peer_full_precision_ms / hitherto_indexing_ms:.1f}x",
    )  # fmt: skip
    ratio = get_p50(peer_times) / get_p50(hitherto_times)
    record_result(
        SECTION, "search", format_latency(hitherto_times), comparison=f"{format_latency(peer_times)}: {ratio:.1f}x",
        target="3x", is_target_met=ratio >= 3, ratios={"search_chunks: knowledge-rag": ratio},
    )  # fmt: skip
    peer_filenames = [[result["filename"] for result in reply.get("results", [])] for reply in replies]
    peer_quality = fmean(map(scifact.score_ranking, peer_filenames, relevant, strict=False))
    label, is_target_met = f"nDCG@10, {len(texts)} queries", quality >= peer_quality
    record_result(
        SECTION,
        label,
        f"{quality:.3f}",
        comparison=f"{peer_quality:.3f}",
        target="no lower",
        is_target_met=is_target_met,
    )
    record_result(
        SECTION, "server resident memory", f"{resident_mb:.0f} MB", target="750 MB", is_target_met=resident_mb < 750
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
