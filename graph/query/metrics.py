"""Queries for the time series of numeric attributes."""

from collections.abc import Sequence
from datetime import datetime
from typing import LiteralString, NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import InvalidInputError
from graph.model.literals import Value
from graph.model.ontology import Predicate
from graph.model.time_values import MICROSECOND
from graph.query.facts import build_conflicting_ids_sql
from graph.query.filters import parse_window_range, resolve_canonical_predicate, resolve_class_keys
from graph.query.snapshot import Snapshot, parse_exclusive_end, parse_time_window

type TimeBounds = tuple[datetime | None, datetime | None]

MAX_POINTS = 200_000


class MetricPoint(NamedTuple):
    fact_id: int
    entity_id: int
    entity_name: str
    class_key: str | None
    predicate: str
    value_text: str
    unit: str | None
    valid_from: str | None
    valid_to: str | None
    start: datetime | None
    end: datetime | None
    """With `start`, the valid-time range in which the value holds."""
    conflicting_fact_ids: list[int] | None

    @property
    def value(self) -> Value:
        return Value(self.value_text, "number", self.unit)


def resolve_numeric_predicate(snapshot: Snapshot, name: str) -> Predicate:
    predicate = resolve_canonical_predicate(snapshot.ontology, name)
    if predicate.datatype != "number":
        numeric_keys = [key for key, term in snapshot.ontology.predicates.items() if term.datatype == "number"]
        allowed_keys = ", ".join(numeric_keys[:30]) or "none"
        raise InvalidInputError(
            f"{predicate.key} is not a numeric attribute. Numeric attributes: {allowed_keys}. "
            "To count other facts or sum qualifiers, use query_sql."
        )
    return predicate


def list_metric_points(
    snapshot: Snapshot,
    predicates: Sequence[str] = (),
    entity_ids: Sequence[int] = (),
    *,
    class_name: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> tuple[list[MetricPoint], int]:
    """Return the points in valid-time order, and the number excluded only because they are undated."""
    window = parse_window_range(since, until)
    from_clause: LiteralString = "facts f"
    if entity_ids:
        from_clause = f"""unnest(%(entities)s::bigint[]) n, LATERAL (
            SELECT * FROM facts WHERE kb = %(kb)s AND subject = n AND object IS NULL {OPTIMIZATION_FENCE}) f"""
    rows = snapshot.fetch_rows(
        f"""
        SELECT f.id, f.subject, e.name, e.class_key, f.predicate, f.value, f.unit, f.valid_from, f.valid_to,
               lower(f.holds), upper(f.holds),
               nullif(ARRAY({build_conflicting_ids_sql("%(as_of)s")}), '{{}}') AS conflicting_fact_ids, is_in_range
        FROM {from_clause}, entity_at(%(kb)s, f.subject, %(as_of)s) e,
        LATERAL (SELECT holds_at(f.holds, %(at)s) AND holds_at(f.holds, %(window)s)) selected (is_in_range)
        WHERE f.kb = %(kb)s AND f.datatype = 'number' AND visible_at(f.recorded_at, f.invalidated_at, %(as_of)s)
          AND {"f.predicate = ANY(%(predicates)s)" if predicates else "true"} AND (is_in_range OR isempty(f.holds))
          AND (%(classes)s::text[] IS NULL OR e.class_key = ANY(%(classes)s))
        LIMIT %(limit)s + 1
        """,
        entities=list(dict.fromkeys(entity_ids)), predicates=list(predicates), limit=MAX_POINTS,
        classes=resolve_class_keys(snapshot.ontology, class_name), window=window,
    )  # fmt: skip
    if len(rows) > MAX_POINTS:
        raise build_point_limit_error()
    metric_points = sorted((MetricPoint(*row[:-1]) for row in rows if row.is_in_range), key=_get_time_sort_key)
    return metric_points, len(rows) - len(metric_points)


def get_time_bounds(snapshot: Snapshot, since: str | None, until: str | None) -> TimeBounds:
    """Return the intersection of `since`, `until` and the snapshot's valid-time filter."""
    intervals = [parse_time_window(since, until)]
    if snapshot.at:
        intervals.append(
            (snapshot.at.start, max(parse_exclusive_end(snapshot.at.text, "at"), snapshot.at.start + MICROSECOND))
        )
    latest_start = max((start for start, _ in intervals if start), default=None)
    earliest_end = min((end for _, end in intervals if end), default=None)
    return latest_start, earliest_end


def _get_time_sort_key(point: MetricPoint) -> tuple[float, int]:
    return to_timestamp(point.start), point.fact_id


def to_timestamp(instant: datetime | None) -> float:
    return instant.timestamp() if instant else float("-inf")


def build_point_limit_error() -> InvalidInputError:
    return InvalidInputError(
        f"The request selects more than {MAX_POINTS:,} values. Filter by time, type or entity, or use query_sql."
    )
