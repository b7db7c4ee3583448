"""Queries for documents and notes at a transaction time."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, LiteralString

from graph.documents.versions import DocumentKind
from graph.errors import NotFoundError
from graph.model.ids import UUID_PATTERN, IdCodec, make_not_found_error
from graph.model.time_values import format_rfc3339
from graph.query.snapshot import Snapshot
from graph.text import sanitize_text

# Quarantine hides a token's documents from agents at every transaction time. Users still see them.
VISIBLE_TO_CALLER_SQL: LiteralString = "NOT (%(is_agent)s AND quarantined(d.token_id))"
DOCUMENT_COLUMNS: LiteralString = """
    d.id, d.kind, d.version, d.path, d.category, d.dated, d.recorded_at,
    CASE WHEN d.invalidated_at <= %(as_of)s THEN d.invalidated_at END AS invalidated_at,
    (SELECT email FROM people WHERE id = d.person_id) AS user_email,
    (SELECT name FROM tokens WHERE id = d.token_id) AS token_name, quarantined(d.token_id), d.replaces,
    CASE WHEN d.kind = 'note' THEN (
        SELECT max(r.id) FROM documents r WHERE r.kb = d.kb AND r.replaces = d.id
        AND visible_at(r.recorded_at, r.invalidated_at, %(as_of)s) AND NOT quarantined(r.token_id)) END AS replaced_by,
    (SELECT coalesce(jsonb_object_agg(status, n), '{}') FROM (
        SELECT p.status, count(*) AS n FROM (
            SELECT DISTINCT proposal_id FROM quotes
            WHERE kb = d.kb AND document_id = d.id AND recorded_at <= %(as_of)s) q, LATERAL (
            SELECT status FROM proposals WHERE kb = d.kb AND id = q.proposal_id AND recorded_at <= %(as_of)s
            ORDER BY recorded_at DESC LIMIT 1) p
        GROUP BY p.status) status_counts) AS proposal_counts"""


@dataclass(frozen=True)
class DocumentInfo:
    """One state of a document, with its author and the statuses of its proposals."""

    id: int
    kind: DocumentKind
    version: int
    path: str
    category: str | None
    document_date: str | None
    recorded_at: datetime
    invalidated_at: datetime | None
    """When the document was deleted or, for an earlier version, replaced."""
    user_email: str | None
    """None for an operator."""
    token_name: str | None
    quarantined: bool
    replaces: int | None
    replaced_by: int | None
    """The id of the later note that replaces this one."""
    proposal_counts: dict[str, int]
    """The number of proposals extracted from the document, by status."""

    @property
    def filename(self) -> str:
        return self.path if self.kind == "web" else self.path.rpartition("/")[2]

    def to_json(self, ids: IdCodec) -> dict[str, Any]:
        return {
            "document_id": ids.encode("document", self.id),
            "filename": self.filename,
            "path": self.path,
            "kind": self.kind,
            "version": self.version,
            "category": self.category,
            "date": self.document_date,
            "recorded_at": format_rfc3339(self.recorded_at),
            "recorded_by": self.user_email,
            "agent": self.token_name,
            "outdated": self.replaced_by is not None,
            "replaced_by": ids.encode_optional("document", self.replaced_by),
            "proposals": self.proposal_counts,
        }


@dataclass(frozen=True)
class DocumentFilter:
    kind: DocumentKind | None = None
    category: str | None = None
    path_contains: str | None = None
    deleted: bool = False
    """Select only deleted documents."""


_FILTER_SQL: LiteralString = f"""
    d.kb = %(kb)s AND d.recorded_at <= %(as_of)s AND CASE WHEN %(deleted)s
        THEN d.invalidated_at <= %(as_of)s
             AND d.recorded_at = (SELECT recorded_at FROM document_at(%(kb)s, d.id, %(as_of)s))
        ELSE visible_at(d.recorded_at, d.invalidated_at, %(as_of)s) END
    AND d.kind = coalesce(%(kind)s, d.kind) AND (%(category)s::text IS NULL OR d.category = %(category)s)
    AND strpos(lower(d.path), lower(coalesce(%(path_contains)s, ''))) > 0 AND {VISIBLE_TO_CALLER_SQL}"""


def list_documents(
    snapshot: Snapshot, document_filter: DocumentFilter, *, before: int | None = None, limit: int = 50
) -> list[DocumentInfo]:
    """List matching documents, newest first. `before` is the last id of the previous page."""
    return _run_query(
        snapshot,
        f"""
        SELECT {DOCUMENT_COLUMNS} FROM (
            SELECT * FROM documents d WHERE {_FILTER_SQL} AND d.id < coalesce(%(before)s::bigint, 9223372036854775807)
            ORDER BY d.id DESC LIMIT %(limit)s) d
        """,
        DocumentInfo, before=before, limit=limit, **vars(document_filter),
    )  # fmt: skip


def count_documents(snapshot: Snapshot, document_filter: DocumentFilter) -> int:
    [count] = _run_query(
        snapshot, f"SELECT count(*) FROM documents d WHERE {_FILTER_SQL}", int, **vars(document_filter)
    )
    return count


def count_documents_by_category(snapshot: Snapshot) -> dict[str | None, int]:
    """Return the number of documents in each category, largest first."""
    query = f"SELECT category, count(*) FROM documents d WHERE {_FILTER_SQL} GROUP BY 1 ORDER BY 2 DESC, 1"
    return dict(_run_query(snapshot, query, **vars(DocumentFilter())))


def get_document(snapshot: Snapshot, document_id: int, *, include_deleted: bool = False) -> DocumentInfo:
    query = f"SELECT {DOCUMENT_COLUMNS} FROM document_at(%(kb)s, %(id)s, %(as_of)s) d WHERE {VISIBLE_TO_CALLER_SQL}"
    documents = _run_query(snapshot, query, DocumentInfo, id=document_id)
    if not documents or (documents[0].invalidated_at and not include_deleted):
        raise make_not_found_error("document")
    return documents[0]


def resolve_document(snapshot: Snapshot, reference: str) -> DocumentInfo:
    """Return the document whose public id or path is `reference`."""
    if UUID_PATTERN.fullmatch(reference.strip()):
        return get_document(snapshot, snapshot.ids.decode("document", reference))
    query = f"""
        SELECT {DOCUMENT_COLUMNS} FROM documents d WHERE d.kb = %(kb)s AND d.path = %(path)s AND d.kind <> 'import'
        AND visible_at(d.recorded_at, d.invalidated_at, %(as_of)s) AND {VISIBLE_TO_CALLER_SQL}"""
    documents = _run_query(snapshot, query, DocumentInfo, path=reference.strip().removeprefix("./").lstrip("/"))
    if not documents:
        raise NotFoundError(f"No document is at the path {reference[:100]!r} in this knowledge base.")
    return documents[0]


def list_document_history(snapshot: Snapshot, document_id: int) -> list[DocumentInfo]:
    """List every state of a document, newest first. A version appears twice if it was deleted and restored."""
    get_document(snapshot, document_id, include_deleted=True)
    query = f"""
        SELECT {DOCUMENT_COLUMNS} FROM documents d
        WHERE d.kb = %(kb)s AND d.id = %(id)s AND d.recorded_at <= %(as_of)s AND {VISIBLE_TO_CALLER_SQL}
        ORDER BY d.recorded_at DESC"""
    return _run_query(snapshot, query, DocumentInfo, id=document_id)


def read_document_text(
    snapshot: Snapshot, document: DocumentInfo, *, start: int = 0, length: int = 2**30
) -> tuple[str, int]:
    """Return a substring of the text of the version `document`, and the length of the full text."""
    [(text, total_length)] = snapshot.fetch_rows(
        """
        SELECT substr(text, %(start)s::integer + 1, %(length)s::integer), length(text) FROM contents
        WHERE kb = %(kb)s AND document_id = %(id)s AND version = %(version)s
        """,
        id=document.id, version=document.version, start=start, length=length,
    )  # fmt: skip
    return text, total_length


def list_reader_warnings(snapshot: Snapshot, document_id: int, version: int) -> list[str]:
    """List what could not be read in a version of a document, and what was read by OCR."""
    query = "SELECT unnest(warnings) FROM contents WHERE kb = %(kb)s AND document_id = %(id)s AND version = %(version)s"
    return snapshot.fetch_rows(query, str, id=document_id, version=version)


def read_original_file(snapshot: Snapshot, document: DocumentInfo) -> bytes:
    """Return the uploaded bytes or, for a note or an agent's text, the UTF-8 text."""
    query = """
        SELECT coalesce(original, convert_to(text, 'UTF8')) FROM contents
        WHERE kb = %s AND document_id = %s AND version = %s"""
    [(content,)] = snapshot.conn.execute(query, [snapshot.auth.kb, document.id, document.version], binary=True)
    return bytes(content)


def _run_query[Row = Any](
    snapshot: Snapshot, query: LiteralString, row_type: Callable[..., Row] | None = None, /, **parameters: Any
) -> list[Row]:
    """Call `snapshot.fetch_rows` with sanitized text parameters."""
    parameters = {name: sanitize_text(value) if isinstance(value, str) else value for name, value in parameters.items()}
    return snapshot.fetch_rows(query, row_type, **parameters)
