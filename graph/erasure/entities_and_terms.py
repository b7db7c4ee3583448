"""Erasing entities, and the names and terms that only erased sources introduced."""

from datetime import datetime

from graph.db.planner import OPTIMIZATION_FENCE
from graph.erasure.eraser import Eraser
from graph.ledger import blocking_index
from graph.ledger.ontology import get_term_identity, get_term_references

_REFERENCING_OBSERVATIONS_SQL = """(
    SELECT * FROM observations WHERE kb = %(kb)s AND subject = {0} UNION ALL
    SELECT * FROM observations WHERE kb = %(kb)s AND object = {0})"""


def find_exclusive_entities(eraser: Eraser, entity_ids: set[int], observation_ids: set[int]) -> set[int]:
    other_references_sql = f"""
        SELECT FROM {_REFERENCING_OBSERVATIONS_SQL.format("r.id")} o
        WHERE id <> ALL(%(observations)s) {OPTIMIZATION_FENCE}"""
    where = f"id = ANY(%(ids)s) AND NOT EXISTS ({other_references_sql})"
    return eraser.select_distinct("id", "entities", where, ids=entity_ids, observations=observation_ids)


def erase_merges(eraser: Eraser, entity_ids: set[int]) -> set[int]:
    """Remove all merges into `entity_ids` from history, and return the ids of the observations that this moves."""
    where = """
        canonical IS NOT NULL AND id <> ALL(%(ids)s) AND (canonical = ANY(%(ids)s) OR merged_into = ANY(%(ids)s))"""
    unmerged_ids = eraser.select_distinct("id", "entities", where, ids=entity_ids)
    if not unmerged_ids:
        return set()
    eraser.schedule_reason_erasure("entities", where, ids=entity_ids)
    eraser.rewrite_rows("entities", "'merged_into', NULL, 'canonical', NULL", where, ids=entity_ids)
    eraser.rewritten_ids["entity"] |= unmerged_ids
    return eraser.select_distinct(
        "id", "observations", "subject = ANY(%(ids)s) OR object = ANY(%(ids)s)", ids=unmerged_ids
    )


def erase_entities(eraser: Eraser, entity_ids: set[int]) -> None:
    eraser.deleted_ids["entity"] |= entity_ids
    eraser.delete_rows_and_reasons("names", "entity_id = ANY(%(ids)s)", ids=entity_ids)
    blocking_index.reindex_entities(eraser.tx.conn, eraser.tx.kb, list(entity_ids))
    eraser.delete_rows("distinct_pairs", "entity_id = ANY(%(ids)s) OR other_id = ANY(%(ids)s)", ids=entity_ids)
    eraser.delete_rows_and_reasons("entities", "id = ANY(%(ids)s)", ids=entity_ids)
    for column in ("subject_id", "object_id"):
        eraser.rewrite_rows("proposals", f"'{column}', NULL", f"{column} = ANY(%(ids)s)", ids=entity_ids)


def erase_names(eraser: Eraser, entity_ids: set[int], transaction_times: set[datetime], sources: list[str]) -> None:
    """Erase the names that `entity_ids` gained at `transaction_times`, unless a remaining source uses them.

    A proposal stores the name that it used. A fact file does not, so a later file is assumed to use the entity's first
    name and, if it belongs to one of `sources`, its other names too. An entity's only remaining name is never erased.
    """
    rows = eraser.execute(
        f"""
        SELECT n.ctid::text AS row_ctid, n.entity_id, n.name, n.id_source,
               n.recorded_at = ANY(%(transaction_times)s) AND NOT EXISTS (
            SELECT FROM proposals WHERE kb = %(kb)s AND subject_folded = n.folded UNION ALL
            SELECT FROM proposals WHERE kb = %(kb)s AND object_folded = n.folded UNION ALL
            SELECT FROM {_REFERENCING_OBSERVATIONS_SQL.format("n.entity_id")} o
            WHERE proposal_id IS NULL AND recorded_at >= n.recorded_at AND (
                n.id_source IS NULL AND n.recorded_at = (
                    SELECT min(recorded_at) FROM entities WHERE kb = %(kb)s AND id = n.entity_id)
                OR (SELECT coalesce(source, '') FROM document_at(%(kb)s, o.document_id, 'infinity'))
                    = ANY(%(sources)s::text[]))) AS unused
        FROM names n WHERE kb = %(kb)s AND entity_id = ANY(%(ids)s) ORDER BY invalidated_at DESC, recorded_at DESC
        """,
        ids=entity_ids,
        transaction_times=list(transaction_times),
        sources=sources,
    )
    replacement_names = {row.entity_id: row.name for row in rows if not row.unused and row.id_source is None}
    unused_rows = [
        row for row in rows if row.unused and (row.entity_id in replacement_names or row.id_source is not None)
    ]
    eraser.rewritten_ids["entity"] |= {row.entity_id for row in unused_rows}
    eraser.delete_rows("names", "ctid = ANY(%(ctids)s::tid[])", ctids=[row.row_ctid for row in unused_rows])
    blocking_index.reindex_entities(eraser.tx.conn, eraser.tx.kb, [row.entity_id for row in unused_rows])
    for row in unused_rows:
        if row.id_source is None:
            parameters = {"id": row.entity_id, "name": row.name, "replacement": replacement_names[row.entity_id]}
            eraser.rewrite_rows(
                "entities", "'name', %(replacement)s::text", "id = %(id)s AND name = %(name)s", **parameters
            )


def erase_terms(eraser: Eraser, transaction_times: set[datetime]) -> None:
    """Erase the terms that were added at `transaction_times`, were never edited and are no longer used."""
    rows = eraser.execute(
        """
        SELECT kind, key FROM terms WHERE kb = %(kb)s GROUP BY kind, key
        HAVING count(*) = 1 AND min(recorded_at) = ANY(%(transaction_times)s::timestamptz[])
        """,
        transaction_times=list(transaction_times),
    )
    if not rows:
        return
    parameters = {"keys": [row.key for row in rows]}
    used_terms: set[tuple[str, str]] = set()
    for kind, table, column in (
        ("predicate", "observations", "predicate"),
        ("predicate", "proposals", "predicate"),
        ("class", "entities", "class_key"),
    ):
        used_terms |= {
            (kind, key) for key in eraser.select_distinct(column, table, f"{column} = ANY(%(keys)s)", **parameters)
        }
    rule_definitions = " ".join(eraser.select_distinct("definition::text", "rules", "true"))
    unused_terms = {(kind, key) for kind, key in rows if f'"{key}"' not in rule_definitions} - used_terms
    terms = eraser.tx.ontology.terms
    while referenced_terms := unused_terms & {
        reference
        for term in terms
        if get_term_identity(term) not in unused_terms
        for reference in get_term_references(term)
    }:
        unused_terms -= referenced_terms
    if unused_terms:
        eraser.delete_rows(
            "terms", "kind || ' ' || key = ANY(%(terms)s)", terms=[" ".join(term) for term in unused_terms]
        )
        eraser.execute("UPDATE clocks SET terms_stamp = %(transaction_time)s WHERE kb = %(kb)s")
        eraser.rewritten_ids["ontology"].add(0)
