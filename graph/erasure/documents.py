"""Erasing documents and proposals, with all their dependent rows."""

from graph.erasure.eraser import Eraser
from graph.review.transitions import sync_with_documents
from graph.search import indexing


def erase_proposals(eraser: Eraser, proposal_ids: set[int], document_ids: set[int]) -> None:
    """Erase `proposal_ids` and the quotes from `document_ids`.

    A proposal with other quotes now starts at the earliest of them.
    """
    quoting_ids = eraser.select_distinct("proposal_id", "quotes", "document_id = ANY(%(ids)s)", ids=document_ids)
    where = "proposal_id = ANY(%(ids)s) OR document_id = ANY(%(documents)s)"
    eraser.delete_rows("quotes", where, ids=proposal_ids, documents=document_ids)
    shared_ids = eraser.select_distinct("proposal_id", "quotes", "proposal_id = ANY(%(ids)s)", ids=quoting_ids)
    deleted_ids = proposal_ids | (quoting_ids - shared_ids)
    eraser.deleted_ids["proposal"] |= deleted_ids
    eraser.rewritten_ids["proposal"] |= shared_ids
    eraser.delete_rows_and_reasons("proposals", "id = ANY(%(ids)s)", ids=deleted_ids)
    eraser.rewrite_rows("decisions", "'proposal_id', NULL", "proposal_id = ANY(%(ids)s)", ids=deleted_ids)

    first_quote_time_sql = "(SELECT min(recorded_at) FROM quotes WHERE kb = %(kb)s AND proposal_id = r.id)"
    eraser.delete_rows("proposals", f"id = ANY(%(ids)s) AND invalidated_at <= {first_quote_time_sql}", ids=shared_ids)
    eraser.rewrite_rows(
        "proposals",
        f"'recorded_at', {first_quote_time_sql}",
        f"id = ANY(%(ids)s) AND recorded_at < {first_quote_time_sql}",
        ids=shared_ids,
    )
    if shared_ids:
        sync_with_documents(
            eraser.tx,
            list(eraser.select_distinct("document_id", "quotes", "proposal_id = ANY(%(ids)s)", ids=shared_ids)),
        )


def erase_documents(eraser: Eraser, ids: set[int]) -> None:
    eraser.deleted_ids["document"] |= ids
    for document_id in ids:
        indexing.remove_from_index(eraser.tx.conn, eraser.tx.kb, document_id)
    _erase_job_records(eraser, ids)
    _erase_connector_items(eraser, ids)
    eraser.delete_rows_and_reasons("document_changes", "document_id = ANY(%(ids)s)", ids=ids)
    for table in ("passages", "dropped_sentences", "kept_evidence", "document_tags", "contents"):
        eraser.delete_rows(table, "document_id = ANY(%(ids)s)", ids=ids)
    eraser.delete_rows_and_reasons("documents", "id = ANY(%(ids)s)", ids=ids)
    eraser.rewritten_ids["document"] |= eraser.select_distinct("id", "documents", "replaces = ANY(%(ids)s)", ids=ids)
    eraser.rewrite_rows("documents", "'replaces', NULL", "replaces = ANY(%(ids)s)", ids=ids)


def _erase_connector_items(eraser: Eraser, ids: set[int]) -> None:
    """Mark the documents' items as erased, so that no connector stores them again, and dequeue their versions."""
    eraser.execute(
        """
        WITH items AS (
            UPDATE connector_items SET status = 'erased', version = NULL, document_id = NULL
            WHERE kb = %(kb)s AND document_id = ANY(%(ids)s) RETURNING connector_id, key)
        DELETE FROM connector_queue WHERE (connector_id, key) IN (TABLE items)
        """,
        ids=ids,
    )


def _erase_job_records(eraser: Eraser, ids: set[int]) -> None:
    """Erase the documents' job items, and failed uploads to the same paths.

    Their jobs' errors are erased too, because they may quote the text.
    """
    eraser.execute(
        """
        WITH items AS (
            DELETE FROM job_items WHERE kb = %(kb)s
            AND (document_id = ANY(%(ids)s) OR outcome IS NOT NULL AND path = ANY(%(paths)s::text[])) RETURNING job_id)
        UPDATE jobs SET error = 'The cause has been erased.'
        WHERE kb = %(kb)s AND error IS NOT NULL AND id IN (TABLE items)
        """,
        ids=ids,
        paths=list(eraser.select_distinct("path", "documents", "id = ANY(%(ids)s)", ids=ids)),
    )


def erase_reasons(eraser: Eraser) -> None:
    """Erase the `reason` of each transaction that inserted or invalidated an erased row: it may quote the row."""
    rows = eraser.execute(
        """
        UPDATE writes SET reason = NULL WHERE kb = %(kb)s AND stamp = ANY(%(transaction_times)s::timestamptz[])
        AND reason IS NOT NULL RETURNING number_of(stamp) AS write_number
        """,
        transaction_times=list(eraser.transaction_times),
    )
    eraser.rewritten_ids["write"] |= {row.write_number for row in rows}
