"""Use cases that store, delete and restore documents, and that decide agents' pending changes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from graph.auth.permissions import AuthContext
from graph.auth.rate_limits import check_write_quota
from graph.db.connection import Connection
from graph.documents import versions
from graph.documents.content import DocumentContent
from graph.documents.versions import Document, DocumentVersion
from graph.errors import InvalidInputError, InvalidStateError
from graph.ledger.transaction import WriteTransaction
from graph.model.ids import make_not_found_error
from graph.model.time_values import parse_optional_time, serialize_time
from graph.review import document_changes, stale_evidence
from graph.search import indexing
from graph.search.indexing import AnalyzedDocument
from graph.services.results import WriteResult
from graph.services.transactions import write_transaction
from graph.text import sanitize_text, validate_line

type StoreStatus = Literal["added", "updated", "unchanged", "waiting"]

MAX_PATH_CHARS = 600


class StoreResult(NamedTuple):
    document: Document
    status: StoreStatus
    change_id: int | None = None
    """The id of the pending change, if `status` is "waiting"."""


def validate_document_path(path: str) -> str:
    """Return `path` normalized as a relative path with forward slashes.

    It identifies a document and is never opened.
    """
    parts = [part for part in sanitize_text(path).strip().replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or len("/".join(parts)) > MAX_PATH_CHARS or any(char < " " for char in path.strip()):
        raise InvalidInputError(
            f"The path is {path[:80]!r}. It must be a relative path such as reports/2024.md, on one line, "
            f"without '..', and of at most {MAX_PATH_CHARS} characters."
        )
    return "/".join(parts)


def validate_category(category: str | None) -> str | None:
    return validate_line(category or "", "The category", limit=100, required=False) or None


def is_unchanged(
    existing: tuple[Document, bytes],
    digest: bytes,
    document_date: str | None,
    category: str | None,
    source: str | None,
) -> bool:
    """Return whether storing this would change nothing. A moved file is a change, since its `source` identifies it."""
    document, stored_digest = existing
    return (
        stored_digest == digest
        and serialize_time(parse_optional_time(document_date)) in (None, document.document_date)
        and category in (None, document.category)
        and (document.source is None or source in (None, document.source))
    )


def analyze_documents(
    conn: Connection, auth: AuthContext, contents: Sequence[DocumentContent]
) -> list[tuple[DocumentContent, AnalyzedDocument]]:
    """Chunk and analyze `contents`. This is the slow part of storing, and runs before the clock is locked."""
    model_name = indexing.get_embedding_model_name(conn, auth.kb)
    # Only a single new document is embedded inline. A job is more efficient for many, and reuses the vectors of earlier
    # versions.
    should_embed = len(contents) == 1 and not versions.find_documents_by_path(conn, auth.kb, [contents[0].path])
    analyzed_contents = []
    for content in contents:
        text = sanitize_text(content.text)
        analyzed = indexing.analyze_document(model_name, text, content.sections, path=content.path, embed=should_embed)
        analyzed_contents.append(
            (replace(content, text=text, warnings=list(map(sanitize_text, content.warnings))), analyzed)
        )
    return analyzed_contents


def store_documents(
    tx: WriteTransaction,
    analyzed_contents: Sequence[tuple[DocumentContent, AnalyzedDocument]],
    author: Document | None = None,
) -> list[StoreResult]:
    """Store contents with distinct paths. `author` supplies the user and token to credit, if not those of `tx`."""
    auth = tx.auth
    author_ids = (author.user_id, author.token_id) if author else (auth.user_id, auth.token_id)
    restored_paths = set() if auth.token else _restore_identical_documents(tx, [item for item, _ in analyzed_contents])
    existing = versions.find_documents_by_path(tx.conn, tx.kb, [content.path for content, _ in analyzed_contents])
    results, new_versions, documents_to_index = [], [], []
    for content, analyzed in analyzed_contents:
        previous, previous_digest = existing.get(content.path, (None, b""))
        digest = versions.compute_content_digest(content.text, content.original)
        # A user who adds what an agent added gets a version of their own, which the agent's quarantine does not hide.
        if (
            previous
            and is_unchanged(
                (previous, previous_digest), digest, content.document_date, content.category, content.source
            )
            and (previous.token_id is None or author_ids[1] is not None)
        ):
            results.append(StoreResult(previous, "added" if content.path in restored_paths else "unchanged"))
        elif previous and auth.token:
            results.append(StoreResult(previous, "waiting", document_changes.enqueue_change(tx, previous.id, content)))
        else:
            document_id, version = (previous.id, previous.version + 1) if previous else (tx.allocate_id(), 1)
            category, source, stated_date = content.category, content.source, parse_optional_time(content.document_date)
            document_date, utc_offset = (stated_date.text, stated_date.utc_offset) if stated_date else (None, None)
            if previous:
                category, source = category or previous.category, source or previous.source
                if previous_digest == digest and not stated_date:  # the previous date does not apply to changed content
                    document_date, utc_offset = previous.document_date, previous.utc_offset
            document = Document(
                document_id, content.kind, version, content.path, category or None, document_date or None,
                source or None, None, *author_ids, utc_offset,
            )  # fmt: skip
            new_versions.append(DocumentVersion(document, content.text, content.original, content.warnings))
            documents_to_index.append((document, analyzed))
            results.append(StoreResult(document, "updated" if previous else "added"))
    if new_versions:
        versions.insert_versions(tx, new_versions)
        indexing.index_versions(tx, documents_to_index)
    for new_version in new_versions:
        if new_version.document.version > 1:
            stale_evidence.update_dropped_sentences(tx, new_version.document.id, new_version.text)
    tx.detail["documents"] = len(new_versions)
    return results


def _restore_identical_documents(tx: WriteTransaction, contents: Sequence[DocumentContent]) -> set[str]:
    """Restore each deleted document that has the path and bytes of one of `contents`, and return their paths.

    A new document would lose the decisions made about the deleted one, and queue its facts again.
    """
    deleted = versions.find_deleted_documents_by_path(tx.conn, tx.kb, [content.path for content in contents])
    restored_paths = set()
    for content in contents:
        document, digest = deleted.get(content.path, (None, b""))
        if document and digest == versions.compute_content_digest(content.text, content.original):
            versions.restore_document(tx, document.id)
            tx.advance_transaction_time()  # the document or its proposals may change again in this batch
            restored_paths.add(content.path)
    return restored_paths


def request_removal(conn: Connection, auth: AuthContext, document_id: int) -> int:
    """Queue an agent's request to remove `document_id` for approval, and return the id of the pending change."""
    auth.require_permission("propose")
    check_write_quota(conn, auth)
    with write_transaction(conn, auth, "document.remove", permission="propose") as tx:
        if versions.get_latest_document(tx, document_id)[1]:
            raise make_not_found_error("document")
        return document_changes.enqueue_change(tx, document_id, None)


