"""Aggregating and downsampling metric points. Arithmetic is exact, and units are never mixed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Context, Decimal, localcontext
from typing import Literal, NamedTuple

from graph.errors import InvalidInputError
from graph.model.literals import Value
from graph.model.ontology import Predicate
from graph.model.time_values import MICROSECOND
from graph.query.metrics import MAX_POINTS, MetricPoint, TimeBounds, build_point_limit_error, to_timestamp

type Dimension = Literal["entity", "type", "year", "quarter", "month"]
type Aggregate = Literal["sum", "avg", "min", "max", "count"]
_MONTHS_PER_PERIOD = {"year": 12, "quarter": 3, "month": 1}
_EXACT_CONTEXT = Context(prec=320)  # enough for any sum of storable numbers
_AGGREGATES: dict[Aggregate, Callable[[list[Decimal]], Decimal]] = {
    "sum": lambda numbers: sum(numbers, Decimal()),
    "avg": lambda numbers: Context(prec=15).divide(sum(numbers, Decimal()), len(numbers)),
    "min": min,
    "max": max,
    "count": lambda numbers: Decimal(len(numbers)),
}


@dataclass(frozen=True, slots=True)
class MetricGroup:
    labels: dict[str, str | None]
    entity_id: int | None
    value: Value
    point_count: int
    conflict_count: int
    """The number of points with an open conflict. A sum or average uses only the latest of the conflicting values."""


class _GroupKey(NamedTuple):
    """The values that a group's points share. A dimension that is not grouped by is empty or None."""

    period: str
    entity_id: int | None
    class_key: str | None
    unit: str | None


def downsample_series(series: Sequence[MetricPoint], max_points: int) -> list[MetricPoint]:
    """Return at most `max_points` evenly spaced points, always including the first, last, lowest and highest."""
    if len(series) <= max_points:
        return list(series)
    indexes_by_value = sorted(range(len(series)), key=lambda index: Decimal(series[index].value_text))
    selected_indexes = {0, len(series) - 1, indexes_by_value[0], indexes_by_value[-1]}
    remaining_count = max_points - len(selected_indexes)
    selected_indexes |= {len(series) * (step + 1) // (remaining_count + 1) for step in range(remaining_count)}
    return [series[index] for index in sorted(selected_indexes)]


def aggregate_points(
    predicate: Predicate,
    metric_points: Sequence[MetricPoint],
    group_by: Sequence[Dimension],
    aggregate: Aggregate,
    bounds: TimeBounds = (None, None),
) -> list[MetricGroup]:
    """Group and aggregate points, ordered by period and then by descending value.

    When grouping by period, points without a start are omitted. An event counts in the period in which it starts. A
    state counts in each period within `bounds` in which it holds.
    """
    period_dimensions = [dimension for dimension in group_by if dimension in _MONTHS_PER_PERIOD]
    if len(period_dimensions) > 1:
        raise InvalidInputError(
            f"by has both {period_dimensions[0]} and {period_dimensions[1]}; it accepts at most one period."
        )
    if is_current_total(predicate, group_by, aggregate, bounds):
        now = datetime.now(UTC)
        metric_points = [
            point for point in metric_points if (point.start or now) <= now and (point.end is None or point.end > now)
        ]
    is_additive = aggregate in ("sum", "avg")
    groups = []
    for key, bucket in _group_points(predicate, metric_points, group_by, bounds).items():
        counted_points = _remove_double_counted(predicate, bucket) if is_additive else bucket
        with localcontext(_EXACT_CONTEXT):
            number = _AGGREGATES[aggregate]([Decimal(point.value_text) for point in counted_points]).normalize()
        entity_labels = {"entity": bucket[0].entity_name, "type": key.class_key}
        labels = {str(dimension): entity_labels.get(dimension, key.period) for dimension in group_by}
        value = Value(f"{number:f}", "number", key.unit)
        conflict_count = sum(bool(point.conflicting_fact_ids) for point in counted_points)
        group = MetricGroup(labels, key.entity_id, value, len(counted_points), conflict_count)
        groups.append(((key.period, key.unit or "", number.copy_negate(), bucket[0].fact_id), group))
    return [group for _, group in sorted(groups, key=lambda pair: pair[0])]


def is_current_total(
    predicate: Predicate, group_by: Sequence[Dimension], aggregate: Aggregate, bounds: TimeBounds
) -> bool:
    """Return whether to aggregate only the states that hold now.

    States from different times are not additive, so this applies to a sum or average without time bounds or periods.
    """
    has_time_scope = any(bounds) or any(dimension in _MONTHS_PER_PERIOD for dimension in group_by)
    return predicate.temporal == "state" and aggregate in ("sum", "avg") and not has_time_scope


def _group_points(
    predicate: Predicate, metric_points: Sequence[MetricPoint], group_by: Sequence[Dimension], bounds: TimeBounds
) -> dict[_GroupKey, list[MetricPoint]]:
    period_dimension = next((dimension for dimension in group_by if dimension in _MONTHS_PER_PERIOD), None)
    buckets: dict[tuple[str, int | None, str | None, str | None], list[MetricPoint]] = defaultdict(list)
    grouped_count = 0
    for point in metric_points:
        entity_id = point.entity_id if "entity" in group_by else None
        class_key = point.class_key if "type" in group_by else None
        periods = _iter_period_labels(predicate, point, period_dimension, bounds) if period_dimension else [""]
        for period in periods:
            buckets[period, entity_id, class_key, point.unit].append(point)
            grouped_count += 1
            if grouped_count > MAX_POINTS:
                raise build_point_limit_error()
    return {_GroupKey(*key): bucket for key, bucket in buckets.items()}


def _iter_period_labels(predicate: Predicate, point: MetricPoint, dimension: str, bounds: TimeBounds) -> Iterator[str]:
    if point.start is None:
        return
    first_instant = last_instant = point.start
    if predicate.temporal == "state":
        first_instant = max(first_instant, bounds[0] or first_instant)
        ends = [end - MICROSECOND for end in (point.end, bounds[1]) if end]
        last_instant = min(ends) if ends else max(first_instant, datetime.now(UTC))
    month_count = _MONTHS_PER_PERIOD[dimension]
    for period_index in range(
        (first_instant.year * 12 + first_instant.month - 1) // month_count,
        (last_instant.year * 12 + last_instant.month - 1) // month_count + 1,
    ):
        year, month = divmod(period_index * month_count, 12)
        yield f"{year:04}" + {"year": "", "quarter": f"-Q{month // 3 + 1}", "month": f"-{month + 1:02}"}[dimension]


def _remove_double_counted(predicate: Predicate, bucket: list[MetricPoint]) -> list[MetricPoint]:
    """Drop an entity's earlier states, conflicting values, and periods within another, such as a quarter in a year."""
    if not predicate.functional:
        return bucket
    if predicate.temporal == "state":
        return list({point.entity_id: point for point in bucket}.values())
    counted_points: list[MetricPoint] = []
    for point in sorted(bucket, key=lambda p: (p.entity_id, to_timestamp(p.start), -to_timestamp(p.end), -p.fact_id)):
        previous = counted_points[-1] if counted_points and counted_points[-1].entity_id == point.entity_id else None
        is_contained = previous and previous.end and point.end and point.end <= previous.end
        is_contained = is_contained and previous and (point.start, point.end) != (previous.start, previous.end)
        if not (is_contained or (previous and previous.fact_id in (point.conflicting_fact_ids or ()))):
            counted_points.append(point)
    return counted_points
