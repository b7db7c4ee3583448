"""The job that runs a connector. A step lists the source or stores a batch, and commits its progress with that."""

from contextlib import closing

from extract.connectors import registry, repository
from extract.connectors.error_messages import format_source_error
from extract.connectors.protocol import MAX_BATCH_FILES, ChangePage, Connector, Item
from extract.connectors.repository import StoredConnector, StoredItem
from extract.services.connector_batches import store_batch
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.documents import versions
from graph.errors import InvalidStateError, NotFoundError
from graph.jobs import queue
from graph.review import document_changes
from graph.services.transactions import write_transaction
from graph.text import sanitize_text

MAX_WARNINGS = 20
EMPTY_SOURCE_WARNING = "The source listed no items, so nothing was removed. Check the location and the patterns."


def run_sync_step(conn: Connection, job: queue.Job) -> bool:
    """Store the next queued items or, if there are none, list the source. Return whether work may remain."""
    try:
        stored = repository.get_connector(conn, job.kb, job.options["connector"])
    except NotFoundError:
        return False
    queued_items = repository.list_queued_items(conn, stored, MAX_BATCH_FILES)
    if stored.job_id != job.id or (stored.is_listed and not queued_items):
        return False
    auth = queue.get_job_auth(conn, job)
    auth.require_permission("administer")
    config = stored.build_config()
    with closing(registry.create_connector(stored.kind, config)) as connector:
        if queued_items:
            item_count = store_batch(conn, auth, stored, connector, queued_items, config.credential)
            queue.update_progress(conn, job, job.done + item_count, max(job.total, job.done + item_count))
        else:
            page = _list_changes(connector, stored.cursor, config.credential)
            with conn.transaction():
                item_count = _record_listed_items(conn, auth, stored, page, config.credential)
                queue.update_progress(conn, job, job.done, job.done + item_count)
    return True


def _list_changes(connector: Connector, cursor: str | None, credential: str | None) -> ChangePage:
    try:
        return connector.list_changes(cursor)
    except Exception as error:  # noqa: BLE001 - each client library has its own exceptions
        # The cause is dropped because the log would show it unredacted. `UnavailableError` would retry every minute.
        raise InvalidStateError(format_source_error(error, credential)) from None


def _record_listed_items(
    conn: Connection, auth: AuthContext, stored: StoredConnector, page: ChangePage, credential: str | None
) -> int:
    """Queue the changed items of `page` and request removals. Return the number of queued items."""
    known_items = repository.load_items(conn, stored)
    listed_items = [(repository.compute_item_key(item.path), item) for item in page.items]
    listed_keys = {key for key, _ in listed_items}
    warnings = [format_source_error(warning, credential) for warning in page.warnings]
    if page.is_complete and not listed_items:
        warnings.append(EMPTY_SOURCE_WARNING)
    is_complete = page.is_complete and not warnings
    present_keys = {key for key, known in known_items.items() if known.status == "present"}
    missing_keys = present_keys - listed_keys if is_complete else set()
    returned_keys = {key for key in listed_keys & known_items.keys() if known_items[key].status == "missing"}
    removed_count = _update_removal_requests(conn, auth, stored, known_items, missing_keys, returned_keys)

    # Only failed items are in the queue. Those that the listing neither replaces nor drops are retried.
    failed_rows = conn.execute("SELECT key, dated FROM connector_queue WHERE connector_id = %s", [stored.id]).fetchall()
    failed_dates = {row.key: row.dated for row in failed_rows}
    retried_keys = set() if is_complete else failed_dates.keys() - listed_keys
    conn.execute(
        "DELETE FROM connector_queue WHERE connector_id = %s AND key = ANY(%s::bytea[])",
        [stored.id, list(failed_dates.keys() - retried_keys)],
    )
    conn.execute("UPDATE connector_queue SET error = NULL WHERE connector_id = %s", [stored.id])
    changed_items = _select_changed_items(listed_items, known_items)
    columns = "kb, connector_id, key, path, version, dated, reference"
    with conn.cursor().copy(f"COPY connector_queue ({columns}) FROM STDIN") as copy:
        for key, item in changed_items:
            path, date = sanitize_text(item.path), item.date or failed_dates.get(key)
            copy.write_row((stored.kb, stored.id, key, path, item.version, date, sanitize_text(item.reference)))

    unchanged_keys = present_keys - retried_keys if page.is_unmodified else listed_keys
    unchanged_count = len(unchanged_keys - {key for key, _ in changed_items})
    repository.add_counts(conn, stored, {"unchanged": unchanged_count, "removed": removed_count})
    conn.execute(
        "UPDATE connectors SET cursor = %s, is_listed = true, warnings = %s WHERE id = %s",
        [page.cursor, warnings[:MAX_WARNINGS], stored.id],
    )
    return len(changed_items)


def _select_changed_items(
    listed_items: list[tuple[bytes, Item]], known_items: dict[bytes, StoredItem]
) -> list[tuple[bytes, Item]]:
    """Return the items whose version differs from the one before. An erased item is never stored again."""
    latest_versions = {key: known.version for key, known in known_items.items()}
    changed_items = []
    for key, item in listed_items:
        is_erased = key in known_items and known_items[key].status == "erased"
        if not is_erased and (item.version is None or item.version != latest_versions.get(key)):
            changed_items.append((key, item))
            latest_versions[key] = item.version
    return changed_items


def _update_removal_requests(
    conn: Connection,
    auth: AuthContext,
    stored: StoredConnector,
    known_items: dict[bytes, StoredItem],
    missing_keys: set[bytes],
    returned_keys: set[bytes],
) -> int:
    """Request the removal of `missing_keys`, and withdraw that of `returned_keys`. Return the number of requests."""
    if not (missing_keys or returned_keys):
        return 0
    request_count = 0
    with write_transaction(conn, auth, "document.remove") as tx:
        for key in sorted(missing_keys):
            if (document_id := known_items[key].document_id) and not versions.get_latest_document(tx, document_id)[1]:
                document_changes.enqueue_change(tx, document_id, None)
                request_count += 1
        document_ids = [document_id for key in returned_keys if (document_id := known_items[key].document_id)]
        document_changes.withdraw_connector_removals(tx, document_ids)
    # A missing item has no version, so that it is fetched, and its document restored, when it returns.
    query = """
        UPDATE connector_items SET status = %s, version = NULL
        WHERE connector_id = %s AND key = ANY(%s::bytea[]) AND status <> 'erased'"""
    conn.execute(query, ["missing", stored.id, list(missing_keys)])
    conn.execute(query, ["present", stored.id, list(returned_keys)])
    return request_count