def delete_document(conn: Connection, auth: AuthContext, document_id: int, *, reason: str | None = None) -> WriteResult:
    """Delete `document_id` and withdraw its observations. Earlier snapshots still contain it."""
    with write_transaction(conn, auth, "document.delete", reason=reason) as tx:
        versions.delete_document(tx, document_id)
    return WriteResult(tx.transaction_time)


def restore_document(
    conn: Connection, auth: AuthContext, document_id: int, *, reason: str | None = None
) -> WriteResult:
    """Restore the deleted `document_id`, with its observations and undecided proposals."""
    with write_transaction(conn, auth, "document.restore", reason=reason) as tx:
        versions.restore_document(tx, document_id)
    return WriteResult(tx.transaction_time)


def approve_document_change(conn: Connection, auth: AuthContext, change_id: int) -> WriteResult:
    """Apply the pending `change_id`. A new version is attributed to the agent, and the transaction to the approver."""
    auth.require_permission("decide")
    change = document_changes.get_requested_change(conn, auth.kb, change_id)
    analyzed_contents = analyze_documents(conn, auth, [change.content]) if change.content else []
    with write_transaction(conn, auth, "document.approve") as tx:
        document_changes.record_change_outcome(tx, change_id, "approved")
        document, is_deleted = versions.get_latest_document(tx, change.document_id)
        if is_deleted:
            raise InvalidStateError(
                f"The document {document.path!r} has since been deleted. Restore it first, or decline the change."
            )
        if analyzed_contents:
            store_documents(tx, analyzed_contents, replace(document, user_id=change.user_id, token_id=change.token_id))
        else:
            versions.delete_document(tx, document.id)
    return WriteResult(tx.transaction_time)


def decline_document_change(conn: Connection, auth: AuthContext, change_id: int) -> WriteResult:
    """Close the pending `change_id` without applying it."""
    with write_transaction(conn, auth, "document.decline") as tx:
        document_changes.get_requested_change(conn, auth.kb, change_id)  # raises for an unknown or hidden change
        document_changes.record_change_outcome(tx, change_id, "declined")
    return WriteResult(tx.transaction_time)
