"""One entity: its facts on a timeline, its derived facts and its history."""

from collections import Counter
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response

from graph.ledger.entities import Entity
from graph.query import derived, entity_lookup, history, statistics, subgraph
from graph.query.entity_facts import get_entity_facts
from graph.query.rules import describe_missing_conclusions
from graph.query.snapshot import Snapshot
from graph.text import MAX_NAME_LENGTH, fold_text
from web import charts
from web.context import PageContext
from web.dependencies import EntityId, RequestedEntity, RequestedSnapshot, ViewerContext
from web.pages.changes import ChangesQuery, load_change_events
from web.parameters import QueryInteger, QueryText

router = APIRouter(prefix="/kb/{kb_id}")

PAGE_SIZE = 60
MAX_SUGGESTIONS = 7


@router.get("/suggestions")
def suggest_entities(ctx: ViewerContext, snapshot: RequestedSnapshot, q: QueryText = "") -> Response:
    name = q[:MAX_NAME_LENGTH]
    matches = entity_lookup.search_entities(snapshot, name, MAX_SUGGESTIONS) if fold_text(name) else []
    return ctx.render("entity/suggestions.html", snapshot=snapshot, name=name, matches=matches)


@router.get("/entities/{entity_id}")
def show_entity_facts(
    ctx: ViewerContext,
    snapshot: RequestedSnapshot,
    entity: RequestedEntity,
    requested_id: EntityId,
    predicate: QueryText = "",
    offset: QueryInteger = 0,
) -> Response:
    if entity.id != requested_id:
        url = ctx.build_object_url("entity", entity.id, as_of=ctx.get_query_param("as_of"))
        return ctx.redirect(url, "That entity was merged into this one.")
    now = datetime.now(UTC)
    page = get_entity_facts(snapshot, entity, predicate=predicate or None, limit=PAGE_SIZE, offset=offset)
    predicate_counts = Counter[str]()
    for key, _, count in statistics.count_entity_predicates(snapshot, entity.id):
        predicate_counts[key] += count
    return _render_tab(
        ctx,
        snapshot,
        entity,
        "facts",
        page=page,
        scale=charts.TimeScale.from_facts(page.facts, now),
        predicate_counts=predicate_counts.most_common(),
        rows=sorted(page.facts, key=lambda fact: (bool(fact.value), fact.subject_id != entity.id, fact.predicate.key)),
        plots=[] if offset else charts.build_plots(subgraph.list_numeric_facts(snapshot, entity.id), now),
        next_url=ctx.build_next_url(offset, PAGE_SIZE, page.matched_count),
    )


@router.get("/entities/{entity_id}/derived")
def show_entity_derivations(
    ctx: ViewerContext, snapshot: RequestedSnapshot, entity: RequestedEntity, offset: QueryInteger = 0
) -> Response:
    page = derived.list_entity_derivations(snapshot, entity.id, limit=PAGE_SIZE, offset=offset)
    next_url = ctx.build_next_url(offset, PAGE_SIZE, page.total_count)
    return _render_tab(
        ctx,
        snapshot,
        entity,
        "derived",
        page=page,
        next_url=next_url,
        rule_warnings=describe_missing_conclusions(snapshot),
    )


@router.get("/entities/{entity_id}/history")
def show_entity_history(
    ctx: ViewerContext, snapshot: RequestedSnapshot, entity: RequestedEntity, query: Annotated[ChangesQuery, Query()]
) -> Response:
    versions = history.list_entity_history(snapshot, entity.id)
    events = load_change_events(ctx, query, entity.id)
    return _render_tab(ctx, snapshot, entity, "history", versions=versions[::-1], **events)


def _render_tab(ctx: PageContext, snapshot: Snapshot, entity: Entity, tab: str, **variables: object) -> Response:
    return ctx.render(
        f"entity/{tab}.html",
        snapshot=snapshot,
        entity=entity,
        tab=tab,
        names=entity_lookup.list_entity_names(snapshot, entity.id),
        derived_count=derived.list_entity_derivations(snapshot, entity.id, limit=1).total_count,
        **variables,
    )
