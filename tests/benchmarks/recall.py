"""`recall` over 100,000 passages and 1,000,000 facts: python -m tests.benchmarks.recall DATA

BENCH_PASSAGES and BENCH_FACTS set the sizes. The facts are those of the read benchmarks. Each document is dated, and
each of its passages has a sentence about an edge of the graph and two SciFact sentences. Vectors are synthetic, as in
`search_large`; questions have real embeddings.
"""

import os
import random
import sys
from datetime import date, timedelta

from extract.connectors.protocol import Upload
from tests.benchmarks import graphs, scifact, search_large
from tests.benchmarks.harness import (
    LARGE_FACT_COUNT,
    format_latency,
    get_p95,
    load_generated_graph,
    open_cached_deployment,
    parse_structured_content,
    record_result,
    time_calls,
)

SECTION = f"Recall, {search_large.PASSAGE_COUNT:,} synthetic passages and {LARGE_FACT_COUNT:,} facts"
QUESTION_COUNT = int(os.environ.get("BENCH_QUESTIONS", 100))


def populate_deployment(deployment, graph, abstracts):
    rng = random.Random(1)
    sentences = [item for abstract in abstracts for item in abstract["text"].split(". ") if len(item) < 190]

    def build_passage(part):
        edge = rng.choice(graph.edges)
        statement = f"{graph.names[edge.subject]} {edge.predicate.replace('_', ' ')} {graph.names[edge.object]}"
        return f"# Part {part}\n\n{'. '.join([statement, *rng.sample(sentences, 2)])}."

    def build_upload(number):
        document_date = date(2020, 1, 1) + timedelta(days=rng.randrange(1_800))
        parts = map(build_passage, range(search_large.PASSAGES_PER_DOCUMENT))
        return Upload(f"{number}.md", "\n\n".join([f"---\ndate: {document_date}\n---", *parts]).encode())

    load_generated_graph(deployment, LARGE_FACT_COUNT)
    search_large.add_synthetic_documents(deployment, abstracts, build_upload)


def build_questions(graph, claims):
    """Return the questions of each kind."""
    rng = random.Random(2)

    def fill_template(template, names):
        return [template.format(name) for name in rng.choices(names, k=QUESTION_COUNT)]

    names = [graph.names[edge.subject] for edge in graph.edges if edge.subject >= graphs.HUB_COUNT]
    return {
        "an entity": fill_template("What does {} depend on?", names),
        "a hub": fill_template("Who uses {}?", graph.names[: graphs.HUB_COUNT]),
        "a period": fill_template("Who owned {} in March 2022?", names),
        "two hops": fill_template("What does the owner of {} use?", names),
        "text only": claims[:QUESTION_COUNT],
        "briefing": [""] * QUESTION_COUNT,
    }


def main(data_directory):
    graph = graphs.generate_graph(LARGE_FACT_COUNT)
    questions = build_questions(graph, [query for query, _ in scifact.load_queries(data_directory)])
    with open_cached_deployment(
        f"recall_{search_large.PASSAGE_COUNT}_{LARGE_FACT_COUNT}",
        lambda deployment: populate_deployment(deployment, graph, scifact.load_abstracts(data_directory)),
    ) as deployment:
        for label, is_reranked, target_ms in (("reranked", True, 150), ("not reranked", False, 50)):
            with deployment.start_server(recall_rerank=is_reranked) as (_, url):
                client = deployment.create_client(url)
                client.wait_for_models()
                client.call_tool("recall", {"query": questions["an entity"][0]})
                for kind, texts in questions.items():
                    times, replies = time_calls(
                        lambda text, client=client: client.call_raw("recall", {"query": text}), texts
                    )
                    assert any(parse_structured_content(reply)["passages"] for reply in replies)
                    record_result(
                        SECTION, f"{kind}, {label}", format_latency(times), target=f"p95 {target_ms} ms",
                        is_target_met=get_p95(times) <= target_ms,
                    )  # fmt: skip


if __name__ == "__main__":
    main(*sys.argv[1:])
