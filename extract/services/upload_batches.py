"""Split uploads into batches, and parse a batch before it is stored."""

import time
from collections.abc import Iterable, Iterator

from extract.connectors.protocol import MAX_BATCH_FILES, Upload
from extract.readers.documents import formats
from extract.readers.documents.isolated_reader import IsolatedReader
from extract.readers.documents.text_builder import ParsedDocument, find_document_date
from extract.temporal.date_order import infer_text_date_order
from graph.auth.locales import load_locale
from graph.db.connection import Connection
from graph.documents import versions
from graph.documents.content import DocumentContent
from graph.errors import InvalidInputError
from graph.services.documents import (
    StoreResult,
    is_unchanged,
    validate_category,
    validate_document_path,
)
from graph.text import sanitize_text

MAX_BATCH_BYTES = 2_000_000
MAX_BATCH_SECONDS = 5
"""Slow files are stored in smaller batches, so that a job reports progress."""

type BatchItems = dict[str, DocumentContent | StoreResult]
"""By path: the content to store, or the result for a document that is known to be unchanged."""


def get_upload_error(path: str, size: int) -> str | None:
    try:
        formats.validate_file(validate_document_path(path), size)
    except InvalidInputError as error:
        return str(error)
    return None


def split_into_batches(uploads: Iterable[Upload]) -> Iterator[list[Upload]]:
    """Split `uploads` into batches with distinct paths, since a document can change only once per transaction."""
    batch: dict[str, Upload] = {}
    batch_bytes = 0
    for upload in uploads:
        path = sanitize_text(upload.path) if get_upload_error(upload.path, 0) else validate_document_path(upload.path)
        if path in batch or len(batch) == MAX_BATCH_FILES or batch_bytes >= MAX_BATCH_BYTES:
            yield list(batch.values())
            batch, batch_bytes = {}, 0
        batch[path] = upload._replace(path=path, category=validate_category(upload.category))
        batch_bytes += len(upload.data)
    if batch:
        yield list(batch.values())


def read_batch(
    conn: Connection, kb: int, reader: IsolatedReader, batch: list[Upload], document_date: str | None
) -> tuple[BatchItems, dict[str, str]]:
    """Parse the uploads of `batch` that have changed, and return the items and the error messages by path.

    Stop early, leaving the remaining uploads in neither, after `MAX_BATCH_BYTES` of text or `MAX_BATCH_SECONDS`.
    """
    existing = versions.find_documents_by_path(conn, kb, [upload.path for upload in batch])
    items: BatchItems = {}
    errors: dict[str, str] = {}
    character_count, deadline = 0, time.monotonic() + MAX_BATCH_SECONDS
    for path, data, category, source in batch:
        if character_count >= MAX_BATCH_BYTES or ((items or errors) and time.monotonic() > deadline):
            break
        if (
            path in existing
            and existing[path][0].token_id is None  # otherwise the result depends on who adds it
            and is_unchanged(existing[path], versions.compute_content_digest("", data), document_date, category, source)
        ):
            items[path] = StoreResult(existing[path][0], "unchanged")
            continue
        try:
            parsed = reader.read_document(validate_document_path(path), data)
        except InvalidInputError as error:
            errors[path] = sanitize_text(str(error))
            continue
        original = None if sanitize_text(parsed.text).encode() == data else data
        content_date = document_date or get_stated_date(conn, kb, parsed)
        items[path] = DocumentContent(
            path, parsed.text, parsed.sections, original, "file", content_date, category, source, parsed.warnings
        )
        character_count += len(parsed.text)

    return items, errors


def get_stated_date(conn: Connection, kb: int, parsed: ParsedDocument) -> str | None:
    """Return the document's own date. The reader has no locale, so it leaves `Date: 03/04/2024` unread."""
    if parsed.document_date or not find_document_date(parsed.text, "dmy"):
        return parsed.document_date
    return find_document_date(parsed.text, infer_text_date_order(parsed.text) or load_locale(conn, kb).date_order)
