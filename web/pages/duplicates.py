"""The review queue of possible duplicate entities."""

from fastapi import APIRouter, Response

from graph.query import duplicates
from graph.query.entity_facts import get_entity_facts
from graph.services import entities
from web.dependencies import EditorContext, RequestedSnapshot, ViewerContext
from web.pages.review_queues import render_queue
from web.parameters import FormText, QueryInteger

router = APIRouter(prefix="/kb/{kb_id}/review/duplicates")

PAGE_SIZE = 8
MAX_FACTS_PER_ENTITY = 5


@router.get("")
def list_duplicates(ctx: ViewerContext, snapshot: RequestedSnapshot, offset: QueryInteger = 0) -> Response:
    suggestions = duplicates.list_duplicate_suggestions(snapshot, limit=PAGE_SIZE + 1, offset=offset)
    pairs = [
        (pair, [get_entity_facts(snapshot, entity, limit=MAX_FACTS_PER_ENTITY) for entity in (pair.first, pair.second)])
        for pair in suggestions[:PAGE_SIZE]
    ]
    next_url = ctx.build_next_url(offset, PAGE_SIZE, offset + len(suggestions))
    return render_queue(ctx, snapshot, "review_queues/duplicates.html", pairs=pairs, next_url=next_url)


@router.post("")
def mark_distinct(ctx: EditorContext, one: FormText = "", other: FormText = "") -> Response:
    entities.mark_distinct(ctx.conn, ctx.auth, ctx.ids.decode("entity", one), ctx.ids.decode("entity", other))
    return ctx.redirect_back(ctx.build_url("review", "duplicates"), "They will not be suggested again.")
