"""Approval policies: storage, matching, and precision on past review decisions."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, LiteralString
from uuid import UUID

from graph.db.connection import Connection
from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import NotFoundError
from graph.ledger.transaction import WriteTransaction
from graph.query.snapshot import Snapshot
from graph.review import queries
from graph.review.proposals import Proposal

type PolicyOutcome = Literal["confirmed", "sampled", "deferred"]

MAX_EVALUATED_DECISIONS = 1_000
_MAX_ERROR_EXAMPLES = 3
_Z_95 = 1.96


@dataclass(frozen=True)
class PolicyCriteria:
    """Every quote of a proposal must meet the source and token criteria."""

    path_prefix: str = ""
    allows_tokens: bool = False
    token_id: UUID | None = None
    """With `allows_tokens`, the only token that is accepted."""
    predicates: tuple[str, ...] = ()
    min_confidence: float = 0.9


@dataclass(frozen=True)
class Policy:
    id: int
    name: str
    criteria: PolicyCriteria
    sample_rate: float
    author_email: str
    token_name: str | None
    recorded_at: datetime
    disabled_at: datetime | None
    is_authorized: bool
    """Whether the author is still an active admin of the knowledge base. If not, the policy confirms nothing."""


@dataclass(frozen=True)
class PolicyCounts:
    confirmed: int = 0
    """The policy's confirmations that are still in force."""
    deferred: int = 0
    sampled: int = 0
    samples_confirmed: int = 0
    samples_rejected: int = 0


@dataclass(frozen=True)
class PolicyPrecision:
    decision_count: int
    correct_count: int
    """The proposals that a user confirmed without changing the statement."""
    error_examples: list[Proposal]

    @property
    def precision(self) -> float:
        return self.correct_count / self.decision_count

    @property
    def lower_bound(self) -> float:
        """Return the lower end of the 95% Wilson score interval of `precision`."""
        count, precision = self.decision_count, self.precision
        margin = _Z_95 * math.sqrt(precision * (1 - precision) / count + _Z_95**2 / (4 * count**2))
        return max(0.0, (precision + _Z_95**2 / (2 * count) - margin) / (1 + _Z_95**2 / count))


_IS_AUTHORIZED_SQL: LiteralString = """EXISTS (
    SELECT FROM members m JOIN people u ON u.id = m.person_id
    WHERE m.kb = a.kb AND m.person_id = a.person_id AND m.role = 'admin' AND u.active)"""
# `p` is the first version of a proposal. A fact that a user added in Review was not extracted, so it never matches.
# No user chose the text of a connector's document, so a policy for users must name its path.
_MATCHES_SQL: LiteralString = """
    p.action = 'add' AND NOT p.inferred AND NOT p.unquoted AND p.confidence >= %(min_confidence)s
    AND (cardinality(%(predicates)s::text[]) = 0 OR p.predicate = ANY(%(predicates)s::text[]))
    AND (SELECT action <> 'review.add' FROM writes WHERE kb = %(kb)s AND stamp = p.recorded_at)
    AND (SELECT bool_and(starts_with(d.path, %(path_prefix)s) AND CASE
            WHEN %(token_id)s::uuid IS NOT NULL THEN q.token_id IS NOT DISTINCT FROM %(token_id)s
            ELSE %(allows_tokens)s OR q.token_id IS NULL AND (%(path_prefix)s <> '' OR (
                SELECT true FROM connector_items WHERE kb = %(kb)s AND document_id = d.id LIMIT 1) IS NULL) END)
         FROM quotes q, document_at(%(kb)s, q.document_id, 'infinity') d
         WHERE q.kb = %(kb)s AND q.proposal_id = p.id)"""


_STATEMENT_SQL: LiteralString = """(
    {0}.action, {0}.subject_folded, {0}.predicate, {0}.object_folded, {0}.value, {0}.unit, {0}.qualifiers,
    {0}.valid_from, {0}.valid_to)"""


