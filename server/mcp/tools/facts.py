"""Tools that query facts, starting from an entity."""

from itertools import groupby
from typing import Annotated, Literal

from pydantic import Field

from graph.query import derived, entity_lookup, rules
from graph.query.entity_facts import EntityFacts, FactListMode, get_entity_facts
from graph.query.facts import Fact
from graph.query.snapshot import Snapshot
from graph.review import failed_lookups, mentions
from server.mcp import serializers
from server.mcp.arguments import ReadArguments
from server.mcp.entity_refs import format_unreviewed_hints, resolve_entity
from server.mcp.formatting import (
    format_count,
    format_undated_notes,
    to_single_line,
)
from server.mcp.results import Json, Row, RowLists, ToolResult, render_row_lists
from server.mcp.serializers import DERIVED_FACT_SCHEMA, ENTITY_SCHEMA, FACT_SCHEMA
from server.mcp.token_budget import MAX_REPLY_TOKENS
from server.mcp.tool import ToolCall, declare_tool

MAX_FACTS_PER_PAGE = 300
_CANDIDATES_PER_PAGE = 10
_MAX_CANDIDATES = 50
_MAX_DERIVED_FACTS_PER_PAGE = 100

AtArgument = Annotated[str | None, Field(description="Valid time: only facts that hold on this date")]
EntityArgument = Annotated[str, Field(description="A name or id")]
LimitArgument = Annotated[int, Field(ge=1, description=f"Per page, at most {MAX_FACTS_PER_PAGE}")]

_PENDING_SCHEMA = {"pending_proposals": int, "unreviewed_notes": int}
_FACT_COUNTS_SCHEMA = {
    "entity": ENTITY_SCHEMA,
    "matched_facts": int,
    "undated_facts": int,
    "limit": int,
    "truncated": bool,
}


class FindEntitiesArguments(ReadArguments):
    name: str


@declare_tool(
    "find_entities", {"entities": [serializers.CANDIDATE_SCHEMA], **_PENDING_SCHEMA}, token_budget=MAX_REPLY_TOKENS
)
def find_entities(call: ToolCall, arguments: FindEntitiesArguments) -> ToolResult:
    """Find entities by all or part of a name, alias or external id. Use it when unsure of a name.

    Matching ignores case and accents, and tolerates a typo. A page has 10 candidates, best first, out of at most 50.
    """
    snapshot = call.open_snapshot(arguments)
    candidates = entity_lookup.search_entities(snapshot, arguments.name, _MAX_CANDIDATES)
    rows = [
        serializers.build_candidate_row(snapshot, candidate.entity, candidate.fact_count) for candidate in candidates
    ]
    if not any(candidate.is_exact for candidate in candidates):
        failed_lookups.record_failed_lookup(snapshot, arguments.name)
    pending, notes = _get_pending_counts(snapshot, arguments.name)
    heading = "Entities, best match first:" if candidates else "No entity has a matching name."
    return ToolResult(heading, pending, {"entities": rows}, page_size=_CANDIDATES_PER_PAGE, notes=notes)


class EntityFactsArguments(ReadArguments):
    entity_id: EntityArgument
    predicate: str | None = None
    object_type: str | None = None
    at: AtArgument = None
    since: str | None = None
    until: str | None = None
    limit: LimitArgument = 80
    derived: Literal["all", "matching", "none"] = Field("all", description="matching: the filters apply to them too")


_DERIVED_COUNTS = {"matched_derived_facts": int, "derived_truncated": bool}


