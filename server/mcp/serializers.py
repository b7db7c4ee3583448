"""Output schemas, structured forms and text lines for entities, facts, rules, documents and proposals."""

from datetime import datetime
from functools import lru_cache
from typing import Any

from graph.documents.queries import DocumentInfo
from graph.ledger.entities import Entity
from graph.model.ids import IdCodec
from graph.model.time_values import UNKNOWN, parse_optional_time, serialize_valid_time
from graph.query.derived import DerivedFact
from graph.query.facts import Fact
from graph.query.rules import Rule
from graph.query.snapshot import Snapshot
from graph.review.proposals import Proposal
from server.mcp.arguments import ReadArguments
from server.mcp.entity_refs import format_ref
from server.mcp.formatting import format_author, format_count, to_single_line
from server.mcp.results import Json, Row

ENTITY_SCHEMA = {"id": str, "name": str, "type_key": str | None, "type_label": str | None}
PERIOD_SCHEMA = {"valid_from_period": str, "valid_to_period": str}
"""Present only for a quarter, half-year, week or season."""
VALIDITY_SCHEMA = {
    **dict.fromkeys(("valid_from", "valid_to", "valid_from_precision", "valid_to_precision"), str | None),
    **PERIOD_SCHEMA,
}
QUALIFIER_SCHEMA = {
    "qualifier_type_id": str, "key": str, "label": str, "value": dict, "entity_id": None, "entity_name": None,
}  # fmt: skip
FACT_SCHEMA = {
    "id": str, "direction": str, "predicate_key": str, "predicate_label": str, "inferred": bool, "temporal": str,
    "other_id": str | None, "other_name": str | None, "object_value": dict | None, "confidence": float,
    **VALIDITY_SCHEMA,
    "holds_from": str | None, "holds_to": str | None, "recorded_at": str, "invalidated_at": str | None,
    "supersedes": str | None, "document_ids": [str], "qualifiers": [QUALIFIER_SCHEMA], "conflicts_with": [str],
}  # fmt: skip
TRIPLE_SCHEMA = {
    "subject_id": str, "subject_name": str, "predicate_key": str, "predicate_label": str, "object_id": str | None,
    "object_name": str | None, "object_value": dict | None, "confidence": float, **VALIDITY_SCHEMA,
}  # fmt: skip
DERIVED_FACT_SCHEMA = {
    "id": str, "subject_id": str, "subject": str, "predicate_id": str, "predicate": str, "predicate_key": str,
    "object_id": str | None, "object": str | None, "object_value": dict | None, "rule": str, "rule_name": str,
    "rule_id": str | None, "attribute_rule_id": str | None, "confidence": float, **VALIDITY_SCHEMA, "derived_at": str,
    "invalidated_at": str | None,
}  # fmt: skip
CANDIDATE_SCHEMA = {**ENTITY_SCHEMA, "disambiguator": str | None, "fact_count": int}
RULE_SCHEMA = {"id": str, "name": str, "kind": str, "version": int, "recorded_at": str, "stopped": str | None}
PROPOSAL_SCHEMA = {
    "id": str, "status": str, "action": str, "subject": str, "predicate": str, "object": str,
    "object_value": dict | None, "inferred": bool, "qualifiers": dict, "valid_from": str | None,
    "valid_to": str | None, "confidence": float, "by_agent": bool, "unquoted": bool, "extractor": str,
    **PERIOD_SCHEMA, "date_interpretations": dict,
}  # fmt: skip


def serialize_entity(snapshot: Snapshot, entity: Entity) -> Json:
    return {
        "id": snapshot.ids.encode("entity", entity.id),
        "name": entity.name,
        "type_key": entity.class_key,
        "type_label": snapshot.ontology.get_class_label(entity.class_key),
    }


def format_entity(entity: Entity) -> str:
    details = ", ".join(filter(None, (entity.class_key, entity.disambiguator)))
    return to_single_line(f"{entity.name} ({details})" if details else entity.name)


