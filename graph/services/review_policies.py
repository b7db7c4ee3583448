"""Use cases that create, apply and undo approval policies."""

import random
from collections.abc import Collection
from dataclasses import replace

from graph.auth import knowledge_bases, users
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import ForbiddenError, InvalidInputError, InvalidStateError
from graph.ledger.transaction import WriteTransaction
from graph.model.ontology import Ontology, get_predicate
from graph.query.snapshot import Snapshot, get_transaction_snapshot, open_snapshot
from graph.query.write_effects import get_write_effects
from graph.review import decisions, objections, policies, queries, renames
from graph.review.policies import Policy, PolicyCriteria, PolicyOutcome, PolicyPrecision
from graph.services.results import WriteResult
from graph.services.review import ReviewResult
from graph.services.transactions import write_transaction
from graph.text import validate_line

MIN_SAMPLE_RATE = 0.01
PROPOSALS_PER_BATCH = 20
_MAX_NAME_LENGTH = 80

_RANDOM = random.SystemRandom()
"""An agent must not be able to predict which of its proposals are sampled."""


class _UnsafeConfirmationError(Exception):
    """Rolls back a confirmation that does more than add a fact, or that overrides a user's decision."""


def measure_policy(conn: Connection, auth: AuthContext, criteria: PolicyCriteria) -> PolicyPrecision:
    """Return the precision that `criteria` would have had on past review decisions."""
    auth.require_permission("administer")
    snapshot = open_snapshot(conn, auth)
    return policies.measure_precision(snapshot, _validate_criteria(snapshot.ontology, criteria))


def create_policy(conn: Connection, auth: AuthContext, name: str, criteria: PolicyCriteria, sample_rate: float) -> int:
    """Create a policy for proposals that arrive from now on, and return its id."""
    name = validate_line(name, "The policy's name", limit=_MAX_NAME_LENGTH)
    if not MIN_SAMPLE_RATE <= sample_rate <= 1:
        raise InvalidInputError(f"The sample rate is {sample_rate:.1%}; it must be from {MIN_SAMPLE_RATE:.0%} to 100%.")
    if auth.user is None:
        raise ForbiddenError("A policy needs an author. Create it on the Review page, signed in as an admin.")
    with write_transaction(conn, auth, "policy.create", permission="administer") as tx:
        policy_id = policies.insert_policy(tx, name, _validate_criteria(tx.ontology, criteria), sample_rate)
        tx.detail["policy"] = policy_id
    return policy_id


def disable_policy(conn: Connection, auth: AuthContext, policy_id: int) -> WriteResult:
    """Stop applying `policy_id`. The facts that it confirmed remain."""
    with write_transaction(conn, auth, "policy.disable", permission="administer") as tx:
        tx.detail["policy"] = policy_id
        policies.disable_policy(tx, policy_id)
    return WriteResult(tx.transaction_time)


def undo_policy(conn: Connection, auth: AuthContext, policy_id: int) -> ReviewResult:
    """Disable `policy_id`, and return every proposal that it confirmed to the review queue."""
    with write_transaction(conn, auth, "policy.undo", permission="administer") as tx:
        tx.detail["policy"] = policy_id
        policies.disable_policy(tx, policy_id)
        proposal_ids = policies.list_confirmed_proposal_ids(get_transaction_snapshot(tx), policy_id)
        proposals = decisions.reopen_proposals(tx, proposal_ids)
    return ReviewResult(tx.transaction_time, tx.ontology, proposals)


def apply_next_batch(conn: Connection) -> bool:
    """Apply each active policy to its next matching proposals, as its author. Return whether more may remain."""
    has_more = False
    for kb_id, author_email, policy_id in policies.list_active_policy_keys(conn):
        for auth in knowledge_bases.list_memberships(conn, users.get_user_by_email(conn, author_email), kb_id):
            snapshot = open_snapshot(conn, auth)
            if policy := _find_active_policy(snapshot, policy_id):
                proposal_ids = policies.list_matching_proposal_ids(snapshot, policy, PROPOSALS_PER_BATCH)
                for proposal_id in proposal_ids:
                    _apply_policy(conn, auth, policy, proposal_id)
                has_more |= len(proposal_ids) == PROPOSALS_PER_BATCH
    return has_more


def find_matching_proposal_ids(snapshot: Snapshot, proposal_ids: Collection[int]) -> set[int]:
    """Return those of `proposal_ids` that an active policy will evaluate. It may still sample or defer them."""
    return {
        proposal_id
        for policy in (_list_active_policies(snapshot) if proposal_ids else ())
        for proposal_id in policies.list_matching_proposal_ids(snapshot, policy, len(proposal_ids), proposal_ids)
    }


def _apply_policy(conn: Connection, auth: AuthContext, policy: Policy, proposal_id: int) -> None:
    """Confirm `proposal_id`, or record why it remains pending. Each transaction rechecks the match under the lock."""
    outcome: PolicyOutcome = "sampled"
    if _RANDOM.random() >= policy.sample_rate:
        try:
            with write_transaction(conn, auth, "policy.confirm", reason=f"Approval policy: {policy.name}") as tx:
                if _is_still_matching(tx, policy.id, proposal_id):
                    _confirm_if_additive(tx, proposal_id)
                    policies.record_policy_decision(tx, policy.id, proposal_id, "confirmed")
            return
        except _UnsafeConfirmationError, InvalidInputError, InvalidStateError:
            outcome = "deferred"
    with write_transaction(conn, auth, "policy.defer") as tx:
        if _is_still_matching(tx, policy.id, proposal_id):
            policies.record_policy_decision(tx, policy.id, proposal_id, outcome)


def _is_still_matching(tx: WriteTransaction, policy_id: int, proposal_id: int) -> bool:
    tx.detail["policy"] = policy_id
    snapshot = get_transaction_snapshot(tx)
    policy = _find_active_policy(snapshot, policy_id)
    return bool(policy and policies.list_matching_proposal_ids(snapshot, policy, 1, [proposal_id]))


def _confirm_if_additive(tx: WriteTransaction, proposal_id: int) -> None:
    [proposal] = queries.get_proposals(get_transaction_snapshot(tx), [proposal_id])
    if proposal.follows_edit or renames.is_rename(proposal.statement):
        raise _UnsafeConfirmationError
    decisions.confirm_proposals(tx, [proposal_id])
    effects = get_write_effects(tx)
    if (
        effects.revised or effects.removed or effects.conflicts or effects.withdrawn_derivations
        or effects.type_violations or effects.stopped_rules or effects.is_truncated
        or objections.has_objection(tx, proposal, effects.added)
    ):  # fmt: skip
        raise _UnsafeConfirmationError


def _list_active_policies(snapshot: Snapshot) -> list[Policy]:
    return [policy for policy in policies.list_policies(snapshot) if policy.is_authorized and not policy.disabled_at]


def _find_active_policy(snapshot: Snapshot, policy_id: int) -> Policy | None:
    return next((policy for policy in _list_active_policies(snapshot) if policy.id == policy_id), None)


def _validate_criteria(ontology: Ontology, criteria: PolicyCriteria) -> PolicyCriteria:
    if not 0 <= criteria.min_confidence <= 1:
        raise InvalidInputError(f"The minimum confidence is {criteria.min_confidence:.0%}; it must be from 0% to 100%.")
    return replace(
        criteria,
        path_prefix=validate_line(criteria.path_prefix, "The source path", limit=1_000, required=False),
        allows_tokens=criteria.allows_tokens or criteria.token_id is not None,
        predicates=tuple(sorted({get_predicate(ontology, name).key for name in criteria.predicates})),
    )
