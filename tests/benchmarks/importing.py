"""Measures `hitherto import` of a large file into an empty knowledge base: throughput, memory and concurrent reads."""

import json
import random
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.benchmarks import graphs, harness
from tests.support import servers

SECTION = "Import"


def write_import_file(path, size):
    """Write the generated graph, with every fifth row moved to a single-valued timeline of about four facts."""
    graph, rng = graphs.generate_graph(size), random.Random(0)
    edges = (
        edge if number % 5 else edge._replace(subject=rng.randrange(size // 20), predicate="reports_to", last_year=None)
        for number, edge in enumerate(graph.edges)
    )
    graphs.write_csv(path, graph.names, edges)


def run_import(deployment, file, on_poll):
    """Return the import report, the elapsed seconds, and the command's peak memory in megabytes."""
    command = [servers.HITHERTO_EXECUTABLE, "import", harness.KB_NAME, file, "--json"]
    start_time, peak_mb = time.perf_counter(), 0
    environment = servers.build_environment(database_url=deployment.dsn)
    with tempfile.TemporaryFile() as output, subprocess.Popen(command, env=environment, stdout=output) as process:
        while process.poll() is None:
            with suppress(KeyError):  # it has just exited
                peak_mb = harness.get_resident_megabytes(process.pid, "VmHWM")
            on_poll()
            time.sleep(0.1)
        assert process.returncode == 0
        output.seek(0)
        return json.load(output), time.perf_counter() - start_time, peak_mb


def main(size):
    with tempfile.TemporaryDirectory() as directory, harness.open_empty_deployment() as deployment:
        file = Path(directory, "facts.csv")
        write_import_file(file, size)
        deployment.ledger.assert_fact("Ilse Brandt", "works_at", "Corvane", "2020")
        with deployment.start_server() as (_, url):
            client, read_times = deployment.create_client(url), []
            client.wait_for_models()

            def time_read():
                (elapsed_ms,), (reply,) = harness.time_calls(
                    lambda name: client.call_tool("entity_facts", {"entity_id": name}), ["Corvane"]
                )
                assert len(reply["facts"]) == 1
                read_times.append(elapsed_ms)

            report, seconds, peak_mb = run_import(deployment, file, time_read)
    rate = report["added"] / seconds
    label = f"{size:,} rows, a fifth of them on single-valued timelines"
    harness.record_result(SECTION, label, f"{rate:,.0f} facts/s", target="25,000 facts/s", is_target_met=rate >= 25_000)
    harness.record_result(SECTION, "Peak memory of the command", f"{peak_mb:,.0f} MB")
    harness.record_result(
        SECTION,
        "`entity_facts` on that knowledge base during the import, p50 / p95",
        harness.format_latency(read_times),
    )


if __name__ == "__main__":
    main(harness.LARGE_FACT_COUNT)
