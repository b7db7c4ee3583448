"""Use cases that save, remove and resume rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.ledger.transaction import WriteTransaction
from graph.query import derived, rules
from graph.query.derived import DerivedFactPage
from graph.query.rules import Rule
from graph.query.snapshot import get_transaction_snapshot
from graph.query.write_effects import describe_undefined_results, get_write_effects
from graph.rules import editing
from graph.services.results import EffectsResult, WriteResult
from graph.services.transactions import write_transaction

_MAX_EXAMPLES = 10


@dataclass(frozen=True)
class RuleResult(EffectsResult):
    rule: Rule
    description: str
    """The rule as an English sentence."""
    conclusions: DerivedFactPage
    """The rule's first conclusions, and their total count."""
    warnings: list[str]


def save_rule(
    conn: Connection,
    auth: AuthContext,
    definition: Mapping[str, Any],
    rule_id: int | None = None,
    *,
    max_conclusions: int | None = None,
    preview: bool = False,
) -> RuleResult:
    """Add a business rule, or a new version of `rule_id`, and derive its conclusions."""
    with write_transaction(conn, auth, "rule.save", preview=preview) as tx:
        saved_id = editing.save_rule(tx, definition, rule_id, max_conclusions=max_conclusions)
        return _build_rule_result(tx, saved_id, with_effects=preview)


def resume_rule(conn: Connection, auth: AuthContext, rule_id: int, *, max_conclusions: int | None = None) -> RuleResult:
    """Restart `rule_id` as a new version. It is stopped again if the cause of the stop remains."""
    with write_transaction(conn, auth, "rule.resume") as tx:
        editing.resume_rule(tx, rule_id, max_conclusions)
        return _build_rule_result(tx, rule_id, with_effects=False)


def remove_rule(conn: Connection, auth: AuthContext, rule_id: int) -> WriteResult:
    """Remove the business rule `rule_id` and its conclusions. Earlier snapshots still contain both."""
    with write_transaction(conn, auth, "rule.remove") as tx:
        editing.remove_rule(tx, rule_id)
    return WriteResult(tx.transaction_time)


def _build_rule_result(tx: WriteTransaction, rule_id: int, *, with_effects: bool) -> RuleResult:
    tx.apply_rules()
    snapshot = get_transaction_snapshot(tx)
    rule = rules.get_rule(snapshot, rule_id)
    return RuleResult(
        transaction_time=tx.transaction_time,
        ontology=tx.ontology,
        effects=get_write_effects(tx, limit=_MAX_EXAMPLES) if with_effects else None,
        rule=rule,
        description=rules.describe_rule(snapshot, rule),
        conclusions=derived.list_rule_derivations(snapshot, rule_id, limit=_MAX_EXAMPLES),
        warnings=describe_undefined_results(tx),
    )