def build_candidate_row(snapshot: Snapshot, entity: Entity, fact_count: int) -> Row:
    data = serialize_entity(snapshot, entity) | {"disambiguator": entity.disambiguator, "fact_count": fact_count}
    return Row(data, f"- {format_entity(entity)}, {format_count(fact_count, 'fact')}, id {data['id']}")


@lru_cache(maxsize=1 << 14)
def serialize_validity(valid_from: str | None, valid_to: str | None) -> Json:
    fields = serialize_valid_time(valid_from, valid_to)
    start = parse_optional_time(fields["valid_from"])
    end = parse_optional_time(fields["valid_to"]) if valid_to != UNKNOWN else None
    return {
        **fields,
        "valid_from": start and start.start,
        "valid_to": end and end.start,
        "valid_from_precision": start and start.precision,
        "valid_to_precision": end.precision if end else valid_to,
    }


def get_visible_invalidation_time(
    snapshot: Snapshot, arguments: ReadArguments, invalidated_at: datetime | None
) -> datetime | None:
    """Return `invalidated_at`, unless a read of the present would expose a write made between its pages."""
    is_historical = arguments.as_of or arguments.before
    return invalidated_at if is_historical or (invalidated_at and invalidated_at <= snapshot.as_of) else None


def serialize_fact(snapshot: Snapshot, arguments: ReadArguments, fact: Fact, entity_id: int) -> Json:
    """Serialize `fact` relative to `entity_id`, which is its subject or its object."""
    ids, predicate, is_outgoing = snapshot.ids, fact.predicate, fact.subject_id == entity_id
    return {
        "id": ids.encode("fact", fact.id),
        "direction": "out" if is_outgoing else "in",
        "predicate_key": predicate.key,
        "predicate_label": predicate.label,
        "inferred": not predicate.accepted,
        "temporal": predicate.temporal,
        "other_id": ids.encode_optional("entity", fact.object_id if is_outgoing else fact.subject_id),
        "other_name": fact.object_name if is_outgoing else fact.subject_name,
        "object_value": fact.value and fact.value.to_json(),
        "confidence": round(fact.confidence, 3),
        **serialize_validity(fact.valid_from, fact.valid_to),
        "holds_from": fact.holds_from,
        "holds_to": fact.holds_to,
        "recorded_at": fact.recorded_at,
        "invalidated_at": fact.invalidated_at
        and get_visible_invalidation_time(snapshot, arguments, fact.invalidated_at),
        "supersedes": fact.supersedes and ids.encode("fact", fact.supersedes),
        "document_ids": [ids.encode("document", id) for id in fact.document_ids],
        "qualifiers": [_serialize_qualifier(ids, *item) for item in fact.qualifiers.items()] if fact.qualifiers else (),
        "conflicts_with": [ids.encode("fact", id) for id in fact.conflicting_fact_ids]
        if fact.conflicting_fact_ids
        else (),
    }


def serialize_triple(ids: IdCodec, fact: Fact) -> Json:
    """Serialize `fact` as subject, predicate and object."""
    return {
        "subject_id": ids.encode("entity", fact.subject_id),
        "subject_name": fact.subject_name,
        "predicate_key": fact.predicate.key,
        "predicate_label": fact.predicate.label,
        "object_id": ids.encode_optional("entity", fact.object_id),
        "object_name": fact.object_name,
        "object_value": fact.value and fact.value.to_json(),
        "confidence": round(fact.confidence, 3),
        **serialize_validity(fact.valid_from, fact.valid_to),
    }


def format_fact(ids: IdCodec, fact: Fact) -> str:
    return f"{to_single_line(str(fact))} {format_fact_refs(ids, fact)}"


def format_fact_refs(ids: IdCodec, fact: Fact) -> str:
    """Format the reference of `fact` and those of the facts that conflict with it."""
    if not fact.conflicting_fact_ids:
        return f"[{format_ref(ids, 'fact', fact.id)}]"
    conflict_refs = ", ".join(format_ref(ids, "fact", id) for id in fact.conflicting_fact_ids[:5])
    return f"[{format_ref(ids, 'fact', fact.id)}; in open conflict with {conflict_refs}]"


