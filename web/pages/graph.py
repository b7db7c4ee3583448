"""The graph explorer. Its URL holds the expanded entities (`e`), a path's end (`to`), `at` and `as_of`."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from fastapi.responses import JSONResponse

from graph.errors import InvalidInputError, NotFoundError
from graph.ledger.entities import Entity
from graph.model.time_values import MICROSECOND, format_rfc3339
from graph.query import entity_lookup, paths, subgraph
from graph.query.entity_facts import get_entity_facts
from graph.query.snapshot import Snapshot, open_snapshot
from web.dependencies import RequestedEntity, RequestedSnapshot, ViewerContext
from web.parameters import QueryList, QueryText

router = APIRouter(prefix="/kb/{kb_id}/graph")

MAX_PATHS = 10
MAX_EXPANDED_ENTITIES = 12
MAX_NEIGHBORS = 18
MIN_NEIGHBORS = 6
TARGET_NEIGHBOR_COUNT = 28
"""The approximate number of labelled neighbours that fit on a screen."""
MAX_SLIDER_STOPS = 200
MAX_PANEL_FACTS = 30


async def decode_expanded_ids(ctx: ViewerContext, e: QueryList = ()) -> list[int]:
    return ctx.decode_ids("entity", e, MAX_EXPANDED_ENTITIES)


ExpandedIds = Annotated[list[int], Depends(decode_expanded_ids)]


@router.get("")
def show_graph(ctx: ViewerContext, expanded_ids: ExpandedIds) -> Response:
    snapshot = open_snapshot(ctx.conn, ctx.auth)
    if not expanded_ids and (start_id := _find_start_entity(snapshot)):
        return ctx.redirect(ctx.build_current_url(e=ctx.ids.encode("entity", start_id)))
    entities = subgraph.get_canonical_entities(snapshot, expanded_ids)
    return ctx.render("graph/graph.html", entities=entities, max_expanded=MAX_EXPANDED_ENTITIES)


@router.get("/picture")
def get_subgraph(
    ctx: ViewerContext, snapshot: RequestedSnapshot, expanded_ids: ExpandedIds, to: QueryText = ""
) -> Response:
    """Return each expanded entity with its neighbours or, with `to`, the paths from the first entity to that one."""
    expanded = subgraph.get_canonical_entities(snapshot, expanded_ids)
    note, omitted_counts = "", {}
    if to:
        endpoint_ids = [*(entity.id for entity in expanded[:1]), ctx.ids.decode("entity", to)]
        expanded = subgraph.get_canonical_entities(snapshot, endpoint_ids)
        other_ids, note = _find_path_entities(snapshot, expanded)
    else:
        limit = max(MIN_NEIGHBORS, min(MAX_NEIGHBORS, TARGET_NEIGHBOR_COUNT // max(len(expanded), 1)))
        samples = {entity.id: subgraph.sample_neighbors(snapshot, entity.id, limit) for entity in expanded}
        other_ids = [entity_id for sample in samples.values() for entity_id in sample.entity_ids]
        omitted_counts = {entity_id: sample.omitted_fact_count for entity_id, sample in samples.items()}
    entities = list(dict.fromkeys(expanded + subgraph.get_canonical_entities(snapshot, other_ids)))
    entity_ids = [entity.id for entity in entities]
    nodes = [_serialize_node(snapshot, node, node in expanded, omitted_counts.get(node.id, 0)) for node in entities]
    edges = [_serialize_edge(snapshot, edge) for edge in subgraph.list_edges(snapshot, entity_ids, entity_ids)]
    return JSONResponse({"nodes": nodes, "edges": edges, "note": note, "paths": bool(to)})


@router.get("/stops")
def get_slider_stops(ctx: ViewerContext, expanded_ids: ExpandedIds, to: QueryList = ()) -> Response:
    """Return the stops of both sliders. The `as_of` stops are the times at which these entities' facts changed."""
    entity_ids = expanded_ids + ctx.decode_ids("entity", to, 1)
    extent = subgraph.get_time_extent(open_snapshot(ctx.conn, ctx.auth), entity_ids)
    times = [time - MICROSECOND for time in extent.transaction_times[:1]] + extent.transaction_times
    step = len(times) // MAX_SLIDER_STOPS + 1
    return JSONResponse(
        {"at": _build_valid_time_stops(extent), "as_of": [format_rfc3339(time) for time in times[::step]]}
    )


