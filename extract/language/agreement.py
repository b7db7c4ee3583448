"""Merge the two readers' candidates. A fact that both found keeps the rules' frame and gains the encoder's score."""

from dataclasses import replace

from extract.language import lexicon, mentions, syntax
from extract.language.dating import implies_ended_state
from extract.language.encoder_candidates import ENCODER_SOURCE, build_encoder_candidates, is_same_argument, is_same_fact
from extract.language.state import CandidateFact, Entity, PipelineState, Sentence
from graph.model.extraction import LiteralMention

MIN_BOUNDARY_LOGIT = -0.5
"""From this logit up, the encoder's names replace the rules' where their boundaries differ."""


def merge_candidates(state: PipelineState) -> None:
    by_sentence = build_encoder_candidates(state)
    for index, sentence in enumerate(state.sentences):
        own = by_sentence.get(sentence, [])
        # The rules resolve "it" in this sentence, where the encoder pairs the two names in an earlier one.
        earlier = [
            found for other in state.sentences[max(index - 2, 0) : index] for found in by_sentence.get(other, ())
        ]
        merged = set()
        sentence.candidates = [
            part for c in sentence.candidates if _has_resolved_arguments(c) for part in _split_moved_date(state, c)
        ]
        crossed = [candidate for candidate in sentence.candidates if _is_crossed(candidate, sentence)]
        for candidate in sentence.candidates:
            match = next((found for found in (*own, *earlier) if is_same_fact(state, found, candidate)), None)
            if match:
                _adopt_score(candidate, match)
                merged.add(match)
        field_keys = {candidate.predicate for candidate in sentence.candidates if candidate.source == "field"}
        sentence.candidates += [found for found in own if found not in merged and found.predicate not in field_keys]
        sentence.candidates = [c for c in sentence.candidates if c not in crossed and not _needs_speaker(state, c)]
        for candidate in sentence.candidates:
            _decide_ending(candidate)
        if state.plain.get_block(sentence.span[0]).kind == "title":  # context, which has no offsets to quote
            sentence.candidates = []


def _has_resolved_arguments(candidate: CandidateFact) -> bool:
    arguments = candidate.subject, candidate.object
    return not any(
        argument.form == "unresolved" or argument.name.lower() in lexicon.get_words("recurring_times")
        for argument in arguments
        if isinstance(argument, Entity)
    )


def _needs_speaker(state: PipelineState, candidate: CandidateFact) -> bool:
    """Return whether `candidate` is about an unknown "I", who may only be the subject of an unconstrained predicate."""
    subject, _, target = candidate.get_triple()
    predicate = state.ontology.predicates.get(candidate.predicate)
    return target == "I" or (subject == "I" and not (predicate and not predicate.domain))


def _split_moved_date(state: PipelineState, candidate: CandidateFact) -> list[CandidateFact]:
    """Read the range in "the deadline moved from 3 May to 21 June" as an old value and a new one."""
    word, predicate = candidate.argument_words[1], state.ontology.predicates.get(candidate.predicate)
    endpoints = word.time_expression.endpoint_spans if word.time_expression else None
    if not (endpoints and word.follows("from") and predicate and predicate.datatype == "date" and predicate.functional):
        return [candidate]
    old, new = (mentions.build_literal(state, predicate, span, word) for span in endpoints)
    return (
        [replace(candidate, object=old, is_ending=True), replace(candidate, object=new)] if old and new else [candidate]
    )


def _is_crossed(candidate: CandidateFact, sentence: Sentence) -> bool:
    """Return whether `candidate` pairs the first of one list with the second of another, despite "respectively"."""
    if not any(word.lower == "respectively" for word in sentence.words):
        return False
    alike = [other.argument_words for other in sentence.candidates if other.predicate == candidate.predicate]
    subjects, targets = (sorted({words[side].i for words in alike}) for side in (0, 1))
    subject, target = candidate.argument_words
    return len(subjects) == len(targets) and subjects.index(subject.i) != targets.index(target.i)


def _adopt_score(candidate: CandidateFact, match: CandidateFact) -> None:
    assert match.encoder_score
    candidate.encoder_score = match.encoder_score
    if match.encoder_score.logit < MIN_BOUNDARY_LOGIT:
        return
    if isinstance(candidate.object, LiteralMention):
        is_kept = candidate.object.value.datatype == "number"  # the rules also read its unit
        candidate.subject = _choose_entity(candidate.subject, match.subject)
        candidate.object = candidate.object if is_kept else match.object
    elif isinstance(match.object, Entity):
        subject, target = match.subject, match.object
        if not is_same_argument(candidate.subject, subject):  # a symmetric predicate
            subject, target = target, subject
        candidate.subject = _choose_entity(candidate.subject, subject)
        candidate.object = _choose_entity(candidate.object, target)


def _choose_entity(by_rules: Entity, by_encoder: Entity) -> Entity:
    if by_rules.name == by_encoder.name:
        return replace(by_rules, class_key=by_rules.class_key or by_encoder.class_key)
    return by_rules if by_rules.is_known or by_rules.span == by_encoder.span else by_encoder


def _decide_ending(candidate: CandidateFact) -> None:
    """Set whether the state is over (`is_past`), and whether the sentence dates its end (`is_ending`)."""
    candidate.is_past = candidate.is_ending or implies_ended_state(candidate)
    if candidate.source == ENCODER_SOURCE and candidate.encoder_score:
        verb = candidate.frame.clause
        dates_start = verb and syntax.get_phrasal_lemma(verb) in lexicon.get_words("lasting", "appointing", "starting")
        candidate.is_past = candidate.is_past or candidate.encoder_score.ended_logit > 0
        candidate.is_ending = candidate.is_past and not dates_start
