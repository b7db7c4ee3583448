"""Loading and updating the stored rules in a write transaction."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, LiteralString, NamedTuple
from weakref import WeakKeyDictionary

from graph.errors import HithertoError
from graph.ledger.transaction import WriteTransaction
from graph.model import rule_definitions
from graph.model.ontology import Ontology
from graph.model.rule_definitions import RuleDefinition, RuleKind
from graph.rules import axioms
from graph.rules.axioms import Axiom
from graph.rules.compiler import compile_rule
from graph.rules.inference import CompiledRule
from graph.rules.statements import DEFAULT_MAX_CONCLUSIONS, RuleVersion


@dataclass(frozen=True)
class RuleSet:
    """The rules that are neither removed nor stopped."""

    axioms: list[CompiledRule]
    business_rules: dict[RuleVersion, RuleDefinition]
    recorded_at: dict[int, datetime]


@dataclass(frozen=True)
class ActiveRules:
    rules: list[CompiledRule]
    changed_rules: list[CompiledRule]
    """The rules that this transaction added or changed in meaning.

    They must be applied to the entire knowledge base.
    """


_RULE_COLUMNS: LiteralString = "id, version, name, max_conclusions, kind, definition, recorded_at, invalidated_at"


class _RuleRow(NamedTuple):
    id: int
    version: int
    name: str
    max_conclusions: int
    kind: RuleKind
    definition: dict[str, Any]
    recorded_at: datetime
    invalidated_at: datetime | None


# Any rule change replaces the `Ontology` object, so the rule set cached for an object never goes stale.
_RULE_SET_CACHE: WeakKeyDictionary[Ontology, RuleSet] = WeakKeyDictionary()


def load_active_rules(tx: WriteTransaction) -> ActiveRules:
    """Compile the active rules. Stop any business rule that no longer compiles against the ontology."""
    rule_set = _load_rule_set(tx)
    rules = list(rule_set.axioms)
    changed_rules = [rule for rule in rules if rule_set.recorded_at[rule.version.id] == tx.transaction_time]
    public_ids = {link.entity for rule in rule_set.business_rules.values() for link in rule.links if link.entity}
    current_ids, previous_ids = _resolve_entity_ids(tx, public_ids)
    is_unchanged = tx.ontology is tx.initial_ontology and current_ids == previous_ids
    stop_reasons = {}
    for version, definition in rule_set.business_rules.items():
        try:
            rules.append(compile_rule(version, definition, tx.ontology, current_ids))
        except HithertoError as error:
            stop_reasons[version] = f"It is no longer valid for the ontology. {error}"
            continue
        if rule_set.recorded_at[version.id] == tx.transaction_time or not (
            is_unchanged or rules[-1] == compile_rule(version, definition, tx.initial_ontology, previous_ids)
        ):
            changed_rules.append(rules[-1])
    stop_rules(tx, stop_reasons)
    return ActiveRules(rules, changed_rules)


def sync_axiom_rules(tx: WriteTransaction) -> None:
    """Update the stored axiom rules to match the ontology. An axiom that is declared again reuses its id."""
    declared_axioms = axioms.get_declared_axioms(tx.ontology)
    query = f"""
        SELECT DISTINCT ON (id) {_RULE_COLUMNS} FROM rules
        WHERE kb = %(kb)s AND kind <> 'business' ORDER BY id, version DESC"""
    latest_rows = {_parse_axiom_row(row): row for row in tx.execute(query, _RuleRow)}
    current_definitions = {axiom: row.definition for axiom, row in latest_rows.items() if row.invalidated_at is None}
    invalidate_rules(
        tx,
        [
            latest_rows[axiom].id
            for axiom in current_definitions
            if current_definitions[axiom] != declared_axioms.get(axiom)
        ],
    )
    new_versions = []
    for axiom, definition in declared_axioms.items():
        if current_definitions.get(axiom) != definition:
            previous = latest_rows.get(axiom)
            rule_id, version_number, max_conclusions = (
                (previous.id, previous.version + 1, previous.max_conclusions)
                if previous
                else (tx.allocate_id(), 1, DEFAULT_MAX_CONCLUSIONS)
            )
            new_versions.append(
                (RuleVersion(rule_id, version_number, axiom.name, max_conclusions), axiom.kind, definition)
            )
    insert_rule_versions(tx, new_versions)


def insert_rule_versions(
    tx: WriteTransaction, versions: Iterable[tuple[RuleVersion, RuleKind, Mapping[str, Any]]]
) -> None:
    if rows := [(*version, kind, json.dumps(definition)) for version, kind, definition in versions]:
        tx.insert_rows("rules", "id, version, name, max_conclusions, kind, definition", rows)
        _invalidate_rule_cache(tx)


def invalidate_rules(tx: WriteTransaction, rule_ids: list[int]) -> None:
    if rule_ids:
        tx.execute(
            """
            UPDATE rules SET invalidated_at = %(transaction_time)s
            WHERE kb = %(kb)s AND id = ANY(%(ids)s::bigint[]) AND invalidated_at IS NULL
            """,
            ids=rule_ids,
        )
        _invalidate_rule_cache(tx)


def stop_rules(tx: WriteTransaction, reasons: Mapping[RuleVersion, str]) -> None:
    if reasons:
        tx.insert_rows(
            "rule_stops", "rule_id, version, reason", [(v.id, v.number, reason) for v, reason in reasons.items()]
        )
        tx.detail.setdefault("stopped_rules", []).extend(version.id for version in reasons)
        _invalidate_rule_cache(tx)


def _invalidate_rule_cache(tx: WriteTransaction) -> None:
    tx.execute("UPDATE clocks SET terms_stamp = %(transaction_time)s WHERE kb = %(kb)s")
    tx.ontology = replace(tx.ontology)
    tx.changed_tables.add("rules")


def _load_rule_set(tx: WriteTransaction) -> RuleSet:
    rule_set = _RULE_SET_CACHE.get(tx.ontology)
    if rule_set is None:
        rows = tx.execute(
            f"""
            SELECT {_RULE_COLUMNS} FROM rules r WHERE kb = %(kb)s AND invalidated_at IS NULL
            AND (SELECT true FROM rule_stops WHERE kb = %(kb)s AND rule_id = r.id AND version = r.version) IS NULL
            ORDER BY name COLLATE "C"
            """,
            _RuleRow,
        )
        versions = {row.id: RuleVersion(row.id, row.version, row.name, row.max_conclusions) for row in rows}
        axiom_versions = {_parse_axiom_row(row): versions[row.id] for row in rows if row.kind != "business"}
        rule_set = _RULE_SET_CACHE[tx.ontology] = RuleSet(
            list(axioms.build_axiom_rules(axiom_versions, tx.ontology)),
            {
                versions[row.id]: rule_definitions.parse_rule_definition(row.definition)
                for row in rows
                if row.kind == "business"
            },
            {row.id: row.recorded_at for row in rows},
        )
    return rule_set


def _parse_axiom_row(row: _RuleRow) -> Axiom:
    assert row.kind != "business"
    return Axiom(row.kind, row.definition["declared_on"], row.definition["concludes"])


def _resolve_entity_ids(tx: WriteTransaction, public_ids: set[str]) -> tuple[dict[str, int], dict[str, int]]:
    """Map `public_ids` to canonical entity ids, both now and before this transaction."""
    public_ids_by_id = {tx.auth.knowledge_base.ids.decode("entity", public_id): public_id for public_id in public_ids}
    query = """
        SELECT n, coalesce((SELECT canonical FROM entity_at(%(kb)s, n, %(transaction_time)s)), n) AS now,
               coalesce((SELECT canonical
                         FROM entity_at(%(kb)s, n, %(transaction_time)s - interval '1 microsecond')), n) AS before
        FROM unnest(%(ids)s::bigint[]) n"""
    rows = tx.execute(query, ids=list(public_ids_by_id)) if public_ids_by_id else []
    return {public_ids_by_id[row.n]: row.now for row in rows}, {public_ids_by_id[row.n]: row.before for row in rows}
