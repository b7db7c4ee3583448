import math

import pytest

from extract.training.calibration import fit_scorer
from extract.training.labels import LabelledText, parse_label
from extract.training.scoring import compute_metrics, score_text

LABELS = ["Ilse Varga|works_at|Corvane", "Ilse Varga|works_at|Corvane", "Tom|lives_in|Ghent", "?Tom|uses|Go"]
TEXT = LabelledText("id", "minutes", "", list(map(parse_label, LABELS)), aliases=[["Ilse Varga", "Varga"]])


def make_proposal(line, action="add"):
    proposal = dict(zip(("subject", "predicate", "object"), line.split("|"), strict=True))
    return proposal | {"action": action, "object_value": None, "inferred": False, "valid_from": None, "valid_to": None}


@pytest.mark.parametrize(("counts_optional", "precision"), [(True, 2 / 4), (False, 1 / 3)])
def test_score_text_matches_through_aliases_and_requires_the_action(counts_optional, precision):
    proposals = [make_proposal(line) for line in ("Varga|works_at|Corvane", "Tom|uses|Go", "Tom|uses|Rust")]
    score = score_text(TEXT, [*proposals, make_proposal("Tom|lives_in|Ghent", "end")], counts_optional)
    metrics = compute_metrics([score])
    assert (metrics["precision"], metrics["recall"]) == (precision, 1 / 2)


def test_fit_scorer_recovers_the_frequencies():
    samples = [({"a": 1.0}, index < 900) for index in range(1000)] + [
        ({"b": 1.0}, index < 300) for index in range(1000)
    ]
    probabilities = {name: 1 / (1 + math.exp(-weight)) for name, weight in fit_scorer(samples).items()}
    assert probabilities == pytest.approx({"a": 0.9, "b": 0.3}, abs=0.02)  # regularization shrinks them
