"""Selection of the facts that may answer a question, with a first-stage relevance."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import LiteralString

from graph.model.ontology import Predicate
from graph.model.time_values import parse_optional_time
from graph.query.snapshot import Snapshot
from graph.search import analyzer, embeddings
from graph.search.scoring import ScoredPassages
from graph.services.recall.items import RecalledFact, RecallRequest
from graph.services.recall.question import Question

MAX_RECENT_FACTS_SCANNED = 5_000
_MAX_EDGES_SCANNED = 500
"""Of a high-degree entity, this many facts are candidates, and as many again whose predicate matches the question."""
_COVERAGE_WEIGHT = 0.7

# An inferred period also admits facts whose dates are unknown. An explicit one does not, as in every other tool.
_PERIOD_SQL: LiteralString = "(holds_at(holds, %(period)s::tstzrange) OR %(admits_undated)s AND isempty(holds))"
_RECENCY_SQL: LiteralString = """
    CASE WHEN %(oldest_first)s THEN lower(holds) END, upper(holds) DESC NULLS FIRST, lower(holds) DESC NULLS LAST, id"""


def list_entity_fact_ids(
    snapshot: Snapshot, entity_ids: Collection[int], predicate_keys: list[str], request: RecallRequest, limit: int
) -> list[int]:
    """List facts of `entity_ids`: those between them or with `predicate_keys` first, then each predicate in turn."""
    if not entity_ids:
        return []
    edges_sql: LiteralString = f"SELECT * FROM edges(%(kb)s, entity, %(as_of)s) WHERE {_PERIOD_SQL}"
    return snapshot.fetch_rows(
        f"""
        SELECT id FROM (
            SELECT id, is_link, is_match, row_number() OVER (
                PARTITION BY entity, predicate, outgoing ORDER BY is_link DESC, {_RECENCY_SQL}) AS rank
            FROM unnest(%(entities)s::bigint[]) entity, LATERAL (
                ({edges_sql} AND (predicate = ANY(%(predicates)s::text[]) OR other = ANY(%(entities)s::bigint[]))
                 ORDER BY other = ANY(%(entities)s::bigint[]) DESC NULLS LAST, {_RECENCY_SQL} LIMIT %(scan_limit)s)
                UNION ({edges_sql} LIMIT %(scan_limit)s)) e, LATERAL (
                SELECT other = ANY(%(entities)s::bigint[]) IS TRUE AS is_link,
                       predicate = ANY(%(predicates)s::text[]) AS is_match) flags
        ) ranked ORDER BY rank / CASE WHEN is_link THEN 20.0 WHEN is_match THEN 10.0 ELSE 1.0 END, id LIMIT %(limit)s
        """,
        int, entities=sorted(entity_ids), predicates=predicate_keys, scan_limit=_MAX_EDGES_SCANNED, limit=limit,
        **_get_time_parameters(request),
    )  # fmt: skip


def list_recent_fact_ids(
    snapshot: Snapshot, predicate_keys: list[str] | None, request: RecallRequest, limit: int
) -> list[int]:
    """List the latest facts with `predicate_keys`, or with any predicate if None, among those recorded last."""
    return snapshot.fetch_rows(
        f"""
        SELECT id FROM (
            SELECT * FROM facts WHERE kb = %(kb)s AND recorded_at <= %(as_of)s
            ORDER BY recorded_at DESC, id DESC LIMIT %(scan_limit)s) f
        WHERE visible_at(recorded_at, invalidated_at, %(as_of)s) AND {_PERIOD_SQL}
            AND (%(predicates)s::text[] IS NULL OR predicate = ANY(%(predicates)s::text[]))
        ORDER BY CASE WHEN upper(holds) <= %(now)s THEN upper(holds) ELSE lower(holds) END DESC NULLS LAST, id DESC
        LIMIT %(limit)s
        """,
        int, predicates=predicate_keys, scan_limit=MAX_RECENT_FACTS_SCANNED, limit=limit, now=request.now,
        **_get_time_parameters(request),
    )  # fmt: skip


def match_predicates(snapshot: Snapshot, terms: Collection[str]) -> list[str]:
    """Return the keys of the predicates that have a label or a phrase made of `terms`."""
    return [
        key
        for key, predicate in snapshot.ontology.predicates.items()
        if any(phrase_terms.issubset(terms) for phrase_terms in _analyze_phrases(_list_phrases(predicate)).values())
    ]


def get_scoring_text(item: RecalledFact, question: Question) -> str:
    """Return `item` as a sentence, with the phrase of its predicate that is closest to the question."""
    phrases = _analyze_phrases(_list_phrases(item.predicate))
    phrase = max(
        phrases,
        key=lambda phrase: question.compute_coverage(phrases[phrase] & question.relation_terms) / len(phrases[phrase]),
        default=item.predicate.label,
    )
    qualifiers = "".join(f", {key} {value}" for key, value in item.qualifiers.items())
    return question.replace_aliases(f"{item.subject} {phrase} {item.object}{qualifiers}.")


def score_facts(items: Iterable[RecalledFact], question: Question, scored: ScoredPassages | None) -> None:
    """Set the relevance of each fact from the question's terms and the meaning of its predicate."""
    for item in items:
        coverage = question.compute_coverage(analyzer.count_terms(get_scoring_text(item, question)))
        similarity = 0.0
        if scored and scored.query_vector is not None:
            label_vector = _embed_label(scored.index_state.row.model, item.predicate.label)
            similarity = max(0.0, float(label_vector @ scored.query_vector))
        item.relevance = _COVERAGE_WEIGHT * coverage + (1 - _COVERAGE_WEIGHT) * similarity


def is_in_period(item: RecalledFact, request: RecallRequest) -> bool:
    """Return whether `item` holds in the period of the question. True without a period."""
    time, fact = request.time, item.fact
    if time.focus != "period":
        return True
    if fact is None:
        start = parse_optional_time(item.valid_from or item.date)
        return time.overlaps(start.start if start else None, None)
    if fact.undated:
        return time.source == "query"
    return time.overlaps(fact.holds_from, fact.holds_to)


def _get_time_parameters(request: RecallRequest) -> dict[str, object]:
    time = request.time
    return {"period": time.range, "admits_undated": time.source == "query", "oldest_first": time.focus == "earliest"}


def _list_phrases(predicate: Predicate) -> tuple[str, ...]:
    return (*predicate.phrases[:1], predicate.label, *predicate.phrases[1:])


@lru_cache(maxsize=4_096)
def _analyze_phrases(phrases: tuple[str, ...]) -> dict[str, frozenset[str]]:
    """Return the content terms of each phrase that has any."""
    terms_by_phrase = {phrase: analyzer.get_content_terms(phrase) for phrase in phrases}
    return {phrase: terms for phrase, terms in terms_by_phrase.items() if terms}


@lru_cache(maxsize=4_096)
def _embed_label(model_name: str, label: str) -> embeddings.Vectors:
    return embeddings.load_embedder(model_name).embed_query(label)
