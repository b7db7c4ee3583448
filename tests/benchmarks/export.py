"""Times the HTTP export of the large knowledge base, against building and serializing a sample of it with rdflib."""

import http.client
import threading
import time
from contextlib import closing, contextmanager

import pyoxigraph as ox
import rdflib

from tests.benchmarks import harness

SAMPLE_TRIPLE_COUNT = 50_000
SECTION = "Export"
RDFLIB_FORMATS = {"ntriples": "nt", "turtle": "turtle", "jsonld": "json-ld"}


@contextmanager
def open_download(deployment, url, query):
    with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as client:
        path = f"/api/v1/kbs/{deployment.kb_id}/export?{query}"
        client.request("GET", path, headers={"Authorization": f"Bearer {deployment.token}"})
        reply = client.getresponse()
        assert reply.status == 200, reply.read()
        yield reply


def time_full_export(deployment, url, format):
    """Return the elapsed seconds and, for N-Triples, the triple count."""
    start_time, line_count, tail = time.perf_counter(), 0, b""
    with open_download(deployment, url, f"format={format}") as reply:
        while chunk := reply.read(1 << 20):
            line_count += chunk.count(b"\n") if format == "ntriples" else 0
            tail = tail[-200:] + chunk[-200:]
    assert b"complete" in tail
    return time.perf_counter() - start_time, line_count


def time_first_byte(deployment, url):
    start_time = time.perf_counter()
    with open_download(deployment, url, "format=turtle") as reply:
        reply.read(1)
        return (time.perf_counter() - start_time) * 1000


def sample_triples(deployment, url):
    """Return the first facts and their evidence as strings, so that rdflib's time excludes database reads."""
    lines = []
    with open_download(deployment, url, "format=ntriples") as reply:
        for line in reply:
            if lines or b":fact:" in line:
                lines.append(line)
            if len(lines) == SAMPLE_TRIPLE_COUNT:
                break
    return [
        (
            quad.subject.value,
            quad.predicate.value,
            quad.object.value,
            isinstance(quad.object, ox.Literal) and quad.object.datatype.value,
        )
        for quad in ox.parse(b"".join(lines), ox.RdfFormat.N_TRIPLES)
    ]


def measure_rdflib_rates(triples):
    start_time, graph, iri = time.perf_counter(), rdflib.Graph(), rdflib.URIRef
    for subject, predicate, object, datatype in triples:
        graph.add(
            (iri(subject), iri(predicate), rdflib.Literal(object, datatype=datatype) if datatype else iri(object))
        )
    build_seconds, rates = time.perf_counter() - start_time, {}
    for format, name in RDFLIB_FORMATS.items():
        start_time = time.perf_counter()
        graph.serialize(format=name, encoding="utf-8")
        rates[format] = len(graph) / (build_seconds + time.perf_counter() - start_time)
    return rates


@contextmanager
def track_memory_growth(pid):
    """Yield a one-item list that receives the peak growth of process `pid`, in megabytes."""
    before, growth, stop_event = harness.get_resident_megabytes(pid), [0.0], threading.Event()

    def poll_memory():
        while not stop_event.wait(0.1):
            growth[0] = max(growth[0], harness.get_resident_megabytes(pid) - before)

    watcher = threading.Thread(target=poll_memory)
    watcher.start()
    try:
        yield growth
    finally:
        stop_event.set()
        watcher.join()


def wait_for_stable_memory(pid):
    """Wait until a new server has loaded its models in the background."""
    previous_mb, current_mb = 0, harness.get_resident_megabytes(pid)
    while abs(current_mb - previous_mb) > 0.5:
        time.sleep(3)
        previous_mb, current_mb = current_mb, harness.get_resident_megabytes(pid)


def main():
    with harness.open_generated_deployment() as deployment, deployment.start_server() as (server, url):
        wait_for_stable_memory(server.pid)
        with track_memory_growth(server.pid) as growth:
            timings = {format: time_full_export(deployment, url, format) for format in RDFLIB_FORMATS}
        first_byte_times = [time_first_byte(deployment, url) for _ in range(7)]
        rdflib_rate_by_format = measure_rdflib_rates(sample_triples(deployment, url))
    triple_count, size = timings["ntriples"][1], f"{harness.LARGE_FACT_COUNT:,} facts"
    for format, (seconds, _) in timings.items():
        ratio = triple_count / seconds / rdflib_rate_by_format[format]
        harness.record_result(
            SECTION, f"{format} over HTTP, {size} ({triple_count:,} triples)",
            f"{triple_count / seconds:,.0f} triples/s",
            comparison=f"rdflib {rdflib_rate_by_format[format]:,.0f} triples/s ({ratio:.1f}x)", target="10x",
            is_target_met=ratio >= 10, ratios={f"export, {format}: rdflib": ratio},
        )  # fmt: skip
    harness.record_result(
        SECTION,
        f"first byte, {size}",
        harness.format_latency(first_byte_times),
        target="200 ms",
        is_target_met=max(first_byte_times) < 200,
    )
    harness.record_result(
        SECTION, f"server memory growth, {size}", f"{growth[0]:.0f} MB", target="100 MB", is_target_met=growth[0] < 100
    )


if __name__ == "__main__":
    main()
