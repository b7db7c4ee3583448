"""The `browse` tool, which lists the contents of a knowledge base."""

from collections.abc import Callable
from typing import Any, Literal, LiteralString

from pydantic import Field

from graph.documents.queries import (
    DocumentFilter,
    count_documents_by_category,
    get_document,
    list_documents,
    read_document_text,
)
from graph.documents.versions import DocumentKind
from graph.errors import InvalidInputError
from graph.jobs import queue
from graph.model.ontology import get_predicate
from graph.query import conflicts, entity_lookup, rules, statistics
from graph.query.snapshot import Snapshot
from graph.review import queries
from server.mcp import serializers
from server.mcp.arguments import ReadArguments
from server.mcp.entity_refs import format_ref, parse_ref, resolve_entity
from server.mcp.formatting import format_count, to_single_line
from server.mcp.results import Json, Row, ToolResult
from server.mcp.tool import ToolCall, declare_tool
from server.mcp.tools import browse_overview

_PAGE_SIZE = 50
_NOTE_PREVIEW_CHARS = 120


class BrowseArguments(ReadArguments):
    mode: Literal[
        "overview", "ontology", "entities", "documents", "categories", "rules", "proposals", "conflicts", "jobs"
    ]
    query: str | None = Field(None, description="ontology, documents: part of a key or path")
    type: str | None = Field(None, description="entities: a class")
    category: str | None = None
    kind: DocumentKind | None = None
    status: Literal["pending", "support", "confirmed", "rejected", "withdrawn", "any"] = Field(
        "pending", description="proposals: pending unless given"
    )
    mine: bool | None = Field(None, description="proposals: only this token's")
    document_id: str | None = None
    predicate: str | None = None
    entity: str | None = None


def _list_entities(call: ToolCall, snapshot: Snapshot, arguments: BrowseArguments) -> ToolResult:
    matches = statistics.list_entities(snapshot, arguments.type, after=call.position.after or 0, limit=_PAGE_SIZE + 1)
    counts = entity_lookup.count_facts_by_entity(snapshot, [entity.id for entity in matches])
    rows = [
        serializers.build_candidate_row(snapshot, entity, counts[entity.id])._replace(after=entity.id)
        for entity in matches
    ]
    return _build_page("entities", "oldest first", rows)


def _list_documents(call: ToolCall, snapshot: Snapshot, arguments: BrowseArguments) -> ToolResult:
    document_filter = DocumentFilter(arguments.kind, arguments.category, arguments.query)
    matches = list_documents(snapshot, document_filter, before=call.position.after, limit=_PAGE_SIZE + 1)
    rows = []
    for entry in matches:
        preview = read_document_text(snapshot, entry, length=_NOTE_PREVIEW_CHARS)[0] if entry.kind == "note" else None
        text = f"- {serializers.format_document(snapshot.ids, entry)}"
        if preview:
            text += to_single_line(f": {preview}")
        rows.append(Row(entry.to_json(snapshot.ids) | {"opening": preview}, text, entry.id))
    return _build_page("documents", "newest first", rows)


def _list_categories(call: ToolCall, snapshot: Snapshot, arguments: BrowseArguments) -> ToolResult:
    rows = [
        Row(
            {"category": name, "documents": count},
            to_single_line(f"- {name or '(none)'}: {format_count(count, 'document')}"),
        )
        for name, count in count_documents_by_category(snapshot).items()
    ]
    return ToolResult(f"{format_count(len(rows), 'category', 'categories')}.", lists={"categories": rows})


def _list_rules(call: ToolCall, snapshot: Snapshot, arguments: BrowseArguments) -> ToolResult:
    matches = rules.list_rules(snapshot)
    counts = rules.count_conclusions_by_rule(snapshot, [rule.id for rule in matches])
    rows = [
        Row(
            serializers.serialize_rule(snapshot.ids, rule) | {"conclusions": counts[rule.id]},
            f"- {serializers.format_rule(snapshot.ids, rule)}: {format_count(counts[rule.id], 'conclusion')}",
        )
        for rule in matches
    ]
    return ToolResult(f"{format_count(len(rows), 'rule')}.", lists={"rules": rows})


def _list_proposals(call: ToolCall, snapshot: Snapshot, arguments: BrowseArguments) -> ToolResult:
    predicate = arguments.predicate and snapshot.ontology.find_predicate(arguments.predicate)
    proposal_filter = queries.ProposalFilter(
        None if arguments.status == "any" else arguments.status,
        call.auth.token_id if arguments.mine else None,
        parse_ref(snapshot.ids, "document", arguments.document_id) if arguments.document_id else None,
        predicate.key if predicate else arguments.predicate,
    )
    if proposal_filter.document_id is not None:
        get_document(snapshot, proposal_filter.document_id, include_deleted=True)
    matches = queries.list_proposals(snapshot, proposal_filter, after=call.position.after or 0, limit=_PAGE_SIZE + 1)
    if arguments.predicate and not (matches or call.position.after):
        # Raises an error for a typo. An inferred predicate would have had matches.
        get_predicate(snapshot.ontology, arguments.predicate)
    rows = [
        Row(
            proposal.to_json(snapshot.ids),
            f"- {proposal.status}, {serializers.format_proposal(snapshot, proposal)}",
            proposal.id,
        )
        for proposal in matches
    ]
    return _build_page("proposals", f"with the status {arguments.status}, oldest first", rows)


