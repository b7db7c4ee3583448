"""Erasing observations, the decisions about them, and the values that other observations copied from them."""

from collections import defaultdict
from typing import Any

from psycopg.types.json import Jsonb

from graph.db.planner import OPTIMIZATION_FENCE
from graph.erasure.eraser import Eraser
from graph.model.facts import ABSENT_LINE

_SAME_TRIPLE_SQL = """
    successor.kb = %(kb)s AND successor.subject = o.subject AND successor.predicate = o.predicate
        AND successor.id <> ALL(%(ids)s)
    AND (successor.object, successor.value, successor.unit) IS NOT DISTINCT FROM (o.object, o.value, o.unit)"""


def strip_copied_values(eraser: Eraser, erased_ids: set[int]) -> set[int]:
    """Strip copied values that only `erased_ids` stated, and return the ids of endings that have no fact left to end.

    An ending copies the start and qualifiers of the fact that it ends. A correction copies those that it omits.
    """
    fact_ids = eraser.select_distinct("fact_id", "evidence", "observation_id = ANY(%(ids)s)", ids=erased_ids)
    supporting_ids = eraser.select_distinct("observation_id", "evidence", "fact_id = ANY(%(ids)s)", ids=fact_ids)
    copies = eraser.execute(
        """
        SELECT * FROM (
            SELECT o.*, o.line = %(absent_line)s OR o.line IS NULL AND w.action IN ('fact.end', 'import') AS is_ending
            FROM observations o JOIN writes w ON w.kb = %(kb)s AND w.stamp = o.recorded_at
            WHERE o.kb = %(kb)s AND (o.id = ANY(%(siblings)s) OR o.replaces = ANY(%(ids)s)) AND o.id <> ALL(%(ids)s)) o
        WHERE is_ending OR proposal_id IS NOT NULL AND replaces IS NOT NULL ORDER BY id
        """,
        siblings=supporting_ids - erased_ids,
        ids=erased_ids,
        absent_line=ABSENT_LINE,
    )
    sources_by_copy = _find_copy_sources(eraser, copies)
    orphaned_ids: set[int] = set()
    for copy in copies:
        earlier_sources = [row for row in sources_by_copy[copy.id] if row.id < copy.id]
        erased_sources = [row for row in earlier_sources if row.id in erased_ids or row.id in orphaned_ids]
        remaining_sources = [row for row in earlier_sources if row not in erased_sources]
        if not copy.is_ending:
            query = "SELECT * FROM proposals WHERE kb = %(kb)s AND id = %(id)s AND recorded_at = %(confirmed_at)s"
            remaining_sources += eraser.execute(query, id=copy.proposal_id, confirmed_at=copy.recorded_at)
        if erased_sources and not remaining_sources:
            orphaned_ids.add(copy.id)
            continue
        erased_values = _collect_stated_values(erased_sources) - _collect_stated_values(remaining_sources)
        copied_keys = {key for key, _ in _get_stated_values(copy) & erased_values}
        if copied_keys:
            _strip_values(eraser, copy, copied_keys - {"valid_to"} if copy.is_ending else copied_keys)
    return orphaned_ids


def _find_copy_sources(eraser: Eraser, copies: list[Any]) -> dict[int, list[Any]]:
    """Map each copy to the observations that have supported the same fact as it or as the one that it replaces."""
    evidence_rows = eraser.execute(
        "SELECT fact_id, observation_id FROM evidence WHERE kb = %(kb)s AND observation_id = ANY(%(ids)s)",
        ids={id for copy in copies for id in (copy.id, copy.replaces) if id},
    )
    facts_by_observation, observations_by_fact = defaultdict(set), defaultdict(list)
    for fact_id, observation_id in evidence_rows:
        facts_by_observation[observation_id].add(fact_id)
    query = f"""
        SELECT e.fact_id, o.* FROM evidence e,
        LATERAL (SELECT * FROM observations WHERE kb = %(kb)s AND id = e.observation_id {OPTIMIZATION_FENCE}) o
        WHERE e.kb = %(kb)s AND e.fact_id = ANY(%(ids)s)"""
    for row in eraser.execute(query, ids={fact_id for fact_id, _ in evidence_rows}):
        observations_by_fact[row.fact_id].append(row)
    return {
        copy.id: [
            row
            for id in facts_by_observation[copy.id] | facts_by_observation[copy.replaces]
            for row in observations_by_fact[id]
        ]
        for copy in copies
    }


