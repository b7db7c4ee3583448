"""Whole-server measurements: startup, memory, `remember` and concurrent clients."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks import baseline, graphs, reads
from tests.benchmarks.harness import (
    LARGE_FACT_COUNT,
    format_latency,
    get_p50,
    get_p95,
    get_resident_megabytes,
    open_generated_deployment,
    parse_structured_content,
    record_result,
    time_calls,
)
from tests.benchmarks.oracle import Oracle
from tests.support import servers

SECTION = "Server"
CLIENT_COUNT = 32
SENTENCE_TEMPLATES = (
    "{} joined {} as a data engineer in May {}.",
    "{} became CFO of {} in March {}.",
    "{} left {} in {}.",
)


def benchmark_startup(deployment):
    def time_startup(_):
        start_time = time.perf_counter()
        with deployment.start_server():
            return time.perf_counter() - start_time

    seconds = get_p50(time_calls(time_startup, range(5))[1])
    record_result(SECTION, "Warm start to `/healthz`", f"{seconds:.2f} s", target="2 s", is_target_met=seconds <= 2)
    times, _ = time_calls(
        lambda _: subprocess.run([servers.HITHERTO_EXECUTABLE, "--help"], capture_output=True), range(9)
    )
    record_result(
        SECTION,
        "`hitherto --help`",
        f"{get_p50(times) / 1000:.2f} s",
        target="0.3 s",
        is_target_met=get_p50(times) <= 300,
    )


def benchmark_remember(deployment, oracle):
    names, rng = graphs.generate_graph(5_000, seed=oracle.rng.random()).names, oracle.rng
    texts = [
        rng.choice(SENTENCE_TEMPLATES).format(rng.choice(names), f"{rng.choice(names)} Labs", oracle.sample_year())
        for _ in range(230)
    ]
    with deployment.start_server() as (process, url):
        client = deployment.create_client(url)
        client.wait_for_models()
        times, replies = time_calls(lambda text: client.call_raw("remember", {"text": text}), texts)
        assert sum(bool(parse_structured_content(reply)["proposals"]) for reply in replies) > len(texts) * 0.9
        record_result(
            SECTION,
            "`remember`, one sentence",
            format_latency(times[30:]),
            target="p50 25 ms",
            is_target_met=get_p50(times[30:]) <= 25,
        )
        client.call_tool("search_chunks", {"query": "who joined", "token_budget": 1000})
        megabytes = get_resident_megabytes(process.pid)
        record_result(
            SECTION,
            "Memory, with all models loaded",
            f"{megabytes:.0f} MB",
            target="750 MB",
            is_target_met=megabytes <= 750,
        )


def generate_mixed_calls(oracle, count):
    cases = list(reads.build_cases(oracle, None)[0].values())
    return [oracle.rng.choice(cases)() for _ in range(count)]


def run_concurrently(clients, calls_per_client):
    """Run each client's calls concurrently, and return the calls per second and the replies."""
    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        start_time = time.perf_counter()
        replies = list(
            executor.map(
                lambda client, calls: [client.call_raw(*call[:2]) for call in calls], clients, calls_per_client
            )
        )
        return sum(map(len, calls_per_client)) / (time.perf_counter() - start_time), replies


def benchmark_concurrency(deployment, oracle, workers):
    warm_up, calls_per_client = (
        [generate_mixed_calls(oracle, count) for _ in range(CLIENT_COUNT)] for count in (20, 200)
    )
    with deployment.start_server("--workers", str(workers)) as (_, url):
        clients = [deployment.create_client(url) for _ in calls_per_client]
        for client in clients:
            client.wait_for_models()
        run_concurrently(clients, warm_up)
        rate, replies = run_concurrently(clients, calls_per_client)
    for calls, client_replies in zip(calls_per_client, replies, strict=True):
        assert all(
            check(parse_structured_content(reply)) for (*_, check), reply in zip(calls, client_replies, strict=True)
        )
    with baseline.open_baseline_clients(CLIENT_COUNT) as clients:
        baseline_rate, _ = run_concurrently(clients, [[("nothing", {})] * 200] * CLIENT_COUNT)
    record_result(
        SECTION, f"{CLIENT_COUNT} clients on the same two cores, mixed reads, `--workers {workers}`",
        f"{rate:,.0f} calls/s, no errors", comparison=f"baseline {baseline_rate:,.0f} calls/s",
        target="700 calls/s", is_target_met=rate >= 700,
    )  # fmt: skip


def benchmark_reads_during_indexing(deployment, oracle):
    """Time reads while the server's own worker embeds a long document."""
    with deployment.start_server() as (_, url):
        client = deployment.create_client(url)
        client.wait_for_models()
        idle_times, _ = time_calls(lambda call: client.call_raw(*call[:2]), generate_mixed_calls(oracle, 600))
        text = "\n\n".join(" ".join(oracle.rng.choices(oracle.graph.names, k=40)) + "." for _ in range(2_000))
        calls = generate_mixed_calls(oracle, 600)
        deployment.create_client(url, "?tools=documents").call_tool(
            "add_document", {"filepath": f"{time.time()}.md", "content": text}
        )
        time.sleep(1)
        busy_times, _ = time_calls(lambda call: client.call_raw(*call[:2]), calls)
        assert deployment.ledger.conn.execute("SELECT FROM jobs WHERE finished_at IS NULL").rowcount
        servers.wait_until(
            lambda: not deployment.ledger.conn.execute("SELECT FROM jobs WHERE finished_at IS NULL").rowcount
        )
    ratio = get_p95(busy_times) / get_p95(idle_times)
    comparison = f"idle {format_latency(idle_times)}: {ratio:.1f}x at p95"
    record_result(
        SECTION,
        "Mixed reads while a document is being embedded",
        format_latency(busy_times),
        comparison=comparison,
        target="3x",
        is_target_met=ratio <= 3,
    )


def main():
    oracle = Oracle(graphs.generate_graph(LARGE_FACT_COUNT))
    with open_generated_deployment() as deployment:
        benchmark_startup(deployment)
        benchmark_remember(deployment, oracle)
        for workers in (1, 2):
            benchmark_concurrency(deployment, oracle, workers)
        benchmark_reads_during_indexing(deployment, oracle)


if __name__ == "__main__":
    main()