@router.get("/entities/{entity_id}")
def show_entity_panel(ctx: ViewerContext, snapshot: RequestedSnapshot, entity: RequestedEntity) -> Response:
    page = get_entity_facts(snapshot, entity, limit=MAX_PANEL_FACTS)
    rows = sorted(page.facts, key=lambda fact: bool(fact.value))
    return ctx.render("graph/panel.html", snapshot=snapshot, page=page, rows=rows)


def _find_start_entity(snapshot: Snapshot) -> int | None:
    with suppress(NotFoundError, InvalidInputError):
        return entity_lookup.resolve_entity(snapshot, snapshot.auth.knowledge_base.own_name or "").id
    return subgraph.find_default_entity(snapshot)


def _find_path_entities(snapshot: Snapshot, endpoints: list[Entity]) -> tuple[list[int], str]:
    """Return the ids of the entities on the paths between `endpoints`, and a note if the result is partial or empty."""
    if len(endpoints) < 2:
        return [], "The knowledge base did not hold these as two entities then."
    result = paths.find_paths(snapshot, endpoints[0].id, endpoints[1].id, limit=MAX_PATHS + 1)
    facts = [fact for path in result.paths[:MAX_PATHS] for fact in path]
    entity_ids = [entity_id for fact in facts for entity_id in (fact.subject_id, fact.object_id) if entity_id]
    if len(result.paths) > MAX_PATHS:
        return entity_ids, f"These are the {MAX_PATHS} shortest paths. There are more."
    if not result.is_complete:
        return entity_ids, "The search reached its time limit, so there may be other paths."
    return entity_ids, "" if entity_ids else f"No path of up to {paths.MAX_HOPS} facts joins them at these times."


def _serialize_node(snapshot: Snapshot, entity: Entity, is_expanded: bool, omitted_count: int) -> dict[str, Any]:
    return {
        "id": snapshot.ids.encode("entity", entity.id),
        "label": entity.name,
        "kind": snapshot.ontology.get_class_label(entity.class_key) or "No class",
        "expanded": is_expanded,
        "hidden": omitted_count,
    }


def _serialize_edge(snapshot: Snapshot, edge: subgraph.Edge) -> dict[str, Any]:
    source, target = snapshot.ids.encode("entity", edge.subject), snapshot.ids.encode("entity", edge.object)
    label = snapshot.ontology.predicates[edge.predicates[0]].label
    return {
        "id": f"{source} {target}",
        "source": source,
        "target": target,
        "label": f"{label} +{edge.fact_count - 1}" if edge.fact_count > 1 else label,
        "disputed": edge.has_conflict,
    }


def _build_valid_time_stops(extent: subgraph.TimeExtent) -> list[str]:
    """Return days, months or years, depending on the length of `extent`. A recent end is extended to today."""
    if not (extent.earliest and extent.latest):
        return []
    first, last, today = extent.earliest.date(), extent.latest.date(), datetime.now(UTC).date()
    if today - last <= max(last - first, timedelta(days=5 * 365)):
        last = max(last, today)
    if (last - first).days <= 400:
        return [str(first + timedelta(days)) for days in range((last - first).days + 1)]
    if last.year - first.year > 30:
        return [f"{year:04}" for year in range(first.year, last.year + 1)]
    months = range(first.year * 12 + first.month - 1, last.year * 12 + last.month)
    return [str(date(month // 12, month % 12 + 1, 1))[:7] for month in months]
