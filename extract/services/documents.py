"""Add files, text and web pages as documents, and queue fact extraction from them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from extract.connectors.protocol import MAX_BATCH_FILES, Upload, UploadOutcome
from extract.connectors.url import fetch_document
from extract.readers.documents import formats
from extract.readers.documents.isolated_reader import IsolatedReader
from extract.readers.documents.text_builder import ParsedDocument
from extract.services import extraction
from extract.services.upload_batches import (
    MAX_BATCH_BYTES,
    BatchItems,
    get_stated_date,
    get_upload_error,
    read_batch,
    split_into_batches,
)
from graph.auth.permissions import AuthContext
from graph.auth.rate_limits import check_write_quota
from graph.db.connection import Connection
from graph.documents import queries
from graph.documents.content import DocumentContent
from graph.documents.versions import DocumentKind
from graph.errors import InvalidInputError
from graph.jobs import queue
from graph.model.ids import IdCodec
from graph.model.time_values import parse_optional_time, serialize_local_time
from graph.query.snapshot import open_snapshot
from graph.services import documents
from graph.services.documents import StoreResult, validate_category, validate_document_path
from graph.services.transactions import write_transaction
from graph.text import sanitize_text

_MAX_REPORTED_PATH_CHARS = 1_000

type ExtractFilter = bool | Callable[[Upload], bool]
"""Whether to extract facts: from all uploads, from none, or from those that a function selects."""


def add_documents(
    conn: Connection,
    auth: AuthContext,
    uploads: Iterable[Upload],
    *,
    date: str | None = None,
    extract: ExtractFilter = False,
) -> Iterator[UploadOutcome]:
    """Read and store `uploads` in batches as the result is iterated. A failed file does not stop the others.

    Documents are searchable by keyword immediately, and a job embeds them. `extract` also applies to an unchanged
    file that has never been extracted.
    """
    _authorize_write(conn, auth)
    document_date = _validate_document_date(date)
    with IsolatedReader() as reader:
        for batch in split_into_batches(uploads):
            while batch:
                outcomes = _add_batch(conn, auth, reader, batch, document_date, extract)
                batch = batch[len(outcomes) :]
                yield from outcomes


def add_text(
    conn: Connection,
    auth: AuthContext,
    path: str,
    text: str,
    *,
    date: str | None = None,
    category: str | None = None,
    extract: bool = False,
) -> StoreResult:
    """Add a document, or a new version of the document at `path`. A token's new version needs a user's approval."""
    _authorize_write(conn, auth)
    path = validate_document_path(path)
    parsed = formats.parse_text_document(path, text)
    return _add_parsed_document(conn, auth, path, parsed, "file", _validate_document_date(date), category, extract)


def update_text(
    conn: Connection,
    auth: AuthContext,
    document_id: int,
    text: str,
    *,
    date: str | None = None,
    category: str | None = None,
) -> StoreResult:
    """Add `text` as a new version of a file or web page. A token's new version needs a user's approval."""
    _authorize_write(conn, auth)
    document = queries.get_document(open_snapshot(conn, auth), document_id)
    if document.kind not in ("file", "web"):
        raise InvalidInputError(
            "Only a file or a web page can be updated. To supersede a note, call remember with replaces."
        )
    parsed, document_date = formats.parse_text_document(document.path, text), _validate_document_date(date)
    return _add_parsed_document(conn, auth, document.path, parsed, document.kind, document_date, category, False)


def add_from_url(
    conn: Connection,
    auth: AuthContext,
    url: str,
    *,
    date: str | None = None,
    category: str | None = None,
    extract: bool = False,
) -> StoreResult:
    """Fetch `url` and store it as a document of kind `web`, with the final URL as its path.

    Only the text is stored and compared, since a page's markup often differs between fetches.
    """
    _authorize_write(conn, auth)
    document_date = _validate_document_date(date)
    final_url, parsed = fetch_document(url)
    return _add_parsed_document(conn, auth, final_url, parsed, "web", document_date, category, extract)


def enqueue_uploads(
    conn: Connection, auth: AuthContext, uploads: Iterable[Upload], *, date: str | None = None, extract: bool = False
) -> int:
    """Save `uploads` for a job that does the work of `add_documents`, and return the job's id."""
    _authorize_write(conn, auth)
    with conn.transaction():
        job_id = queue.create_job(conn, auth, "add", 0, dated=_validate_document_date(date), extract=extract)
        upload_count = failed_count = 0
        for upload_count, upload in enumerate(uploads, 1):
            error = get_upload_error(upload.path, len(upload.data))
            if error:
                failed_count += 1
            conn.execute(
                """
                INSERT INTO job_items (kb, job_id, seq, path, upload, category, outcome, reason)
                VALUES (%s, %s, %s, %s, %b, %s, %s, %s)
                """,
                [auth.kb, job_id, upload_count, sanitize_text(upload.path)[:_MAX_REPORTED_PATH_CHARS],
                 None if error else upload.data, validate_category(upload.category), "failed" if error else None,
                 error],
            )  # fmt: skip
        if not upload_count:
            raise InvalidInputError("No file was given. Choose at least one.")
        queue.update_progress(conn, queue.get_job(conn, auth.kb, job_id), failed_count, upload_count)
    return job_id


