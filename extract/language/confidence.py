"""The one scorer: a logistic regression over both readers' evidence. Candidates below the threshold are dropped."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from functools import cache

from extract.language import kinds
from extract.language.encoder_candidates import ENCODER_SOURCE, has_same_arguments, is_same_argument
from extract.language.glossary import augment_ontology
from extract.language.model.decoding import MIN_PAIR_LOGIT
from extract.language.model.inference import WEIGHTS_DIRECTORY
from extract.language.state import CandidateFact, EncoderScore, Entity, PipelineState, Sentence, Word

SCORER_PATH = WEIGHTS_DIRECTORY / "scorer.json"
MIN_CONFIDENCE = 0.7
MIN_NOTE_CONFIDENCE = 0.4
"""The threshold for what a rule finds in a note. Its author meant to state a fact, and sees what was queued."""
INFERRED_CONFIDENCE = 0.5
MAX_CONFIDENCE = 0.99
MAX_UNTRAINED_CONFIDENCE = 0.75
"""The limit for a predicate that the scorer was not calibrated on, until reviews say more."""
MAX_NOTE_LENGTH = 400
"""A text of at most this many characters counts as a note, on which the rules are far more precise."""

_NO_SCORE = EncoderScore(MIN_PAIR_LOGIT - 1, 0.0, 0.0, spans_sentences=False)


type Features = dict[str, float]


@cache
def load_scorer() -> Features:
    """Return the weight of each feature."""
    weights: Features = json.loads(SCORER_PATH.read_bytes())
    return weights


def score_candidates(state: PipelineState, weights: Features | None = None) -> None:
    weights = weights or load_scorer()
    for sentence, candidate, features in list(iter_candidate_features(state)):
        if features:
            logit = sum(weights.get(name, 0.0) * value for name, value in features.items())
            candidate.confidence = min(_sigmoid(logit), MAX_CONFIDENCE)
            if _is_stated_verbatim(state, candidate):
                candidate.confidence = max(candidate.confidence, MIN_NOTE_CONFIDENCE)
        else:
            candidate.confidence = _score_untrained(state, sentence, candidate)
    for sentence in state.sentences:
        sentence.candidates = [c for c in sentence.candidates if c.confidence >= _get_threshold(state, c)]


def _is_stated_verbatim(state: PipelineState, candidate: CandidateFact) -> bool:
    """Return whether a sure rule matched the predicate's own label. In a note, the encoder cannot veto that."""
    return candidate.rule_logit > 3 and candidate.phrase == state.ontology.predicates[candidate.predicate].label


def _get_threshold(state: PipelineState, candidate: CandidateFact) -> float:
    has_rule = candidate.source != ENCODER_SOURCE and (candidate.rule_logit >= 0 or candidate.inferred)
    return MIN_NOTE_CONFIDENCE if has_rule and len(state.text) <= MAX_NOTE_LENGTH else MIN_CONFIDENCE


def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


def _get_logit(candidate: CandidateFact) -> float:
    return (candidate.encoder_score or _NO_SCORE).logit


def _get_best_competing_logit(sentence: Sentence, candidate: CandidateFact) -> float:
    """Return the encoder's best logit for another predicate or direction between the same two arguments."""
    others = (other for other in sentence.candidates if other.encoder_score is not candidate.encoder_score)
    competing = (other for other in others if has_same_arguments(candidate, other, in_either_order=True))
    return max(map(_get_logit, competing), default=_NO_SCORE.logit)


def _is_read_otherwise(sentence: Sentence, candidate: CandidateFact) -> bool:
    """Return whether a rule found another fact between the same two arguments."""
    by_rules = (other for other in sentence.candidates if other.source != ENCODER_SOURCE and not other.inferred)
    return any(other is not candidate and has_same_arguments(candidate, other, True) for other in by_rules)


def _score_untrained(state: PipelineState, sentence: Sentence, candidate: CandidateFact) -> float:
    """Score a user's own predicate, or a sentence's own wording. No labelled data calibrates these."""
    if candidate.inferred:
        return INFERRED_CONFIDENCE if _get_best_competing_logit(sentence, candidate) < 2 else 0.0
    if candidate.source == ENCODER_SOURCE:
        logit = _NO_SCORE.logit if _is_read_otherwise(sentence, candidate) else _get_logit(candidate)
    else:
        is_verified = len(state.text) <= MAX_NOTE_LENGTH or _get_mention_logit(state, candidate) > -1
        logit = max(_get_logit(candidate), candidate.rule_logit if is_verified else _NO_SCORE.logit)
    return min(_sigmoid(logit), MAX_UNTRAINED_CONFIDENCE)


def _get_mention_logit(state: PipelineState, candidate: CandidateFact) -> float:
    """Return how sure the encoder is that the less likely argument is a mention, with exactly these boundaries."""
    if candidate.encoder_score:
        return candidate.encoder_score.mention_logit
    spans = [
        entity.span for entity in (candidate.subject, candidate.object) if isinstance(entity, Entity) and entity.span
    ]
    return min((state.mentions[s].logit if s in state.mentions else _NO_SCORE.logit for s in spans), default=0.0)


