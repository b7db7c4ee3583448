"""Score each pair of mentions by its dependency path, for the predicates that the pair model was trained on.

The score strengthens or weakens the pattern matches, and adds facts that the patterns missed.
"""

from collections.abc import Iterator

from extract.language import lexicon, syntax, weights
from extract.language.glossary import augment_ontology
from extract.language.paths import (
    MentionPair,
    PairFeatureBuilder,
    get_feature_token,
    get_mention_form,
    get_mention_name,
    iter_mention_pairs,
)
from extract.language.state import CandidateFact, Entity, PipelineState, PredicateFrame, Sentence
from graph.model.extraction import LiteralMention
from graph.model.literals import parse_value

_COMPATIBLE_PREDICATES = {
    "founded": "ceo_of works_at chair_of affiliated_with",
    "ceo_of": "chair_of leads",
    "works_at": "leads studied_at affiliated_with",
    "affiliated_with": "member_of leads chair_of",
    "born_in": "lives_in citizen_of",
    "headquartered_in": "located_in",
    "subsidiary_of": "part_of",
}
"""Predicates that one sentence can plausibly state about the same two entities."""
_SINGLE_SUBJECT_PREDICATES = ("founding_date", "birth_date", "death_date", "born_in", "headquartered_in")
"""A place or date that a pattern assigned to one subject is not also assigned to another."""
MIN_LOG_ODDS = -1.5


def score_pairs(state: PipelineState, model: weights.LinearModel | None = None) -> None:
    model, keys_by_starter_key = (
        model or weights.load_models()["pairs"],
        augment_ontology(state.context.ontology).keys_by_starter_key,
    )
    label_indexes = {key: n for n, key in enumerate(model.labels) if key in keys_by_starter_key}
    for sentence in state.sentences if label_indexes else ():
        scored_triples: dict[tuple[str, str, str], tuple[float, MentionPair]] = {}
        build_features = PairFeatureBuilder(sentence)
        for pair in iter_mention_pairs(sentence):
            if "unresolved" in (get_mention_form(pair.subject), get_mention_form(pair.target)):
                continue
            scores = model.compute_scores(*build_features(pair)).tolist()
            for key in label_indexes.keys() & pair.predicates:
                triple = (get_mention_name(pair.subject), key, get_mention_name(pair.target))
                if triple not in scored_triples or scores[label_indexes[key]] > scored_triples[triple][0]:
                    scored_triples[triple] = scores[label_indexes[key]], pair
        _apply_pair_scores(state, sentence, scored_triples)


def _apply_pair_scores(
    state: PipelineState, sentence: Sentence, scored_triples: dict[tuple[str, str, str], tuple[float, MentionPair]]
) -> None:
    keys_by_starter_key = augment_ontology(state.context.ontology).keys_by_starter_key
    starter_keys = {key: starter_key for starter_key, key in keys_by_starter_key.items()}
    predicates_by_pair: dict[frozenset[str], set[str]] = {}
    for candidate in sentence.candidates:
        argument_names = (
            candidate.subject.name,
            candidate.object.name if isinstance(candidate.object, Entity) else candidate.object.source_text,
        )
        key = starter_keys.get(candidate.predicate, candidate.predicate)
        triples = [(argument_names[0], key, argument_names[1]), (argument_names[1], key, argument_names[0])][
            : 1 + (key == "spouse_of")
        ]
        predicates_by_pair.setdefault(frozenset(argument_names), set()).update(() if candidate.inferred else [key])
        candidate.pair_log_odds = max(
            (scored_triples[triple][0] for triple in triples if triple in scored_triples), default=None
        )
    matched_objects = {(candidate.predicate, candidate.argument_words[1]) for candidate in sentence.candidates}
    for (subject, key, target), (score, pair) in sorted(scored_triples.items(), key=lambda item: -item[1][0]):
        pair_predicates = predicates_by_pair.setdefault(frozenset((subject, target)), set())
        if key in _SINGLE_SUBJECT_PREDICATES and (keys_by_starter_key[key], pair.target) in matched_objects:
            continue
        is_lifespan = bool(pair.target.time_expression and pair.target.time_expression.endpoint_spans)
        if (
            score > MIN_LOG_ODDS
            and key not in pair_predicates
            and (is_lifespan or all(_are_compatible(key, other_key) for other_key in pair_predicates))
        ):
            pair_predicates.add(key)
            path_candidates = _build_path_candidate(
                pair, key, state.ontology.get_canonical_predicate(keys_by_starter_key[key]).key, score
            )
            sentence.candidates += [
                candidate for candidate in path_candidates if not _has_other_subject(candidate, sentence.candidates)
            ]


def _has_other_subject(candidate: CandidateFact, candidates: list[CandidateFact]) -> bool:
    """Return whether a pattern matched this verb and object with a different subject."""
    pattern_matches = [
        c
        for c in candidates
        if c.source != "path"
        and c.frame.head is candidate.frame.head
        and candidate.argument_words[1] in c.argument_words
    ]
    return (
        candidate.frame.head.is_verb
        and bool(pattern_matches)
        and all(candidate.subject.name != c.subject.name for c in pattern_matches)
    )


def _are_compatible(first: str, second: str) -> bool:
    return (
        second in _COMPATIBLE_PREDICATES.get(first, "").split()
        or first in _COMPATIBLE_PREDICATES.get(second, "").split()
    )


def _build_path_candidate(pair: MentionPair, starter_key: str, key: str, score: float) -> Iterator[CandidateFact]:
    inner = pair.inner_words[::-1]
    head = next((word for word in inner if word.is_verb or (word.is_noun and word.category != "name")), pair.target)
    clause = next((word for word in inner if word.is_verb), None)
    target: Entity | LiteralMention | None = pair.target.entity
    if expression := pair.target.time_expression:
        if (
            starter_key != "founding_date"
            and expression.endpoint_spans
            and not (
                expression.first and expression.last and expression.last.start.year - expression.first.start.year > 15
            )
        ):
            return  # too short for a lifespan, so probably a period of employment
        uses_range_end = starter_key == "death_date" and expression.endpoint_spans
        period, span = (
            (expression.last if uses_range_end else expression.first),
            expression.endpoint_spans[bool(uses_range_end)] if expression.endpoint_spans else expression.span,
        )
        words = pair.target.text[span[0] - expression.span[0] : span[1] - expression.span[0]]
        target = (
            LiteralMention(parse_value(period.time_value.text, "date"), words, span)
            if period and period.time_value
            else None
        )
    if pair.subject.entity and target:
        frame = PredicateFrame(head, head.lemma, {}, not head.is_verb, clause=clause, shape="path")
        path_text = " ".join(get_feature_token(word) for word in inner[::-1])
        ends = any(child.lower in lexicon.get_words("former") for child in head.get_children("amod")) or (
            clause is not None and syntax.get_phrasal_lemma(clause) in lexicon.get_words("leaving", "dismissing")
        )
        yield CandidateFact(
            pair.subject.entity,
            key,
            target,
            (pair.subject, pair.target),
            frame,
            path_text,
            "path",
            is_ending=ends,
            pair_log_odds=score,
        )
