"""The `changes` tool, which reads a range of transaction time."""

from dataclasses import replace

from pydantic import Field

from graph.ledger.reconcile import ChangeKind
from graph.model.time_values import MICROSECOND, format_rfc3339
from graph.query import changes
from graph.query.changes import ChangeEvent
from graph.query.snapshot import Snapshot, parse_start_instant
from server.mcp import serializers
from server.mcp.arguments import ReadArguments
from server.mcp.entity_refs import resolve_entity
from server.mcp.formatting import to_single_line
from server.mcp.results import Row, ToolResult
from server.mcp.token_budget import MAX_REPLY_TOKENS
from server.mcp.tool import ToolCall, declare_tool

EVENTS_PER_PAGE = 40
EVENT_SCHEMA = {
    "fact_id": str, "at": str, "kind": str, **serializers.TRIPLE_SCHEMA, "supersedes": str | None,
    "document_id": str | None,
    "filename": str | None, "quote": str | None,
}  # fmt: skip


class ChangesArguments(ReadArguments):
    since: str
    until: str | None = None
    entity_id: str | None = Field(None, description="A name or id")
    kinds: list[ChangeKind] | None = None


@declare_tool(
    "changes",
    {"since": str, "until": str, "limit": int, "limit_reached": bool, "changes": [EVENT_SCHEMA]},
    token_budget=MAX_REPLY_TOKENS,
)
def list_changes(call: ToolCall, arguments: ChangesArguments) -> ToolResult:
    """List the facts added or revised in a range of transaction time, newest first. Use it for "what changed since
    Monday", not for what happened in the world then.

    `since` is inclusive and `until` exclusive; a date as `until` includes that whole date. Polling from the returned
    `until` gives each event exactly once. Pass an event's `at` as `before` to read the knowledge base just before it.
    The kinds are `asserted` (new), `corrected` (supersedes a fact, including an automatic end), `rejected` (retracted)
    and `merged` (moved by a merge or unmerge). A page has 40 events.
    """
    pinned_as_of = call.position.as_of
    before = None if pinned_as_of else arguments.before
    window = changes.open_change_window(
        call.conn,
        call.auth,
        arguments.since,
        arguments.until,
        as_of=pinned_as_of or arguments.as_of,
        before=before,
        clock_state=call.clock_state,
    )
    snapshot = call.snapshot = replace(
        window.snapshot, before=parse_start_instant(arguments.before, "before") if arguments.before else None
    )
    after = call.position.after and (snapshot.as_of - call.position.after[0] * MICROSECOND, call.position.after[1])
    entity = resolve_entity(snapshot, arguments.entity_id) if arguments.entity_id else None
    entity_id = entity.id if entity else None
    events = changes.list_changes(
        window, entity_id=entity_id, kinds=arguments.kinds or (), limit=EVENTS_PER_PAGE + 1, after=after
    )
    entity_suffix = f" to {serializers.format_entity(entity)}" if entity else ""
    return ToolResult(
        f"{'Changes' if events else 'No changes'}{entity_suffix} from {format_rfc3339(window.since)} until "
        f"{format_rfc3339(window.until)}.",
        {
            "since": window.since,
            "until": window.until,
            "limit": EVENTS_PER_PAGE,
            "limit_reached": len(events) >= EVENTS_PER_PAGE,
        },
        {"changes": [build_event_row(snapshot, event) for event in events[:EVENTS_PER_PAGE]]},
        has_more=len(events) > EVENTS_PER_PAGE,
        truncation_field="limit_reached",
    )


def build_event_row(snapshot: Snapshot, event: ChangeEvent) -> Row:
    ids, fact = snapshot.ids, event.fact
    data = {
        "fact_id": ids.encode("fact", fact.id),
        "at": event.at,
        "kind": event.kind,
        **serializers.serialize_triple(ids, fact),
        "supersedes": ids.encode_optional("fact", fact.supersedes),
        "document_id": ids.encode_optional("document", event.document_id),
        "filename": event.filename,
        "quote": event.quote,
    }
    text = f"- {format_rfc3339(event.at)} {event.kind}: {serializers.format_fact(ids, fact)}"
    source = to_single_line(f" from {event.filename}") if event.filename else ""
    return Row(data, text + source, after=((snapshot.as_of - event.at) // MICROSECOND, fact.id))
