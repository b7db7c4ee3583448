"""Queries for conflicts: pairs of incompatible facts with a single-valued predicate."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.query import facts
from graph.query.facts import Fact
from graph.query.snapshot import Snapshot

CONFLICT_REASONS = {
    "same_start": "they start together",
    "no_dates": "nothing dates one after the other",
    "overlap": "their stated ranges overlap",
    "same_period": "they are two figures for one period",
}
_VISIBLE_SQL: LiteralString = (
    "kb = %(kb)s AND status = %(status)s AND visible_at(recorded_at, invalidated_at, %(as_of)s)"
)


@dataclass(frozen=True, slots=True)
class Conflict:
    id: int
    prior: Fact
    incoming: Fact
    reason: str
    """A key of `CONFLICT_REASONS`."""
    status: Literal["open", "kept_both"]
    recorded_at: datetime


def list_conflicts(
    snapshot: Snapshot, *, status: str = "open", entity_id: int | None = None, after: int = 0, limit: int = 50
) -> list[Conflict]:
    """List conflicts, oldest first. `after` is the last id of the previous page."""
    from_clause: LiteralString = "conflicts"
    if entity_id is not None:
        from_clause = f"""(
            SELECT DISTINCT c.* FROM edges(%(kb)s, %(entity)s, %(as_of)s) e, LATERAL (
                SELECT * FROM conflicts WHERE kb = %(kb)s AND prior_id = e.id UNION ALL
                SELECT * FROM conflicts WHERE kb = %(kb)s AND incoming_id = e.id {OPTIMIZATION_FENCE}) c) c"""
    query = f"SELECT * FROM {from_clause} WHERE {_VISIBLE_SQL} AND id > %(after)s ORDER BY id LIMIT %(limit)s"
    rows = snapshot.fetch_rows(query, status=status, entity=entity_id, after=after, limit=limit)
    facts_by_id = facts.get_facts_by_id(snapshot, (id for row in rows for id in (row.prior_id, row.incoming_id)))
    return [
        Conflict(
            row.id, facts_by_id[row.prior_id], facts_by_id[row.incoming_id], row.reason, row.status, row.recorded_at
        )
        for row in rows
    ]


def count_open_conflicts(snapshot: Snapshot) -> int:
    return snapshot.fetch_count(f"SELECT count(*) FROM conflicts WHERE {_VISIBLE_SQL}", status="open")