@declare_tool(
    "entity_facts",
    {
        **_FACT_COUNTS_SCHEMA,
        "total_facts": int,
        **_DERIVED_COUNTS,
        **_PENDING_SCHEMA,
        "facts": [FACT_SCHEMA],
        "derived_facts": [DERIVED_FACT_SCHEMA],
    },
    token_budget=MAX_REPLY_TOKENS,
)
def list_entity_facts(call: ToolCall, arguments: EntityFactsArguments) -> ToolResult:
    """List one entity's facts in both directions, with their dates, and its derived facts. Use it for "who was X in
    2024" (at) and "what did we have on record then" (as_of).

    `since` and `until` select the facts that hold at some time between them. `predicate` is a key or a label, and
    `object_type` is the class of the other entity. These filters and `limit` apply to `facts`. Only `at` and the
    transaction time apply to `derived_facts`, unless `derived` is `matching`. A page has up to 100 derived facts.
    `truncated` and `derived_truncated` show which list continues on the next page. `undated_facts` counts the facts
    excluded only because their dates are unknown.
    """
    snapshot = call.open_snapshot(arguments)
    query_result, result = _query_entity_facts(call, snapshot, arguments, arguments.entity_id, "facts")
    pending, notes = _get_pending_counts(snapshot, query_result.entity.name)
    result.fields |= {"total_facts": query_result.total_count, **pending}
    derived_offset = call.position.get_offset(1)
    derived_page = derived.DerivedFactPage([], 0)
    if arguments.derived != "none":
        filters = _get_filters(arguments) if arguments.derived == "matching" else {}
        derived_page = derived.list_entity_derivations(
            snapshot, query_result.entity.id, limit=_MAX_DERIVED_FACTS_PER_PAGE, offset=derived_offset, **filters
        )
        notes = [*notes, *rules.describe_missing_conclusions(snapshot)]
    rows = [
        serializers.build_derived_fact_row(snapshot, arguments, derived_fact)
        for derived_fact in derived_page.derived_facts
    ]
    result.lists = {"facts": _build_fact_rows(snapshot, arguments, query_result), "derived_facts": rows}
    result.has_more = result.has_more or derived_offset + len(rows) < derived_page.total_count
    result.notes = [*result.notes, *notes]

    def render_page(lists: RowLists) -> tuple[Json, list[str]]:
        fields, lines = render_row_lists(lists)
        is_truncated = derived_offset + len(lists["derived_facts"]) < derived_page.total_count
        return fields | {"matched_derived_facts": derived_page.total_count, "derived_truncated": is_truncated}, lines

    result.render_rows = render_page
    return result


class NeighborsArguments(ReadArguments):
    entity: EntityArgument
    predicate: str | None = None
    object_type: str | None = None
    at: AtArgument = None
    limit: LimitArgument = 40


_NEIGHBOR_SCHEMA = {**ENTITY_SCHEMA, "fact_id": str, **serializers.VALIDITY_SCHEMA, "conflicts_with": [str]}
_GROUP_SCHEMA = {"predicate_key": str, "predicate_label": str, "direction": str, "neighbors": [_NEIGHBOR_SCHEMA]}


@declare_tool("neighbors", {**_FACT_COUNTS_SCHEMA, "groups": [_GROUP_SCHEMA]}, token_budget=MAX_REPLY_TOKENS)
def list_neighbors(call: ToolCall, arguments: NeighborsArguments) -> ToolResult:
    """List the entities one hop from an entity, grouped by predicate. Uses fewer tokens than entity_facts.

    An entity is listed once for each fact that links it. A group can continue on the next page.
    """
    snapshot = call.open_snapshot(arguments)
    query_result, result = _query_entity_facts(call, snapshot, arguments, arguments.entity, "neighbors")
    ids, center_id = snapshot.ids, query_result.entity.id
    neighbors_by_id = entity_lookup.get_entities(
        snapshot, {get_neighbor_id(fact, center_id) for fact in query_result.facts}
    )
    rows = []
    for fact in query_result.facts:
        neighbor, predicate = neighbors_by_id[get_neighbor_id(fact, center_id)], fact.predicate
        data = serializers.serialize_entity(snapshot, neighbor)
        data |= {
            "fact_id": ids.encode("fact", fact.id),
            **serializers.serialize_validity(fact.valid_from, fact.valid_to),
        }
        data["conflicts_with"] = [ids.encode("fact", id) for id in fact.conflicting_fact_ids]
        group = (predicate.key, predicate.label, "out" if fact.subject_id == center_id else "in")
        parts = (serializers.format_entity(neighbor), fact.valid_time_text, serializers.format_fact_refs(ids, fact))
        rows.append(Row((group, data), f"- {' '.join(filter(None, parts))}"))

    def group_by_predicate(lists: RowLists) -> tuple[Json, list[str]]:
        groups, lines, name = [], [], query_result.entity.name
        for (key, label, direction), members in groupby(lists["groups"], lambda row: row.data[0]):
            rows = list(members)
            group = {"predicate_key": key, "predicate_label": label, "direction": direction}
            groups.append(group | {"neighbors": [row.data[1] for row in rows]})
            lines.append(to_single_line(f"{name} {label}:" if direction == "out" else f"… {label} {name}:"))
            lines += [row.text for row in rows]
        return {"groups": groups}, lines

    result.lists, result.render_rows = {"groups": rows}, group_by_predicate
    return result


