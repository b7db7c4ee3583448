"""Fetch, parse and store one batch of a connector's queued items."""

import time
from collections import Counter
from typing import NamedTuple

from extract.connectors import repository
from extract.connectors.error_messages import format_source_error
from extract.connectors.protocol import Connector, ItemContent
from extract.connectors.repository import QueuedItem, StoredConnector
from extract.readers.documents.isolated_reader import IsolatedReader
from extract.services import extraction
from extract.services.connector_facts import sync_fact_file
from extract.services.upload_batches import MAX_BATCH_BYTES, get_stated_date
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.documents import versions
from graph.documents.content import DocumentContent
from graph.errors import InvalidStateError, RateLimitError
from graph.model.time_values import parse_optional_time, serialize_local_time
from graph.review.enqueue import enqueue_proposals
from graph.services import documents
from graph.services.transactions import write_transaction
from graph.text import sanitize_text

MAX_BATCH_SECONDS = 5.0


class _ParsedItem(NamedTuple):
    queued: QueuedItem
    content: ItemContent
    document: DocumentContent


def store_batch(
    conn: Connection,
    auth: AuthContext,
    stored: StoredConnector,
    connector: Connector,
    queued_items: list[QueuedItem],
    credential: str | None,
) -> int:
    """Store the first of `queued_items` that fit in a batch, and return their number. Failures are recorded."""
    parsed_items: dict[str, _ParsedItem] = {}
    counts = Counter[str]()
    items_without_document, errors, seen_keys = [], {}, set[bytes]()
    deadline, byte_count = time.monotonic() + MAX_BATCH_SECONDS, 0
    with IsolatedReader() as reader:
        for queued in queued_items:
            if queued.key in seen_keys:  # a document can change only once per transaction
                continue
            if seen_keys and (byte_count >= MAX_BATCH_BYTES or time.monotonic() >= deadline):
                break
            seen_keys.add(queued.key)
            try:
                content = connector.fetch_item(queued.item, queued.stored_version)
                if content is None:
                    items_without_document.append(queued)
                    counts["unchanged"] += 1
                elif content.kind == "import":
                    counts.update(sync_fact_file(conn, auth, stored, content))
                    items_without_document.append(queued)
                else:
                    document = _parse_item(conn, stored, reader, queued, content)
                    if document.path in parsed_items:
                        raise InvalidStateError(f"Another item of this source has the path {document.path}.")
                    parsed_items[document.path] = _ParsedItem(queued, content, document)
                    byte_count += len(content.data) + len(document.text)
            except RateLimitError:  # ends the run; the remaining items stay queued for the next one
                seen_keys.remove(queued.key)
                if not seen_keys:
                    raise
                break
            except Exception as error:  # each client library has its own exceptions
                if conn.broken:
                    raise
                errors[queued.seq] = format_source_error(error, credential)
    for path, (existing, _) in versions.find_documents_by_path(conn, auth.kb, list(parsed_items)).items():
        if existing.source != stored.document_source:
            errors[parsed_items.pop(path).queued.seq] = f"A document from another source is at {path}. Delete it first."
    analyzed_contents = documents.analyze_documents(conn, auth, [item.document for item in parsed_items.values()])

    counts["failed"] = len(errors)
    with conn.transaction():
        if parsed_items:
            with write_transaction(conn, auth, "document.add") as tx:
                # Under the clock lock: an erasure or the connector's removal may have dequeued items since the fetch.
                query = "SELECT count(*) FROM connector_queue WHERE connector_id = %s AND seq = ANY(%s::bigint[])"
                sequence_numbers = [item.queued.seq for item in parsed_items.values()]
                if conn.execute(query, [stored.id, sequence_numbers]).fetchall()[0][0] < len(parsed_items):
                    return 0
                results = list(
                    zip(parsed_items.values(), documents.store_documents(tx, analyzed_contents), strict=True)
                )
                for item, result in results:
                    if item.content.facts and item.queued.is_latest and result.status != "unchanged":
                        enqueue_proposals(tx, result.document, item.document.text, item.content.facts)
            counts.update(result.status for _, result in results)
            repository.record_stored_items(
                conn,
                stored,
                [(item.queued, item.queued.item.version or item.content.version, result.document.id)
                 for item, result in results],
            )  # fmt: skip
            if stored.extract:
                latest = [result for item, result in results if item.queued.is_latest and item.content.facts is None]
                extraction.enqueue_missing_extractions(conn, auth, latest)
        repository.record_stored_items(
            conn,
            stored,
            [(queued, queued.item.version or queued.stored_version, None) for queued in items_without_document],
        )
        repository.record_failures(conn, stored, errors)
        repository.add_counts(conn, stored, dict(counts))
    return len(seen_keys)


def _parse_item(
    conn: Connection, stored: StoredConnector, reader: IsolatedReader, queued: QueuedItem, content: ItemContent
) -> DocumentContent:
    path = documents.validate_document_path(f"{stored.name}/{queued.item.path}")
    parsed = reader.read_document(content.filename, content.data)
    # Only a web page's text is stored and compared, since its markup often differs between fetches.
    is_text_only = content.kind == "web" or sanitize_text(parsed.text).encode() == content.data
    date = serialize_local_time(parse_optional_time(queued.item.date)) or get_stated_date(conn, stored.kb, parsed)
    original = None if is_text_only else content.data
    return DocumentContent(
        path, parsed.text, parsed.sections, original, content.kind, date, None, stored.document_source
    )
