"""Precision and recall of name matching on the `name-pairs` data set: `python -m tests.benchmarks.name_pairs DATA`."""

import csv
import sys
from pathlib import Path

from graph.model import name_similarity
from tests.benchmarks.harness import BENCH_HOME, record_result
from tests.graph.model.test_name_similarity import share_blocking_key


def main(data_directory):
    BENCH_HOME.mkdir(parents=True, exist_ok=True)
    with Path(data_directory, "name-pairs", "dev.csv").open(encoding="utf-8", newline="") as file:
        pairs = [(row["name1"], row["name2"], row["is_match"] == "true") for row in csv.DictReader(file)]
    classifiers = {
        "suggested on names alone": lambda first, second, score: (
            score >= name_similarity.MIN_DUPLICATE_SCORE and share_blocking_key(first, second)
        ),
        "scored as likely, once compared": lambda first, second, score: score >= name_similarity.MIN_DUPLICATE_SCORE,
        "any similarity (suggested given a shared neighbor)": lambda first, second, score: score > 0,
    }
    for label, classify in classifiers.items():
        flagged = [match for a, b, match in pairs if classify(a, b, (name_similarity.compare_names(a, b) or (0,))[0])]
        true_positives, match_count = sum(flagged), sum(match for _, _, match in pairs)
        measurement = (
            f"precision {true_positives / len(flagged):.2f} ({true_positives}/{len(flagged)}), "
            f"recall {true_positives / match_count:.2f}"
        )
        record_result(
            "Duplicates", f"name-pairs, {len(pairs)} pairs: {label}", f"{measurement} ({true_positives}/{match_count})"
        )


if __name__ == "__main__":
    main(sys.argv[1])
