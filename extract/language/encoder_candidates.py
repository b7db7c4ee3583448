"""The encoder as a reader: its scored pairs become candidates, in the sentences that the rules have parsed."""

from itertools import takewhile

from extract.language import mentions
from extract.language.model import inference
from extract.language.model.decoding import Mention, ScoredPair
from extract.language.state import CandidateFact, EncoderScore, Entity, PipelineState, PredicateFrame, Sentence, Word
from graph.model.extraction import LiteralMention, Span

ENCODER_SOURCE = "encoder"


def run_encoder(state: PipelineState) -> None:
    """Set `state.predictions`, unless calibration has supplied those of a model that was not trained on the text."""
    if state.predictions is None:
        known_spans = [word.span for word in state.iter_words() if word.category == "name"]
        state.predictions = (
            inference.predict_windows(state.plain, state.ontology, known_spans) if state.sentences else []
        )


def build_encoder_candidates(state: PipelineState) -> dict[Sentence, list[CandidateFact]]:
    """Return the candidates of each sentence, best first. Of variants with overlapping arguments, the best remains."""
    predictions = state.predictions or []
    entities = mentions.build_entities(state)
    scored = [(pair, window.mentions) for window in predictions for pair in window.pairs]
    candidates: dict[Sentence, list[CandidateFact]] = {}
    for pair, window_mentions in sorted(scored, key=lambda item: -item[0].logit):
        arguments = window_mentions[pair.subject], window_mentions[pair.object]
        blocks = {state.plain.get_block(mention.span[0]) for mention in arguments if mention.span}
        if sum(block.kind == "table_row" for block in blocks) > 1:  # each row is a record of its own
            continue
        located = state.find_word(max(mention.span for mention in arguments if mention.span))
        if located and (candidate := _build_candidate(state, located[0], pair, arguments, entities)):
            kept = candidates.setdefault(located[0], [])
            if not any(is_same_fact(state, other, candidate) for other in kept):
                kept.append(candidate)
    return candidates


def _build_candidate(
    state: PipelineState,
    sentence: Sentence,
    pair: ScoredPair,
    arguments: tuple[Mention, Mention],
    entities: dict[Span | None, Entity],
) -> CandidateFact | None:
    predicate = state.ontology.predicates[pair.predicate]
    located = [state.find_word(mention.span) if mention.span else None for mention in arguments]
    subject_word, object_word = (found[1] if found and found[0] is sentence else None for found in located)
    subject, object_span = entities.get(arguments[0].span), arguments[1].span
    target: Entity | LiteralMention | None = entities.get(object_span)
    if predicate.datatype:
        target = (
            mentions.build_literal(state, predicate, object_span, located[1][1]) if object_span and located[1] else None
        )
    anchor = object_word or subject_word
    if not (subject and target and anchor) or (isinstance(target, Entity) and target.name == subject.name):
        return None
    sides = (subject, predicate.domain), (target, predicate.range)
    if any(
        isinstance(e, Entity) and e.is_known and not state.ontology.is_class_allowed(e.class_key, c) for e, c in sides
    ):
        return None
    path = _find_path(anchor, subject_word if object_word else None)
    clause = next((word for word in path if word.is_verb), None)
    head = next((word for word in path if word.is_verb or (word.is_noun and word.category != "name")), anchor)
    frame = PredicateFrame(head, head.lemma, {}, not head.is_verb, clause=clause, shape=ENCODER_SOURCE)
    phrase = " ".join(word.lemma or word.lower for word in reversed(path) if word.category in ("word", "title"))
    score = EncoderScore(
        pair.logit,
        pair.ended_logit,
        min(mention.logit for mention in arguments if mention.span),
        spans_sentences=not all(
            mention.span is None or word for mention, word in zip(arguments, (subject_word, object_word), strict=True)
        ),
    )
    words = subject_word or anchor, anchor
    return CandidateFact(subject, predicate.key, target, words, frame, phrase, ENCODER_SOURCE, encoder_score=score)


def _find_path(word: Word, other: Word | None) -> list[Word]:
    """Return the words between `word` and `other` in the parse or, without `other`, up to the verb above `word`."""
    upward = list(word.iter_ancestors())
    if other is None:
        return upward[: next((index + 1 for index, above in enumerate(upward) if above.is_verb), len(upward))]
    chain = [word, *upward]
    downward = list(takewhile(lambda above: above not in chain, (other, *other.iter_ancestors())))
    common = downward[-1].head if downward else other
    path = [*chain[: chain.index(common) + 1 if common else None], *reversed(downward)]
    return [step for step in path if step is not word and step is not other]


def is_same_fact(state: PipelineState, one: CandidateFact, other: CandidateFact) -> bool:
    """Return whether two candidates differ at most in the boundaries of their arguments."""
    predicate = state.ontology.predicates.get(one.predicate)
    return one.predicate == other.predicate and has_same_arguments(one, other, bool(predicate and predicate.symmetric))


def has_same_arguments(one: CandidateFact, other: CandidateFact, in_either_order: bool) -> bool:
    if is_same_argument(one.subject, other.subject) and is_same_argument(one.object, other.object):
        return True
    return (
        in_either_order and is_same_argument(one.subject, other.object) and is_same_argument(one.object, other.subject)
    )


def is_same_argument(one: Entity | LiteralMention, other: Entity | LiteralMention) -> bool:
    if isinstance(one, Entity) and isinstance(other, Entity) and one.name == other.name:
        return True
    return bool(one.span and other.span and one.span[0] < other.span[1] and other.span[0] < one.span[1])
