"""Delivery of the outbox's events, signed as Standard Webhooks specifies."""

import base64
import hmac
import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from graph import outbound_http
from graph.db.connection import Connection
from graph.errors import InvalidInputError
from graph.jobs import outbox
from graph.jobs.outbox import ClaimedDelivery
from graph.model.time_values import format_rfc3339
from graph.services.webhooks import SECRET_PREFIX
from web.security import get_public_origin
from web.templating import format_count

REQUEST_TIMEOUT_SECONDS = 10.0
MAX_CONCURRENT_REQUESTS = 16
BATCH_SECONDS = 1.0
BACKOFF_DELAY = timedelta(minutes=1)
"""How long a webhook gets no request after a timeout or an overload status. A timeout also delays the worker's jobs."""
_OVERLOAD_STATUSES = (429, 502, 504)
_CHANGE_LABELS = {"asserted": "added", "corrected": "revised", "rejected": "removed", "merged": "merged or moved"}


class _AttemptResult(NamedTuple):
    http_status: int | None
    error: str | None = None
    timed_out: bool = False


def deliver_next_batch(conn: Connection) -> bool:
    """Send due deliveries for about `BATCH_SECONDS`, one at a time for each webhook. Return whether more may be due."""
    deadline = time.monotonic() + BATCH_SECONDS
    with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS, "webhook") as executor:
        while deliveries := outbox.claim_due_deliveries(conn, MAX_CONCURRENT_REQUESTS):
            for delivery, result in zip(deliveries, executor.map(_send_delivery, deliveries), strict=True):
                outbox.record_attempt(conn, delivery, result.http_status, result.error)
                if result.timed_out or result.http_status in _OVERLOAD_STATUSES:
                    outbox.postpone_deliveries(conn, delivery.webhook_id, BACKOFF_DELAY)
            if time.monotonic() >= deadline:
                return True
    return False


def _send_delivery(delivery: ClaimedDelivery) -> _AttemptResult:
    """POST `delivery`. The response's body is never read, and the result never contains the URL's path."""
    body = _build_body(delivery)
    deadline = time.monotonic() + REQUEST_TIMEOUT_SECONDS
    try:
        with outbound_http.open_response(
            urlsplit(delivery.url), deadline, method="POST", headers=_build_headers(delivery, body), body=body
        ) as response:
            return _AttemptResult(response.status)
    except InvalidInputError as error:
        return _AttemptResult(None, str(error))
    except (OSError, ValueError, http.client.HTTPException) as error:
        if time.monotonic() >= deadline or isinstance(error, TimeoutError):
            return _AttemptResult(None, f"No response within {REQUEST_TIMEOUT_SECONDS:g} seconds", timed_out=True)
        return _AttemptResult(None, getattr(error, "strerror", None) or type(error).__name__)


def _build_headers(delivery: ClaimedDelivery, body: bytes) -> dict[str, str]:
    timestamp = int(time.time())
    key = base64.b64decode(delivery.secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{delivery.id}.{timestamp}.".encode() + body, "sha256")
    return {
        "Content-Type": "application/json",
        "webhook-id": str(delivery.id),
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def _build_body(delivery: ClaimedDelivery) -> bytes:
    summary, page_path = _describe_event(delivery)
    url = f"{get_public_origin(None)}/kb/{delivery.kb_id}/{page_path}"
    text = f"{summary} <{url.replace('&', '&amp;')}|Open in Hitherto>"  # Slack's link syntax and escaping
    if delivery.format == "slack":
        return json.dumps({"text": text}).encode()
    data = {"kb_id": str(delivery.kb_id), "url": url, **delivery.data}
    timestamp = format_rfc3339(delivery.created_at)
    return json.dumps({"type": delivery.event, "timestamp": timestamp, "data": data, "text": text}).encode()


def _describe_event(delivery: ClaimedDelivery) -> tuple[str, str]:
    """Return a one-sentence summary, and the path of the page that shows the event."""
    data = delivery.data
    match delivery.event:
        case "proposals.pending":
            return (
                f"{format_count(data['pending_count'], 'proposal is', 'proposals are')} waiting for review.",
                "review",
            )
        case "conflict.opened":
            return (
                f"{format_count(data['conflict_count'], 'conflict was', 'conflicts were')} opened.",
                "review/conflicts",
            )
        case "facts.changed":
            counts = [f"{count:,} {_CHANGE_LABELS[kind]}" for kind, count in sorted(data["counts"].items())]
            query = urlencode({"since": data["since"], "until": data["until"]})
            return f"Facts changed: {', '.join(counts)}.", f"changes?{query}"
        case "job.failed":
            scope = "" if data["status"] == "failed" else f" for {format_count(data['failed_item_count'], 'item')}"
            return f"Job {data['job_id']} ({data['kind']}) failed{scope}.", "documents"
        case _:
            return "This is a test of a Hitherto webhook.", f"webhooks/deliveries?webhook={delivery.webhook_id}"
