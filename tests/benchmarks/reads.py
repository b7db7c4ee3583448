"""Times the read tools over MCP on the large knowledge base, against the baseline.

Each result is checked by the oracle.
"""

from tests.benchmarks import baseline, graphs
from tests.benchmarks.harness import (
    LARGE_FACT_COUNT,
    format_latency,
    get_p50,
    get_p95,
    open_generated_deployment,
    parse_structured_content,
    record_result,
    time_calls,
)
from tests.benchmarks.oracle import Oracle

SECTION = f"Read tools over MCP, {LARGE_FACT_COUNT:,} facts"
CALL_COUNT = 300
WARM_UP_COUNT = 30
BATCH_SIZE = 30
MIN_FACTS_PER_BUDGET = 60


def is_full_page(result, expected_count):
    """Return whether `result` has `expected_count` facts, or was cut by the default token budget."""
    fact_count = len(result["facts"])
    return fact_count == expected_count or (result["truncated"] and MIN_FACTS_PER_BUDGET <= fact_count < expected_count)


def build_cases(oracle, as_of):
    """Return, for each table row, a function that generates a tool name, arguments and a result check."""
    names = oracle.graph.names

    def build_entity_facts_call(sample_node, with_at=False, **extra_arguments):
        node, year = sample_node(), oracle.sample_year() if with_at else None
        expected = {(names[item.subject], item.predicate, names[item.object]) for item in oracle.get_edges(node, year)}

        def to_triple(fact):
            ends = names[node], fact["other_name"]
            subject, object = ends if fact["direction"] == "out" else reversed(ends)
            return subject, fact["predicate_key"], object

        def check_result(result):
            actual = set(map(to_triple, result["facts"]))
            return (
                result["matched_facts"] == len(expected)
                and actual <= expected
                and is_full_page(result, min(80, len(expected)))
            )

        return "entity_facts", {"entity_id": names[node], "at": year and str(year), **extra_arguments}, check_result

    def build_neighbors_call(sample_node):
        node = sample_node()
        expected_names = {names[neighbor] for neighbor, edges in oracle.adjacency[node].items() if edges}

        def check_result(result):
            actual = {entity["name"] for group in result["groups"] for entity in group["neighbors"]}
            return actual <= expected_names and (actual == expected_names or result["next_cursor"])

        return "neighbors", {"entity": names[node]}, check_result

    def build_timeline_call(sample_node):
        node = sample_node()
        years = sorted(edge.first_year for edge in oracle.get_edges(node))[:60]
        return (
            "timeline",
            {"entity": names[node]},
            lambda reply: [int(fact_row["valid_from"][:4]) for fact_row in reply["facts"]] == years,
        )

    def build_find_entities_call(typo=False):
        name = names[oracle.sample_leaf()]
        query = name[:3] + name[4:] if typo else name.lower()
        return (
            "find_entities",
            {"name": query},
            lambda reply: reply["entities"] if typo else reply["entities"][0]["name"] == name,
        )

    def build_changes_call(sample_node=None):
        if sample_node is None:
            return "changes", {"since": f"{oracle.sample_year()}"}, lambda result: len(result["changes"]) == 40
        name = names[sample_node()]

        def check_result(result):
            return result["changes"] and all(
                name in (item["subject_name"], item["object_name"]) for item in result["changes"]
            )

        return "changes", {"since": "2000", "entity_id": name}, check_result

    leaf, hub = oracle.sample_leaf, oracle.sample_hub
    return {
        "`entity_facts`": lambda: build_entity_facts_call(leaf),
        "`entity_facts`, `at` and `as_of`": lambda: build_entity_facts_call(leaf, True, as_of=as_of),
        "`neighbors`": lambda: build_neighbors_call(leaf),
        "`timeline`": lambda: build_timeline_call(leaf),
        "`find_entities`": build_find_entities_call,
        "`changes`, 40 events": build_changes_call,
        "`changes` of one entity": lambda: build_changes_call(leaf),
    }, {
        "`entity_facts`, `token_budget` 2,000": lambda: (
            "entity_facts", {"entity_id": names[leaf()], "token_budget": 2000}, lambda result: result["facts"],
        ),
        "`find_entities`, with a typo": lambda: build_find_entities_call(typo=True),
        "`entity_facts`, top 100 hubs": lambda: build_entity_facts_call(hub),
    }, {
        "`entity_facts`": lambda: build_entity_facts_call(lambda: 0),
        "`entity_facts`, `at` and `as_of`": lambda: build_entity_facts_call(lambda: 0, True, as_of=as_of),
        "`neighbors`": lambda: build_neighbors_call(lambda: 0),
        "`timeline`": lambda: build_timeline_call(lambda: 0),
        "`changes`": lambda: build_changes_call(lambda: 0),
    }  # fmt: skip


