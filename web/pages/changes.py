"""The changes to a knowledge base between two transaction times."""

from itertools import groupby
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from graph.ledger.decisions import UNDOABLE_ACTIONS
from graph.model.time_values import format_rfc3339, parse_instant
from graph.query import changes, facts, history
from web.context import KnowledgeBasePageContext
from web.dependencies import ViewerContext
from web.parameters import Integer, Parameters, Text
from web.time_filters import normalize_time_filter

router = APIRouter(prefix="/kb/{kb_id}")

PAGE_SIZE = 60


class ChangesQuery(Parameters):
    since: Text = ""
    until: Text = ""
    as_of: Text = ""
    kind: tuple[Text, ...] = ()
    after: Text = ""
    after_id: Integer = 0


@router.get("/changes")
def list_changes(ctx: ViewerContext, query: Annotated[ChangesQuery, Query()]) -> Response:
    return ctx.render("changes/changes.html", **load_change_events(ctx, query))


def load_change_events(
    ctx: KnowledgeBasePageContext, query: ChangesQuery, entity_id: int | None = None
) -> dict[str, Any]:
    """Return the variables of changes/events.html: one page of events, grouped by transaction."""
    window = changes.open_change_window(
        ctx.conn,
        ctx.auth,
        normalize_time_filter(query.since, "since", ctx.locale) or "0001",
        normalize_time_filter(query.until, "until", ctx.locale),
        as_of=normalize_time_filter(query.as_of, "as_of", ctx.locale),
    )
    after = (parse_instant(query.after, "after")[0], query.after_id) if query.after else None
    kinds = [kind for kind in query.kind if kind]
    events = changes.list_changes(
        window, entity_id=entity_id, kinds=kinds, limit=PAGE_SIZE + 1, after=after, include_moved=True
    )
    next_url = None
    if len(events) > PAGE_SIZE:
        events = events[:PAGE_SIZE]
        next_url = ctx.build_current_url(after=format_rfc3339(events[-1].at), after_id=events[-1].fact.id)
    transactions = history.get_transaction_info(window.snapshot, (event.at for event in events))
    superseded_ids = [
        event.fact.supersedes for event in events if event.fact.supersedes and event.fact.recorded_at == event.at
    ]
    return {
        "transactions": [(transactions[at], list(group)) for at, group in groupby(events, lambda event: event.at)],
        "superseded_facts": {fact.id: fact for fact in facts.get_facts(window.snapshot, superseded_ids)},
        "undoable_actions": UNDOABLE_ACTIONS,
        "next_url": next_url,
    }
