"""The document lifecycle: add, update, delete and restore."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Literal, NamedTuple
from uuid import UUID

from graph.db.connection import Connection
from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import InvalidStateError
from graph.ledger import entities, import_effects
from graph.ledger.reconcile import RECONCILE_BATCH_SIZE, reconcile_document
from graph.ledger.transaction import WriteTransaction
from graph.model.ids import make_not_found_error
from graph.model.time_values import TimeValue, parse_time_value, serialize_time
from graph.text import sanitize_text

type DocumentKind = Literal["note", "file", "web", "import"]
UNIQUE_PATH_KINDS: tuple[DocumentKind, ...] = ("file", "web")
"""The document kinds for which a path identifies at most one current document."""


@dataclass(frozen=True)
class Document:
    id: int
    kind: DocumentKind
    version: int
    path: str
    category: str | None
    document_date: str | None
    source: str | None
    replaces: int | None
    user_id: UUID | None
    token_id: UUID | None
    utc_offset: timedelta | None = None
    """The offset in which `document_date` was written."""

    @classmethod
    def from_row(cls, row: Any) -> Document:
        return cls(
            row.id,
            row.kind,
            row.version,
            row.path,
            row.category,
            row.dated,
            row.source,
            row.replaces,
            row.person_id,
            row.token_id,
            row.utc_offset,
        )


class DocumentVersion(NamedTuple):
    document: Document
    text: str
    original: bytes | None
    warnings: Sequence[str] = ()


def add_document(
    tx: WriteTransaction,
    kind: DocumentKind,
    path: str,
    text: str,
    *,
    original: bytes | None = None,
    document_date: TimeValue | None = None,
    category: str | None = None,
    source: str | None = None,
    replaces: int | None = None,
) -> Document:
    auth = tx.auth
    document = Document(
        tx.allocate_id(), kind, 1, sanitize_text(path), category, serialize_time(document_date), source, replaces,
        auth.user_id, auth.token_id, document_date.utc_offset if document_date else None,
    )  # fmt: skip
    insert_versions(tx, [DocumentVersion(document, sanitize_text(text), original)])
    return document


def insert_versions(tx: WriteTransaction, versions: Sequence[DocumentVersion]) -> None:
    """Insert document versions. A version after the first invalidates the document's current row."""
    if updated_ids := [version.document.id for version in versions if version.document.version > 1]:
        _invalidate_documents(tx, updated_ids)
    _insert_documents(tx, [version.document for version in versions])
    with tx.conn.cursor().copy("COPY contents FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "int8", "int4", "bytea", "text", "bytea", "timestamptz", "text[]"])
        for document, text, original, warnings in versions:
            digest = compute_content_digest(text, original)
            row = (tx.kb, document.id, document.version, digest, text, original, tx.transaction_time)
            copy.write_row((*row, list(warnings) or None))


def compute_content_digest(text: str, original: bytes | None) -> bytes:
    return hashlib.sha256(text.encode() if original is None else original).digest()


def delete_document(tx: WriteTransaction, document_id: int) -> None:
    """Delete a document and withdraw its observations. Earlier snapshots still contain it, and it can be restored."""
    _, is_deleted = get_latest_document(tx, document_id)
    if is_deleted:
        raise InvalidStateError("The document cannot be deleted: it is already deleted.")
    _invalidate_documents(tx, [document_id])
    tx.hooks.on_documents_changed(tx, [document_id])  # before its facts go, which would requeue its own support
    _propagate_document_change(tx, document_id)


def restore_document(tx: WriteTransaction, document_id: int) -> None:
    document, is_deleted = get_latest_document(tx, document_id)
    if not is_deleted:
        raise InvalidStateError("The document cannot be restored: it is not deleted.")
    tx.auth.require_permission("decide")
    if document.kind in UNIQUE_PATH_KINDS and find_documents_by_path(tx.conn, tx.kb, [document.path]):
        raise InvalidStateError(f"Another document is now at {document.path}. Delete it before restoring this one.")
    _insert_documents(tx, [document])
    _propagate_document_change(tx, document_id)
    tx.hooks.on_documents_changed(tx, [document_id])  # after its facts are back, so that they are not proposed again


def get_latest_document(tx: WriteTransaction, document_id: int) -> tuple[Document, bool]:
    """Return the latest state of `document_id`, and whether it is deleted."""
    rows = tx.execute("SELECT * FROM document_at(%(kb)s, %(id)s, 'infinity')", id=document_id)
    if not rows:
        raise make_not_found_error("document")
    return Document.from_row(rows[0]), rows[0].invalidated_at is not None


def load_document_date(conn: Connection, kb: int, document_id: int, as_of: datetime) -> TimeValue | None:
    """Return the document's own date, with the offset in which it was written."""
    query = "SELECT dated, utc_offset FROM document_at(%(kb)s, %(id)s, %(as_of)s) WHERE dated IS NOT NULL"
    rows = conn.fetch_all(query, {"kb": kb, "id": document_id, "as_of": as_of})
    return replace(parse_time_value(rows[0].dated), utc_offset=rows[0].utc_offset) if rows else None


def find_documents_by_path(conn: Connection, kb: int, paths: Sequence[str]) -> dict[str, tuple[Document, bytes]]:
    """Return the current files and web pages at `paths`, each with its content digest."""
    rows = conn.execute(
        f"""
        SELECT d.*, (SELECT sha256 FROM contents WHERE kb = d.kb AND document_id = d.id AND version = d.version)
        FROM unnest(%s::text[]) n, LATERAL (SELECT * FROM documents WHERE kb = %s AND path = n {OPTIMIZATION_FENCE}) d
        WHERE d.invalidated_at IS NULL AND d.kind = ANY(%s)
        """,
        [list(paths), kb, list(UNIQUE_PATH_KINDS)],
    )
    return {row.path: (Document.from_row(row), row.sha256) for row in rows}


def find_deleted_documents_by_path(
    conn: Connection, kb: int, paths: Sequence[str]
) -> dict[str, tuple[Document, bytes]]:
    """Return the most recently deleted file or web page at each of `paths` that has no current one, with its digest."""
    rows = conn.execute(
        """
        SELECT d.*, (SELECT sha256 FROM contents WHERE kb = d.kb AND document_id = d.id AND version = d.version)
        FROM unnest(%s::text[]) n, LATERAL (
            SELECT * FROM documents WHERE kb = %s AND path = n AND kind = ANY(%s)
            ORDER BY invalidated_at DESC NULLS FIRST LIMIT 1) d
        WHERE d.invalidated_at IS NOT NULL
        """,
        [list(paths), kb, list(UNIQUE_PATH_KINDS)],
    )
    return {row.path: (Document.from_row(row), row.sha256) for row in rows}


def find_paths_by_source(conn: Connection, kb: int, sources: Sequence[str]) -> dict[str, str]:
    """Map each filesystem path in `sources` to the path of the current document that was read from it."""
    query = f"""
        SELECT source, path FROM unnest(%s::text[]) n,
        LATERAL (SELECT * FROM documents WHERE kb = %s AND source = n {OPTIMIZATION_FENCE}) d
        WHERE invalidated_at IS NULL AND kind = 'file'"""
    return dict(conn.execute(query, [list(sources), kb]).fetchall())


def _invalidate_documents(tx: WriteTransaction, document_ids: list[int]) -> None:
    tx.auth.require_permission("decide")
    tx.execute(
        """
        UPDATE documents SET invalidated_at = %(transaction_time)s
        WHERE kb = %(kb)s AND id = ANY(%(ids)s::bigint[]) AND invalidated_at IS NULL
        """,
        ids=document_ids,
    )


def _insert_documents(tx: WriteTransaction, documents: Sequence[Document]) -> None:
    columns = "id, kind, version, path, category, dated, source, replaces, person_id, token_id, utc_offset"
    tx.insert_rows("documents", columns, [tuple(vars(document).values()) for document in documents])


def _propagate_document_change(tx: WriteTransaction, document_id: int) -> None:
    tx.detail["document"] = document_id
    reconcile_document(tx, document_id)
    entity_rows = tx.stream_rows(
        """
        SELECT DISTINCT entity FROM observations, LATERAL (VALUES (subject), (object)) ends (entity)
        WHERE kb = %(kb)s AND document_id = %(id)s AND entity IS NOT NULL
        """,
        id=document_id,
    )
    document, is_deleted = get_latest_document(tx, document_id)
    while entity_ids := [row.entity for row in islice(entity_rows, RECONCILE_BATCH_SIZE)]:
        edited_entities = (
            import_effects.update_import_effects(tx, document_id, document.source, entity_ids, is_deleted)
            if document.kind == "import"
            else []
        )
        entities.update_retired_flags(tx, entity_ids, edited_entities)