def insert_policy(tx: WriteTransaction, name: str, criteria: PolicyCriteria, sample_rate: float) -> int:
    tx.execute(
        """
        INSERT INTO approval_policies VALUES (
            %(kb)s, %(id)s, %(name)s, %(path_prefix)s, %(allows_tokens)s, %(token_id)s, %(predicates)s::text[],
            %(min_confidence)s, %(sample_rate)s, %(user_id)s, %(transaction_time)s)
        """,
        id=tx.allocate_id(), name=name, sample_rate=sample_rate, user_id=tx.auth.user_id, **_bind_criteria(criteria),
    )  # fmt: skip
    return tx.last_id


def disable_policy(tx: WriteTransaction, policy_id: int) -> None:
    query = """
        UPDATE approval_policies SET disabled_at = coalesce(disabled_at, %(transaction_time)s)
        WHERE kb = %(kb)s AND id = %(id)s RETURNING id"""
    if not tx.execute(query, id=policy_id):
        raise NotFoundError(f"This knowledge base has no approval policy with the id {policy_id}.")


def list_policies(snapshot: Snapshot) -> list[Policy]:
    """List all policies, including disabled ones, oldest first."""
    rows = snapshot.fetch_rows(
        f"""
        SELECT a.*, (SELECT email FROM people WHERE id = a.person_id) AS author_email,
               (SELECT name FROM tokens WHERE id = a.token_id) AS token_name, {_IS_AUTHORIZED_SQL} AS is_authorized
        FROM approval_policies a WHERE kb = %(kb)s ORDER BY id
        """
    )
    return [
        Policy(
            row.id, row.name,
            PolicyCriteria(row.path_prefix, row.allows_tokens, row.token_id, tuple(row.predicates), row.min_confidence),
            row.sample_rate, row.author_email, row.token_name, row.recorded_at, row.disabled_at, row.is_authorized,
        )
        for row in rows
    ]  # fmt: skip


def list_active_policy_keys(conn: Connection) -> list[tuple[UUID, str, int]]:
    """List the knowledge base id, author's email address and id of every policy in force, oldest first."""
    query = f"""
        SELECT b.id AS kb_id, (SELECT email FROM people WHERE id = a.person_id), a.id
        FROM approval_policies a JOIN bases b USING (kb)
        WHERE a.disabled_at IS NULL AND {_IS_AUTHORIZED_SQL} ORDER BY a.kb, a.id"""
    return [(row.kb_id, row.email, row.id) for row in conn.execute(query)]


def list_matching_proposal_ids(
    snapshot: Snapshot, policy: Policy, limit: int, candidate_ids: Collection[int] | None = None
) -> list[int]:
    """List the pending proposals that are newer than `policy`, match it, and that no user or policy has handled."""
    id_condition: LiteralString = "true" if candidate_ids is None else "id = ANY(%(ids)s::bigint[])"
    return snapshot.fetch_rows(
        f"""
        SELECT id FROM (
            SELECT * FROM proposals p WHERE kb = %(kb)s AND status = 'pending' AND id > %(after)s AND {id_condition}
            AND invalidated_at IS NULL AND recorded_at <= %(as_of)s ORDER BY id {OPTIMIZATION_FENCE}) p
        WHERE (SELECT true FROM policy_decisions WHERE kb = %(kb)s AND proposal_id = p.id) IS NULL
          AND (SELECT count(*) FROM proposals WHERE kb = %(kb)s AND id = p.id) = 1 AND {_MATCHES_SQL}
        LIMIT %(limit)s
        """,
        int, after=policy.id, ids=list(candidate_ids or ()), limit=limit, **_bind_criteria(policy.criteria),
    )  # fmt: skip


def record_policy_decision(tx: WriteTransaction, policy_id: int, proposal_id: int, outcome: PolicyOutcome) -> None:
    parameters = {"policy_id": policy_id, "proposal_id": proposal_id, "outcome": outcome}
    query = """
        INSERT INTO policy_decisions
        VALUES (%(kb)s, %(proposal_id)s, %(policy_id)s, %(outcome)s, %(transaction_time)s)"""
    tx.execute(query, **parameters)
    if outcome == "confirmed":  # otherwise a policy would raise the confidence of the patterns that it accepts
        tx.execute(
            "INSERT INTO feedback_exclusions VALUES (%(kb)s, %(proposal_id)s, %(transaction_time)s)", **parameters
        )


