"""Search: entities by name, and the facts and passages that `recall` finds."""

from itertools import groupby

from fastapi import APIRouter, Response

from graph.query import entity_lookup
from graph.services.recall.items import SECTION_TITLES, RecalledPassage, estimate_token_budget, sort_for_display
from graph.text import MAX_NAME_LENGTH, fold_text
from web.dependencies import RequestedSnapshot, ViewerContext
from web.parameters import QueryText

router = APIRouter(prefix="/kb/{kb_id}")

MAX_ENTITIES = 6
MAX_ITEMS = 20


@router.get("/search")
def search_knowledge_base(
    ctx: ViewerContext,
    snapshot: RequestedSnapshot,
    q: QueryText = "",
    category: QueryText = "",
    tag: QueryText = "",
    as_of: QueryText = "",
) -> Response:
    """Show the answer to `q` or, without it, the briefing."""
    from extract.services.recall import recall_knowledge  # imports numpy
    from graph.search import analyzer

    can_be_name = fold_text(q) and len(q) <= MAX_NAME_LENGTH
    entities = entity_lookup.search_entities(snapshot, q, MAX_ENTITIES) if can_be_name else []
    result = recall_knowledge(
        snapshot, q, tags=[tag] if tag.strip() else [], category=category or None, is_historical=bool(as_of),
        token_budget=estimate_token_budget(MAX_ITEMS),
    )  # fmt: skip
    items = sort_for_display(result.items[:MAX_ITEMS])
    query = analyzer.parse_query("" if result.is_briefing else q)
    highlights = {
        item: [("hit", *span) for span in analyzer.find_match_spans(item.text, query)]
        for item in items
        if isinstance(item, RecalledPassage)
    }
    sections = [
        (SECTION_TITLES[name] if name else "Facts and passages", list(section_items))
        for name, section_items in groupby(items, key=lambda item: item.section)
    ]
    return ctx.render(
        "search/search.html",
        snapshot=snapshot,
        entities=entities,
        result=result,
        sections=sections,
        highlights=highlights,
    )
