"""Loading the timelines that one document affects, in timeline order."""

from collections.abc import Iterator
from typing import Any, LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.timelines import OBSERVATION_COLUMNS, MergeClusters, TimelineRows, can_chain_conflicts, row_to_triple
from graph.ledger.transaction import WriteTransaction
from graph.model.facts import Triple

# The one or two entities that all observations of a timeline share.
_FIRST_ENTITY_SQL: LiteralString = """
    CASE WHEN predicate = ANY(%(inverse_functional)s::text[]) THEN object
         WHEN predicate = ANY(%(symmetric)s::text[]) THEN least(subject, object) ELSE subject END"""
_SECOND_ENTITY_SQL: LiteralString = """
    CASE WHEN predicate = ANY(%(single_valued)s::text[]) THEN NULL
         WHEN predicate = ANY(%(symmetric)s::text[]) THEN greatest(subject, object) ELSE object END"""
# True if both entities are new. A chain of conflicts shares no entity and may reach existing ones, so it is excluded.
_IS_NEW_TIMELINE_SQL: LiteralString = f"""(
    predicate <> ALL(%(chaining)s::text[])
        AND least({_FIRST_ENTITY_SQL}, {_SECOND_ENTITY_SQL}) >= %(first_new_id)s::bigint) IS TRUE"""


def stream_document_triples(
    tx: WriteTransaction, document_id: int, first_new_id: int | None = None
) -> Iterator[Triple]:
    """Yield the triples of the document's observations and decisions, except those that `load_new_timelines` covers."""
    rows = tx.stream_rows(
        f"""
        SELECT subject, predicate, object, value, datatype, unit FROM (
            SELECT * FROM observations
            WHERE kb = %(kb)s AND document_id = %(document_id)s AND NOT {_IS_NEW_TIMELINE_SQL}
            UNION ALL
            SELECT o.* FROM decisions d,
            LATERAL (SELECT * FROM observations WHERE kb = %(kb)s AND id = d.observation_id {OPTIMIZATION_FENCE}) o
            WHERE d.kb = %(kb)s AND d.document_id = %(document_id)s) o
        ORDER BY {_FIRST_ENTITY_SQL}
        """,
        **_build_query_parameters(tx, document_id, first_new_id),
    )
    return map(row_to_triple, rows)


def load_new_timelines(tx: WriteTransaction, document_id: int, first_new_id: int) -> Iterator[TimelineRows]:
    """Yield the timelines of the entities from `first_new_id` on, which `tx` created for this document only.

    They have no earlier observations, so no lookups are needed.
    """
    pages = tx.stream_pages(
        f"""
        SELECT {OBSERVATION_COLUMNS}, true AS live, NULL AS fact_ids, NULL AS decisions,
            {_FIRST_ENTITY_SQL} AS first_id, {_SECOND_ENTITY_SQL} AS second_id
        FROM observations WHERE kb = %(kb)s AND document_id = %(document_id)s AND {_IS_NEW_TIMELINE_SQL}
        ORDER BY first_id, second_id
        """,
        **_build_query_parameters(tx, document_id, first_new_id),
    )
    for rows in _align_pages_to_timelines(pages):
        clusters = MergeClusters(tx)
        clusters.load_clusters(endpoint for row in rows for endpoint in (row.subject, row.object))
        yield TimelineRows(rows, clusters.canonical)


def _align_pages_to_timelines(pages: Iterator[list[Any]]) -> Iterator[list[Any]]:
    """Yield the rows of `pages`, moving the last timelines of each page to the next so that none is split."""
    rows: list[Any] = []
    for page in pages:
        last_key = page[-1].first_id, page[-1].second_id
        split_index = len(page)
        while split_index and (page[split_index - 1].first_id, page[split_index - 1].second_id) == last_key:
            split_index -= 1
        if split_index:
            yield rows + page[:split_index]
            rows = []
        rows += page[split_index:]
    if rows:
        yield rows


def _build_query_parameters(tx: WriteTransaction, document_id: int, first_new_id: int | None) -> dict[str, Any]:
    canonical_predicates = [(key, tx.ontology.get_canonical_predicate(key)) for key in tx.ontology.predicates]
    return {
        "document_id": document_id,
        "first_new_id": first_new_id,
        "inverse_functional": [key for key, predicate in canonical_predicates if predicate.inverse_functional],
        "symmetric": [key for key, predicate in canonical_predicates if predicate.symmetric],
        "single_valued": [key for key, predicate in canonical_predicates if predicate.single_valued],
        "chaining": [key for key, predicate in canonical_predicates if can_chain_conflicts(predicate)],
    }
