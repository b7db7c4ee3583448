"""Evaluate extraction: `make eval DATA=... [ONLY="documents notes"]`.

The parts that use the starter ontology run `hitherto extract --jsonl`. `ontologies` needs others, and calls the same
pipeline in this process.
"""

import json
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from extract.training.labels import Label, LabelledText, read_documents, read_notes, read_rows
from extract.training.scoring import add_implied_labels, compute_metrics, score_knowledgenet_row, score_text
from tests.evaluation import other_ontologies
from tests.evaluation.time_scores import score_times

BANDS = ((0.9, 1.01), (0.8, 0.9), (0.65, 0.8), (0.0, 0.65))
NOTES_DIRECTORY = Path(__file__).with_name("notes")


def run_extraction(rows):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "texts.jsonl"
        lines = (
            {"text": row["text"], "date": row.get("date") or row.get("reference"), "title": row.get("title")}
            for row in rows
        )
        path.write_text("".join(json.dumps(line) + "\n" for line in lines), "utf-8")
        command = [Path(sys.executable).with_name("hitherto"), "extract", "--jsonl", path]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def read_labelled_texts(path):
    """Read a file whose rows have `expected` and `optional` facts."""
    for number, row in enumerate(read_rows(path), 1):
        labels = [
            Label(
                *(fact[part] for part in ("subject", "predicate", "object")),
                is_optional=key == "optional",
                is_end=fact["action"] == "end",
                valid_from=fact["valid_from"],
                valid_to=fact["valid_to"],
            )
            for key in ("expected", "optional")
            for fact in row.get(key, ())
        ]
        aliases = [[name, *spellings] for name, spellings in row.get("aliases", {}).items()]
        genre = row.get("genre") or row["kind"]
        yield LabelledText(
            str(number), genre, row["text"], labels, title=row.get("title"), date=row["date"], aliases=aliases
        )


def score_texts(texts, counts_optional):
    lines = run_extraction(map(vars, texts))
    return [score_text(text, line["proposals"], counts_optional) for text, line in zip(texts, lines, strict=True)]


def format_rate(outcomes):
    outcomes = list(outcomes)
    return f"{sum(outcomes) / len(outcomes):.1%} of {len(outcomes)}" if outcomes else "none"


def print_report(name, scores):
    scores = list(scores)
    judged = [pair for score in scores for pair in score.judged]
    metrics = ", ".join(f"{metric} {value:.3f}" for metric, value in compute_metrics(scores).items())
    print(f"{name}: {metrics} ({len(judged)} proposals, {sum(len(s.matched + s.missed) for s in scores)} expected)")
    rates = (format_rate(outcome for p, outcome in judged if low <= p["confidence"] < high) for low, high in BANDS)
    print(
        "  correct, by confidence: " + "; ".join(f"{low}+ {rate}" for (low, _), rate in zip(BANDS, rates, strict=True))
    )


def evaluate_documents(data_directory):
    paths = (data_directory / "real-documents" / f"{name}.jsonl" for name in ("engineering", "business"))
    texts = [text for path in paths for text in read_labelled_texts(path)]
    scores = score_texts(texts, counts_optional=True)
    print_report("real-documents", scores)
    for genre in dict.fromkeys(text.genre for text in texts):
        print_report(f"- {genre}", (score for text, score in zip(texts, scores, strict=True) if text.genre == genre))


def evaluate_notes(data_directory):
    note_sets = {
        name: read_labelled_texts(data_directory / name) for name in ("team-memory/notes.jsonl", "notes/dev.jsonl")
    }
    for name in ("held-out.txt", "last.txt", "unsolved.txt"):
        note_sets[name] = map(add_implied_labels, read_notes(NOTES_DIRECTORY / name))
    for name, notes in note_sets.items():
        notes = list(notes)
        scores = score_texts(notes, counts_optional=False)
        print_report(f"{name} ({len(notes)} notes)", scores)
        dates = (label not in dict(score.misdated) for score in scores for label in score.matched)
        asserted = (
            any(proposal["action"] != "end" for proposal, _ in score.judged)
            for note, score in zip(notes, scores, strict=True)
            if note.genre == "nonfact" or not note.labels
        )
        print(f"  dates correct: {format_rate(dates)}; non-facts that gave a fact: {format_rate(asserted)}")


def evaluate_knowledgenet(data_directory):
    rows = read_rows(data_directory / "knowledgenet" / "dev.jsonl")
    lines = run_extraction(rows)
    scores = (score_knowledgenet_row(row, line["proposals"]) for row, line in zip(rows, lines, strict=True))
    print_report("knowledgenet dev", scores)


def evaluate_times(data_directory):
    """Score time expressions.

    Each set is split in four by a checksum of the row id; errors in the last quarter were never inspected.
    """
    for name, file in (("time-recognizers", "dev.jsonl"), ("time-wikiwars", "train.jsonl")):
        rows = read_rows(data_directory / name / file)
        scores = [
            (zlib.crc32(row["id"].encode()) % 4 == 3, is_correct)
            for row, line in zip(rows, run_extraction(rows), strict=True)
            for is_correct, _ in score_times(row, line["times"], explicit_only=name == "time-wikiwars")
        ]
        held_out, rest = (
            format_rate(is_correct for is_held_out, is_correct in scores if is_held_out is expected_split)
            for expected_split in (True, False)
        )
        print(f"{name}: held out {held_out}; the rest {rest}")


def evaluate_ontologies(data_directory):
    print_report("text2kg-tekgen dev", other_ontologies.score_tekgen(data_directory / "text2kg-tekgen", stride=3))
    print_report(
        "fewrel, untrained relations", other_ontologies.score_unseen_relations(data_directory / "fewrel", stride=3)
    )
    print_report("redocred dev, same sentence", other_ontologies.score_redocred(data_directory / "redocred", stride=5))


def evaluate_agreement(data_directory):
    """Score the training labels as proposals, against a second labelling of the same documents."""
    first_labelling = {text.id: text for text in read_documents(data_directory)}
    for name, is_optional_proposed in (("expected", False), ("expected and optional", True)):
        scores = []
        for second in read_documents(data_directory, "relabelled"):
            first = first_labelling[second.id]
            labels = (
                x for x in first.labels if x.span[1] <= len(second.text) and (is_optional_proposed or not x.is_optional)
            )
            proposals = {(x.subject, x.predicate, x.object, x.is_end): convert_to_proposal(x) for x in labels}
            second.aliases.extend(first.aliases)
            scores.append(score_text(add_implied_labels(second), list(proposals.values()), counts_optional=True))
        print_report(f"label agreement, {name}", scores)


def convert_to_proposal(label):
    value = None if label.object_class else label.object
    return vars(label) | {
        "action": "end" if label.is_end else "add",
        "object_value": value,
        "inferred": False,
        "confidence": 1,
    }


PARTS = {
    "documents": evaluate_documents,
    "notes": evaluate_notes,
    "knowledgenet": evaluate_knowledgenet,
    "times": evaluate_times,
    "ontologies": evaluate_ontologies,
    "agreement": evaluate_agreement,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1] or not set(sys.argv[2:]) <= set(PARTS):
        sys.exit(f"Give the data directory, and then any of: {', '.join(PARTS)}.")
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
