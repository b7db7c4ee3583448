"""The audit log of a knowledge base."""

from fastapi import APIRouter, Response

from graph.auth import audit_log
from web.audit_text import describe_entry
from web.dependencies import ViewerContext
from web.parameters import QueryInteger

router = APIRouter(prefix="/kb/{kb_id}")

PAGE_SIZE = 100


@router.get("/activity")
def list_audit_entries(ctx: ViewerContext, before: QueryInteger = 0) -> Response:
    entries = audit_log.list_recent_entries(ctx.conn, ctx.auth, before=before or None, limit=PAGE_SIZE + 1)
    next_url = ctx.build_current_url(before=entries[PAGE_SIZE - 1].id) if len(entries) > PAGE_SIZE else None
    rows = [(entry, describe_entry(entry)) for entry in entries[:PAGE_SIZE]]
    return ctx.render("activity/activity.html", rows=rows, next_url=next_url)
