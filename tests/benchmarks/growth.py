"""Measures read latency as a knowledge base and an entity's history grow. BENCH_LARGEST sets the largest size."""

import os
import uuid
from contextlib import ExitStack

from graph.documents import versions
from tests.benchmarks import graphs, reads
from tests.benchmarks.harness import LARGE_FACT_COUNT, format_latency, get_p50, open_generated_deployment, record_result
from tests.benchmarks.oracle import Oracle

SIZES = sorted({10_000, 100_000, LARGE_FACT_COUNT, int(os.environ.get("BENCH_LARGEST", LARGE_FACT_COUNT))})
SECTION = f"Growth: p50 in ms at {' · '.join(f'{size:,}' for size in SIZES)} facts"


def sample_calls(size):
    oracle = Oracle(graphs.generate_graph(size))
    with open_generated_deployment(size) as deployment:
        typical_cases = reads.build_cases(oracle, deployment.ledger.last_transaction_time.isoformat())[0]
    return {label: reads.generate_calls(case) for label, case in typical_cases.items()}


def benchmark_size_growth():
    """Run each query twice. The second run has its pages cached; the largest knowledge base may not fit in memory."""
    calls_by_size = [sample_calls(size) for size in SIZES]
    with ExitStack() as stack:
        clients = []
        for size in SIZES:
            deployment = stack.enter_context(open_generated_deployment(size))
            clients.append(deployment.create_client(stack.enter_context(deployment.start_server())[1]))
            clients[-1].wait_for_models()
        for label in calls_by_size[0]:
            workloads = [(client, calls[label]) for client, calls in zip(clients, calls_by_size, strict=True)]
            cold_medians, warm_medians = (
                [get_p50(times) for times in reads.measure_interleaved(workloads)] for _ in range(2)
            )
            ratio, warm_ratio = (
                medians[-1] / medians[SIZES.index(100_000)] for medians in (cold_medians, warm_medians)
            )
            record_result(
                SECTION, label, " · ".join(f"{median:.2f}" for median in cold_medians),
                comparison=f"{ratio:.2f}x the time at 100,000; with a warm cache, {warm_ratio:.2f}x", target="1.5x",
                is_target_met=ratio <= 1.5,
            )  # fmt: skip


def benchmark_history_growth():
    with open_generated_deployment(100_000) as deployment, deployment.start_server() as (_, url):
        client, ledger = deployment.create_client(url), deployment.ledger
        client.wait_for_models()
        fresh_name, revised_name = uuid.uuid4().hex, uuid.uuid4().hex
        for name in (fresh_name, revised_name):
            ledger.import_rows(*((name, "uses", f"{name} {tool}", "2000") for tool in range(10)))
        ending_document_id = ledger.import_rows(
            *((revised_name, "uses", f"{revised_name} {tool}", None, "2010") for tool in range(10))
        )
        for change in (versions.delete_document, versions.restore_document) * 50:
            with ledger.write_transaction() as tx:
                change(tx, ending_document_id)
        calls = [
            ("entity_facts", {"entity_id": name}, lambda result: len(result["facts"]) == 10)
            for name in (fresh_name, revised_name)
        ]
        fresh_times, revised_times = reads.measure_interleaved([(client, [call] * reads.CALL_COUNT) for call in calls])
    ratio = get_p50(revised_times) / get_p50(fresh_times)
    record_result(
        SECTION, "`entity_facts`, ten facts with 100 superseded versions each", format_latency(revised_times),
        comparison=f"with no superseded versions {format_latency(fresh_times)}: {ratio:.2f}x",
        target="1.5x", is_target_met=ratio <= 1.5,
    )  # fmt: skip


if __name__ == "__main__":
    benchmark_size_growth()
    benchmark_history_growth()
