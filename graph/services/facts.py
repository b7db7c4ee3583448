"""Use cases that change facts directly, without a proposal.

`conflict_id` is the conflict that the user is resolving. If another user resolved it first, the use case fails.
"""

from dataclasses import dataclass
from datetime import datetime

from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.ledger import decisions, undo_checks
from graph.model.time_values import EndTime
from graph.review.concurrency import check_conflict_open
from graph.review.manual_entry import record_manual_fact
from graph.review.proposals import Statement
from graph.services.results import WriteResult
from graph.services.transactions import write_transaction


@dataclass(frozen=True)
class ManualFactResult(WriteResult):
    subject_id: int
    """The canonical entity that the statement's subject was linked to, which may be new."""


def assert_fact(
    conn: Connection, auth: AuthContext, statement: Statement, *, reason: str | None = None
) -> ManualFactResult:
    """Record `statement` as a fact, with the user as its source."""
    with write_transaction(conn, auth, "fact.assert", reason=reason) as tx:
        subject_id = record_manual_fact(tx, statement)
    return ManualFactResult(tx.transaction_time, subject_id)


def correct_fact(
    conn: Connection,
    auth: AuthContext,
    fact_id: int,
    statement: Statement,
    *,
    reason: str | None = None,
    conflict_id: int | None = None,
) -> ManualFactResult:
    """Retract `fact_id` as incorrect and replace it with `statement`."""
    with write_transaction(conn, auth, "fact.correct", reason=reason) as tx:
        check_conflict_open(tx, conflict_id)
        subject_id = record_manual_fact(tx, statement, corrected_fact_id=fact_id)
    return ManualFactResult(tx.transaction_time, subject_id)


def end_fact(
    conn: Connection,
    auth: AuthContext,
    fact_id: int,
    valid_to: EndTime,
    *,
    reason: str | None = None,
    conflict_id: int | None = None,
) -> WriteResult:
    """Record that `fact_id` was true until `valid_to`."""
    with write_transaction(conn, auth, "fact.end", reason=reason) as tx:
        check_conflict_open(tx, conflict_id)
        decisions.end_fact(tx, fact_id, valid_to)
    return WriteResult(tx.transaction_time)


def retract_fact(
    conn: Connection, auth: AuthContext, fact_id: int, *, reason: str | None = None, conflict_id: int | None = None
) -> WriteResult:
    """Retract `fact_id` as incorrect. Earlier snapshots still contain it."""
    with write_transaction(conn, auth, "fact.retract", reason=reason) as tx:
        check_conflict_open(tx, conflict_id)
        decisions.retract_fact(tx, fact_id)
    return WriteResult(tx.transaction_time)


def keep_both_facts(
    conn: Connection, auth: AuthContext, fact_id: int, other_id: int, *, conflict_id: int | None = None
) -> WriteResult:
    """Resolve the conflict between `fact_id` and `other_id` by recording that both hold."""
    with write_transaction(conn, auth, "conflict.keep") as tx:
        check_conflict_open(tx, conflict_id)
        decisions.keep_both_facts(tx, fact_id, other_id)
    return WriteResult(tx.transaction_time)


def undo_transaction(conn: Connection, auth: AuthContext, transaction_time: datetime) -> WriteResult:
    """Undo the transaction at `transaction_time`, whose action must be in `decisions.UNDOABLE_ACTIONS`."""
    with write_transaction(conn, auth, "undo") as tx:
        decisions.undo_transaction(tx, transaction_time)
        undo_checks.check_not_superseded(tx, transaction_time)
        undo_checks.check_has_effect(tx, transaction_time)
    return WriteResult(tx.transaction_time)
