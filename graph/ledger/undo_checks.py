"""Checks that later changes have not overtaken a transaction that a user asks to undo."""

from datetime import datetime

from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import InvalidStateError
from graph.ledger.transaction import WriteTransaction

_LATER_CHANGE_TEXTS = {"fact.correct": "corrected", "entity.split": "moved", "fact.retract": "retracted"}


def check_not_superseded(tx: WriteTransaction, transaction_time: datetime) -> None:
    """Raise if a later decision retracts or replaces an observation that the undone transaction touched.

    Call it after `tx` has withdrawn that transaction's rows. Undoing the first of two corrections would otherwise
    leave both the original fact and the last correction.
    """
    rows = tx.execute(
        f"""
        WITH touched AS (
            SELECT id FROM observations WHERE kb = %(kb)s AND recorded_at = %(undone_at)s
            AND (line IS NULL OR replaces IS NOT NULL) AND invalidated_at = %(transaction_time)s
            UNION SELECT unnest(ARRAY[observation_id, other_id]) FROM decisions
            WHERE kb = %(kb)s AND recorded_at = %(undone_at)s AND invalidated_at = %(transaction_time)s)
        SELECT w.action, (SELECT email FROM people WHERE id = w.person_id) FROM touched t, LATERAL (
            SELECT * FROM decisions WHERE kb = %(kb)s AND observation_id = t.id {OPTIMIZATION_FENCE}) d
        JOIN writes w ON w.kb = %(kb)s AND w.stamp = d.recorded_at
        WHERE d.kind <> 'keep' AND d.invalidated_at IS NULL AND d.document_id IS NULL AND d.recorded_at > %(undone_at)s
        AND d.recorded_at IS DISTINCT FROM (SELECT repaired_at FROM clocks WHERE kb = %(kb)s)
        ORDER BY d.recorded_at DESC LIMIT 1
        """,
        undone_at=transaction_time,
    )
    if rows:
        raise InvalidStateError(
            f"This change cannot be undone, because {rows[0].email or 'an operator'} has since "
            f"{_LATER_CHANGE_TEXTS.get(rows[0].action, 'replaced or removed')} the fact. Undo that later change first."
        )


def check_has_effect(tx: WriteTransaction, transaction_time: datetime) -> None:
    """Raise if the transaction at `transaction_time` changed facts, and its undoing by `tx` has changed none."""
    if not tx.written_tables.isdisjoint(("facts", "conflicts")):
        return
    query = """
        SELECT EXISTS (SELECT FROM facts WHERE kb = %(kb)s AND recorded_at = %(undone_at)s)
            OR EXISTS (SELECT FROM facts WHERE kb = %(kb)s AND invalidated_at = %(undone_at)s)
            OR (SELECT action = 'conflict.keep' FROM writes WHERE kb = %(kb)s AND stamp = %(undone_at)s)"""
    if tx.execute(query, bool, undone_at=transaction_time)[0]:
        raise InvalidStateError(
            "This change cannot be undone, because later changes or sources now determine the same facts, so undoing "
            "it would change nothing. Open the fact's evidence, and correct or retract the fact there."
        )
