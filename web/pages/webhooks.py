"""The webhooks of a knowledge base, and their delivery logs."""

from fastapi import APIRouter, Response

from graph.jobs.outbox import EventType
from graph.services import webhooks
from web.dependencies import AdminContext
from web.parameters import FormFlag, FormList, FormText, QueryInteger, QueryText
from web.templating import format_count

router = APIRouter(prefix="/kb/{kb_id}/webhooks")

PAGE_SIZE = 50
EVENT_LABELS: dict[EventType, str] = {
    "proposals.pending": "Proposals are waiting",
    "conflict.opened": "A conflict opens",
    "facts.changed": "Facts change",
    "job.failed": "A job fails",
}


@router.get("")
def list_webhooks(ctx: AdminContext) -> Response:
    rows = [
        (webhook, webhooks.list_deliveries(ctx.conn, ctx.auth, str(webhook.id), limit=1))
        for webhook in webhooks.list_webhooks(ctx.conn, ctx.auth)
    ]
    return ctx.render("webhooks/list.html", rows=rows, event_labels=EVENT_LABELS)


@router.post("")
def add_webhook(ctx: AdminContext, url: FormText = "", event: FormList = (), format: FormText = "standard") -> Response:
    return ctx.render("webhooks/added.html", webhook=webhooks.add_webhook(ctx.conn, ctx.auth, url, event, format))


@router.get("/deliveries")
def list_deliveries(ctx: AdminContext, webhook: QueryText = "", offset: QueryInteger = 0) -> Response:
    if not webhook:
        return ctx.redirect(ctx.build_url("webhooks"))
    deliveries = webhooks.list_deliveries(ctx.conn, ctx.auth, webhook, limit=PAGE_SIZE + 1, offset=offset)
    return ctx.render(
        "webhooks/deliveries.html",
        webhook=webhooks.get_webhook(ctx.conn, ctx.auth, webhook),
        deliveries=deliveries[:PAGE_SIZE],
        next_url=ctx.build_next_url(offset, PAGE_SIZE, offset + len(deliveries)),
    )


@router.post("/remove")
def remove_webhook(ctx: AdminContext, webhook: FormText = "") -> Response:
    webhooks.remove_webhook(ctx.conn, ctx.auth, webhook)
    return ctx.redirect(ctx.build_url("webhooks"), "The webhook is removed.")


@router.post("/enabled")
def set_webhook_enabled(ctx: AdminContext, webhook: FormText = "", enabled: FormFlag = False) -> Response:
    webhooks.set_webhook_enabled(ctx.conn, ctx.auth, webhook, enabled)
    return ctx.redirect(ctx.build_url("webhooks"), f"The webhook is {'enabled' if enabled else 'disabled'}.")


@router.post("/test")
def enqueue_test_event(ctx: AdminContext, webhook: FormText = "") -> Response:
    webhooks.enqueue_test_event(ctx.conn, ctx.auth, webhook)
    log_url = ctx.build_url("webhooks", "deliveries", webhook=webhook)
    return ctx.redirect(log_url, "A test event is queued. It is sent within about 10 seconds.")


@router.post("/retry")
def retry_deliveries(ctx: AdminContext, webhook: FormText = "") -> Response:
    count = webhooks.retry_deliveries(ctx.conn, ctx.auth, webhook)
    log_url = ctx.build_url("webhooks", "deliveries", webhook=webhook)
    return ctx.redirect(log_url, f"{format_count(count, 'delivery is', 'deliveries are')} queued again.")
