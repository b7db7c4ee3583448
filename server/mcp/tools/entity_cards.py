"""The `card` and `record` views of the `entity` tool."""

from typing import Any, NamedTuple

from graph.documents.queries import DocumentInfo, get_document, read_document_text
from graph.errors import InvalidInputError, NotFoundError
from graph.ledger.entities import Entity
from graph.model.ids import UUID_PATTERN, IdKind
from graph.model.time_values import format_rfc3339
from graph.query import derived, entity_lookup, evidence, facts, rules, statistics
from graph.query.derived import DerivedFact
from graph.query.facts import Fact
from graph.query.rules import Rule
from graph.query.snapshot import Snapshot
from graph.review import mentions, queries
from graph.review.proposals import Proposal
from server.mcp import serializers
from server.mcp.arguments import ReadArguments
from server.mcp.entity_refs import expand_ref, format_ref, parse_ref, resolve_entity
from server.mcp.results import Json

type Resource = Entity | Fact | DerivedFact | Rule | DocumentInfo | Proposal

RESOURCE_KINDS: tuple[IdKind, ...] = ("entity", "fact", "derived", "rule", "document", "proposal")
_MAX_CARD_ITEMS = 10


class ResolvedRef(NamedTuple):
    kind: IdKind
    resource: Resource


def get_ref_kind(snapshot: Snapshot, reference: str) -> IdKind | None:
    """Return the kind from a reference's prefix or from a bare id.

    Return None for an id from another knowledge base.
    """
    prefix, colon, _ = reference.partition(":")
    if UUID_PATTERN.fullmatch(reference):
        return next(
            (kind for kind in RESOURCE_KINDS if reference.lower().startswith(snapshot.ids.prefixes[kind])), None
        )
    for kind in RESOURCE_KINDS:
        if colon and prefix == kind:
            return kind
    raise InvalidInputError(
        f"The reference {reference[:60]!r} must be kind:id or entity:name. The kinds are {', '.join(RESOURCE_KINDS)}."
    )


def resolve_ref(snapshot: Snapshot, reference: str) -> ResolvedRef:
    kind = get_ref_kind(snapshot, reference)
    if kind is None:
        raise NotFoundError("Nothing with that id in this knowledge base.")
    if kind == "entity":
        return ResolvedRef(kind, resolve_entity(snapshot, reference))
    if kind == "rule":
        return ResolvedRef(kind, rules.resolve_rule(snapshot, expand_ref(snapshot.ids, kind, reference)))
    number = parse_ref(snapshot.ids, kind, reference)
    if kind == "document":
        return ResolvedRef(kind, get_document(snapshot, number, include_deleted=True))
    if kind == "proposal":
        return ResolvedRef(kind, queries.get_proposals(snapshot, [number])[0])
    return ResolvedRef(
        kind, facts.get_fact(snapshot, number) if kind == "fact" else derived.get_derived_fact(snapshot, number)
    )


def format_title(snapshot: Snapshot, resource: Resource) -> str:
    """Describe `resource` on one line."""
    match resource:
        case Entity():
            return f"{serializers.format_entity(resource)} [{format_ref(snapshot.ids, 'entity', resource.id)}]"
        case Fact():
            return serializers.format_fact(snapshot.ids, resource) + _format_invalidation_suffix(snapshot, resource)
        case DerivedFact():
            return serializers.format_derived_fact(snapshot.ids, resource) + _format_invalidation_suffix(
                snapshot, resource
            )
        case Rule():
            return serializers.format_rule(snapshot.ids, resource) + _format_invalidation_suffix(snapshot, resource)
        case DocumentInfo():
            return serializers.format_document(snapshot.ids, resource)
        case Proposal():
            return f"{resource.status}, {serializers.format_proposal(snapshot, resource)}"