def _list_conflicts(call: ToolCall, snapshot: Snapshot, arguments: BrowseArguments) -> ToolResult:
    entity_id = resolve_entity(snapshot, arguments.entity).id if arguments.entity else None
    ids, rows = snapshot.ids, []
    for conflict in conflicts.list_conflicts(
        snapshot, entity_id=entity_id, after=call.position.after or 0, limit=_PAGE_SIZE + 1
    ):
        sides = {"prior": conflict.prior, "incoming": conflict.incoming}
        data: Json = {"id": ids.encode("conflict", conflict.id), "reason": conflict.reason}
        data |= {side: {"id": ids.encode("fact", fact.id), "statement": str(fact)} for side, fact in sides.items()}
        text = " against ".join(f"{fact} [{format_ref(ids, 'fact', fact.id)}]" for fact in sides.values())
        text = to_single_line(f"- {text}: {conflicts.CONFLICT_REASONS[conflict.reason]}")
        rows.append(Row(data | {"recorded_at": conflict.recorded_at}, text, conflict.id))
    return _build_page("conflicts", "that are open, oldest first", rows)


def _list_jobs(call: ToolCall, snapshot: Snapshot, arguments: BrowseArguments) -> ToolResult:
    rows = []
    for job in queue.list_jobs(call.conn, call.auth, limit=_PAGE_SIZE):
        failures = queue.list_job_items(call.conn, call.auth, job.id, only_failed=True, limit=5) if job.failed else []
        data = {key: getattr(job, key) for key in _JOB_SCHEMA} | {
            "failures": [f"{item.path}: {item.reason}" for item in failures]
        }
        error_text = "; ".join(filter(None, [job.error, *data["failures"]]))
        text = f"- job {job.id}, {job.kind}: {job.status}, {job.done} of {job.total}"
        if data["failed"]:
            text += f", {data['failed']} failed"
        if error_text:
            text += f" ({error_text})"
        rows.append(Row(data, to_single_line(text)))
    return ToolResult(f"The latest {format_count(len(rows), 'job')}, as they are now.", lists={"jobs": rows})


def _build_page(name: LiteralString, order: str, rows: list[Row]) -> ToolResult:
    heading = f"{name.capitalize()} {order}:" if rows else f"No {name} {order.rpartition(',')[0]}".strip() + "."
    return ToolResult(heading, lists={name: rows[:_PAGE_SIZE]}, has_more=len(rows) > _PAGE_SIZE)


MODES: dict[str, tuple[Callable[[ToolCall, Snapshot, BrowseArguments], ToolResult], tuple[str, ...]]] = {
    "overview": (lambda call, snapshot, _: browse_overview.get_overview(call, snapshot), ()),
    "ontology": (
        lambda _, snapshot, arguments: browse_overview.list_ontology_terms(snapshot, arguments.query),
        ("query",),
    ),
    "entities": (_list_entities, ("type",)),
    "documents": (_list_documents, ("query", "category", "kind")),
    "categories": (_list_categories, ()),
    "rules": (_list_rules, ()),
    "proposals": (_list_proposals, ("status", "mine", "document_id", "predicate")),
    "conflicts": (_list_conflicts, ("entity",)),
    "jobs": (_list_jobs, ()),
}
_JOB_SCHEMA = {
    "id": int, "kind": str, "status": str, "done": int, "total": int, "failed": int, "error": str | None,
    "created_at": str, "finished_at": str | None,
}  # fmt: skip
_CONFLICT_SIDE_SCHEMA = {"id": str, "statement": str}
_OUTPUT_SCHEMA: dict[str, Any] = {
    "mode": str, "name": str, "created_at": str, "last_write": str | None, "counts": dict,
    "earliest_start": str | None, "latest_start": str | None, "largest_classes": dict, "most_used_predicates": dict,
    "index": {"model": str, "passages": int, "unembedded": int}, "can_remember": bool,
    "predicates": [dict], "classes": [dict], "entities": [serializers.CANDIDATE_SCHEMA], "documents": [dict],
    "categories": [{"category": str | None, "documents": int}],
    "rules": [{**serializers.RULE_SCHEMA, "conclusions": int}],
    "proposals": [{**serializers.PROPOSAL_SCHEMA, "sentence": str, "document_id": str, "person": str | None,
    "agent": str | None}],
    "conflicts": [{"id": str, "reason": str, "prior": _CONFLICT_SIDE_SCHEMA, "incoming": _CONFLICT_SIDE_SCHEMA,
    "recorded_at": str}],
    "jobs": [{**_JOB_SCHEMA, "failures": [str]}],
}  # fmt: skip


@declare_tool("browse", _OUTPUT_SCHEMA)
def browse_knowledge_base(call: ToolCall, arguments: BrowseArguments) -> ToolResult:
    """List the knowledge base's contents, when you have no name to start from. Begin with overview; ontology lists
    predicate keys; proposals shows the review status of remembered facts.

    | Mode | Lists | Arguments |
    |---|---|---|
    | `overview` | counts, the main classes and predicates, the search index and its model | |
    | `ontology` | `predicates` and `classes`, most used first; unset properties are omitted | `query` |
    | `entities` | entities, oldest first | `type` |
    | `documents` | documents and notes, newest first; a note has its `opening` | `query`, `category`, `kind` |
    | `categories` | documents' categories | |
    | `rules` | rules, each with its number of conclusions | |
    | `proposals` | proposals, oldest first | `status`, `mine`, `document_id`, `predicate` |
    | `conflicts` | open conflicts | `entity` |
    | `jobs` | the latest 50 background jobs. They have no transaction time, so `as_of` and `before` are rejected | |
    """
    handler, allowed_arguments = MODES[arguments.mode]
    arguments.reject_unused(allowed_arguments, f"mode {arguments.mode}")
    if arguments.mode == "jobs" and (arguments.as_of or arguments.before):
        raise InvalidInputError("mode jobs does not accept as_of or before: jobs are listed only as they are now.")
    result = handler(call, call.open_snapshot(arguments), arguments)
    result.fields = {"mode": arguments.mode, **result.fields}
    return result
