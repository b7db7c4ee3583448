"""Checks that keep one reviewer from overriding another. They run under the clock's lock."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from graph.errors import InvalidStateError
from graph.ledger.transaction import WriteTransaction
from graph.query.history import get_transaction_info
from graph.query.snapshot import get_transaction_snapshot
from graph.review import queries
from graph.review.proposals import DECIDED_STATUSES, Proposal

type ProposalVersions = Mapping[int, datetime]
"""The `recorded_at` of the version that the reviewer saw, by proposal id."""

DECISION_ACTIONS = ["review.confirm", "review.reject", "review.decide", "review.ignore_name"]
UNDO_WINDOW = timedelta(days=1)
_MAX_SCANNED_DECISIONS = 500


def check_statements_unchanged(tx: WriteTransaction, versions: ProposalVersions | None) -> None:
    """Raise `InvalidStateError` if an undecided proposal's statement differs from the version in `versions`."""
    for proposal in _list_changed_proposals(tx, versions):
        if proposal.status in DECIDED_STATUSES or not versions:
            continue
        query = "SELECT * FROM proposals WHERE kb = %(kb)s AND id = %(id)s AND recorded_at = %(version)s"
        rows = tx.execute(query, id=proposal.id, version=versions[proposal.id])
        if not rows or Proposal.from_row(rows[0]).statement != proposal.statement:
            raise InvalidStateError(
                f"{_get_author(tx, proposal.recorded_at)} edited the proposal about {proposal.statement.subject.name} "
                "after you loaded it. Nothing was changed. Check the new version, then decide again."
            )


def check_decisions_unchanged(tx: WriteTransaction, versions: ProposalVersions | None) -> None:
    """Raise `InvalidStateError` if a proposal was decided again after the version in `versions`."""
    for proposal in _list_changed_proposals(tx, versions):
        if proposal.status in DECIDED_STATUSES:
            raise InvalidStateError(
                f"{_get_author(tx, proposal.recorded_at)} {proposal.status} this proposal after you loaded it. "
                "Nothing was changed."
            )


def check_conflict_open(tx: WriteTransaction, conflict_id: int | None) -> None:
    """Raise `InvalidStateError` if `conflict_id` is given and is no longer open."""
    if conflict_id is None:
        return
    query = "SELECT invalidated_at FROM conflicts WHERE kb = %(kb)s AND id = %(id)s AND status = 'open'"
    rows = tx.execute(query, id=conflict_id)
    if not rows or rows[0].invalidated_at:
        author = _get_author(tx, rows[0].invalidated_at if rows else None)
        raise InvalidStateError(
            f"{author} already settled or changed this conflict. Nothing was changed. Reload the page."
        )


def find_last_own_decision(tx: WriteTransaction) -> tuple[list[int], dict[str, Any]]:
    """Return the proposal ids and audit detail of the user's latest decision that is still in force."""
    entries = tx.execute(
        """
        SELECT detail FROM activity WHERE kb = %(kb)s AND person_id IS NOT DISTINCT FROM %(user_id)s
        AND starts_with(action, 'review.') AND action = ANY(%(actions)s) AND at > now() - %(window)s
        ORDER BY at DESC LIMIT %(limit)s
        """,
        user_id=tx.auth.user_id, actions=DECISION_ACTIONS, window=UNDO_WINDOW, limit=_MAX_SCANNED_DECISIONS,
    )  # fmt: skip
    for (detail,) in entries:
        proposal_ids = tx.execute(
            """
            SELECT p.id FROM unnest(%(ids)s::bigint[]) n, LATERAL (
                SELECT * FROM proposals WHERE kb = %(kb)s AND id = n ORDER BY recorded_at DESC LIMIT 1) p
            WHERE p.status IN ('confirmed', 'rejected') AND (
                SELECT person_id IS NOT DISTINCT FROM %(user_id)s AND action = ANY(%(actions)s) FROM writes
                WHERE kb = %(kb)s AND stamp = p.recorded_at)
            """,
            int, ids=(detail or {}).get("proposals", []), user_id=tx.auth.user_id, actions=DECISION_ACTIONS,
        )  # fmt: skip
        if proposal_ids:
            return proposal_ids, detail
    raise InvalidStateError("You have no decision from the last 24 hours to undo. Use Undo on a decided card.")


def _list_changed_proposals(tx: WriteTransaction, versions: ProposalVersions | None) -> list[Proposal]:
    if not versions:
        return []
    proposals = queries.get_proposals(get_transaction_snapshot(tx), versions.keys())
    return [proposal for proposal in proposals if proposal.recorded_at != versions[proposal.id]]


def _get_author(tx: WriteTransaction, transaction_time: datetime | None) -> str:
    transactions = get_transaction_info(get_transaction_snapshot(tx), [transaction_time] if transaction_time else [])
    return next((info.user_email or "An operator" for info in transactions.values()), "Another user")
