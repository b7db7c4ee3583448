"""Search over 100,000 passages (BENCH_PASSAGES): python -m tests.benchmarks.search_large DATA

The knowledge base is synthetic and cached between runs. A passage is four random SciFact sentences. Its vector is
unrelated to its text: a random blend of three of 500 real vectors, plus noise. The queries are SciFact's, with real
embeddings. Half of the documents are recorded after the `as_of` time. Exact neighbors are computed from the stored
floats.
"""

import os
import random
import sys
from statistics import fmean
from unittest import mock

import numpy as np

from extract.connectors.protocol import Upload
from extract.services import documents, job_handlers
from graph.search import analyzer, embeddings, vectors
from graph.settings import DEFAULT_EMBEDDING_MODEL
from tests.benchmarks import scifact
from tests.benchmarks.harness import (
    format_latency,
    get_p95,
    get_resident_megabytes,
    open_cached_deployment,
    parse_structured_content,
    record_result,
    time_calls,
)

PASSAGE_COUNT = int(os.environ.get("BENCH_PASSAGES", 100_000))
SECTION = f"Search, {PASSAGE_COUNT:,} synthetic passages"
PASSAGES_PER_DOCUMENT = 5


def populate_deployment(deployment, abstracts):
    rng = random.Random(1)
    sentences = [item for abstract in abstracts for item in abstract["text"].split(". ") if len(item) < 190]

    def build_upload(number):
        parts = (f"# Part {part}\n\n{'. '.join(rng.sample(sentences, 4))}." for part in range(PASSAGES_PER_DOCUMENT))
        return Upload(f"directory{number % 50}/{number}.md", "\n\n".join(parts).encode(), f"category{number % 7}")

    add_synthetic_documents(deployment, abstracts, build_upload)


def add_synthetic_documents(deployment, abstracts, build_upload):
    noise = np.random.default_rng(1)
    real_vectors = embeddings.load_embedder(DEFAULT_EMBEDDING_MODEL).embed_passages(
        [item["title"] for item in abstracts[:500]]
    )

    def blend_vectors(_, texts):
        weighted_vectors = real_vectors[noise.integers(len(real_vectors), size=(len(texts), 3))] * noise.random(
            (len(texts), 3, 1)
        )
        blended = weighted_vectors.sum(axis=1) + noise.normal(0, 0.02, (len(texts), real_vectors.shape[1]))
        return blended / np.linalg.norm(blended, axis=1, keepdims=True)

    conn, auth = deployment.ledger.conn, deployment.ledger.auth
    with mock.patch.multiple(embeddings.OnnxEmbedder, embed_passages=blend_vectors, count_tokens=lambda *_: 0):
        assert all(
            outcome.is_new
            for outcome in documents.add_documents(
                conn, auth, map(build_upload, range(PASSAGE_COUNT // PASSAGES_PER_DOCUMENT))
            )
        )
        job_handlers.run_all_jobs(conn, auth.kb)
    conn.execute("VACUUM ANALYZE")


def main(data_directory):
    query_texts = [
        query for query, _ in scifact.load_queries(data_directory) if not analyzer.parse_query(query).phrases
    ]
    with open_cached_deployment(
        f"passages_{PASSAGE_COUNT}",
        lambda new_deployment: populate_deployment(new_deployment, scifact.load_abstracts(data_directory)),
    ) as deployment:
        query = """
            SELECT v.passage_id, vector_send(v.embedding) AS packed, d.path, d.category, d.recorded_at
            FROM vectors v, document_at(v.kb, v.document_id, 'infinity') d ORDER BY v.passage_id"""
        rows = deployment.ledger.conn.execute(query, binary=True).fetchall()
        stored_vectors, midpoint_time = (
            vectors.unpack_vectors([row.packed for row in rows]),
            rows[len(rows) // 2].recorded_at,
        )
        ids, model = deployment.ledger.auth.knowledge_base.ids, embeddings.load_embedder(DEFAULT_EMBEDDING_MODEL)
        cases = {
            "no filter": ({}, lambda row: True),
            "a category (1 in 7)": ({"category": "category3"}, lambda row: row.category == "category3"),
            "a directory (1 in 50)": (
                {"include_folders": ["directory3"]},
                lambda row: row.path.startswith("directory3/"),
            ),
            "as_of": ({"as_of": midpoint_time.isoformat()}, lambda row: row.recorded_at <= midpoint_time),
        }
        with deployment.start_server() as (server, url):
            client = deployment.create_client(url)
            (first_search_ms,), _ = time_calls(
                lambda query: client.call_tool("search_chunks", {"query": query}), ["first"]
            )
            record_result(SECTION, "first search after a start", f"{first_search_ms / 1000:.1f} s")
            for number, (name, (options, matches_filter)) in enumerate(cases.items()):
                case_queries = query_texts[number :: len(cases)]
                times, replies = time_calls(
                    lambda query_text, search_options=options: client.call_raw(
                        "search_chunks", {"query": query_text, **search_options}
                    ),
                    case_queries,
                )
                assert all(len(parse_structured_content(reply)["chunks"]) == 6 for reply in replies)
                record_result(
                    SECTION, name, format_latency(times), target="p95 40 ms", is_target_met=get_p95(times) <= 40
                )
                filter_mask, recalls = np.array([matches_filter(row) for row in rows]), []
                for text in case_queries[:50]:
                    nearest = np.argsort(np.where(filter_mask, -(stored_vectors @ model.embed_query(text)), 9))[:10]
                    reply = client.call_tool(
                        "search_chunks", {"query": text, "hybrid_alpha": 1, "limit": 10, **options}
                    )
                    returned_ids = {ids.decode("passage", chunk["chunk_id"]) for chunk in reply["chunks"]}
                    recalls.append(fmean(rows[i].passage_id in returned_ids for i in nearest))
                recall = fmean(recalls)
                record_result(
                    SECTION, f"{name}: vector recall@10", f"{recall:.3f}", target="0.95", is_target_met=recall >= 0.95
                )
            record_result(SECTION, "server resident memory", f"{get_resident_megabytes(server.pid):.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