_DECISIONS_SQL: LiteralString = """
    FROM policy_decisions d, LATERAL (
        SELECT status, d.outcome = 'confirmed' AND recorded_at = d.recorded_at AS is_in_force FROM proposals
        WHERE kb = %(kb)s AND id = d.proposal_id ORDER BY recorded_at DESC LIMIT 1) p
    WHERE d.kb = %(kb)s"""


def list_confirmed_proposal_ids(snapshot: Snapshot, policy_id: int) -> list[int]:
    """List the proposals that `policy_id` confirmed, and that no user has reopened since."""
    query = f"SELECT d.proposal_id {_DECISIONS_SQL} AND d.policy_id = %(id)s AND is_in_force ORDER BY 1"
    return snapshot.fetch_rows(query, int, id=policy_id)


def list_quarantined_confirmation_ids(snapshot: Snapshot, token_id: UUID) -> list[int]:
    """List the proposals of `token_id` that a policy confirmed, and that only quarantined tokens have quoted."""
    query = f"""
        SELECT d.proposal_id {_DECISIONS_SQL} AND is_in_force AND (
            SELECT bool_or(token_id = %(token_id)s) AND bool_and(quarantined(token_id) IS TRUE) FROM quotes
            WHERE kb = %(kb)s AND proposal_id = d.proposal_id)
        ORDER BY 1"""
    return snapshot.fetch_rows(query, int, token_id=token_id)


def count_policy_decisions(snapshot: Snapshot) -> dict[int, PolicyCounts]:
    rows = snapshot.fetch_rows(
        f"""
        SELECT policy_id, count(*) FILTER (WHERE is_in_force) AS confirmed,
               count(*) FILTER (WHERE outcome = 'deferred') AS deferred,
               count(*) FILTER (WHERE outcome = 'sampled') AS sampled,
               count(*) FILTER (WHERE outcome = 'sampled' AND status = 'confirmed') AS samples_confirmed,
               count(*) FILTER (WHERE outcome = 'sampled' AND status = 'rejected') AS samples_rejected
        {_DECISIONS_SQL} GROUP BY policy_id
        """
    )
    return {policy_id: PolicyCounts(*counts) for policy_id, *counts in rows}


def measure_precision(snapshot: Snapshot, criteria: PolicyCriteria) -> PolicyPrecision:
    """Evaluate `criteria` on the latest proposals that users decided, as they were first proposed."""
    rows = snapshot.fetch_rows(
        f"""
        SELECT p.id, latest.status = 'confirmed'
            AND {_STATEMENT_SQL.format("p")} IS NOT DISTINCT FROM {_STATEMENT_SQL.format("latest")} AS is_correct FROM (
            SELECT * FROM proposals WHERE kb = %(kb)s AND status IN ('confirmed', 'rejected')
            AND visible_at(recorded_at, invalidated_at, %(as_of)s) ORDER BY id DESC {OPTIMIZATION_FENCE}
        ) latest, LATERAL (SELECT * FROM proposals WHERE kb = %(kb)s AND id = latest.id ORDER BY recorded_at LIMIT 1) p
        WHERE (SELECT true FROM policy_decisions
               WHERE kb = %(kb)s AND proposal_id = p.id AND recorded_at = latest.recorded_at) IS NULL
          AND {_MATCHES_SQL}
        LIMIT %(limit)s
        """,
        limit=MAX_EVALUATED_DECISIONS,
        **_bind_criteria(criteria),
    )
    error_ids = [row.id for row in rows if not row.is_correct]
    error_examples = queries.get_proposals(snapshot, error_ids[:_MAX_ERROR_EXAMPLES])
    return PolicyPrecision(len(rows), len(rows) - len(error_ids), error_examples)


def _bind_criteria(criteria: PolicyCriteria) -> dict[str, Any]:
    return vars(criteria) | {"predicates": list(criteria.predicates)}
