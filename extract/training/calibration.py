"""Fit the scorer on predictions of encoders that were not trained on the texts that they read."""

import json
import lzma
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from extract.language import confidence, pipeline
from extract.language.confidence import Features
from extract.language.markdown.parser import parse_markdown
from extract.language.model.decoding import Mention, ScoredPair, WindowPrediction
from extract.language.state import CandidateFact, Entity, PipelineState
from extract.training.labels import LabelledText, Row, get_fold, read_documents, read_rows, read_training_notes
from extract.training.scoring import Proposal, TextScore, add_implied_labels, score_knowledgenet_row, score_text
from graph.model.extraction import ExtractionContext
from graph.model.time_values import parse_optional_time

PENALTY = 6.0
MIN_FEATURE_COUNT = 10
NEWTON_STEP_COUNT = 8

type Predictions = dict[str, list[WindowPrediction]]


@dataclass(frozen=True)
class HeldOutText:
    labelled: LabelledText
    knowledgenet_row: Row | None = None

    def score_proposals(self, proposals: list[Proposal]) -> TextScore:
        if self.knowledgenet_row:
            return score_knowledgenet_row(self.knowledgenet_row, proposals)
        return score_text(self.labelled, proposals, counts_optional=self.labelled.genre != "notes")


def read_predictions(paths: Iterable[Path]) -> Predictions:
    stored = {key: value for path in paths for key, value in json.loads(lzma.decompress(path.read_bytes())).items()}
    return {text_id: [_parse_prediction(*window) for window in windows] for text_id, windows in stored.items()}


def _parse_prediction(mentions: list[Any], pairs: list[Any]) -> WindowPrediction:
    parsed = [Mention(span and (span[0], span[1]), logit, classes) for span, logit, classes in mentions]
    return WindowPrediction(parsed, [ScoredPair(*pair) for pair in pairs])


def read_held_out_texts(data_directory: Path) -> Iterator[HeldOutText]:
    for labelled in (*read_documents(data_directory), *read_training_notes()):
        yield HeldOutText(add_implied_labels(labelled))
    for row in read_rows(data_directory / "knowledgenet" / "train.jsonl"):
        # The predictions' offsets refer to the verbatim sentence.
        if parse_markdown(row["text"]).text == row["text"]:
            yield HeldOutText(LabelledText(row["id"], "knowledgenet", row["text"], [], get_fold(row["doc"])), row)


def find_candidates(labelled: LabelledText, predictions: Predictions) -> PipelineState:
    """Run the pipeline up to the scorer, with stored predictions in place of the encoder."""
    plain = parse_markdown(labelled.text, labelled.title)
    date = parse_optional_time(labelled.date)
    state = PipelineState(plain, date, ExtractionContext(), predictions=predictions[labelled.id])
    pipeline.run_pipeline([state], disabled_components=pipeline.FROM_SCORING)
    return state


def label_candidates(text: HeldOutText, state: PipelineState) -> Iterator[tuple[Features, bool]]:
    """Yield the features of each candidate that the labels decide, and whether it is correct."""
    scored = [(candidate, features) for _, candidate, features in confidence.iter_candidate_features(state) if features]
    # A fact that a text repeats is proposed once, so it counts once.
    distinct = {
        candidate.get_triple(): (candidate, features)
        for candidate, features in sorted(scored, key=lambda item: item[1]["logit"] + item[1]["rule logit"])
    }
    for candidate, features in distinct.values():
        # A past state is an ending or an interval, depending on dates that are not assigned yet.
        actions = ("end", "add") if candidate.is_past else ("add",)
        judged = [text.score_proposals([_describe_candidate(candidate, action)]).judged for action in actions]
        if all(judged):
            yield features, any(is_correct for outcomes in judged for _, is_correct in outcomes)


def _describe_candidate(candidate: CandidateFact, action: str) -> Proposal:
    subject, predicate, target = candidate.get_triple()
    value = None if isinstance(candidate.object, Entity) else candidate.object.value.text
    proposal = {"action": action, "subject": subject, "predicate": predicate, "object": target, "object_value": value}
    return proposal | {"inferred": False, "valid_from": None, "valid_to": None}


def fit_scorer(samples: list[tuple[Features, bool]]) -> Features:
    """Fit a logistic regression with an L2 penalty, by Newton's method."""
    counts = Counter(name for features, _ in samples for name in features)
    columns = {name: i for i, name in enumerate(sorted(n for n, count in counts.items() if count >= MIN_FEATURE_COUNT))}
    inputs = np.zeros((len(samples), len(columns)), np.float32)
    for row, (features, _) in zip(inputs, samples, strict=True):
        for name in features.keys() & columns.keys():
            row[columns[name]] = features[name]
    targets = np.array([is_correct for _, is_correct in samples], np.float32)
    weights = np.zeros(len(columns), np.float32)
    for _ in range(NEWTON_STEP_COUNT):
        probabilities = 1 / (1 + np.exp(-inputs @ weights))
        gradient = inputs.T @ (probabilities - targets) + PENALTY * weights
        hessian = (inputs.T * (probabilities * (1 - probabilities))) @ inputs + PENALTY * np.eye(len(columns))
        weights -= np.linalg.solve(hessian, gradient).astype(np.float32)
    return {name: round(float(weights[column]), 3) for name, column in columns.items()}


def calibrate_scorer(data_directory: Path, prediction_paths: list[Path]) -> None:
    """Fit the scorer on every text that `prediction_paths` cover, and write it beside the encoder."""
    predictions = read_predictions(prediction_paths)
    texts = [text for text in read_held_out_texts(data_directory) if text.labelled.id in predictions]
    samples = [
        sample for text in texts for sample in label_candidates(text, find_candidates(text.labelled, predictions))
    ]
    write_scorer(fit_scorer(samples))


def write_scorer(weights: Features) -> None:
    confidence.SCORER_PATH.write_text(json.dumps(weights, indent=0) + "\n", "utf-8")
    confidence.load_scorer.cache_clear()
