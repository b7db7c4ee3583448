"""Comparison with the reference MCP memory server and Graphiti, at 100,000 relations."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks import graphs, peers, reads
from tests.benchmarks.harness import (
    KB_NAME,
    format_latency,
    get_p50,
    open_empty_deployment,
    open_generated_deployment,
    record_result,
    time_calls,
)
from tests.benchmarks.oracle import Oracle

RELATION_COUNT = 100_000
SECTION = f"Other agent memory systems, {RELATION_COUNT:,} relations"


@contextmanager
def start_memory_server(graph, directory):
    """Start the memory server, and yield a function that calls its tools over stdio."""
    names = graph.names
    lines = [{"type": "entity", "name": name, "entityType": "thing", "observations": []} for name in names] + [
        {"type": "relation", "from": names[edge.subject], "to": names[edge.object], "relationType": edge.predicate}
        for edge in graph.edges
    ]
    (directory / "memory.jsonl").write_text("\n".join(map(json.dumps, lines)))
    with peers.start_stdio_server(
        [peers.install_memory_server()], {"MEMORY_FILE_PATH": str(directory / "memory.jsonl")}
    ) as call:
        yield call


def record_comparison(label, hitherto_times, peer, peer_times, target_ratio):
    ratio = get_p50(peer_times) / get_p50(hitherto_times)
    comparison = f"{peer} {format_latency(peer_times)}: {ratio:.1f}x"
    record_result(
        SECTION,
        label,
        format_latency(hitherto_times),
        comparison=comparison,
        target=f"{target_ratio}x",
        is_target_met=ratio >= target_ratio,
        ratios={f"{label.partition(' (')[0].strip('`')}: {peer.partition(',')[0].replace('`', '')}": ratio},
    )


def main():
    graph = graphs.generate_graph(RELATION_COUNT)
    oracle, names = Oracle(graph), graph.names
    starts = oracle.rng.sample(sorted({edge.subject for edge in graph.edges if not edge.withdrawn}), 30)
    hubs = [oracle.sample_hub() for _ in starts] + [0] * 10
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "graph.json").write_text(json.dumps({**graph._asdict(), "hubs": hubs, "starts": starts}))
        peers.run_engine("graphiti.py", directory)
        graphiti = json.loads((directory / "results.json").read_text())
        with start_memory_server(graph, directory) as call:
            open_times, open_results = time_calls(lambda node: call("open_nodes", {"names": [names[node]]}), starts)
            search_times, search_results = time_calls(lambda node: call("search_nodes", {"query": names[node]}), starts)
            assert all(result["structuredContent"]["entities"] for result in open_results + search_results)
        graphs.write_csv(directory / "edges.csv", names, graph.edges)
        with open_empty_deployment() as deployment:
            [import_ms], _ = time_calls(
                lambda file: deployment.run_cli("import", KB_NAME, file), [directory / "edges.csv"]
            )

    ratio = graphiti["load"] * 1000 / import_ms
    record_result(
        SECTION, "`hitherto import`", f"{RELATION_COUNT / import_ms * 1000:,.0f} facts/s",
        comparison=f"Graphiti {RELATION_COUNT / graphiti['load']:,.0f}/s: {ratio:.1f}x", target="10x",
        is_target_met=ratio >= 10, ratios={"import: Graphiti": ratio},
    )  # fmt: skip
    with open_generated_deployment(RELATION_COUNT) as deployment, deployment.start_server() as (_, url):
        client = deployment.create_client(url)
        client.wait_for_models()
        typical_cases, _, _ = reads.build_cases(oracle, None)
        for tool in ("`entity_facts`", "`neighbors`", "`timeline`"):
            record_comparison(
                tool, reads.measure_case(client, typical_cases[tool]), "Memory server `open_nodes`", open_times, 30
            )
        hitherto_times = reads.measure_case(client, typical_cases["`find_entities`"])
        record_comparison("`find_entities`", hitherto_times, "Memory server `search_nodes`", search_times, 30)
        hitherto_times, _ = time_calls(
            lambda node: client.call_raw("entity_facts", {"entity_id": names[node]}), hubs * 2
        )
        for hub_label, index_range in (("Top 100 hubs", slice(30)), ("The largest hub", slice(30, None))):
            label = f"{hub_label} (the first 80 facts, and a count)"
            record_comparison(
                label,
                hitherto_times[len(hubs) :][index_range],
                "Graphiti, all its edges",
                graphiti["hubs"][index_range],
                10,
            )
        pairs = [
            {"from": names[a], "to": names[b]}
            for a, b, _ in oracle.sample_path_queries(oracle.sample_leaf, oracle.sample_leaf, 130)
        ]
        hitherto_times, _ = time_calls(lambda arguments: client.call_tool("paths_between", arguments), pairs)
        record_comparison(
            "`paths_between`", hitherto_times[30:], "Graphiti's depth-3 walk, cut off at 2 s", graphiti["walks"], 10
        )


if __name__ == "__main__":
    main()
