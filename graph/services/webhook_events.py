"""The webhook events of one write transaction."""

from graph.jobs import outbox
from graph.jobs.outbox import MAX_IDS_PER_EVENT
from graph.ledger.transaction import WriteTransaction
from graph.model.time_values import MICROSECOND, format_rfc3339


def enqueue_write_events(tx: WriteTransaction) -> None:
    """Append the events of `tx` to the outbox. Without subscribers, this costs at most one index lookup."""
    if tx.written_tables.isdisjoint(("facts", "conflicts", "proposals")):
        return
    events = outbox.list_subscribed_events(tx.conn, tx.kb)
    if "facts.changed" in events and "facts" in tx.written_tables:
        _enqueue_fact_changes(tx)
    if "conflict.opened" in events and "conflicts" in tx.written_tables:
        _enqueue_opened_conflicts(tx)
    if "proposals.pending" in events and "proposals" in tx.written_tables:
        query = """
            SELECT count(*) FROM proposals
            WHERE kb = %(kb)s AND status = 'pending' AND id > %(last_id)s AND invalidated_at IS NULL"""
        if new_count := tx.execute(query, int, last_id=tx.initial_last_id)[0]:
            outbox.add_to_digest(tx.conn, tx.kb, new_count)


def _enqueue_fact_changes(tx: WriteTransaction) -> None:
    rows = tx.execute(
        """
        WITH changes AS (
            SELECT id, opened_as AS kind FROM facts
            WHERE kb = %(kb)s AND recorded_at BETWEEN %(since)s AND %(transaction_time)s
            UNION ALL SELECT id, closed_as FROM facts
            WHERE kb = %(kb)s AND invalidated_at BETWEEN %(since)s AND %(transaction_time)s AND closed_as IS NOT NULL)
        SELECT (SELECT jsonb_object_agg(kind, n) FROM (SELECT kind, count(*) AS n FROM changes GROUP BY kind) c)
                   AS counts,
               ARRAY(SELECT id FROM changes LIMIT %(limit)s) AS ids
        """,
        since=tx.initial_transaction_time, limit=MAX_IDS_PER_EVENT,
    )  # fmt: skip
    if counts := rows[0].counts:
        data = {
            "action": tx.action,
            "since": format_rfc3339(tx.initial_transaction_time),
            "until": format_rfc3339(tx.transaction_time + MICROSECOND),
            "counts": counts,
            "fact_ids": [tx.auth.knowledge_base.ids.encode("fact", fact_id) for fact_id in rows[0].ids],
        }
        outbox.enqueue_event(tx.conn, tx.kb, "facts.changed", data)


def _enqueue_opened_conflicts(tx: WriteTransaction) -> None:
    rows = tx.execute(
        """
        SELECT id, prior_id, incoming_id, count(*) OVER () AS conflict_count FROM conflicts
        WHERE kb = %(kb)s AND id > %(last_id)s AND status = 'open' AND invalidated_at IS NULL
        ORDER BY id LIMIT %(limit)s
        """,
        last_id=tx.initial_last_id, limit=MAX_IDS_PER_EVENT,
    )  # fmt: skip
    if rows:
        encode = tx.auth.knowledge_base.ids.encode
        conflicts = [
            {"id": encode("conflict", row.id), "fact_ids": [encode("fact", id) for id in row[1:3]]} for row in rows
        ]
        data = {"conflict_count": rows[0].conflict_count, "conflicts": conflicts}
        outbox.enqueue_event(tx.conn, tx.kb, "conflict.opened", data)