def _get_stated_values(row: Any) -> set[tuple[Any, str]]:
    qualifiers = {(("qualifier", key), str(value)) for key, value in (row.qualifiers or {}).items()}
    return qualifiers | {(key, getattr(row, key)) for key in ("valid_from", "valid_to") if getattr(row, key)}


def _collect_stated_values(rows: list[Any]) -> set[tuple[Any, str]]:
    return {value for row in rows for value in _get_stated_values(row)}


def _strip_values(eraser: Eraser, copy: Any, keys: set[Any]) -> None:
    qualifiers = {key: value for key, value in (copy.qualifiers or {}).items() if ("qualifier", key) not in keys}
    eraser.rewrite_rows(
        "observations",
        "'valid_from', %(start)s::text, 'valid_to', %(end)s::text, 'qualifiers', %(qualifiers)s::jsonb",
        "id = %(id)s",
        id=copy.id,
        start=None if "valid_from" in keys else copy.valid_from,
        end=None if "valid_to" in keys else copy.valid_to,
        qualifiers=Jsonb(qualifiers) if qualifiers else None,
    )


def erase_decisions(eraser: Eraser, erased_ids: set[int], document_ids: set[int]) -> set[int]:
    """Erase the decisions tied to `erased_ids` or `document_ids`, and return the affected observations' ids."""
    _transfer_decisions(eraser, erased_ids)
    where = "observation_id = ANY(%(ids)s) OR other_id = ANY(%(ids)s) OR document_id = ANY(%(documents)s)"
    affected_ids = eraser.select_distinct("observation_id", "decisions", where, ids=erased_ids, documents=document_ids)
    eraser.delete_rows_and_reasons("decisions", where, ids=erased_ids, documents=document_ids)
    return affected_ids


def _transfer_decisions(eraser: Eraser, erased_ids: set[int]) -> None:
    """Transfer decisions to equivalent observations from other sources, so that they survive the erasure."""
    for column in ("observation_id", "other_id"):
        successor_sql = f"""(
            SELECT min(successor.id) FROM observations o, observations successor
            WHERE o.kb = %(kb)s AND o.id = r.{column} AND {_SAME_TRIPLE_SQL})"""
        where = f"kind = 'keep' AND {column} = ANY(%(ids)s) AND {successor_sql} IS NOT NULL"
        eraser.rewrite_rows("decisions", f"'{column}', {successor_sql}", where, ids=erased_ids)
    # A retraction also suppresses the same row in any later fact file.
    retractions = eraser.execute(
        f"""
        SELECT 'retract' AS kind, successor.id AS observation_id, d.document_id, d.proposal_id, d.invalidated_at,
               greatest(d.recorded_at, successor.recorded_at) AS recorded_at
        FROM decisions d, observations o, observations successor
        WHERE d.kb = %(kb)s AND d.kind = 'retract' AND d.observation_id = ANY(%(ids)s)
          AND o.kb = %(kb)s AND o.id = d.observation_id AND {_SAME_TRIPLE_SQL} AND successor.line IS NOT NULL
          AND (successor.qualifiers, successor.valid_from, successor.valid_to)
              IS NOT DISTINCT FROM (o.qualifiers, o.valid_from, o.valid_to)
          AND successor.recorded_at < coalesce(d.invalidated_at, 'infinity')
        """,
        ids=erased_ids,
    )
    eraser.insert_rows("decisions", [row._asdict() for row in retractions])


def erase_observations(eraser: Eraser, erased_ids: set[int]) -> None:
    eraser.delete_rows("kept_evidence", "observation_id = ANY(%(ids)s)", ids=erased_ids)
    eraser.delete_rows_and_reasons("observations", "id = ANY(%(ids)s)", ids=erased_ids)
    eraser.rewrite_rows("observations", "'replaces', NULL", "replaces = ANY(%(ids)s)", ids=erased_ids)
