"""Tests of the `models` extra. `make test-models` runs them in an environment where it is installed."""

import numpy as np
import pytest

from extract.services import job_handlers
from graph.search import embeddings, indexing, reindex
from graph.settings import DEFAULT_EMBEDDING_MODEL

FULL_PRECISION_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = {
    "leave.md": "Staff get thirty days of paid holiday each year.",
    "backup.md": "The database is dumped every night at two, and the dump is kept for a month.",
    "deploy.md": "We ship on Tuesdays, after the database has been migrated.",
}


@pytest.fixture
def populated_client(document_client):
    for path, text in TEXTS.items():
        document_client.add_text(path, text)
    return document_client


def test_onnx_embeddings_approximate_sentence_transformers():
    quantized, full_precision = (
        embeddings.load_embedder(DEFAULT_EMBEDDING_MODEL),
        embeddings.load_embedder(FULL_PRECISION_MODEL),
    )
    texts = [*TEXTS.values(), " ".join(TEXTS.values()) * 20]
    assert np.sum(quantized.embed_passages(texts) * full_precision.embed_passages(texts), axis=1).min() > 0.98
    assert quantized.embed_query("vacation allowance") @ full_precision.embed_query("vacation allowance") > 0.98
    assert (quantized.max_tokens, [*map(quantized.count_tokens, texts)]) == (
        full_precision.max_tokens,
        [*map(full_precision.count_tokens, texts)],
    )


def test_reindex_switches_model_during_searches_and_writes(populated_client, conn, auth):
    hit_before = populated_client.search("vacation allowance", alpha=1).hits[0]
    job = reindex.start_reindex(conn, auth, model=FULL_PRECISION_MODEL)
    populated_client.add_text("owls.md", "Owls hunt after dark.")
    assert populated_client.search("vacation allowance", alpha=1).hits[0] == hit_before
    assert job_handlers.run_job_to_completion(conn, auth.kb, job.id).status == "done"
    hit_after = populated_client.search("vacation allowance", alpha=1).hits[0]
    assert indexing.get_index_status(conn, auth) == indexing.IndexStatus(FULL_PRECISION_MODEL, 4, 0)
    assert (hit_after.passage, hit_after.score != hit_before.score) == (hit_before.passage, True)
    assert populated_client.search_paths("nocturnal predator")[0] == "owls.md"


def test_rerank_puts_relevant_passage_above_passage_that_repeats_question(populated_client):
    populated_client.add_text("faq.md", "People often ask how long backups are kept. How long? Ask us about backups.")
    populated_client.add_text("policy.md", "Backups are kept for ninety days and are then deleted.")
    question = "How long are backups kept?"
    assert populated_client.search_paths(question)[0] == "faq.md"
    assert populated_client.search_paths(question, rerank=True)[0] == "policy.md"