def run_add_step(conn: Connection, job: queue.Job) -> bool:
    """Store the next batch of the uploads saved by `enqueue_uploads`, and return whether there was one."""
    auth = queue.get_job_auth(conn, job)
    rows = conn.execute(
        """
        SELECT seq, path, upload, category FROM (
            SELECT *, sum(length(upload)) OVER (ORDER BY seq) - length(upload) AS preceding_bytes FROM job_items
            WHERE kb = %s AND job_id = %s AND outcome IS NULL ORDER BY seq LIMIT %s) next
        WHERE preceding_bytes < %s ORDER BY seq
        """,
        [job.kb, job.id, MAX_BATCH_FILES, MAX_BATCH_BYTES],
        binary=True,
    ).fetchall()
    if not rows:
        return False

    def record_outcomes(outcomes: list[UploadOutcome]) -> None:
        items = [
            queue.JobItem(
                row.seq,
                outcome.document_id,
                outcome.path,
                outcome.status,
                outcome.reason or " ".join(outcome.warnings) or None,
            )
            for row, outcome in zip(rows, outcomes, strict=False)
        ]
        queue.record_item_outcomes(conn, job, items)

    batch = next(split_into_batches(Upload(row.path, row.upload, row.category) for row in rows))
    with IsolatedReader() as reader:
        _add_batch(conn, auth, reader, batch, job.options["dated"], job.options["extract"], record_outcomes)
    return True


def build_upload_report(ids: IdCodec, outcomes: Sequence[UploadOutcome]) -> dict[str, list[dict[str, Any]]]:
    return {
        "documents": [
            {
                "id": ids.encode_optional("document", outcome.document_id),
                "filename": outcome.path.rpartition("/")[2],
                "path": outcome.path,
                "version": outcome.version,
                "status": outcome.status,
                "warnings": list(outcome.warnings),
            }
            for outcome in outcomes
            if outcome.status != "failed"
        ],
        "failed": [
            {"path": outcome.path, "reason": outcome.reason} for outcome in outcomes if outcome.status == "failed"
        ],
    }


def _authorize_write(conn: Connection, auth: AuthContext) -> None:
    auth.require_permission("propose")
    check_write_quota(conn, auth)


def _validate_document_date(date: str | None) -> str | None:
    return serialize_local_time(parse_optional_time(date, "The date"))


def _add_parsed_document(
    conn: Connection,
    auth: AuthContext,
    path: str,
    parsed: ParsedDocument,
    kind: DocumentKind,
    document_date: str | None,
    category: str | None,
    extract: bool,
) -> StoreResult:
    content = DocumentContent(
        path,
        parsed.text,
        parsed.sections,
        None,
        kind,
        document_date or get_stated_date(conn, auth.kb, parsed),
        validate_category(category),
        warnings=parsed.warnings,
    )
    with _store_documents(conn, auth, {path: content}, [path] if extract else []) as (results, _):
        return results[path]


def _add_batch(
    conn: Connection,
    auth: AuthContext,
    reader: IsolatedReader,
    batch: list[Upload],
    document_date: str | None,
    extract: ExtractFilter,
    record_outcomes: Callable[[list[UploadOutcome]], None] = lambda outcomes: None,
) -> list[UploadOutcome]:
    """Store `batch` and return its outcomes, or only a prefix of it if the text exceeds `MAX_BATCH_BYTES`.

    `record_outcomes` is called with them inside the storing transaction.
    """
    items, errors = read_batch(conn, auth.kb, reader, batch, document_date)
    uploads = batch[: len(items) + len(errors)]
    paths_to_extract = [upload.path for upload in uploads if (extract(upload) if callable(extract) else extract)]
    with _store_documents(conn, auth, items, paths_to_extract) as (results, job_ids):
        outcomes = [
            _build_outcome(results[upload.path], items[upload.path], job_ids)
            if upload.path in results
            else UploadOutcome(upload.path, "failed", reason=errors[upload.path])
            for upload in uploads
        ]
        record_outcomes(outcomes)
    return outcomes


@contextmanager
def _store_documents(
    conn: Connection, auth: AuthContext, items: BatchItems, paths_to_extract: list[str]
) -> Iterator[tuple[dict[str, StoreResult], dict[int, int]]]:
    """Store `items` and queue extraction atomically.

    Before the commit, yield the results by path and the extraction job ids by document id.
    """
    results = {path: item for path, item in items.items() if isinstance(item, StoreResult)}
    contents = {path: item for path, item in items.items() if isinstance(item, DocumentContent)}
    analyzed_contents = documents.analyze_documents(conn, auth, list(contents.values()))
    with conn.transaction():
        if analyzed_contents:
            with write_transaction(conn, auth, "document.add", permission="propose") as tx:
                results.update(zip(contents, documents.store_documents(tx, analyzed_contents), strict=True))
        results_to_extract = [results[path] for path in paths_to_extract if path in results]
        yield results, extraction.enqueue_missing_extractions(conn, auth, results_to_extract)


def _build_outcome(result: StoreResult, item: DocumentContent | StoreResult, job_ids: dict[int, int]) -> UploadOutcome:
    document = result.document
    warnings = tuple(map(sanitize_text, item.warnings)) if isinstance(item, DocumentContent) else ()
    return UploadOutcome(
        document.path, result.status, document.id, document.version, None, job_ids.get(document.id), warnings
    )
