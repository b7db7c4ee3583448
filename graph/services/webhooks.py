"""Managing a knowledge base's webhooks, and reading their delivery logs. Everything here requires its admin."""

import base64
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, LiteralString
from urllib.parse import urlsplit
from uuid import UUID

from graph import outbound_http
from graph.auth import audit_log
from graph.auth.knowledge_bases import lock_knowledge_base, parse_uuid
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import InvalidInputError, InvalidStateError, NotFoundError
from graph.jobs.outbox import EVENT_TYPES, TEST_EVENT_TYPE, BodyFormat

MAX_WEBHOOKS = 20
SECRET_PREFIX = "whsec_"
_SELECT_WEBHOOKS_SQL: LiteralString = """
    SELECT id, url, events, format, enabled, created_at FROM webhooks WHERE kb = %(kb)s"""


@dataclass(frozen=True)
class Webhook:
    id: UUID
    url: str = field(repr=False)
    events: list[str]
    format: BodyFormat
    enabled: bool
    created_at: datetime

    @property
    def masked_url(self) -> str:
        """Return the URL without its path and query, which are the credential of a Slack webhook."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}{'/…' if parts.path.strip('/') or parts.query else ''}"


@dataclass(frozen=True)
class CreatedWebhook:
    id: UUID
    secret: str = field(repr=False)


@dataclass(frozen=True)
class Delivery:
    id: UUID
    event: str
    created_at: datetime
    status: str
    next_attempt_at: datetime | None
    attempts: list[dict[str, Any]]

    @property
    def result_text(self) -> str:
        """Describe the last attempt."""
        if not self.attempts:
            return "Not attempted yet"
        return str(self.attempts[-1]["error"] or f"HTTP {self.attempts[-1]['http_status']}")


def add_webhook(
    conn: Connection, auth: AuthContext, url: str, events: Sequence[str] = EVENT_TYPES, body_format: str = "standard"
) -> CreatedWebhook:
    """Subscribe `url` to `events`. The address is checked now, and again before each delivery."""
    auth.require_permission("administer")
    if unknown_events := set(events) - set(EVENT_TYPES):
        raise InvalidInputError(
            f"The event {min(unknown_events)[:40]!r} is unknown; the events are {', '.join(EVENT_TYPES)}."
        )
    if not events:
        raise InvalidInputError("No event is selected. Select at least one.")
    if body_format not in ("standard", "slack"):
        raise InvalidInputError(f"The format is {body_format[:40]!r}; it must be standard or slack.")
    url, parts = outbound_http.parse_http_url(url)
    try:
        outbound_http.resolve_allowed_addresses(*outbound_http.get_host_and_port(parts))
    except (OSError, UnicodeError) as error:
        raise InvalidInputError(f"The host {parts.hostname} cannot be resolved: {error}.") from error
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    with conn.transaction():
        lock_knowledge_base(conn, auth.kb)
        if len(list_webhooks(conn, auth)) >= MAX_WEBHOOKS:
            raise InvalidStateError(f"A knowledge base can have at most {MAX_WEBHOOKS} webhooks. Remove one first.")
        row = conn.execute(
            "INSERT INTO webhooks (kb, url, secret, events, format) VALUES (%s, %s, %s, %s, %s) RETURNING id",
            [auth.kb, url, secret, [event for event in EVENT_TYPES if event in events], body_format],
        ).fetchall()[0]
        audit_log.record_action(conn, auth, "webhook.add", detail={"webhook": str(row.id)})
    return CreatedWebhook(row.id, secret)


def list_webhooks(conn: Connection, auth: AuthContext) -> list[Webhook]:
    auth.require_permission("administer")
    return conn.fetch_all(f"{_SELECT_WEBHOOKS_SQL} ORDER BY created_at", {"kb": auth.kb}, Webhook)


def get_webhook(conn: Connection, auth: AuthContext, webhook_id: str) -> Webhook:
    auth.require_permission("administer")
    parameters = {"kb": auth.kb, "id": parse_uuid(webhook_id)}
    if not (rows := conn.fetch_all(f"{_SELECT_WEBHOOKS_SQL} AND id = %(id)s", parameters, Webhook)):
        raise NotFoundError("No webhook with that id in this knowledge base.")
    return rows[0]


def remove_webhook(conn: Connection, auth: AuthContext, webhook_id: str) -> Webhook:
    """Delete the webhook, its log and its undelivered events."""
    with conn.transaction():
        webhook = get_webhook(conn, auth, webhook_id)
        conn.execute("DELETE FROM webhooks WHERE id = %s", [webhook.id])
        audit_log.record_action(conn, auth, "webhook.remove", detail={"webhook": str(webhook.id)})
    return webhook


def set_webhook_enabled(conn: Connection, auth: AuthContext, webhook_id: str, enabled: bool) -> Webhook:
    """Enable or disable the webhook. While it is disabled, nothing is sent and no event is stored for it."""
    with conn.transaction():
        webhook = get_webhook(conn, auth, webhook_id)
        conn.execute("UPDATE webhooks SET enabled = %s WHERE id = %s", [enabled, webhook.id])
        action = "webhook.enable" if enabled else "webhook.disable"
        audit_log.record_action(conn, auth, action, detail={"webhook": str(webhook.id)})
    return webhook


def enqueue_test_event(conn: Connection, auth: AuthContext, webhook_id: str) -> UUID:
    """Queue a `webhook.test` event, and return the id of its delivery."""
    webhook = _get_enabled_webhook(conn, auth, webhook_id)
    query = """
        INSERT INTO webhook_deliveries (kb, webhook_id, event, data) VALUES (%s, %s, %s, '{}') RETURNING id"""
    delivery_id: UUID = conn.execute(query, [auth.kb, webhook.id, TEST_EVENT_TYPE]).fetchall()[0].id
    return delivery_id


def retry_deliveries(conn: Connection, auth: AuthContext, webhook_id: str) -> int:
    """Make each delivery whose last attempt failed due now, and return their number."""
    webhook = _get_enabled_webhook(conn, auth, webhook_id)
    query = """
        UPDATE webhook_deliveries SET status = 'pending', next_attempt_at = now()
        WHERE webhook_id = %s AND status <> 'delivered' AND attempts <> '[]'"""
    return conn.execute(query, [webhook.id]).rowcount


def list_deliveries(
    conn: Connection, auth: AuthContext, webhook_id: str, *, limit: int = 50, offset: int = 0
) -> list[Delivery]:
    """Return the webhook's deliveries, newest first."""
    return conn.fetch_all(
        """
        SELECT id, event, created_at, status, CASE WHEN status = 'pending' THEN next_attempt_at END, attempts
        FROM webhook_deliveries WHERE webhook_id = %(id)s ORDER BY created_at DESC LIMIT %(limit)s OFFSET %(offset)s
        """,
        {"id": get_webhook(conn, auth, webhook_id).id, "limit": limit, "offset": offset},
        Delivery,
    )


def _get_enabled_webhook(conn: Connection, auth: AuthContext, webhook_id: str) -> Webhook:
    webhook = get_webhook(conn, auth, webhook_id)
    if not webhook.enabled:
        raise InvalidStateError(f"The webhook {webhook.id} is disabled. Enable it first.")
    return webhook