def iter_candidate_features(state: PipelineState) -> Iterator[tuple[Sentence, CandidateFact, Features | None]]:
    """Yield each candidate with the scorer's input, which is None unless its predicate is a starter predicate."""
    starter_keys = {
        key: starter for starter, key in augment_ontology(state.context.ontology).keys_by_starter_key.items()
    }
    likely = [c for sentence in state.sentences for c in sentence.candidates if _get_logit(c) > -1]
    repetitions = Counter(candidate.get_triple() for candidate in likely)
    for sentence in state.sentences:
        for candidate in sentence.candidates:
            key = None if candidate.inferred else starter_keys.get(candidate.predicate)
            repetition_count = repetitions[candidate.get_triple()] - (_get_logit(candidate) > -1)
            yield (
                sentence,
                candidate,
                _build_features(state, sentence, candidate, key, repetition_count) if key else None,
            )


def _build_features(
    state: PipelineState, sentence: Sentence, candidate: CandidateFact, predicate_key: str, repetition_count: int
) -> Features:
    score, predicate = candidate.encoder_score or _NO_SCORE, state.ontology.predicates[candidate.predicate]
    has_rule = candidate.source != ENCODER_SOURCE
    readers = "both" if has_rule and candidate.encoder_score else "rules" if has_rule else "encoder"
    is_note = len(state.text) <= MAX_NOTE_LENGTH
    text_type = "document" if not is_note else "note" if sentence.length <= 20 else "long note"
    target = candidate.object if isinstance(candidate.object, Entity) else None
    class_fit = kinds.compute_class_fit(state.ontology, candidate.subject, predicate.domain)
    class_fit *= kinds.compute_class_fit(state.ontology, target, predicate.range) if target else 1.0
    same_predicate = [o for o in sentence.candidates if o.predicate == candidate.predicate and o is not candidate]
    better = [other for other in same_predicate if _get_logit(other) > score.logit]
    subject_word, object_word = candidate.argument_words
    indicators = [
        "bias",
        f"{readers} {text_type}",
        f"predicate {predicate_key}",
        f"predicate {predicate_key} {has_rule} {is_note}",
        f"source {candidate.source} {is_note}",
        f"shape {candidate.frame.shape}",
        f"block {state.plain.get_block(sentence.span[0]).kind} {has_rule}",
        f"read otherwise {has_rule} {_is_read_otherwise(sentence, candidate)}",
        f"spans sentences {score.spans_sentences} {is_note}",
        f"own entity {candidate.subject.span is None} {bool(target and target.span is None)} {is_note}",
        f"subject {_describe_name(candidate.subject)} {is_note}",
        f"object {_describe_name(target)} {is_note}",
        f"repeated {min(repetition_count, 2)}",
        f"better subject {any(is_same_argument(o.object, candidate.object) for o in better)} {has_rule}",
        f"better object {any(is_same_argument(o.subject, candidate.subject) for o in better)} {predicate.functional}",
        f"ending {candidate.is_past} {has_rule}",
        f"length {min(len(sentence.words) // 12, 4)} {has_rule}",
        f"gap {min(abs(subject_word.i - object_word.i) // 5, 4)} {has_rule}",
        f"resolved {_is_resolved(candidate.subject, subject_word)} {_is_resolved(target, object_word)} {has_rule}",
        f"encoder mention {_get_mention_logit(state, candidate) > _NO_SCORE.logit} {is_note}",
    ]
    logit = max(min(score.logit, 9.0), -6.0) / 3
    return dict.fromkeys(indicators, 1.0) | {
        "logit": logit,
        "rule logit": candidate.rule_logit / 3,
        "rule logit in note": candidate.rule_logit / 3 * is_note,
        "positive logit": max(logit, 0),
        "logit with rule": logit * has_rule,
        "logit in note": logit * is_note,
        "mention logit": min(_get_mention_logit(state, candidate), 6.0) / 3,
        "competing margin": min(max(_get_best_competing_logit(sentence, candidate) - score.logit, 0), 9.0) / 3,
        "best logit for object": max(
            (_get_logit(o) for o in sentence.candidates if o.argument_words[1] is object_word and o is not candidate),
            default=_NO_SCORE.logit,
        )
        / 3,
        "class fit": math.log(max(class_fit, 0.02)) / 2,
        "ending certainty": min(abs(score.ended_logit), 4.0) / 4 if predicate.temporal == "state" else 1.0,
    }


def _is_resolved(entity: Entity | None, word: Word) -> bool:
    """Return whether the name of `entity` comes from elsewhere than `word`, as that of a pronoun does."""
    return bool(entity and entity.span and word.text not in entity.name)


def _describe_name(entity: Entity | None) -> str:
    if entity is None or entity.span is None:
        return "none"
    if entity.form in ("bare", "definite", "indefinite"):
        return "common noun"
    is_lowercase = entity.name.islower() and not entity.is_known
    return f"{'lowercase' if is_lowercase else 'name'} {min(entity.name.count(' '), 4) // 2}"
