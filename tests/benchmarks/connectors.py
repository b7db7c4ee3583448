"""Times a first run and an unchanged run of the `files` and `git` connectors on 10,000 files."""

import tempfile
import time
from pathlib import Path

from tests.benchmarks.harness import open_empty_deployment, record_result
from tests.support.connector_client import commit_files

FILE_COUNT = 10_000
MAX_UNCHANGED_SECONDS = 5


def time_run(deployment, connector_id, count_name):
    start_time = time.perf_counter()
    counts = deployment.run_cli("connector", "run", deployment.kb_id, connector_id)
    assert counts[count_name] == sum(counts.values()) == FILE_COUNT, counts
    return time.perf_counter() - start_time


def main():
    contents_by_path = {
        f"team-{index % 100}/runbook-{index}.md": f"# Runbook {index}\n\nRestart service {index} if it stalls.\n"
        for index in range(FILE_COUNT)
    }
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = commit_files(Path(temporary_directory, "runbooks"), "2025-01-01", contents_by_path)
        for kind in ("files", "git"):
            with open_empty_deployment() as deployment:
                connector_id = deployment.run_cli("connector", "add", deployment.kb_id, kind, directory)["id"]
                label = f"`{kind}`, {FILE_COUNT:,} files"
                first_seconds = time_run(deployment, connector_id, "added")
                record_result("Connectors", f"First run with embedding, {label}", f"{first_seconds:.1f} s")
                unchanged_seconds = time_run(deployment, connector_id, "unchanged")
                record_result(
                    "Connectors",
                    f"Unchanged run, {label}",
                    f"{unchanged_seconds:.1f} s",
                    target=f"under {MAX_UNCHANGED_SECONDS} s",
                    is_target_met=unchanged_seconds < MAX_UNCHANGED_SECONDS,
                )
                deployment.run_cli("connector", "remove", deployment.kb_id, connector_id)


if __name__ == "__main__":
    main()
