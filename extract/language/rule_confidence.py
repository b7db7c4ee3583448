"""The rules' own score for each of their candidates, which is one of the scorer's inputs."""

import math

import numpy as np

from extract.language import weights
from extract.language.glossary import augment_ontology
from extract.language.state import CandidateFact, Entity, PipelineState, Sentence

MIN_PATH_LOGIT = -1.0
"""A candidate that only a dependency path suggests is dropped below this."""


def score_rule_candidates(state: PipelineState) -> None:
    model = weights.load_models()["confidence"]
    starter_keys = {
        key: starter_key for starter_key, key in augment_ontology(state.context.ontology).keys_by_starter_key.items()
    }
    for sentence in state.sentences:
        for candidate in sentence.candidates:
            predicate = starter_keys.get(candidate.predicate, candidate.predicate)
            candidate.rule_logit = float(
                model.compute_scores(*build_candidate_features(sentence, candidate, predicate))[0]
            )
        sentence.candidates = [c for c in sentence.candidates if c.source != "path" or c.rule_logit >= MIN_PATH_LOGIT]


def build_candidate_features(
    sentence: Sentence, candidate: CandidateFact, predicate: str
) -> tuple[list[str], weights.Vector]:
    subject, target = candidate.argument_words
    source = candidate.source if candidate.source in ("path", "own words", "shorthand") else "rule"
    forms = candidate.subject.form, candidate.object.form if isinstance(candidate.object, Entity) else "value"
    other_rule_candidates = [
        other_candidate
        for other_candidate in sentence.candidates
        if other_candidate is not candidate and other_candidate.source != "path"
    ]
    stronger_candidates = [
        o
        for o in sentence.candidates
        if o.predicate == candidate.predicate and (o.pair_log_odds or 0) > (candidate.pair_log_odds or 0) + 0.5
    ]
    is_anaphoric = subject.category != "name" and forms[0] == "name", target.category == "word" and forms[1] == "name"
    length = min(len(sentence.words) // 12, 3)
    features = [
        "bias",
        f"source {candidate.source}",
        f"{source} {predicate}",
        f"{source} {candidate.frame.shape}",
        f"{source} length {length}",
        f"{source} subject {forms[0]}",
        f"{source} object {forms[1]}",
        f"{source} gap {min(abs(subject.i - target.i) // 5, 4)}",
        f"{source} pronoun {is_anaphoric[0]} {is_anaphoric[1]}",
        f"{source} scored {candidate.pair_log_odds is not None}",
        f"{source} pair taken "
        f"{any(set(other.argument_words) == set(candidate.argument_words) for other in other_rule_candidates)}",
        f"{source} object taken {any(target in other.argument_words for other in other_rule_candidates)}",
        f"{source} head taken {any(other.frame.head is candidate.frame.head for other in other_rule_candidates)}",
        f"{source} beaten for object {any(o.argument_words[1] is target for o in stronger_candidates)}",
        f"{source} beaten for subject {any(o.subject.name == candidate.subject.name for o in stronger_candidates)} "
        f"{predicate}",
        f"wording {predicate} {candidate.phrase if source != 'path' else ''}",
        f"forms {predicate} {forms[0]} {forms[1]}",
    ]
    support = max(min(candidate.pair_log_odds or 0.0, 6.0), -6.0) / 2
    is_from_path = source == "path"
    return features, np.array(
        [support * is_from_path, support * (not is_from_path), math.log(candidate.fit) / 2], np.float32
    )
