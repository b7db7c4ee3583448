"""Times paths of up to three hops: the query function against three graph engines, then over MCP."""

import csv
import json
import tempfile
from pathlib import Path

from graph.query import facts
from graph.query.paths import find_path_fact_ids
from tests.benchmarks import graphs, peers
from tests.benchmarks.harness import (
    LARGE_FACT_COUNT,
    format_latency,
    get_p95,
    open_generated_deployment,
    parse_structured_content,
    record_result,
    time_calls,
)
from tests.benchmarks.oracle import Oracle

SECTION = f"Paths, {LARGE_FACT_COUNT:,} edges"
QUERY_COUNT = 60


def measure_hitherto(deployment, oracle, queries):
    ledger, names = deployment.ledger, oracle.graph.names
    ids = {node: ledger.get_entity(names[node]).id for query in queries for node in query[:2]}
    snapshots = {year: ledger.open_snapshot(at=str(year)) for _, _, year in queries}
    times, results = time_calls(
        lambda path_query: find_path_fact_ids(snapshots[path_query[2]], ids[path_query[0]], ids[path_query[1]]), queries
    )
    ranks = {name: rank for rank, name in enumerate(names)}

    def find_edge(fact):
        key = fact.subject_name, fact.predicate.key, fact.object_name
        candidate_edges = oracle.adjacency[ranks[key[0]]][ranks[key[2]]]
        return next(edge for edge in candidate_edges if (names[edge.subject], edge.predicate) == key[:2])

    for query, (chains, is_complete) in zip(queries, results, strict=True):
        edge_paths = [[find_edge(fact) for fact in facts.get_facts(ledger.open_snapshot(), chain)] for chain in chains]
        assert is_complete and oracle.is_correct(query, edge_paths), query
    return times


def measure_engine(engine, oracle, queries):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "nodes.csv").write_text("\n".join(map(str, range(len(oracle.graph.names)))) + "\n")
        with (directory / "edges.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                (edge.subject, edge.object, id, edge.first_year, edge.last_year or 9999, int(edge.withdrawn))
                for id, edge in enumerate(oracle.graph.edges)
            )
        (directory / "queries.json").write_text(json.dumps(queries))
        peers.run_engine("paths.py", engine, directory)
        results_by_kind = json.loads((directory / "results.json").read_text())
    for kind, kind_queries in queries.items():
        times, results = zip(*results_by_kind[kind], strict=True)
        wrong_count = sum(
            not oracle.is_correct(query, [[oracle.graph.edges[id] for id in path] for path in paths])
            for query, paths in zip(kind_queries, results, strict=True)
            if paths is not None
        )
        error_suffix = f", {wrong_count} wrong" if wrong_count else ""
        if None in results:
            error_suffix += f", {results.count(None)} cut off at 2 s"
        yield kind, (get_p95(times), f"{engine} {format_latency(times)}{error_suffix}")


def measure_over_mcp(deployment, oracle, samplers_by_kind):
    with deployment.start_server() as (_, url):
        client, names = deployment.create_client(url), oracle.graph.names
        client.wait_for_models()
        for kind, pair in samplers_by_kind.items():
            kind_queries = oracle.sample_path_queries(*pair, 220)
            calls = [{"from": names[a], "to": names[b], "at": str(year)} for a, b, year in kind_queries]
            times, replies = time_calls(lambda arguments: client.call_raw("paths_between", arguments), calls)
            for query, reply in zip(kind_queries, replies, strict=True):
                lengths = [len(path["facts"]) for path in parse_structured_content(reply)["paths"]]
                assert lengths == [len(path) for path, _ in zip(oracle.iter_paths(*query), range(10), strict=False)]
            times = times[20:]
            record_result(
                SECTION,
                f"`paths_between`, {kind}",
                format_latency(times),
                target="p95 15 ms",
                is_target_met=get_p95(times) <= 15,
            )


def main():
    oracle = Oracle(graphs.generate_graph(LARGE_FACT_COUNT))
    samplers_by_kind = {
        "random pairs": (oracle.sample_leaf, oracle.sample_leaf),
        "hub to random": (oracle.sample_hub, oracle.sample_leaf),
        "hub pairs": (oracle.sample_hub, oracle.sample_hub),
    }
    with open_generated_deployment() as deployment:
        measure_over_mcp(deployment, oracle, samplers_by_kind)
    queries = {"warm-up": oracle.sample_path_queries(oracle.sample_leaf, oracle.sample_leaf, 10)}
    queries |= {kind: oracle.sample_path_queries(*pair, QUERY_COUNT) for kind, pair in samplers_by_kind.items()}
    engines = [dict(measure_engine(engine, oracle, queries)) for engine in ("ladybug", "FalkorDB", "Oxigraph")]

    with open_generated_deployment() as deployment:
        times_by_kind = {
            kind: measure_hitherto(deployment, oracle, kind_queries) for kind, kind_queries in queries.items()
        }
        for kind, target_ratio in (("random pairs", 10), ("hub to random", None), ("hub pairs", 1)):
            ratio = min(engine[kind][0] for engine in engines) / get_p95(times_by_kind[kind])
            record_result(
                SECTION, f"Query function, {kind}", format_latency(times_by_kind[kind]),
                comparison="; ".join(engine[kind][1] for engine in engines) + f". p95 is {ratio:.1f}x the best",
                target=f"{target_ratio}x" if target_ratio else "", is_target_met=target_ratio and ratio >= target_ratio,
                ratios={f"Paths, {kind}, p95: the best graph engine": ratio},
            )  # fmt: skip


if __name__ == "__main__":
    main()
