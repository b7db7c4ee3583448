"""Agents' pending document updates and removals. They need a user's approval because they can remove facts."""

import difflib
import json
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Literal, LiteralString
from uuid import UUID

from graph.db.connection import Connection
from graph.documents.chunking import Section
from graph.documents.content import DocumentContent
from graph.errors import InvalidStateError
from graph.ledger.transaction import WriteTransaction
from graph.model.ids import make_not_found_error
from graph.query.snapshot import Snapshot

_MAX_DIFF_INPUT_LINES = 5_000
_DIFF_HEADER_LINES = 2
_PENDING_CHANGES_SQL: LiteralString = """
    FROM document_changes c, document_at(%(kb)s, c.document_id, %(as_of)s) d
    WHERE c.kb = %(kb)s AND visible_at(c.recorded_at, c.invalidated_at, %(as_of)s) AND NOT quarantined(c.token_id)
      AND visible_at(d.recorded_at, d.invalidated_at, %(as_of)s)"""


@dataclass(frozen=True)
class PendingDocumentChange:
    id: int
    document_id: int
    path: str
    action: Literal["update", "remove"]
    document_date: str | None
    category: str | None
    """The category that an update requests, if any. The same applies to `document_date`."""
    user_email: str | None
    token_name: str | None
    """None for a connector's removal request."""
    recorded_at: datetime


@dataclass(frozen=True)
class RequestedChange:
    document_id: int
    user_id: UUID | None
    token_id: UUID | None
    content: DocumentContent | None
    """The new content; None for a removal."""


def enqueue_change(tx: WriteTransaction, document_id: int, content: DocumentContent | None) -> int:
    """Queue an update, or a removal if `content` is None. It supersedes the token's pending change to that document."""
    tx.execute(
        """
        UPDATE document_changes SET invalidated_at = %(transaction_time)s, closed_as = 'superseded'
        WHERE kb = %(kb)s AND document_id = %(id)s AND token_id = %(token_id)s AND invalidated_at IS NULL
        """,
        id=document_id,
        token_id=tx.auth.token_id,
    )
    row: tuple[object, ...] = (tx.allocate_id(), document_id, tx.auth.user_id, tx.auth.token_id)
    if content:
        columns = (
            "id, document_id, person_id, token_id, action, kind, text, sections, original, dated, category, warnings"
        )
        row += (
            "update",
            content.kind,
            content.text,
            json.dumps(content.sections),
            content.original,
            content.document_date,
            content.category,
            list(content.warnings) or None,
        )
        tx.insert_rows("document_changes", columns, [row])
    else:
        tx.insert_rows("document_changes", "id, document_id, person_id, token_id, action", [(*row, "remove")])
    return tx.last_id


def withdraw_connector_removals(tx: WriteTransaction, document_ids: list[int]) -> None:
    """Close the pending requests to remove `document_ids`, which have returned to their source."""
    tx.execute(
        """
        UPDATE document_changes SET invalidated_at = %(transaction_time)s, closed_as = 'superseded'
        WHERE kb = %(kb)s AND document_id = ANY(%(ids)s::bigint[]) AND token_id IS NULL AND invalidated_at IS NULL
        """,
        ids=document_ids,
    )


def list_pending_changes(
    snapshot: Snapshot, *, document_id: int | None = None, after: int = 0, limit: int = 50
) -> list[PendingDocumentChange]:
    """List pending changes, oldest first, omitting those from a quarantined token or to a deleted document."""
    return snapshot.fetch_rows(
        f"""
        SELECT c.id, c.document_id, d.path, c.action, c.dated, c.category,
               (SELECT email FROM people WHERE id = c.person_id), (SELECT name FROM tokens WHERE id = c.token_id),
               c.recorded_at
        {_PENDING_CHANGES_SQL} AND c.document_id = coalesce(%(document_id)s, c.document_id)
        AND c.id > %(after)s ORDER BY c.id LIMIT %(limit)s
        """,
        PendingDocumentChange,
        document_id=document_id,
        after=after,
        limit=limit,
    )


def count_pending_changes(snapshot: Snapshot) -> int:
    return snapshot.fetch_rows(f"SELECT count(*) {_PENDING_CHANGES_SQL}", int)[0]


def diff_pending_change(snapshot: Snapshot, change_id: int, *, max_lines: int = 400) -> list[str]:
    """Return the lines of a unified diff from the document's current text to the text that `change_id` proposes."""
    query = f"""
        SELECT (SELECT text FROM contents WHERE kb = d.kb AND document_id = d.id AND version = d.version) AS old,
               coalesce(c.text, '') AS new {_PENDING_CHANGES_SQL} AND c.id = %(id)s"""
    rows = snapshot.fetch_rows(query, id=change_id)
    if not rows:
        raise make_not_found_error("change")
    old_lines, new_lines = rows[0].old.splitlines(), rows[0].new.splitlines()
    diff = difflib.unified_diff(old_lines[:_MAX_DIFF_INPUT_LINES], new_lines[:_MAX_DIFF_INPUT_LINES], lineterm="")
    lines = list(islice(diff, _DIFF_HEADER_LINES, _DIFF_HEADER_LINES + max_lines + 1))
    if len(lines) > max_lines or old_lines[_MAX_DIFF_INPUT_LINES:] != new_lines[_MAX_DIFF_INPUT_LINES:]:
        return [*lines[:max_lines], "… and more changes, which are not shown"]
    return lines


def get_requested_change(conn: Connection, kb: int, change_id: int) -> RequestedChange:
    """Return the change `change_id`, even if it has been decided. A quarantined token's changes are not found."""
    query = """
        SELECT c.document_id, c.person_id, c.token_id, c.action, d.path, c.text, c.sections, c.original, c.kind,
               c.dated, c.category, c.warnings
        FROM document_changes c, document_at(c.kb, c.document_id, 'infinity') d
        WHERE c.kb = %(kb)s AND c.id = %(id)s AND NOT quarantined(c.token_id)"""
    rows = conn.fetch_all(query, {"kb": kb, "id": change_id})
    if not rows:
        raise make_not_found_error("change")
    row, content = rows[0], None
    if row.action == "update":
        sections = [Section(*section) for section in row.sections]
        content = DocumentContent(
            row.path, row.text, sections, row.original, row.kind, row.dated, row.category, warnings=row.warnings or ()
        )
    return RequestedChange(row.document_id, row.person_id, row.token_id, content)


def record_change_outcome(tx: WriteTransaction, change_id: int, outcome: Literal["approved", "declined"]) -> None:
    """Close `change_id` with `outcome`, or raise `InvalidStateError` if it is no longer pending."""
    tx.detail["change"] = change_id
    query = """
        UPDATE document_changes SET invalidated_at = %(transaction_time)s, closed_as = %(outcome)s
        WHERE kb = %(kb)s AND id = %(id)s AND invalidated_at IS NULL RETURNING id"""
    if not tx.execute(query, id=change_id, outcome=outcome):
        raise InvalidStateError("The change has already been decided, or the agent has sent a later one.")
