"""Updating derivations after facts are erased or rewritten, so that no derivation outlives its premises."""

from graph.db.planner import OPTIMIZATION_FENCE
from graph.erasure.eraser import Eraser
from graph.ledger.timelines import row_to_triple
from graph.rules.materialization import update_derivations

_DERIVATION_LIFETIMES_SQL = f"""
    SELECT d.id, greatest(d.recorded_at, max(p.recorded_at)) AS since,
           least(d.invalidated_at, min(p.invalidated_at)) AS until, bool_or(p.recorded_at IS NULL) AS lacks_premise,
           d.recorded_at, d.invalidated_at
    FROM derivations d, LATERAL (
        SELECT coalesce(f.recorded_at, e.recorded_at) AS recorded_at,
               coalesce(f.invalidated_at, e.invalidated_at) AS invalidated_at
        FROM premises p
        LEFT JOIN LATERAL (SELECT * FROM facts WHERE kb = %(kb)s AND id = p.fact_id {OPTIMIZATION_FENCE}) f ON true
        LEFT JOIN LATERAL (SELECT * FROM derivations
            WHERE kb = %(kb)s AND id = p.derived_id {OPTIMIZATION_FENCE}) e ON true
        WHERE p.kb = %(kb)s AND p.derivation_id = d.id AND p.entity_id IS NULL) p
    WHERE d.kb = %(kb)s AND d.id = ANY(%(ids)s) GROUP BY d.kb, d.id"""


def update_dependent_derivations(eraser: Eraser, entity_ids: set[int]) -> None:
    """Erase derivations with an erased premise, and limit the others to their premises' transaction-time ranges."""
    changed_ids = eraser.deleted_ids["fact"] | eraser.rewritten_ids["fact"]
    deleted_ids = eraser.select_distinct(
        "id", "derivations", "subject = ANY(%(ids)s) OR object = ANY(%(ids)s)", ids=entity_ids
    )
    deleted_ids |= _find_dependent_derivations(eraser, entity_ids)
    while changed_ids or deleted_ids:
        query = "SELECT * FROM derivations WHERE kb = %(kb)s AND id = ANY(%(ids)s)"
        eraser.lost_triples.update(map(row_to_triple, eraser.execute(query, ids=changed_ids | deleted_ids)))
        _delete_derivations(eraser, deleted_ids)
        lifetimes = eraser.execute(
            _DERIVATION_LIFETIMES_SQL, ids=_find_dependent_derivations(eraser, changed_ids | deleted_ids)
        )
        deleted_ids = {row.id for row in lifetimes if row.lacks_premise or (row.until and row.until <= row.since)}
        shortened_rows = [
            row
            for row in lifetimes
            if row.id not in deleted_ids and (row.since, row.until) != (row.recorded_at, row.invalidated_at)
        ]
        _subtract_from_rule_sizes(eraser, {row.id for row in shortened_rows if row.until})
        for row in shortened_rows:
            assignments = "'recorded_at', %(since)s::timestamptz, 'invalidated_at', %(until)s::timestamptz"
            eraser.rewrite_rows("derivations", assignments, "id = %(id)s", id=row.id, since=row.since, until=row.until)
        changed_ids = {row.id for row in shortened_rows}
        eraser.rewritten_ids["derived"] |= changed_ids


def recompute_derivations(eraser: Eraser) -> None:
    """Update the current derivations.

    One that follows only from a rewritten fact is recorded at this transaction time.
    """
    erased_entity_ids = eraser.deleted_ids["entity"]
    lost_triples = [
        triple
        for triple in eraser.lost_triples
        if triple.subject not in erased_entity_ids and triple.object not in erased_entity_ids
    ]
    update_derivations(eraser.tx, rewritten_fact_ids=eraser.rewritten_ids["fact"], removed_triples=lost_triples)
    eraser.tx.changed_tables.clear()


def _find_dependent_derivations(eraser: Eraser, premise_ids: set[int]) -> set[int]:
    return eraser.select_distinct(
        "derivation_id", "premises", "coalesce(fact_id, derived_id, entity_id) = ANY(%(ids)s)", ids=premise_ids
    )


def _delete_derivations(eraser: Eraser, ids: set[int]) -> None:
    eraser.deleted_ids["derived"] |= ids
    _subtract_from_rule_sizes(eraser, ids)
    eraser.delete_rows("premises", "derivation_id = ANY(%(ids)s)", ids=ids)
    eraser.delete_rows("derivations", "id = ANY(%(ids)s)", ids=ids)


def _subtract_from_rule_sizes(eraser: Eraser, ids: set[int]) -> None:
    """Subtract the current derivations among `ids`, which are about to be deleted or invalidated."""
    eraser.execute(
        """
        UPDATE rule_sizes s SET conclusions = conclusions - lost.count FROM (
            SELECT rule_id, count(*) FROM derivations
            WHERE kb = %(kb)s AND id = ANY(%(ids)s) AND invalidated_at IS NULL GROUP BY rule_id) lost
        WHERE s.kb = %(kb)s AND s.rule_id = lost.rule_id
        """,
        ids=ids,
    )
