"""Saving, removing and resuming rules.

Derivations are updated at the end of the transaction, or when its effects are read.
"""

from collections.abc import Mapping
from typing import Any

from graph.errors import InvalidInputError, InvalidStateError
from graph.ledger.transaction import WriteTransaction
from graph.model import rule_definitions
from graph.query import entity_lookup, rules
from graph.query.snapshot import get_transaction_snapshot
from graph.rules import repository
from graph.rules.compiler import compile_rule
from graph.rules.statements import DEFAULT_MAX_CONCLUSIONS, RuleVersion
from graph.text import fold_text, validate_line

__all__ = ["DEFAULT_MAX_CONCLUSIONS", "MAX_CONCLUSION_LIMIT", "remove_rule", "resume_rule", "save_rule"]

MAX_CONCLUSION_LIMIT = 2_000_000


def save_rule(
    tx: WriteTransaction,
    definition: Mapping[str, Any],
    rule_id: int | None = None,
    *,
    max_conclusions: int | None = None,
) -> int:
    """Add a business rule, or a new version of `rule_id`, and return the rule's id."""
    previous = _get_business_rule(tx, rule_id) if rule_id else None
    stored_definition = _normalize_definition(tx, definition)
    name = stored_definition["name"]
    if any(
        fold_text(rule.name) == fold_text(name) and rule.id != rule_id
        for rule in rules.list_rules(get_transaction_snapshot(tx))
    ):
        raise InvalidStateError(f"A rule named {name!r} already exists. Edit that rule, or use another name.")
    if previous is None:
        version = RuleVersion(
            tx.allocate_id(), 1, name, _validate_conclusion_limit(max_conclusions, DEFAULT_MAX_CONCLUSIONS)
        )
    else:
        version = _build_next_version(previous, name, max_conclusions)
        is_unchanged = stored_definition == previous.definition and version.max_conclusions == previous.max_conclusions
        if is_unchanged and not previous.stop_reason:
            return previous.id
        repository.invalidate_rules(tx, [previous.id])
    repository.insert_rule_versions(tx, [(version, "business", stored_definition)])
    tx.detail["rule"] = version.id
    return version.id


def remove_rule(tx: WriteTransaction, rule_id: int) -> None:
    """Remove a business rule and its conclusions. Earlier snapshots still contain both."""
    repository.invalidate_rules(tx, [_get_business_rule(tx, rule_id).id])
    tx.detail["rule"] = rule_id


def resume_rule(tx: WriteTransaction, rule_id: int, max_conclusions: int | None = None) -> None:
    """Restart a rule of any kind as a new version. It is stopped again if the cause of the stop remains."""
    previous = _get_current_rule(tx, rule_id)
    version = _build_next_version(previous, previous.name, max_conclusions)
    repository.invalidate_rules(tx, [previous.id])
    repository.insert_rule_versions(tx, [(version, previous.kind, previous.definition)])
    tx.detail["rule"] = rule_id


def _build_next_version(previous: rules.Rule, name: str, max_conclusions: int | None) -> RuleVersion:
    conclusion_limit = _validate_conclusion_limit(max_conclusions, previous.max_conclusions)
    return RuleVersion(previous.id, previous.version + 1, name, conclusion_limit)


def _normalize_definition(tx: WriteTransaction, definition: Mapping[str, Any]) -> dict[str, Any]:
    """Validate `definition` and return its stored form, with term keys (labels can change) and entity ids."""
    snapshot, ontology = get_transaction_snapshot(tx), tx.ontology
    rule = rule_definitions.parse_rule_definition(definition)
    entity_ids = {
        link.entity: entity_lookup.resolve_entity(snapshot, link.entity).id for link in rule.links if link.entity
    }
    stored_definition: dict[str, Any] = rule.to_json() | {
        "name": validate_line(rule.name, "The rule's name", limit=200)
    }
    entity_clauses = [stored_definition, *stored_definition.get("links", ())]
    for part in (
        *entity_clauses,
        *(condition for clause in entity_clauses for condition in clause.get("conditions", ())),
        stored_definition["conclusion"],
    ):
        for field, reference in part.items():
            if field == "class":
                term = ontology.find_class(reference)
                part[field] = term.key if term else reference
            elif field in ("attribute", "predicate", "relation"):
                predicate = ontology.find_predicate(reference)
                part[field] = predicate.key if predicate else reference
            elif field == "entity":
                part[field] = snapshot.ids.encode("entity", entity_ids[reference])
    ids_by_public_id = {snapshot.ids.encode("entity", id): id for id in entity_ids.values()}
    compile_rule(
        RuleVersion(0, 0, rule.name, 0),
        rule_definitions.parse_rule_definition(stored_definition),
        ontology,
        ids_by_public_id,
    )
    return stored_definition


def _get_current_rule(tx: WriteTransaction, rule_id: int) -> rules.Rule:
    rule = rules.get_rule(get_transaction_snapshot(tx), rule_id)
    if rule.invalidated_at:
        raise InvalidStateError(f"The rule {rule.name!r} has been removed.")
    return rule


def _get_business_rule(tx: WriteTransaction, rule_id: int) -> rules.Rule:
    rule = _get_current_rule(tx, rule_id)
    if rule.kind != "business":
        raise InvalidStateError(
            f"The rule {rule.name!r} is an ontology axiom. Change the predicate {rule.declared_on}."
        )
    return rule


def _validate_conclusion_limit(max_conclusions: int | None, default: int) -> int:
    if max_conclusions is not None and not 1 <= max_conclusions <= MAX_CONCLUSION_LIMIT:
        raise InvalidInputError(
            f"The conclusion limit is {max_conclusions:,}; it must be from 1 to {MAX_CONCLUSION_LIMIT:,}."
        )
    return max_conclusions or default
