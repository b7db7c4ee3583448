"""Queries for derived facts at any transaction time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.model.ids import make_not_found_error
from graph.model.ontology import IS_A
from graph.model.rule_definitions import RuleKind
from graph.query.facts import FACT_COLUMN_COUNT, AbstractFact, build_fact, build_fact_columns_sql
from graph.query.filters import parse_fact_filter
from graph.query.snapshot import Snapshot


@dataclass(slots=True)
class DerivedFact(AbstractFact):
    """A fact concluded by a rule. For a derived class, the predicate is `IS_A` and the value is the class key."""

    rule_id: int
    rule_version: int
    rule_kind: RuleKind
    rule_name: str

    @property
    def class_key(self) -> str | None:
        return self.value.text if self.value and self.predicate is IS_A else None


@dataclass(frozen=True, slots=True)
class DerivedFactPage:
    derived_facts: list[DerivedFact]
    total_count: int
    """Across all pages."""


# Joins to the alias `n`, which must provide a derivation's `id`.
_DERIVED_FACT_JOIN_SQL: LiteralString = f"""
    LATERAL (
        SELECT {build_fact_columns_sql("d", "%(as_of)s")}, d.rule_id, d.rule_version, r.kind, r.name
        FROM derivations d, LATERAL (
            SELECT kind, name FROM rules
                WHERE kb = %(kb)s AND id = d.rule_id AND version = d.rule_version {OPTIMIZATION_FENCE}) r
        WHERE d.kb = %(kb)s AND d.id = n.id AND d.recorded_at <= %(as_of)s {OPTIMIZATION_FENCE}
    ) d
"""
_VISIBLE_IDS_SQL: LiteralString = (
    "SELECT id FROM derivations WHERE kb = %(kb)s "
    "AND visible_at(recorded_at, invalidated_at, %(as_of)s) AND holds_at(holds, %(at)s)"
)


def list_entity_derivations(
    snapshot: Snapshot,
    entity_id: int,
    *,
    predicate: str | None = None,
    object_type: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> DerivedFactPage:
    """Return a page of the derived facts of `entity_id`: those with it as subject first, then as object."""
    fact_filter = parse_fact_filter(snapshot.ontology, predicate, object_type, since, until)
    term_sql = fact_filter.build_term_sql("CASE WHEN subject = %(filter_id)s THEN object ELSE subject END")
    selected_sql = f"{_VISIBLE_IDS_SQL} AND {term_sql} AND {fact_filter.build_window_sql()}"
    ids_sql = f"""
        SELECT id, 0 AS side FROM ({selected_sql} AND subject = %(filter_id)s) outgoing UNION ALL
        SELECT id, 1 FROM ({selected_sql} AND object = %(filter_id)s AND subject <> object) incoming"""
    return _load_page(snapshot, ids_sql, entity_id, limit, offset, **fact_filter._asdict())


def list_rule_derivations(
    snapshot: Snapshot, rule_id: int, *, limit: int | None = 50, offset: int = 0
) -> DerivedFactPage:
    return _load_page(
        snapshot,
        f"SELECT id, 0 AS side FROM ({_VISIBLE_IDS_SQL} AND rule_id = %(filter_id)s) d",
        rule_id,
        limit,
        offset,
    )


def get_derived_facts(snapshot: Snapshot, derived_ids: Sequence[int]) -> list[DerivedFact]:
    """Return derived facts in the order of `derived_ids`, including those invalidated before `snapshot.as_of`."""
    if not derived_ids:
        return []
    query = f"""
        SELECT d.* FROM unnest(%(ids)s::bigint[]) WITH ORDINALITY n (id, ordinal), {_DERIVED_FACT_JOIN_SQL}
        ORDER BY ordinal"""
    return [_parse_derived_row(snapshot, row) for row in snapshot.fetch_rows(query, ids=list(derived_ids))]


def get_derived_fact(snapshot: Snapshot, derived_id: int) -> DerivedFact:
    derived_facts = get_derived_facts(snapshot, [derived_id])
    if not derived_facts:
        raise make_not_found_error("derived")
    return derived_facts[0]


def list_changed_derivations(snapshot: Snapshot, limit: int) -> tuple[list[DerivedFact], list[DerivedFact]]:
    """Return the derived facts added and withdrawn at `snapshot.as_of`, ignoring those whose proof alone changed."""
    rows = snapshot.fetch_rows(
        f"""
        SELECT d.* FROM (
            {_build_changed_ids_sql("recorded_at", "invalidated_at")}
            UNION ALL {_build_changed_ids_sql("invalidated_at", "recorded_at")}
        ) n, {_DERIVED_FACT_JOIN_SQL}
        """,
        limit=limit,
    )
    derived_facts = [_parse_derived_row(snapshot, row) for row in rows]
    added = [fact for fact in derived_facts if fact.recorded_at == snapshot.as_of]
    withdrawn = [fact for fact in derived_facts if fact.recorded_at != snapshot.as_of]
    return added, withdrawn


def _build_changed_ids_sql(time_column: LiteralString, opposite_column: LiteralString) -> LiteralString:
    """Return SQL for the derivations whose `time_column` is `as_of`.

    One is omitted if an equivalent derivation's `opposite_column` is `as_of` too.
    """
    return f"""(
        SELECT id FROM derivations d
        WHERE kb = %(kb)s AND {time_column} > '-infinity' AND {time_column} BETWEEN %(as_of)s AND %(as_of)s AND (
            SELECT true FROM (
                SELECT * FROM derivations WHERE kb = %(kb)s AND subject = d.subject AND predicate = d.predicate
                AND object = d.object UNION ALL
                SELECT * FROM derivations WHERE kb = %(kb)s AND subject = d.subject AND predicate = d.predicate
                AND object IS NULL AND value = d.value
                    AND unit IS NOT DISTINCT FROM d.unit {OPTIMIZATION_FENCE}) equivalent
            WHERE equivalent.{opposite_column} = %(as_of)s AND equivalent.holds = d.holds LIMIT 1) IS NULL
        ORDER BY {time_column}, id LIMIT %(limit)s)"""


def _load_page(
    snapshot: Snapshot, ids_sql: LiteralString, filter_id: int, limit: int | None, offset: int, **parameters: Any
) -> DerivedFactPage:
    query = f"SELECT id, count(*) OVER () AS total FROM ({ids_sql}) s ORDER BY side, id LIMIT %(end)s::bigint + 1"
    end = None if limit is None else offset + limit
    rows = snapshot.fetch_rows(query, filter_id=filter_id, end=end, **parameters)
    derived_facts = get_derived_facts(snapshot, [row.id for row in rows[offset:end]])
    return DerivedFactPage(derived_facts, rows[0].total if rows else 0)


def _parse_derived_row(snapshot: Snapshot, row: Sequence[Any]) -> DerivedFact:
    return build_fact(DerivedFact, snapshot, row, *row[FACT_COLUMN_COUNT:])
