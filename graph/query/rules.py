"""Queries for rules and their versions at any transaction time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import NotFoundError
from graph.model import rule_definitions
from graph.model.ids import UUID_PATTERN, make_not_found_error
from graph.model.rule_definitions import RuleKind
from graph.query.snapshot import Snapshot
from graph.text import fold_text


@dataclass(frozen=True, slots=True)
class Rule:
    id: int
    version: int
    kind: RuleKind
    name: str
    definition: dict[str, Any]
    """For a business rule, the input of `parse_rule_definition`. For an axiom, `declared_on` and `concludes`."""
    max_conclusions: int
    """The rule is stopped if it would exceed this number of conclusions."""
    recorded_at: datetime
    invalidated_at: datetime | None
    stop_reason: str | None
    """The reason why this version was stopped, if it was. A stopped rule has no conclusions."""
    stopped_at: datetime | None

    @property
    def declared_on(self) -> str | None:
        """For an axiom, the key of the predicate of its premises."""
        return self.definition.get("declared_on")


_MAX_RULE_WARNINGS = 3
_AXIOM_DESCRIPTIONS = {
    "transitive": "If A {0} B, and B {0} C, then A {0} C.",
    "symmetric": "If A {0} B, then B {0} A.",
    "inverse": "If A {0} B, then B {1} A.",
    "sub_property": "If A {0} B, then A {1} B.",
}
_RULE_VERSIONS_SQL: LiteralString = f"""
    SELECT r.id, r.version, r.kind, r.name, r.definition, r.max_conclusions, r.recorded_at, r.invalidated_at,
           s.reason, s.recorded_at AS stopped_at
    FROM rules r LEFT JOIN LATERAL (
        SELECT reason, recorded_at FROM rule_stops
        WHERE kb = %(kb)s AND rule_id = r.id AND version = r.version
            AND recorded_at <= %(as_of)s {OPTIMIZATION_FENCE}) s ON true
    WHERE r.kb = %(kb)s AND r.recorded_at <= %(as_of)s
"""
_VISIBLE_RULES_SQL: LiteralString = f"{_RULE_VERSIONS_SQL} AND visible_at(r.recorded_at, r.invalidated_at, %(as_of)s)"


def list_rules(snapshot: Snapshot) -> list[Rule]:
    """List the visible rules, including stopped ones: business rules first, then by name."""
    return snapshot.fetch_rows(f"{_VISIBLE_RULES_SQL} ORDER BY r.kind <> 'business', r.name", Rule)


def list_stopped_rules(snapshot: Snapshot) -> list[Rule]:
    """List the stopped rules, which need a user's attention."""
    return snapshot.fetch_rows(f"{_VISIBLE_RULES_SQL} AND s.reason IS NOT NULL ORDER BY r.name", Rule)


def describe_missing_conclusions(snapshot: Snapshot) -> list[str]:
    """Return a warning for a read of derived facts if a rule is stopped. Any rule may depend on its conclusions."""
    stopped_rules = list_stopped_rules(snapshot)
    warnings = [
        f"Derived facts may be missing, because the rule {rule.name!r} is stopped. {rule.stop_reason}"
        for rule in stopped_rules[:_MAX_RULE_WARNINGS]
    ]
    if len(stopped_rules) > _MAX_RULE_WARNINGS:
        warnings.append(f"In total, {len(stopped_rules)} rules are stopped.")
    return warnings


def list_rule_versions(snapshot: Snapshot, rule_id: int) -> list[Rule]:
    """List the versions of `rule_id`, oldest first."""
    versions = snapshot.fetch_rows(f"{_RULE_VERSIONS_SQL} AND r.id = %(id)s ORDER BY r.version", Rule, id=rule_id)
    if not versions:
        raise make_not_found_error("rule")
    return versions


def get_rule(snapshot: Snapshot, rule_id: int) -> Rule:
    """Return the latest version of `rule_id`, even if the rule was removed."""
    return list_rule_versions(snapshot, rule_id)[-1]


def resolve_rule(snapshot: Snapshot, reference: str) -> Rule:
    """Return the rule whose public id or name is `reference`."""
    if UUID_PATTERN.fullmatch(reference.strip()):
        return get_rule(snapshot, snapshot.ids.decode("rule", reference))
    for rule in list_rules(snapshot):
        if fold_text(rule.name) == fold_text(reference):
            return rule
    raise NotFoundError(f"No rule is named {reference[:100]!r} in this knowledge base.")


def describe_rule(snapshot: Snapshot, rule: Rule) -> str:
    """Return `rule` as an English sentence."""
    if rule.kind != "business":
        return _AXIOM_DESCRIPTIONS[rule.kind].format(rule.declared_on, rule.definition["concludes"])
    definition = rule_definitions.parse_rule_definition(rule.definition)
    query = "SELECT name FROM entity_at(%(kb)s, %(id)s, %(as_of)s)"
    entity_names = {
        link.entity: row.name
        for link in definition.links
        if link.entity
        for row in snapshot.fetch_rows(query, id=snapshot.ids.decode("entity", link.entity))
    }
    return definition.to_sentence(entity_names)


def count_conclusions_by_rule(snapshot: Snapshot, rule_ids: list[int]) -> dict[int, int]:
    query = """
        SELECT n, (SELECT count(*) FROM derivations
                   WHERE kb = %(kb)s AND rule_id = n AND visible_at(recorded_at, invalidated_at, %(as_of)s))
        FROM unnest(%(ids)s::bigint[]) n"""
    return dict(snapshot.fetch_rows(query, ids=rule_ids))
