"""The `metrics` tool: numeric attributes over valid time."""

from collections import defaultdict
from typing import Literal

from pydantic import Field

from graph.errors import InvalidInputError
from graph.model.time_values import format_valid_time, serialize_valid_time
from graph.query import aggregation, metrics
from graph.query.aggregation import Aggregate, Dimension
from graph.query.metrics import MetricPoint
from graph.query.snapshot import Snapshot
from server.mcp.arguments import ReadArguments
from server.mcp.entity_refs import format_ref, resolve_entity
from server.mcp.formatting import (
    format_count,
    format_undated_notes,
    to_single_line,
)
from server.mcp.results import Json, Row, ToolResult
from server.mcp.serializers import PERIOD_SCHEMA
from server.mcp.tool import ToolCall, declare_tool

ARGUMENTS_BY_MODE = {
    "points": ("entities", "predicates", "type", "at", "since", "until"),
    "series": ("entities", "predicates", "since", "until", "max_points"),
    "grouped": ("predicates", "by", "agg", "entities", "type", "at", "since", "until"),
}
_POINTS_PER_PAGE = 100
_GROUPS_PER_PAGE = 200
_INTERVAL_SCHEMA = {"valid_from": str | None, "valid_to": str | None, **PERIOD_SCHEMA}
_SERIES_KEY_SCHEMA = {"entity_id": str, "entity": str, "predicate": str, "unit": str | None}
_VALUE_SCHEMA = float | str
_OUTPUT_SCHEMA = {
    "mode": str,
    "basis": str,
    "undated_facts": int,
    "points": [{"fact_id": str, **_SERIES_KEY_SCHEMA, "value": _VALUE_SCHEMA, **_INTERVAL_SCHEMA, "disputed": bool}],
    "series": [
        {
            **_SERIES_KEY_SCHEMA,
            "total_points": int,
            "points": [{"value": _VALUE_SCHEMA, **_INTERVAL_SCHEMA, "disputed": bool}],
        }
    ],
    "groups": [
        dict.fromkeys(("entity", "entity_id", "year", "quarter", "month"), str)
        | {"type": str | None, "value": _VALUE_SCHEMA, "unit": str | None, "points": int, "disputed": int}
    ],
}


class MetricsArguments(ReadArguments):
    mode: Literal["points", "series", "grouped"]
    entities: list[str] = Field(default_factory=list, max_length=20, description="Names or ids")
    predicates: list[str] = Field(default_factory=list, max_length=20, description="Such as headcount")
    type: str | None = Field(None, description="A class of entities")
    at: str | None = None
    since: str | None = None
    until: str | None = None
    by: list[Dimension] = Field(default_factory=list)
    agg: Aggregate = Field("sum", description="grouped: sum unless given")
    max_points: int = Field(100, ge=4, le=1_000)


@declare_tool("metrics", _OUTPUT_SCHEMA)
def query_metrics(call: ToolCall, arguments: MetricsArguments) -> ToolResult:
    """Query numeric attributes over valid time. points: each value. series: one series per entity and predicate.
    grouped: one predicate aggregated by entity, type or period, largest first.

    | Mode | Requires | Also accepts |
    |---|---|---|
    | `points` | `entities` or `predicates` | `type`, `at`, `since`, `until` |
    | `series` | `entities` | `predicates`, `since`, `until`, `max_points` (endpoints and extremes are kept) |
    | `grouped` | one of `predicates` | `by`, `agg`, `entities`, `type`, `at`, `since`, `until` |

    Times here are ISO prefixes. Units are never mixed or converted: each has its own series or group. Arithmetic is
    exact, except that an average has 15 digits; a number that JSON would round is returned as a string.

    An event counts in the period in which it starts, and a state in each period in which it holds. A sum or an average
    counts nothing twice. A single-valued state, such as a headcount, gives each entity's latest value in the period
    or, if no time is given, the value that holds now. For a single-valued event, such as revenue, a value is
    excluded if one for a longer period contains it. Of conflicting values only the latest counts, and `disputed` is
    set.
    """
    arguments.reject_unused(ARGUMENTS_BY_MODE[arguments.mode], f"mode {arguments.mode}")
    if arguments.mode == "grouped" and len(arguments.predicates) != 1:
        raise InvalidInputError("mode grouped requires exactly one item in predicates, such as headcount.")
    if not arguments.entities and (arguments.mode == "series" or not arguments.predicates):
        required_arguments = "entities or predicates" if arguments.mode == "points" else "entities"
        raise InvalidInputError(f"mode {arguments.mode} requires {required_arguments}.")
    snapshot = call.open_snapshot(arguments)
    all_points, undated_count = metrics.list_metric_points(
        snapshot,
        [metrics.resolve_numeric_predicate(snapshot, name).key for name in arguments.predicates],
        [resolve_entity(snapshot, name).id for name in arguments.entities],
        class_name=arguments.type,
        since=arguments.since,
        until=arguments.until,
    )
    if {"year", "quarter", "month"} & set(arguments.by):
        undated_count += sum(point.start is None for point in all_points)
    builders = {"points": _build_points_result, "series": _build_series_result, "grouped": _build_grouped_result}
    result = builders[arguments.mode](call, snapshot, arguments, all_points)
    result.fields |= {"mode": arguments.mode, "undated_facts": undated_count}
    result.notes = format_undated_notes(undated_count, "value")
    return result


