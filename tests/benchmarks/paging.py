"""Times paginating `changes` over 100,000 events with one transaction time, during concurrent writes."""

import tempfile
from pathlib import Path

from tests.benchmarks import harness

EVENT_COUNT = 100_000


def main():
    with harness.open_empty_deployment() as deployment, tempfile.TemporaryDirectory() as directory:
        rows = (f"Firm {n % 5_000},supplies,Shop {n // 5_000}\n" for n in range(EVENT_COUNT))
        Path(directory, "facts.csv").write_text("subject,predicate,object\n" + "".join(rows))
        deployment.run_cli("import", harness.KB_NAME, Path(directory, "facts.csv"))
        with deployment.start_server() as (_, url):
            client, arguments, events, times = deployment.create_client(url), {"since": "2020"}, [], []
            client.wait_for_models()
            while arguments.get("cursor") or not times:
                [elapsed_ms], [page] = harness.time_calls(
                    lambda arguments: client.call_tool("changes", arguments), [arguments]
                )
                times.append(elapsed_ms)
                events += [(event["at"], event["fact_id"]) for event in page["changes"]]
                arguments["cursor"] = page["next_cursor"]
                if len(times) % 100 == 1:
                    deployment.ledger.assert_fact(f"Newcomer {len(times)}", "owns", "Firm 1")
    assert len(events) == len(set(events)) == EVENT_COUNT
    assert len({at for at, _ in events}) == 1
    label = f"`changes`, the last 200 of {len(times):,} pages with one transaction time"
    harness.record_result(
        "Pagination",
        label,
        harness.format_latency(times[-200:]),
        comparison=f"the first 200: {harness.format_latency(times[:200])}",
    )


if __name__ == "__main__":
    main()