def build_card(snapshot: Snapshot, resource: Resource) -> Json:
    """Return the fields, beyond the title, that help a model to choose its next call."""
    ids = snapshot.ids
    match resource:
        case Entity():
            names = dict.fromkeys(row.name for row in entity_lookup.list_entity_names(snapshot, resource.id))
            predicate_usage = statistics.count_entity_predicates(snapshot, resource.id)
            return {
                "fact_count": sum(count for _, _, count in predicate_usage),
                "predicates": [
                    f"{key} {'out' if is_outgoing else 'in'} {count}"
                    for key, is_outgoing, count in predicate_usage[:_MAX_CARD_ITEMS]
                ],
                "also_called": [name for name in names if name != resource.name][:_MAX_CARD_ITEMS],
                "pending_proposals": mentions.count_unreviewed_mentions(snapshot, resource.name).proposal_count,
            }
        case Fact():
            sources = [format_ref(ids, "document", id) for id in resource.document_ids[:_MAX_CARD_ITEMS]]
            return {
                "confidence": round(resource.confidence, 3),
                "recorded_at": resource.recorded_at,
                "sources": sources,
            }
        case DerivedFact():
            return {"confidence": round(resource.confidence, 3), "rule": format_ref(ids, "rule", resource.rule_id)}
        case Rule():
            return {
                "definition": resource.definition,
                "conclusions": rules.count_conclusions_by_rule(snapshot, [resource.id])[resource.id],
            }
        case DocumentInfo():
            preview, length = read_document_text(snapshot, resource, length=200)
            return {"total_chars": length, "opening": preview, "proposals": resource.proposal_counts}
        case Proposal():
            resulting_facts = evidence.list_facts_from_source(snapshot, "proposal", resource.id, limit=_MAX_CARD_ITEMS)
            fields = {"status": resource.status, "since": resource.recorded_at, "sentence": resource.quotes[0].sentence}
            return fields | {"facts": [format_ref(ids, "fact", fact.id) for fact in resulting_facts]}


def build_record(snapshot: Snapshot, arguments: ReadArguments, resource: Resource) -> Json:
    """Return every field of `resource`."""
    ids = snapshot.ids
    match resource:
        case Entity():
            name_rows = entity_lookup.list_entity_names(snapshot, resource.id)
            return serializers.serialize_entity(snapshot, resource) | {
                "disambiguator": resource.disambiguator,
                "names": [name.name for name in name_rows if name.id_source is None],
                "external_ids": [
                    {"id": name_row.name, "source": name_row.id_source}
                    for name_row in name_rows
                    if name_row.id_source is not None
                ],
                "merged_ids": [
                    ids.encode("entity", id)
                    for id in sorted({name_row.entity_id for name_row in name_rows} - {resource.id})
                ],
                "fact_count": entity_lookup.count_facts_by_entity(snapshot, [resource.id])[resource.id],
            }
        case Fact():
            fact_fields = serializers.serialize_fact(snapshot, arguments, resource, resource.subject_id)
            directional_keys = ("direction", "other_id", "other_name")
            return serializers.serialize_triple(ids, resource) | {
                key: fact_fields[key] for key in fact_fields if key not in directional_keys
            }
        case DerivedFact():
            return {
                **serializers.build_derived_fact_row(snapshot, arguments, resource).data,
                "rule_version": resource.rule_version,
            }
        case Rule():
            return serializers.serialize_rule(ids, resource) | {
                "definition": resource.definition,
                "most_conclusions": resource.max_conclusions,
            }
        case DocumentInfo():
            length = read_document_text(snapshot, resource, length=0)[1]
            return resource.to_json(ids) | {"deleted_at": resource.invalidated_at, "total_chars": length}
        case Proposal():
            quotes = [quote.to_json(ids) for quote in resource.quotes]
            return resource.to_json(ids) | {"since": resource.recorded_at, "quotes": quotes}


def get_field(record_data: Json, path: str) -> Any:
    """Return the value at a dotted `path`, in which a number indexes a list."""
    value: Any = record_data
    for segment in path.split("."):
        if isinstance(value, list | tuple):
            value = {str(index): item for index, item in enumerate(value)}
        if not isinstance(value, dict) or segment not in value:
            hint = (
                f"It has {', '.join(list(value)[:40])}."
                if isinstance(value, dict) and value
                else "The parent has no fields."
            )
            raise InvalidInputError(f"field is {path[:100]!r}, but the record has no field {segment[:60]!r}. {hint}")
        value = value[segment]
    return value


def _format_invalidation_suffix(snapshot: Snapshot, resource: Fact | DerivedFact | Rule) -> str:
    invalidated_at = resource.invalidated_at
    return (
        f", invalidated at {format_rfc3339(invalidated_at)}"
        if invalidated_at and invalidated_at <= snapshot.as_of
        else ""
    )