def _build_points_result(
    call: ToolCall, snapshot: Snapshot, arguments: MetricsArguments, all_points: list[MetricPoint]
) -> ToolResult:
    rows, offset = [], call.position.get_offset()
    for point in all_points[offset : offset + _POINTS_PER_PAGE]:
        data = {
            "fact_id": snapshot.ids.encode("fact", point.fact_id),
            **_serialize_series_key(snapshot, point),
            **_serialize_point(point),
        }
        text = (
            f"- {point.entity_name} {point.predicate} {_format_point(snapshot, point)} "
            f"[{format_ref(snapshot.ids, 'fact', point.fact_id)}]"
        )
        rows.append(Row(data, to_single_line(text)))
    return ToolResult(
        f"{format_count(len(all_points), 'value')}.",
        lists={"points": rows},
        has_more=offset + len(rows) < len(all_points),
    )


def _build_series_result(
    call: ToolCall, snapshot: Snapshot, arguments: MetricsArguments, all_points: list[MetricPoint]
) -> ToolResult:
    series: dict[tuple[str, str, int, str], list[MetricPoint]] = defaultdict(list)
    for point in all_points:
        series[point.predicate, point.entity_name, point.entity_id, point.unit or ""].append(point)
    rows = []
    for (predicate, entity, *_), points in sorted(series.items()):
        sampled_points = aggregation.downsample_series(points, arguments.max_points)
        data = {
            **_serialize_series_key(snapshot, points[0]),
            "total_points": len(points),
            "points": [_serialize_point(point) for point in sampled_points],
        }
        count_suffix = f" ({len(sampled_points)} of {len(points)} values)" if len(sampled_points) < len(points) else ""
        rows.append(
            Row(
                data,
                to_single_line(
                    f"- {entity} {predicate}{count_suffix}: "
                    f"{'; '.join(_format_point(snapshot, sample) for sample in sampled_points)}"
                ),
            )
        )
    return ToolResult(f"{len(rows)} series.", lists={"series": rows})


def _build_grouped_result(
    call: ToolCall, snapshot: Snapshot, arguments: MetricsArguments, all_points: list[MetricPoint]
) -> ToolResult:
    predicate = metrics.resolve_numeric_predicate(snapshot, arguments.predicates[0])
    bounds = metrics.get_time_bounds(snapshot, arguments.since, arguments.until)
    groups = aggregation.aggregate_points(predicate, all_points, arguments.by, arguments.agg, bounds)
    rows, offset = [], call.position.get_offset()
    for group in groups[offset : offset + _GROUPS_PER_PAGE]:
        data: Json = {
            **group.labels,
            **group.value.to_json(),
            "points": group.point_count,
            "disputed": group.conflict_count,
        }
        if group.entity_id:
            data["entity_id"] = snapshot.ids.encode("entity", group.entity_id)
        label = ", ".join(str(label or "no type") for label in group.labels.values()) or "all"
        details = format_count(group.point_count, "value")
        if group.conflict_count:
            details += f", {group.conflict_count} disputed"
        rows.append(Row(data, to_single_line(f"- {label}: {group.value} ({details})")))
    basis_suffix = ""
    if aggregation.is_current_total(predicate, arguments.by, arguments.agg, bounds):
        basis_suffix = ", over the values that hold now"
    elif predicate.functional and predicate.temporal == "state" and arguments.agg in ("sum", "avg"):
        basis_suffix = ", over each entity's latest value in the period"
    heading = f"The {arguments.agg} of {predicate.key}{basis_suffix}: {format_count(len(groups), 'group')}."
    return ToolResult(heading, {"basis": heading}, {"groups": rows}, has_more=offset + len(rows) < len(groups))


def _serialize_series_key(snapshot: Snapshot, point: MetricPoint) -> Json:
    entity_id = snapshot.ids.encode("entity", point.entity_id)
    return {"entity_id": entity_id, "entity": point.entity_name, "predicate": point.predicate, "unit": point.unit}


def _serialize_point(point: MetricPoint) -> Json:
    times = serialize_valid_time(point.valid_from, point.valid_to)
    return {"value": point.value.raw, **times, "disputed": bool(point.conflicting_fact_ids)}


def _format_point(snapshot: Snapshot, point: MetricPoint) -> str:
    validity_text = format_valid_time(
        point.valid_from, point.valid_to, snapshot.ontology.predicates[point.predicate].temporal
    )
    text = f"{point.value} ({validity_text or 'undated'})"
    return f"{text} (disputed)" if point.conflicting_fact_ids else text
