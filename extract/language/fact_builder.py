"""Convert candidates to extracted facts: one per fact, adjusted by the knowledge base's review feedback."""

import re
from collections.abc import Iterator
from dataclasses import replace

from extract.language import kinds, mentions
from extract.language.glossary import augment_ontology
from extract.language.implications import list_implied
from extract.language.state import CandidateFact, Entity, PipelineState, Sentence
from graph.model.extraction import EntityMention, ExtractedFact, LiteralMention, PatternFeedback, Span
from graph.model.ontology import Ontology
from graph.model.time_values import TimeValue

_PRIOR_WEIGHT = 3
"""The weight of the pipeline's own confidence, as a number of reviews."""


def build_extracted_facts(state: PipelineState) -> None:
    ontology = state.context.ontology
    sentence_candidates = [(sentence, candidate) for sentence in state.sentences for candidate in sentence.candidates]
    for _, candidate in sentence_candidates:
        if candidate.predicate in augment_ontology(ontology).reversed_keys and isinstance(candidate.object, Entity):
            candidate.subject, candidate.object = candidate.object, candidate.subject
    patterns = {candidate: f"{candidate.predicate}: {candidate.phrase}" for _, candidate in sentence_candidates}
    feedback_by_pattern = state.context.get_pattern_feedback(set(patterns.values())) if patterns else {}
    for candidate, pattern in patterns.items():
        if pattern in feedback_by_pattern:
            _apply_feedback(ontology, candidate, feedback_by_pattern[pattern])
    state.extracted_facts = [
        _build_extracted_fact(state, sentence, candidate, patterns[candidate])
        for sentence, candidate in _deduplicate(ontology, sentence_candidates)
    ]


def _apply_feedback(ontology: Ontology, candidate: CandidateFact, feedback: PatternFeedback) -> None:
    review_count = feedback.confirmed_count + feedback.rejected_count
    candidate.confidence = (candidate.confidence * _PRIOR_WEIGHT + feedback.confirmed_count) / (
        _PRIOR_WEIGHT + review_count
    )
    if feedback.predicate and feedback.predicate in ontology.predicates:
        corrected_predicate = ontology.get_canonical_predicate(feedback.predicate)
        if corrected_predicate.datatype != (
            candidate.object.value.datatype if isinstance(candidate.object, LiteralMention) else None
        ):
            return
        candidate.predicate, candidate.inferred = corrected_predicate.key, not corrected_predicate.accepted
        candidate.qualifiers = {
            key: value for key, value in candidate.qualifiers.items() if key in corrected_predicate.qualifiers
        }
    if feedback.swapped and isinstance(candidate.object, Entity):
        candidate.subject, candidate.object, candidate.swapped = candidate.object, candidate.subject, True


def _deduplicate(
    ontology: Ontology, sentence_candidates: list[tuple[Sentence, CandidateFact]]
) -> Iterator[tuple[Sentence, CandidateFact]]:
    """Merge the candidates of one fact, and drop those that another implies, as `cfo_of` implies `works_at`."""
    facts: dict[tuple[object, ...], list[tuple[Sentence, CandidateFact]]] = {}
    for sentence, candidate in sorted(sentence_candidates, key=lambda pair: (pair[0].span, _is_unframed(pair[1]))):
        intervals = facts.setdefault((candidate.predicate, *_get_argument_key(ontology, candidate)), [])
        if not any(
            _try_merge(existing, candidate, same_sentence=existing_sentence is sentence)
            for existing_sentence, existing in intervals
        ):
            intervals.append((sentence, candidate))
    distinct = [pair for intervals in facts.values() for pair in intervals]
    implying = {triple: c for _, c in distinct for triple in _list_implied_triples(ontology, c)}
    for sentence, candidate in distinct:
        other = implying.get(candidate.get_triple())
        if not other or _adds_information(candidate, other):
            yield sentence, candidate


def _list_implied_triples(ontology: Ontology, candidate: CandidateFact) -> list[tuple[str, str, str]]:
    subject, key, target = candidate.get_triple()
    parents = ontology.predicates[key].parents if key in ontology.predicates else ()
    implied = [*list_implied(subject, key, target), *((subject, parent, target) for parent in parents)]
    if key == "chose" and "over" in candidate.qualifiers:
        options = re.split(r",? (?:and|or) |, ", candidate.qualifiers["over"].text)
        implied += [(subject, "rejected", option) for option in options]
    return implied


