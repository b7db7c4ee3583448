"""Measures fact extraction throughput on one core: `python -m tests.benchmarks.extraction DATA`."""

import sys
import time
from pathlib import Path

from extract.extractors.local import extract_from_texts, warm_up_pipeline
from extract.extractors.protocol import TextWithDate
from extract.training.labels import read_rows
from graph.model.extraction import ExtractionContext
from tests.benchmarks.harness import record_result

TARGET_SENTENCES_PER_SECOND = 120
SENTENCES_PER_PASSAGE = 5


def main(data_directory):
    sentences = [row["text"] for row in read_rows(data_directory / "knowledgenet" / "dev.jsonl")]
    passages = [
        TextWithDate(" ".join(sentences[start : start + SENTENCES_PER_PASSAGE]))
        for start in range(0, len(sentences), SENTENCES_PER_PASSAGE)
    ]
    warm_up_pipeline()
    start_time = time.process_time()
    fact_count = sum(len(result.facts) for result in extract_from_texts(passages, ExtractionContext()))
    rate = len(sentences) / (time.process_time() - start_time)
    assert fact_count > len(sentences) / 4
    label = "Extracting from KnowledgeNet sentences, on one core"
    record_result(
        "Extraction",
        label,
        f"{rate:.0f} sentences/s",
        target=f"{TARGET_SENTENCES_PER_SECOND} sentences/s",
        is_target_met=rate >= TARGET_SENTENCES_PER_SECOND,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
