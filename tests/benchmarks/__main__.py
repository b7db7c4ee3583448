"""`make bench DATA=… [ONLY="reads paths"]`: run benchmarks, and rewrite the results in docs/performance.md."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from server.embedded_postgres import EmbeddedPostgres
from tests.benchmarks.harness import BENCH_HOME, RESULTS_PATH

BENCHMARK_NAMES = (
    "reads", "paths", "memories", "growth", "serving", "extraction", "importing", "confirming", "duplicates",
    "paging", "export", "pages", "breadth", "agreement", "search_peer", "search_large",
    "recall", "connectors",
)  # fmt: skip
BENCHMARK_ALIASES = {"reading": "extraction"}
DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
RESULTS_MARKER = "<!-- `make bench` writes what follows. -->"


def render_tables(results):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    yield f"Measured on {os.cpu_count()} cores ({processor and processor[1]}) with {memory_gb:.0f} GB, Linux."
    for section, rows in results.items():
        columns = ["Operation", "Result"]
        if any(row["comparison"] for row in rows.values()):
            columns.append("Comparison")
        yield from ("", f"## {section}", "", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|")
        for label, row in rows.items():
            cells = [label, row["result"], row["comparison"]][: len(columns)]
            yield f"| {' | '.join(cells)} |"


def merge_sections(published_text, measured_text):
    """Return `measured_text`'s sections in the published order, keeping published sections that were not measured."""
    preamble, *measured_sections = measured_text.strip().split("\n\n## ")
    published_sections = published_text.strip().split("\n\n## ")[1:]
    sections = {section.partition("\n")[0]: section for section in published_sections + measured_sections}
    return "\n\n## ".join([preamble, *sections.values()])


def plot_ratios(results):
    """Plot one bar for each result that was compared with a peer."""
    from matplotlib.figure import Figure

    ratios = {
        label: ratio for rows in results.values() for row in rows.values() for label, ratio in row["ratios"].items()
    }
    figure = Figure(figsize=(8, 0.34 * len(ratios) + 1), layout="constrained")
    axes = figure.subplots()
    colors = ["#3b6ea5" if ratio >= 1 else "#b5542f" for ratio in ratios.values()]
    bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colors)
    axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios.values()], padding=3)
    axes.set(xscale="log", xlabel="Hitherto's speed, as a multiple of the peer's")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS_DIRECTORY / "images/performance.png", dpi=100)


if __name__ == "__main__":
    data, *selected_names = sys.argv[1:]
    try:
        for name in selected_names or BENCHMARK_NAMES:
            subprocess.run(
                [sys.executable, "-m", f"tests.benchmarks.{BENCHMARK_ALIASES.get(name, name)}", data], check=True
            )
    finally:
        EmbeddedPostgres(BENCH_HOME).stop()
    results = json.loads(RESULTS_PATH.read_text())
    if not selected_names:  # a partial run has only some of the bars
        plot_ratios(results)
    page = DOCS_DIRECTORY / "performance.md"
    introduction, _, published_text = page.read_text().partition(RESULTS_MARKER)
    tables = "\n".join(render_tables(results))
    if selected_names:
        tables = merge_sections(published_text, tables)
    page.write_text(f"{introduction}{RESULTS_MARKER}\n\n{tables}\n")