class TimelineArguments(ReadArguments):
    entity: EntityArgument
    predicate: str | None = None
    since: str | None = None
    until: str | None = None
    limit: LimitArgument = 60


@declare_tool("timeline", {**_FACT_COUNTS_SCHEMA, "facts": [FACT_SCHEMA]}, token_budget=MAX_REPLY_TOKENS)
def get_timeline(call: ToolCall, arguments: TimelineArguments) -> ToolResult:
    """List one entity's dated facts by valid time, earliest first. Use it for a history or a succession.

    `since` and `until` select the facts that hold at some time between them.
    """
    snapshot = call.open_snapshot(arguments)
    query_result, result = _query_entity_facts(call, snapshot, arguments, arguments.entity, "timeline")
    result.lists = {"facts": _build_fact_rows(snapshot, arguments, query_result)}
    return result


def _query_entity_facts(
    call: ToolCall,
    snapshot: Snapshot,
    arguments: EntityFactsArguments | NeighborsArguments | TimelineArguments,
    name: str,
    mode: FactListMode,
) -> tuple[EntityFacts, ToolResult]:
    """Return one page of facts, and a result whose rows the caller must add."""
    entity = resolve_entity(snapshot, name)
    limit, offset = min(arguments.limit, MAX_FACTS_PER_PAGE), call.position.get_offset()
    query_result = get_entity_facts(snapshot, entity, mode, limit=limit, offset=offset, **_get_filters(arguments))
    has_more = offset + len(query_result.facts) < query_result.matched_count
    fields = {
        "entity": serializers.serialize_entity(snapshot, entity),
        "matched_facts": query_result.matched_count,
        "undated_facts": query_result.undated_count,
    }
    count_text = format_count(query_result.matched_count, "fact")
    if query_result.matched_count != query_result.total_count:
        count_text += f" of its {query_result.total_count}"
    return query_result, ToolResult(
        f"{serializers.format_entity(entity)}: {count_text}.",
        fields | {"limit": limit, "truncated": has_more},
        has_more=has_more,
        notes=format_undated_notes(query_result.undated_count, "fact"),
        truncation_field="truncated",
    )


def _get_filters(arguments: EntityFactsArguments | NeighborsArguments | TimelineArguments) -> dict[str, str | None]:
    return {name: getattr(arguments, name, None) for name in ("predicate", "object_type", "since", "until")}


def _build_fact_rows(snapshot: Snapshot, arguments: ReadArguments, query_result: EntityFacts) -> list[Row]:
    ids, center_id = snapshot.ids, query_result.entity.id
    return [
        Row(serializers.serialize_fact(snapshot, arguments, fact, center_id), f"- {serializers.format_fact(ids, fact)}")
        for fact in query_result.facts
    ]


def get_neighbor_id(fact: Fact, entity_id: int) -> int:
    return (fact.object_id or entity_id) if fact.subject_id == entity_id else fact.subject_id


def _get_pending_counts(snapshot: Snapshot, name: str) -> tuple[Json, list[str]]:
    mention_counts = mentions.count_unreviewed_mentions(snapshot, name)
    return {
        "pending_proposals": mention_counts.proposal_count,
        "unreviewed_notes": mention_counts.note_count,
    }, format_unreviewed_hints(mention_counts)
