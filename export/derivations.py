"""RDF mapping of rules with their versions, and of derived facts with their proofs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from export.facts import STATEMENT_COLUMNS, StatementRow, map_statement
from export.reader import ExportReader, build_invalidated_at_sql
from export.serializers import Properties, Resource, quote_string
from export.terms import TermFormatter
from graph.db.planner import OPTIMIZATION_FENCE
from graph.model.ontology import IS_A


@dataclass(slots=True)
class _RuleRow:
    id: int
    version: int
    kind: str
    name: str
    definition: dict[str, Any]
    recorded_at: datetime
    invalidated_at: datetime | None
    stop_reason: str | None


@dataclass(slots=True)
class _DerivationRow(StatementRow):
    """A derivation joined to one of its premises."""

    rule_id: int
    rule_version: int
    fact_id: int | None
    derived_id: int | None
    entity_id: int | None


def map_rules(reader: ExportReader, terms: TermFormatter) -> Iterator[Resource]:
    query = f"""
        SELECT r.id, r.version, r.kind, r.name, r.definition, r.recorded_at, {build_invalidated_at_sql("r")},
               (SELECT reason FROM rule_stops s WHERE s.kb = %(kb)s AND s.rule_id = r.id AND s.version = r.version
                AND s.recorded_at <= %(as_of)s) AS stop_reason
        FROM rules r WHERE r.kb = %(kb)s AND r.recorded_at <= %(as_of)s AND {reader.build_filter_sql("rule", "r.id")}
        ORDER BY r.id, r.version"""
    for versions in reader.stream_row_groups(query, _RuleRow):
        latest = versions[-1]
        is_axiom = latest.kind != "business"
        declared_on = terms.format_name(terms.format_relation(latest.definition["declared_on"])) if is_axiom else None
        history = [
            (terms.format_child_id("rule", latest.id, "state", row.version), _map_rule_version(terms, row))
            for row in versions
        ]
        properties: Properties = {
            "rdf:type": [
                terms.format_name("prov:Activity"),
                terms.format_name("utopia:AxiomRule" if is_axiom else "utopia:BusinessRule"),
            ],
            "rdfs:label": quote_string(latest.kind if is_axiom else latest.name),
            "utopia:axiomKind": quote_string(latest.kind) if is_axiom else None,
            "utopia:declaredOn": declared_on,
            "hitherto:state": [node for node, _ in history],
        }
        yield terms.format_id("rule", latest.id), properties
        yield from history


def _map_rule_version(terms: TermFormatter, row: _RuleRow) -> Properties:
    return {
        "rdf:type": terms.format_name("hitherto:RuleVersion"),
        "hitherto:version": terms.format_integer(row.version),
        "hitherto:name": quote_string(row.name),
        "hitherto:criteria": quote_string(json.dumps(row.definition, ensure_ascii=False, sort_keys=True)),
        "hitherto:stopped": terms.format_text(row.stop_reason),
        "prov:generatedAtTime": terms.format_instant(row.recorded_at),
        "prov:invalidatedAtTime": terms.format_instant(row.invalidated_at),
    }


def map_derivations(reader: ExportReader, terms: TermFormatter) -> Iterator[Resource]:
    query = f"""
        SELECT {STATEMENT_COLUMNS}, f.rule_id, f.rule_version, p.fact_id, p.derived_id, p.entity_id FROM derivations f
        LEFT JOIN LATERAL (SELECT * FROM premises
            WHERE kb = %(kb)s AND derivation_id = f.id {OPTIMIZATION_FENCE}) p ON true
        WHERE f.kb = %(kb)s AND f.recorded_at <= %(as_of)s AND f.invalidated_at IS DISTINCT FROM f.recorded_at
          AND {reader.build_filter_sql("derived", "f.id")}
        ORDER BY f.id, p.position"""
    for rows in reader.stream_row_groups(query, _DerivationRow):
        derivation = rows[0]
        properties = map_statement(terms, derivation)
        if derivation.predicate == IS_A.key:
            properties |= {
                "rdf:predicate": terms.format_name("rdf:type"),
                "rdf:object": terms.format_class(derivation.value),
            }
        premise_terms = (
            terms.format_optional_id("fact", row.fact_id)
            or terms.format_optional_id("derived", row.derived_id)
            or terms.format_optional_id("entity", row.entity_id)
            for row in rows
        )
        properties |= {
            "utopia:derived": terms.true_literal,
            "prov:wasGeneratedBy": terms.format_id("rule", derivation.rule_id),
            "hitherto:ruleVersion": terms.format_child_id("rule", derivation.rule_id, "state", derivation.rule_version),
            "prov:used": [premise for premise in premise_terms if premise],
        }
        yield terms.format_id("derived", derivation.id), properties