def generate_calls(case, count=CALL_COUNT):
    return [case() for _ in range(count + WARM_UP_COUNT)]


def measure_case(client, case, count=CALL_COUNT):
    return measure_interleaved([(client, generate_calls(case, count))])[0]


def measure_interleaved(workloads):
    """Time each (client, calls) workload in alternating batches, so that drift in machine speed affects all equally."""
    times = [[] for _ in workloads]
    for offset in range(0, len(workloads[0][1]), BATCH_SIZE):
        for (client, calls), workload_times in zip(workloads, times, strict=True):
            batch = calls[offset : offset + BATCH_SIZE]
            milliseconds, replies = time_calls(lambda call, client=client: client.call_raw(*call[:2]), batch)
            for (tool, arguments, check), reply in zip(batch, replies, strict=True):
                assert check(parse_structured_content(reply)), (tool, arguments)
            workload_times += milliseconds
    return [workload_times[WARM_UP_COUNT:] for workload_times in times]


def measure_deep_pages(client, tool, arguments, page_count=50):
    cursor = None

    def fetch_next_page(_):
        nonlocal cursor
        cursor = client.call_tool(tool, {**arguments, "cursor": cursor})["next_cursor"]

    return time_calls(fetch_next_page, range(page_count))[0][page_count // 2 :]


def main():
    oracle = Oracle(graphs.generate_graph(LARGE_FACT_COUNT))
    with (
        open_generated_deployment() as deployment,
        deployment.start_server() as (_, url),
        baseline.open_baseline_clients() as [baseline_client],
    ):
        client = deployment.create_client(url)
        client.wait_for_models()
        baseline_calls = generate_calls(lambda: ("nothing", {}, lambda result: result == {}))
        typical_cases, other_cases, top_hub_cases = build_cases(
            oracle, deployment.ledger.last_transaction_time.isoformat()
        )
        for label, case in typical_cases.items():
            times, baseline_times = measure_interleaved(
                [(client, generate_calls(case)), (baseline_client, baseline_calls)]
            )
            ratio = get_p50(times) / get_p50(baseline_times)
            record_result(
                SECTION, label, format_latency(times),
                comparison=f"{ratio:.1f}x the baseline's {get_p50(baseline_times):.2f} ms", target="4x; p95 10 ms",
                is_target_met=ratio <= 4 and get_p95(times) <= 10,
            )  # fmt: skip
        for label, case in other_cases.items():
            record_result(SECTION, label, format_latency(measure_case(client, case, 100)))
        hub_label = f"the largest hub ({len(oracle.get_edges(0)):,} facts)"
        for label, case in top_hub_cases.items():
            times = measure_case(client, case, 20)
            record_result(
                SECTION,
                f"{label}, {hub_label}",
                format_latency(times),
                target="30 ms",
                is_target_met=get_p95(times) <= 30,
            )
        for tool, arguments in (("entity_facts", {"entity_id": oracle.graph.names[0]}), ("changes", {"since": "2000"})):
            record_result(
                SECTION, f"`{tool}`, pages 26 to 50", format_latency(measure_deep_pages(client, tool, arguments))
            )


if __name__ == "__main__":
    main()
