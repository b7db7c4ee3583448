"""Retrieval quality on SciFact, through `search_chunks`: python -m tests.benchmarks.scifact DATA [--rerank]

The first run embeds 5,183 abstracts, which takes some minutes. `--rerank` needs the `models` extra, and is slow
enough that it takes only every eighth query.
Ranking's parameters were chosen on the queries at even positions, so those at odd positions are held out.
"""

import gzip
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from graph.search.evaluation import compute_ndcg
from tests.benchmarks.harness import KB_NAME, open_cached_deployment, record_result


def load_abstracts(data_directory):
    with gzip.open(Path(data_directory, "scifact/corpus.jsonl.gz"), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def load_queries(data_directory):
    """Return each query's text and the ids of its relevant abstracts."""
    relevant = defaultdict(set)
    for line in Path(data_directory, "scifact/qrels-train.tsv").read_text().splitlines():
        query, abstract, score = line.split("\t")
        if score.isdigit() and int(score):
            relevant[query].add(abstract)
    rows = map(json.loads, Path(data_directory, "scifact/queries-train.jsonl").read_text("utf-8").splitlines())
    return [(row["text"], relevant[row["_id"]]) for row in rows]


def write_abstracts(directory, selected_abstracts):
    directory.mkdir(exist_ok=True)
    for abstract in selected_abstracts:
        (directory / f"{abstract['_id']}.md").write_text(f"# {abstract['title']}\n\n{abstract['text']}\n", "utf-8")
    return directory


def score_ranking(filenames, relevant):
    """Return nDCG@10 for the documents in `filenames`, which has one entry per ranked passage."""
    ranked = dict.fromkeys(name.removesuffix(".md") for name in filenames)
    return compute_ndcg([rank for rank, id in enumerate(ranked, 1) if id in relevant], len(relevant), 10)


def score_queries(client, test_queries, **options):
    replies = (client.call_tool("search_chunks", {"query": query, "limit": 10, **options}) for query, _ in test_queries)
    names = ([chunk["filename"] for chunk in reply["chunks"]] for reply in replies)
    return [score_ranking(filenames, relevant) for filenames, (_, relevant) in zip(names, test_queries, strict=True)]


def main(data_directory, *flags):
    def load_documents(deployment):
        with tempfile.TemporaryDirectory() as directory:
            deployment.run_cli(
                "add", KB_NAME, write_abstracts(Path(directory, "scifact"), load_abstracts(data_directory))
            )

    test_queries, section = load_queries(data_directory), "SciFact nDCG@10"
    with open_cached_deployment("scifact", load_documents) as deployment, deployment.start_server() as (_, url):
        client = deployment.create_client(url)
        if "--rerank" in flags:
            plain_score, reranked_score = (
                fmean(score_queries(client, test_queries[1::8], rerank=rerank)) for rerank in (False, True)
            )
            record_result(
                section,
                f"reranked, {len(test_queries[1::8])} queries",
                f"{reranked_score:.3f}",
                comparison=f"without: {plain_score:.3f}",
            )
            return
        for name, alpha in {"default": None, "keywords only": 0, "meaning only": 1}.items():
            scores = score_queries(client, test_queries, hybrid_alpha=alpha)
            target_options = {"target": "0.71", "is_target_met": fmean(scores) >= 0.71} if alpha is None else {}
            record_result(
                section,
                name,
                f"{fmean(scores):.3f}",
                comparison=f"held out: {fmean(scores[1::2]):.3f}",
                **target_options,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
