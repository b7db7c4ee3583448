"""Score proposals, in the form that `hitherto extract --jsonl` prints, against labels."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from extract.language.implications import list_implied, orient_triple
from extract.training.alignment import number_entities
from extract.training.labels import Label, LabelledText, Row
from extract.training.public_sets import PRONOUN, RELATIONS
from graph.model.starter_ontology import STARTER_ONTOLOGY
from graph.text import fold_text

ANY_RELATION = "*"
"""The predicate of an optional label for a true relation outside the ontology."""
_NAME_STOP_WORDS = {"the", "of", "and", "de", "inc", "university", "party", "company", "college", "school", "s"}

type Proposal = dict[str, Any]


@dataclass
class TextScore:
    judged: list[tuple[Proposal, bool]] = field(default_factory=list)
    """Each proposal that counts, with whether it is correct."""
    matched: list[Any] = field(default_factory=list)
    missed: list[Any] = field(default_factory=list)
    misdated: list[tuple[Label, Proposal]] = field(default_factory=list)


def compute_metrics(scores: Iterable[TextScore]) -> dict[str, float]:
    scores = list(scores)
    outcomes = [is_correct for score in scores for _, is_correct in score.judged]
    matched_count, missed_count = sum(len(s.matched) for s in scores), sum(len(s.missed) for s in scores)
    precision, recall = sum(outcomes) / max(len(outcomes), 1), matched_count / max(matched_count + missed_count, 1)
    return {"precision": precision, "recall": recall, "F1": 2 * precision * recall / (precision + recall or 1)}


def normalize_name(name: str) -> str:
    return fold_text(name.replace("`", "")).removeprefix("the ").rstrip(".")


class LabelMatcher:
    """Names must be equal, through their aliases. For a value, either text may contain the other."""

    def __init__(self, labelled: LabelledText) -> None:
        self._entities = {normalize_name(name): entity for name, entity in number_entities(labelled).items()}

    def get_entity(self, name: str) -> int | None:
        return self._entities.get(normalize_name(name))

    def is_match(self, label: Label, proposal: Proposal) -> bool:
        is_unlisted = label.predicate == ANY_RELATION and proposal["inferred"]
        if not (is_unlisted or label.predicate == proposal["predicate"]) or label.is_end != (
            proposal["action"] == "end"
        ):
            return False
        subject, target = self.get_entity(proposal["subject"]), self.get_entity(proposal["object"])
        expected = self.get_entity(label.subject), self.get_entity(label.object)
        if proposal["object_value"] is not None:
            one, other = fold_text(label.object), fold_text(proposal["object"])
            return subject == expected[0] and (one in other or other in one)
        is_symmetric = is_unlisted or STARTER_ONTOLOGY.predicates[label.predicate].symmetric
        return (subject, target) == expected or (is_symmetric and (target, subject) == expected)


def score_text(labelled: LabelledText, proposals: list[Proposal], counts_optional: bool) -> TextScore:
    """Score one text. A proposal that matches an optional label is correct if `counts_optional`, or else ignored."""
    matcher = LabelMatcher(labelled)
    expected = {
        (matcher.get_entity(label.subject), label.predicate, matcher.get_entity(label.object), label.is_end): label
        for label in labelled.labels
        if not label.is_optional
    }
    score = TextScore(missed=list(expected.values()))
    for proposal in proposals:
        if label := next((label for label in score.missed if matcher.is_match(label, proposal)), None):
            score.missed.remove(label)
            score.matched.append(label)
            score.judged.append((proposal, True))
            if (label.valid_from, label.valid_to) != (proposal["valid_from"], proposal["valid_to"]):
                score.misdated.append((label, proposal))
        elif not any(matcher.is_match(label, proposal) for label in labelled.labels):
            score.judged.append((proposal, False))
        elif counts_optional:
            score.judged.append((proposal, True))
    return score


def add_implied_labels(labelled: LabelledText) -> LabelledText:
    """Add as optional what the labels imply, which the project's own labels leave out."""
    implied = [
        replace(label, subject=subject, predicate=key, object=target, is_optional=True)
        for label in labelled.labels
        for subject, key, target in list_implied(label.subject, label.predicate, label.object)
    ]
    for label in labelled.labels:
        if label.predicate == "founded" and label.valid_from:
            implied.append(Label(label.object, "founding_date", label.valid_from[:4], is_optional=True))
        elif label.valid_to and not label.is_end:
            implied.append(replace(label, is_end=True, is_optional=True))
    return replace(labelled, labels=[*labelled.labels, *implied])


def names_overlap(one: str, other: str) -> bool:
    """Return whether two names share a word that is not a stop word."""
    one_words, other_words = (set(re.findall(r"\w+", fold_text(name))) for name in (one, other))
    return one_words == other_words or bool(one_words & other_words - _NAME_STOP_WORDS)


def score_knowledgenet_row(row: Row, proposals: list[Proposal]) -> TextScore:
    """Score only the row's annotated relations, without the gold triples that have a pronoun."""
    enclosing_places = {p["subject"]: p["object"] for p in proposals if p["predicate"] == "located_in"}
    gold = [triple for triple in row["triples"] if not any(PRONOUN.fullmatch(triple[side]) for side in "so")]
    score = TextScore()
    for proposal in proposals:
        for relation in row["annotated"]:
            if pairs := list(_list_knowledgenet_pairs(proposal, relation, enclosing_places)):
                hits = [
                    triple
                    for triple in gold
                    if triple["p"] == relation
                    and any(names_overlap(s, triple["s"]) and names_overlap(o, triple["o"]) for s, o in pairs)
                ]
                score.matched += [triple for triple in hits if triple not in score.matched]
                score.judged.append((proposal, bool(hits)))
    score.missed = [triple for triple in gold if triple not in score.matched]
    return score


def _list_knowledgenet_pairs(
    proposal: Proposal, relation: str, enclosing_places: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Yield the arguments that `proposal` gives `relation`. A city counts for the places proposed to contain it."""
    targets = [proposal["object"]]
    while enclosing_places.get(targets[-1], targets[0]) not in targets:
        targets.append(enclosing_places[targets[-1]])
    for key in RELATIONS["knowledgenet"][relation]:
        if key.lstrip("~") == proposal["predicate"]:
            yield from (orient_triple(proposal["subject"], key, target)[::2] for target in targets)
