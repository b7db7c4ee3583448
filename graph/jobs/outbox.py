"""The webhook outbox. An event is stored in the transaction that caused it, and delivered at least once.

Event data contains ids and counts, never user-supplied text, so erasure need not rewrite it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args
from uuid import UUID

from psycopg.types.json import Jsonb

from graph.db.connection import Connection
from graph.model.ids import IdCodec
from graph.model.time_values import format_rfc3339

type EventType = Literal["proposals.pending", "conflict.opened", "facts.changed", "job.failed"]
type BodyFormat = Literal["standard", "slack"]

EVENT_TYPES: tuple[EventType, ...] = get_args(EventType.__value__)
TEST_EVENT_TYPE = "webhook.test"
MAX_IDS_PER_EVENT = 100
DIGEST_DELAY = timedelta(seconds=10)
DIGEST_INTERVAL = timedelta(minutes=5)
RETRY_DELAYS = tuple(timedelta(minutes=minutes) for minutes in (5 / 60, 5, 30, 120, 300, 600, 840, 1_200, 1_440))
"""The delay after each failed attempt, as Standard Webhooks recommends."""
LOG_RETENTION = timedelta(days=30)
_LEASE_DURATION = timedelta(minutes=2)
_MAX_PRUNED_ROWS = 5_000


@dataclass(frozen=True)
class ClaimedDelivery:
    id: UUID
    webhook_id: UUID
    kb: int
    kb_id: UUID
    event: str
    data: dict[str, Any]
    created_at: datetime
    attempt_count: int
    """Includes the attempt for which it was claimed."""
    format: BodyFormat
    url: str = field(repr=False)
    secret: str = field(repr=False)


def list_subscribed_events(conn: Connection, kb: int) -> set[str]:
    return set(conn.fetch_all("SELECT unnest(events) FROM webhooks WHERE kb = %(kb)s AND enabled", {"kb": kb}, str))


def enqueue_event(conn: Connection, kb: int, event: EventType, data: Mapping[str, Any]) -> None:
    """Store one delivery for each subscriber. The row lock keeps a concurrent removal from failing the write."""
    conn.execute(
        """
        INSERT INTO webhook_deliveries (kb, webhook_id, event, data) SELECT kb, id, %(event)s, %(data)s
        FROM webhooks WHERE kb = %(kb)s AND enabled AND %(event)s = ANY(events) FOR KEY SHARE
        """,
        {"kb": kb, "event": event, "data": Jsonb(data)},
    )


def add_to_digest(conn: Connection, kb: int, new_count: int) -> None:
    """Add `new_count` proposals to each subscriber's unsent `proposals.pending` event, or start one."""
    conn.execute(
        """
        INSERT INTO webhook_deliveries AS d (kb, webhook_id, event, data, next_attempt_at)
        SELECT kb, id, 'proposals.pending', %(data)s, greatest(clock_timestamp() + %(delay)s, %(interval)s + (
            SELECT max(created_at) FROM webhook_deliveries WHERE webhook_id = w.id AND event = 'proposals.pending'))
        FROM webhooks w WHERE kb = %(kb)s AND enabled AND 'proposals.pending' = ANY(events) FOR KEY SHARE
        ON CONFLICT (webhook_id) WHERE event = 'proposals.pending' AND attempt_count = 0
        DO UPDATE SET data = jsonb_build_object(
            'new_count', (d.data->'new_count')::bigint + (excluded.data->'new_count')::bigint)
        """,
        {"kb": kb, "data": Jsonb({"new_count": new_count}), "delay": DIGEST_DELAY, "interval": DIGEST_INTERVAL},
    )