def build_derived_fact_row(snapshot: Snapshot, arguments: ReadArguments, derived: DerivedFact) -> Row:
    ids = snapshot.ids
    rule_id = ids.encode("rule", derived.rule_id)
    is_business_rule = derived.rule_kind == "business"
    data = {
        "id": ids.encode("derived", derived.id),
        "subject_id": ids.encode("entity", derived.subject_id),
        "subject": derived.subject_name,
        "predicate_id": ids.encode_term(derived.predicate.key),
        "predicate": derived.predicate.label,
        "predicate_key": derived.predicate.key,
        "object_id": ids.encode_optional("entity", derived.object_id),
        "object": derived.object_name,
        "object_value": derived.value and derived.value.to_json(),
        "rule": derived.rule_kind,
        "rule_name": derived.rule_name,
        "rule_id": None if is_business_rule else rule_id,
        "attribute_rule_id": rule_id if is_business_rule else None,
        "confidence": round(derived.confidence, 3),
        **serialize_validity(derived.valid_from, derived.valid_to),
        "derived_at": derived.recorded_at,
        "invalidated_at": get_visible_invalidation_time(snapshot, arguments, derived.invalidated_at),
    }
    return Row(data, f"- {format_derived_fact(ids, derived)}")


def format_derived_fact(ids: IdCodec, derived: DerivedFact) -> str:
    return to_single_line(f"{derived} [{format_ref(ids, 'derived', derived.id)}; by the rule: {derived.rule_name}]")


def serialize_rule(ids: IdCodec, rule: Rule) -> Json:
    return {
        "id": ids.encode("rule", rule.id),
        "name": rule.name,
        "kind": rule.kind,
        "version": rule.version,
        "recorded_at": rule.recorded_at,
        "stopped": rule.stop_reason,
    }


def format_rule(ids: IdCodec, rule: Rule) -> str:
    stopped_suffix = f", stopped: {rule.stop_reason}" if rule.stop_reason else ""
    return to_single_line(
        f"{rule.name} ({rule.kind}, version {rule.version}{stopped_suffix}) [{format_ref(ids, 'rule', rule.id)}]"
    )


def format_document(ids: IdCodec, entry: DocumentInfo) -> str:
    details = (
        entry.kind,
        entry.version > 1 and f"version {entry.version}",
        entry.category and f"in {entry.category}",
        entry.document_date and f"dated {entry.document_date}",
        f"from {format_author(entry.user_email, entry.token_name)}",
        entry.replaced_by and f"outdated by {format_ref(ids, 'document', entry.replaced_by)}",
        entry.invalidated_at and f"deleted or replaced on {entry.invalidated_at:%F}",
    )
    return to_single_line(
        f"{entry.path} ({', '.join(str(detail) for detail in details if detail)}) "
        f"[{format_ref(ids, 'document', entry.id)}]"
    )


def format_proposal(snapshot: Snapshot, proposal: Proposal) -> str:
    statement = proposal.statement
    predicate = snapshot.ontology.predicates.get(statement.predicate)
    details = [f"{key}: {value}" for key, value in statement.qualifiers.items()]
    details += filter(None, [statement.format_valid_time(predicate.temporal if predicate else "state")])
    text = f"{statement.action}: {statement.subject.name} {statement.predicate} {statement.object_text}"
    if details:
        text += f" ({'; '.join(details)})"
    if proposal.extractor == "llm":
        text += " (extracted by the LLM)"
    if proposal.unquoted:
        text += " (names something not in the sentence)"
    return f"{to_single_line(text)} [{format_ref(snapshot.ids, 'proposal', proposal.id)}]"


def _serialize_qualifier(ids: IdCodec, key: str, value: Any) -> Json:
    return {
        "qualifier_type_id": ids.encode_term(key),
        "key": key,
        "label": key.replace("_", " "),
        "value": value.to_json(),
        "entity_id": None,
        "entity_name": None,
    }
