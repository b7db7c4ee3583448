"""The audit log of a knowledge base. Entries contain ids and counts, never user-supplied text."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from psycopg import errors, pq
from psycopg.types.json import Jsonb

from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import ForbiddenError, RateLimitError

logger = logging.getLogger("hitherto.audit")

type AuditOutcome = Literal["ok", "error", "refused"]


@dataclass(frozen=True)
class AuditEntry:
    id: int
    at: datetime
    email: str | None
    """None for an operator."""
    token_name: str | None
    action: str
    outcome: AuditOutcome
    detail: Mapping[str, Any] | None
    member_text: str | None
    """The name and address of the member, or the address of the invitee, whom the action concerns."""


def record_action(
    conn: Connection,
    auth: AuthContext,
    action: str,
    outcome: AuditOutcome = "ok",
    *,
    detail: Mapping[str, Any] | None = None,
) -> None:
    if auth.unattended:
        detail = {**(detail or {}), "unattended": True}
    entry = {"kb": auth.kb, "user_id": auth.user_id, "token_id": auth.token_id, "action": action, "outcome": outcome}
    try:
        conn.fetch_all(
            """
            INSERT INTO activity (kb, person_id, token_id, action, outcome, detail)
            VALUES (%(kb)s, %(user_id)s, %(token_id)s, %(action)s, %(outcome)s, %(detail)s)
            """,
            {**entry, "detail": Jsonb(detail) if detail else None},
        )
    except errors.DiskFull:
        # Inside a write, the write fails too. A read, or a write that has already committed, is still answered.
        if conn.info.transaction_status != pq.TransactionStatus.IDLE:
            raise
        logger.error("The database's disk is full, so this audit log entry was not stored: %s", str(entry))


def get_error_outcome(error: Exception) -> AuditOutcome:
    return "refused" if isinstance(error, ForbiddenError | RateLimitError) else "error"


@contextmanager
def record_outcome(conn: Connection, auth: AuthContext, action: str) -> Iterator[None]:
    """Record `action` when the block exits, with the outcome that its exception implies."""
    try:
        yield
    except Exception as error:
        record_action(conn, auth, action, get_error_outcome(error))
        raise
    record_action(conn, auth, action)


def list_recent_entries(
    conn: Connection, auth: AuthContext, *, before: int | None = None, limit: int = 100
) -> list[AuditEntry]:
    """Return entries newest first. `before` is the id of the last entry of the previous page."""
    rows = conn.execute(
        """
        SELECT a.id, a.at, (SELECT email FROM people WHERE id = a.person_id),
               (SELECT name FROM tokens WHERE id = a.token_id), a.action, a.outcome, a.detail,
               CASE WHEN starts_with(a.action, 'member.') THEN coalesce(
                   (SELECT name || ' (' || email || ')' FROM people WHERE id = (a.detail->>'person')::uuid),
                   (SELECT email FROM invitees WHERE id = (a.detail->>'invitee')::uuid)) END
        FROM activity a WHERE a.kb = %s AND a.id < coalesce(%s::bigint, 9223372036854775807)
        ORDER BY a.id DESC LIMIT %s
        """,
        [auth.kb, before, limit],
    )
    return [AuditEntry(*row) for row in rows]
