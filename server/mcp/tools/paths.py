"""The `paths_between` tool."""

from pydantic import Field

from graph.query import paths
from server.mcp import serializers
from server.mcp.arguments import ReadArguments
from server.mcp.entity_refs import resolve_entity
from server.mcp.formatting import format_count, to_single_line
from server.mcp.results import Json, Row, RowLists, ToolResult, render_row_lists
from server.mcp.serializers import ENTITY_SCHEMA
from server.mcp.token_budget import MAX_REPLY_TOKENS
from server.mcp.tool import ToolCall, declare_tool
from server.mcp.tools.facts import AtArgument, EntityArgument, get_neighbor_id

_PATHS_PER_PAGE = 10


class PathsBetweenArguments(ReadArguments):
    start: EntityArgument = Field(alias="from")
    to: EntityArgument
    max_hops: int = Field(paths.MAX_HOPS, ge=1, le=paths.MAX_HOPS)
    at: AtArgument = None


_PATH_STEP_SCHEMA = {"id": str, "direction": str, **serializers.TRIPLE_SCHEMA}


@declare_tool(
    "paths_between",
    {
        "from": ENTITY_SCHEMA,
        "to": ENTITY_SCHEMA,
        "truncated": bool,
        "exhaustive": bool,
        "paths": [{"hops": int, "facts": [_PATH_STEP_SCHEMA]}],
    },
    token_budget=MAX_REPLY_TOKENS,
)
def find_paths(call: ToolCall, arguments: PathsBetweenArguments) -> ToolResult:
    """Find the paths of facts between two entities, shortest first. Use it for "how are X and Y connected".

    Facts link in either direction: a step's `direction` is `out` if it runs from subject to object. With `at`, all
    facts of a path hold at one instant within that period. A page has 10 paths, and `truncated` is true if more
    follow. `exhaustive` is true only if no other path can follow: the list is not truncated, and the search did not
    reach its work limit.
    """
    snapshot = call.open_snapshot(arguments)
    start, end = resolve_entity(snapshot, arguments.start), resolve_entity(snapshot, arguments.to)
    query_result = paths.find_paths(
        snapshot,
        start.id,
        end.id,
        max_hops=arguments.max_hops,
        limit=_PATHS_PER_PAGE + 1,
        offset=call.position.get_offset(),
    )
    rows = []
    for path in query_result.paths[:_PATHS_PER_PAGE]:
        steps, current_id = [], start.id
        for fact in path:
            step = {
                "id": snapshot.ids.encode("fact", fact.id),
                "direction": "out" if fact.subject_id == current_id else "in",
            }
            steps.append(step | serializers.serialize_triple(snapshot.ids, fact))
            current_id = get_neighbor_id(fact, current_id)
        text = "; ".join(serializers.format_fact(snapshot.ids, fact) for fact in path)
        rows.append(Row({"hops": len(path), "facts": steps}, f"- {text}"))
    heading = f"from {start.name} to {end.name} within {format_count(arguments.max_hops, 'hop')}."

    def render_page(lists: RowLists) -> tuple[Json, list[str]]:
        fields, lines = render_row_lists(lists)
        is_truncated = len(lists["paths"]) < len(query_result.paths)
        return fields | {"truncated": is_truncated, "exhaustive": query_result.is_complete and not is_truncated}, lines

    return ToolResult(
        to_single_line(
            f"Paths {heading}" if rows else f"No path {'' if query_result.is_complete else 'found '}{heading}"
        ),
        {"from": serializers.serialize_entity(snapshot, start), "to": serializers.serialize_entity(snapshot, end)},
        {"paths": rows},
        has_more=len(query_result.paths) > _PATHS_PER_PAGE,
        render_rows=render_page,
        notes=() if query_result.is_complete else ["The search reached its work limit, so other paths may exist."],
    )
