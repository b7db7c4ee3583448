"""The revision history of facts and entities, with the author of each change."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.entities import Entity
from graph.ledger.reconcile import ChangeKind
from graph.model.ids import make_not_found_error
from graph.query import facts
from graph.query.facts import Fact
from graph.query.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class TransactionInfo:
    """The time, action and author of one write transaction."""

    transaction_time: datetime
    action: str
    user_email: str | None
    """None for an operator."""
    token_name: str | None
    reason: str | None

    @property
    def author_text(self) -> str:
        author = self.user_email or "an operator"
        return f"{author} through {self.token_name}" if self.token_name else author


@dataclass(frozen=True, slots=True)
class FactRevision:
    transaction: TransactionInfo
    kind: ChangeKind
    fact: Fact
    """The new row or, if a row was invalidated without a successor, the invalidated row."""


class _RevisionRow(NamedTuple):
    transaction_time: datetime
    kind: ChangeKind
    fact_id: int


def get_transaction_info(snapshot: Snapshot, transaction_times: Iterable[datetime]) -> dict[datetime, TransactionInfo]:
    transactions = snapshot.fetch_rows(
        f"""
        SELECT w.stamp, w.action, (SELECT email FROM people WHERE id = w.person_id),
               (SELECT name FROM tokens WHERE id = w.token_id), w.reason
        FROM unnest(%(transaction_times)s::timestamptz[]) n, LATERAL (
            SELECT * FROM writes WHERE kb = %(kb)s AND stamp = n {OPTIMIZATION_FENCE}) w
        """,
        TransactionInfo,
        transaction_times=list(set(transaction_times)),
    )
    return {transaction.transaction_time: transaction for transaction in transactions}


def list_fact_history(snapshot: Snapshot, fact_id: int) -> list[FactRevision]:
    """List the revisions of `fact_id` and of its predecessors and successors, oldest first."""
    rows = snapshot.fetch_rows(
        f"""
        WITH RECURSIVE earlier AS (
            SELECT * FROM facts WHERE kb = %(kb)s AND id = %(id)s AND recorded_at <= %(as_of)s
            UNION ALL SELECT f.* FROM earlier n, LATERAL (
                SELECT * FROM facts WHERE kb = %(kb)s AND id = n.supersedes {OPTIMIZATION_FENCE}) f
        ), later AS (
            SELECT * FROM earlier WHERE id = %(id)s
            UNION ALL SELECT f.* FROM later n, LATERAL (
                SELECT * FROM facts WHERE kb = %(kb)s AND supersedes = n.id {OPTIMIZATION_FENCE}) f
                    WHERE f.recorded_at <= %(as_of)s
        )
        SELECT e.* FROM (TABLE earlier UNION TABLE later) f,
        LATERAL (VALUES (recorded_at, opened_as, id), (invalidated_at, closed_as, id)) e (at, kind, id)
        WHERE e.kind IS NOT NULL AND e.at <= %(as_of)s ORDER BY e.at, e.id
        """,
        _RevisionRow,
        id=fact_id,
    )
    if not rows:
        raise make_not_found_error("fact")
    transactions = get_transaction_info(snapshot, (row.transaction_time for row in rows))
    revised_facts = facts.get_facts(snapshot, [row.fact_id for row in rows])
    return [
        FactRevision(transactions[row.transaction_time], row.kind, fact)
        for row, fact in zip(rows, revised_facts, strict=True)
    ]


def list_entity_history(snapshot: Snapshot, entity_id: int) -> list[tuple[TransactionInfo, Entity]]:
    """List the versions of `entity_id` and the merges and unmerges of other entities into it, oldest first."""
    rows = snapshot.fetch_rows(
        f"""
        SELECT * FROM entities WHERE kb = %(kb)s AND id = %(id)s AND recorded_at <= %(as_of)s
        UNION
        SELECT e.* FROM entities merged, LATERAL (
            SELECT * FROM entities WHERE kb = %(kb)s AND id = merged.id
            AND recorded_at IN (merged.recorded_at, merged.invalidated_at) {OPTIMIZATION_FENCE}) e
        WHERE merged.kb = %(kb)s AND merged.canonical = %(id)s AND e.recorded_at <= %(as_of)s
        ORDER BY recorded_at, id
        """,
        id=entity_id,
    )
    transactions = get_transaction_info(snapshot, (row.recorded_at for row in rows))
    return [(transactions[row.recorded_at], Entity.from_row(row)) for row in rows]
