"""Checks the read tools against an oracle on imported YAGO11k and ICEWS14. Takes the data directory."""

import json
import sys
from pathlib import Path

import httpx2

from tests.benchmarks import harness
from tests.support import servers
from tests.support.fact_file_oracle import FactFileOracle
from tests.support.mcp_client import McpClient

QUERY_COUNT = 1_000
SECTION = "Correctness against the source files"


def main(data_directory):
    outcomes = [check_agreement(data_directory, name) for name in ("yago11k/facts.csv", "icews14/events.csv.gz")]
    return all([*outcomes, check_rejection(data_directory, "yago11k/inverted.csv")])


def check_agreement(data_directory, name):
    oracle = FactFileOracle(data_directory / name)
    with harness.open_empty_deployment() as deployment:
        added_count = deployment.run_cli("import", harness.KB_NAME, data_directory / name)["added"]
        with deployment.start_server() as (_, url), httpx2.Client(timeout=60) as http:
            mismatches = oracle.find_mismatches(McpClient.from_ledger(http, url, deployment.ledger), QUERY_COUNT)
    for mismatch in mismatches[:10]:
        print(mismatch)
    is_target_met = not mismatches and added_count == len(oracle.rows)
    measurement = (
        f"{added_count:,} facts from {len(oracle.rows):,} rows; "
        f"{QUERY_COUNT - len(mismatches):,} of {QUERY_COUNT:,} answers agree"
    )
    harness.record_result(SECTION, name, measurement, target="all", is_target_met=is_target_met)
    return is_target_met


def check_rejection(data_directory, name):
    row_count = len(FactFileOracle(data_directory / name).rows)
    with harness.open_empty_deployment() as deployment:
        before = deployment.ledger.last_transaction_time
        process = servers.run_cli(
            "import", harness.KB_NAME, data_directory / name, "--json", database_url=deployment.dsn
        )
        is_unchanged = deployment.ledger.last_transaction_time == before
    rejected_rows = [
        invalid_row["row"]
        for invalid_row in json.loads(process.stdout)["invalid"]
        if "before it starts" in invalid_row["reason"]
    ]
    is_target_met = process.returncode != 0 and is_unchanged and rejected_rows == list(range(2, row_count + 2))
    measurement = (
        f"{len(rejected_rows)} of {row_count} rows rejected; {'nothing' if is_unchanged else 'something'} written"
    )
    harness.record_result(SECTION, name, measurement, target="all", is_target_met=is_target_met)
    return is_target_met


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])))
