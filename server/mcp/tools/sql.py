"""The `query_sql` tool, for queries that no other tool supports."""

from pydantic import Field

from graph.errors import InvalidInputError
from graph.query import rules
from graph.query.sql import executor
from graph.query.sql.views import ALLOWED_FUNCTIONS, VIEWS
from server.mcp.arguments import ReadArguments
from server.mcp.formatting import format_count, format_value, to_single_line
from server.mcp.results import Row, ToolResult
from server.mcp.tool import ToolCall, declare_tool


class QuerySqlArguments(ReadArguments):
    sql: str | None = None
    at: str | None = Field(None, description="Valid time: only facts that hold on this date")


_OUTPUT_SCHEMA = {
    "columns": [str], "rows": [list], "row_count": int, "limit_reached": bool,
    "views": [{"name": str, "columns": [str], "about": str}],
}  # fmt: skip


@declare_tool("query_sql", _OUTPUT_SCHEMA)
def query_sql(call: ToolCall, arguments: QuerySqlArguments) -> ToolResult:
    """Run one read-only Postgres SELECT, to count, rank or join. The main view is facts(id, subject, subject_type,
    predicate, object, object_type, value, number, unit, valid_from, valid_to), with names and ISO prefixes as text.
    With no sql, it lists all views.

    `as_of` and `before` apply to every view. A query is limited to 5 seconds, 1,000 rows and 1 MB; `limit_reached` is
    true if there were more rows. A number that JSON would round is returned as a string. Each page runs the query
    again, so use ORDER BY.
    """
    snapshot = call.open_snapshot(arguments)
    if arguments.sql is None:
        rows = [
            Row(
                {"name": name, "columns": columns.split(", "), "about": description},
                f"- {name}({columns}). {description}.",
            )
            for name, (columns, description) in VIEWS.items()
        ]
        return ToolResult("Views:", lists={"views": rows}, notes=[f"Functions: {' '.join(ALLOWED_FUNCTIONS)}"])
    # These import sqlglot, which would slow server startup.
    from graph.query.sql.entity_filters import build_indexed_query
    from graph.query.sql.validator import MAX_SQL_CHARS, validate_sql

    query = validate_sql(arguments.sql)
    indexed_sql = build_indexed_query(snapshot, arguments.sql)
    if indexed_sql and indexed_sql != arguments.sql and len(indexed_sql) <= MAX_SQL_CHARS:
        query = validate_sql(indexed_sql)
    try:
        table = executor.execute_query(snapshot, query, use_nested_loops=indexed_sql is not None)
    except InvalidInputError as error:
        if "column" not in str(error):
            raise
        column_hints = [
            f" {name} has {columns}." for name, (columns, _) in VIEWS.items() if name in query.lower().split()
        ]
        raise InvalidInputError(f"{error}{''.join(column_hints)}") from None
    truncation_note = (
        f"Only the first {format_count(len(table.rows), 'row')} were returned. Aggregate, or use ORDER BY with OFFSET."
    )
    notes = [] if table.is_complete else [truncation_note]
    if "derived_facts" in query.lower():
        notes += rules.describe_missing_conclusions(snapshot)
    return ToolResult(
        to_single_line(f"{format_count(len(table.rows), 'row')} of {' | '.join(table.columns)}."),
        {"columns": table.columns, "row_count": len(table.rows), "limit_reached": not table.is_complete},
        {"rows": [Row(row, " | ".join(map(format_value, row))) for row in table.rows]},
        notes=notes,
    )