def _adds_information(implied: CandidateFact, implying: CandidateFact) -> bool:
    """Return whether `implied` has another period or role. Of two facts that imply each other, the likelier does."""
    if implying.get_triple() in list_implied(*implied.get_triple()):
        return (implied.confidence, implied.predicate) > (implying.confidence, implying.predicate)
    frame = implied.frame
    has_other_role = "role" in implied.qualifiers and frame.is_nominal and frame.lemma != "president"
    has_other_period = implied.is_ending != implying.is_ending or implied.valid_from not in (None, implying.valid_from)
    return has_other_role or has_other_period


def _get_argument_key(ontology: Ontology, candidate: CandidateFact) -> list[object]:
    if isinstance(candidate.object, LiteralMention):
        return [candidate.subject.name, candidate.object.value]
    names = [candidate.subject.name, candidate.object.name]
    is_symmetric = candidate.predicate in ontology.predicates and ontology.predicates[candidate.predicate].symmetric
    return [*(sorted(names) if is_symmetric else names)]


def _is_unframed(candidate: CandidateFact) -> bool:
    """Return whether no wording matched `candidate`, so that its dates are less reliable than another's."""
    return candidate.frame.shape in ("path", "encoder")


def _try_merge(existing: CandidateFact, addition: CandidateFact, same_sentence: bool) -> bool:
    """Merge `addition` into `existing` if they describe one state interval, as in "joined in 2019 and left in 2022"."""
    if _is_unframed(addition):
        return True
    if (
        any(existing.qualifiers.get(key, value) != value for key, value in addition.qualifiers.items())
        and existing.is_ending != addition.is_ending
    ):
        return False
    if existing.valid_from and addition.valid_from and existing.valid_from != addition.valid_from:
        return False
    if existing.is_ending != addition.is_ending:
        start, end = (addition, existing) if existing.is_ending else (existing, addition)
        if start.valid_from and (
            existing.is_ending or (isinstance(end.valid_to, TimeValue) and end.valid_to.end <= start.valid_from.start)
        ):
            return False
        if not start.valid_from and existing.is_ending and not same_sentence:
            return False
        existing.is_ending = not start.valid_from
    existing.valid_from = existing.valid_from or addition.valid_from
    existing.valid_to = (
        addition.valid_to if isinstance(addition.valid_to, TimeValue) else existing.valid_to or addition.valid_to
    )
    existing.qualifiers = addition.qualifiers | existing.qualifiers
    existing.time_spans = tuple(dict.fromkeys(existing.time_spans + addition.time_spans))
    existing.confidence = max(existing.confidence, addition.confidence)
    return True


def _build_extracted_fact(
    state: PipelineState, sentence: Sentence, candidate: CandidateFact, pattern: str
) -> ExtractedFact:
    """Build the fact, with its spans as offsets into the source."""
    ontology = state.context.ontology
    predicate = ontology.predicates.get(candidate.predicate)

    def to_source(span: Span | None) -> Span | None:
        return span and state.plain.to_source_span(span)

    def build_mention(entity: Entity, allowed: tuple[str, ...]) -> EntityMention:
        entity = mentions.include_legal_form(state, entity)
        return EntityMention(entity.name, kinds.select_class(ontology, entity, allowed), to_source(entity.span))

    sentence_span = to_source(sentence.span)
    assert sentence_span
    return ExtractedFact(
        "end" if candidate.is_ending else "correct" if candidate.is_correction else "add",
        build_mention(candidate.subject, predicate.domain if predicate else ()),
        candidate.predicate,
        replace(candidate.object, span=to_source(candidate.object.span))
        if isinstance(candidate.object, LiteralMention)
        else build_mention(candidate.object, predicate.range if predicate else ()),
        sentence_span,
        round(candidate.confidence, 2),
        candidate.inferred,
        candidate.qualifiers,
        candidate.valid_from,
        candidate.valid_to,
        tuple(filter(None, map(to_source, candidate.time_spans))),
        pattern,
        candidate.swapped,
    )