def claim_due_deliveries(conn: Connection, limit: int) -> list[ClaimedDelivery]:
    """Lease the earliest due delivery of at most `limit` webhooks. One that gets no result becomes due again."""
    with conn.transaction():
        deliveries = conn.fetch_all(
            """
            WITH due AS (
                SELECT d.id FROM webhooks w, LATERAL (
                    SELECT id, next_attempt_at FROM webhook_deliveries
                    WHERE webhook_id = w.id AND status = 'pending' AND next_attempt_at <= now()
                    ORDER BY next_attempt_at LIMIT 1 FOR UPDATE SKIP LOCKED) d
                WHERE w.enabled ORDER BY d.next_attempt_at LIMIT %(limit)s)
            UPDATE webhook_deliveries d SET attempt_count = attempt_count + 1, next_attempt_at = now() + %(lease)s
            FROM due, webhooks w JOIN bases b USING (kb) WHERE d.id = due.id AND w.id = d.webhook_id
            RETURNING d.id, w.id AS webhook_id, w.kb, b.id AS kb_id, event, data, d.created_at, attempt_count, format,
                      url, secret
            """,
            {"limit": limit, "lease": _LEASE_DURATION},
            ClaimedDelivery,
        )
        completed = [
            _complete_digest(conn, delivery)
            if (delivery.event, delivery.attempt_count) == ("proposals.pending", 1)
            else delivery
            for delivery in deliveries
        ]
    return [delivery for delivery in completed if delivery]


def record_attempt(conn: Connection, delivery: ClaimedDelivery, http_status: int | None, error: str | None) -> None:
    """Log an attempt, and schedule the next one if it failed. HTTP status 410 disables the webhook."""
    is_gone = http_status == 410
    delay = RETRY_DELAYS[min(delivery.attempt_count, len(RETRY_DELAYS)) - 1]
    if http_status and 200 <= http_status < 300:
        status = "delivered"
    else:
        status = "failed" if is_gone or delivery.attempt_count > len(RETRY_DELAYS) else "pending"
    attempt = {"at": format_rfc3339(datetime.now(UTC)), "http_status": http_status, "error": error}
    conn.execute(
        """
        UPDATE webhook_deliveries SET status = %s, next_attempt_at = now() + %s, attempts = attempts || %s
        WHERE id = %s
        """,
        [status, delay, Jsonb([attempt]), delivery.id],
    )
    if is_gone:
        conn.execute("UPDATE webhooks SET enabled = false WHERE id = %s", [delivery.webhook_id])


def postpone_deliveries(conn: Connection, webhook_id: UUID, delay: timedelta) -> None:
    """Make no delivery of `webhook_id` due before `delay` has passed."""
    conn.execute(
        """
        UPDATE webhook_deliveries SET next_attempt_at = now() + %(delay)s WHERE id IN (
            SELECT id FROM webhook_deliveries WHERE webhook_id = %(id)s AND status = 'pending'
            AND next_attempt_at < now() + %(delay)s FOR UPDATE SKIP LOCKED)
        """,
        {"id": webhook_id, "delay": delay},
    )


def prune_delivery_log(conn: Connection) -> bool:
    """Delete one batch of finished deliveries that are older than `LOG_RETENTION`. Return whether more may remain."""
    query = """
        DELETE FROM webhook_deliveries WHERE id IN (
            SELECT id FROM webhook_deliveries WHERE status <> 'pending' AND created_at < now() - %s LIMIT %s)"""
    return conn.execute(query, [LOG_RETENTION, _MAX_PRUNED_ROWS]).rowcount == _MAX_PRUNED_ROWS


def _complete_digest(conn: Connection, delivery: ClaimedDelivery) -> ClaimedDelivery | None:
    """Store the proposals that are pending now, so that retries send the same body. With none, delete the digest."""
    rows = conn.execute(
        """
        SELECT id, count(*) OVER () AS pending_count FROM proposals
        WHERE kb = %s AND status = 'pending' AND invalidated_at IS NULL ORDER BY id DESC LIMIT %s
        """,
        [delivery.kb, MAX_IDS_PER_EVENT],
    ).fetchall()
    if not rows:
        conn.execute("DELETE FROM webhook_deliveries WHERE id = %s", [delivery.id])
        return None
    ids = IdCodec.for_knowledge_base(delivery.kb_id)
    proposal_ids = [ids.encode("proposal", row.id) for row in rows]
    data = delivery.data | {"pending_count": rows[0].pending_count, "proposal_ids": proposal_ids}
    query = "UPDATE webhook_deliveries SET data = %s, created_at = now() WHERE id = %s RETURNING data, created_at"
    row = conn.execute(query, [Jsonb(data), delivery.id]).fetchall()[0]
    return replace(delivery, data=row.data, created_at=row.created_at)
