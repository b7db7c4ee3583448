"""Generator of the tool reference. After changing a tool, run `python -m server.mcp.reference > docs/tools.md`."""

from collections.abc import Iterator, Mapping
from typing import Any

from graph.query.sql.views import ALLOWED_FUNCTIONS, VIEWS
from server.mcp.arguments import ReadArguments
from server.mcp.registry import TOOLS
from server.mcp.results import Json
from server.mcp.schemas import build_input_schema
from server.mcp.tool import Tool

_HEADER = """\
# MCP tools

<!-- Generated from the tools' declarations: python -m server.mcp.reference > docs/tools.md -->

[Agents](agents.md) covers connecting, budgets, cursors and limits. An argument in bold is required.

Every tool accepts `token_budget`. Every read-only tool also accepts `as_of`, `before` and `cursor`.
Every reply has `kb_id` and `notes`, which repeats the warnings in its text. A read adds `next_cursor` and the
effective `as_of` and `before`, and one that accepts `at` adds `at` and, if it was given, `at_precision`.
`valid_from_period` and `valid_to_period` are present only for a [quarter, half-year, week or season](time.md#periods),
and `date_interpretations` only for a proposal with an [ambiguous date](time.md#ambiguous-dates).
"""
_CONSTRAINT_LABELS = {"minimum": "at least", "maximum": "at most", "maxItems": "up to", "default": "default"}


def render_reference() -> str:
    tool_lines = [line for tool in TOOLS.values() for line in _render_tool_section(tool)]
    return "\n".join([_HEADER, *tool_lines, *_render_sql_section(), ""])


def _render_tool_section(tool: Tool) -> Iterator[str]:
    yield from (f"## {tool.name}", "", tool.description, "")
    conditions = (
        tool.toolset and f"Served with `?tools={tool.toolset}`.",
        f"The default `token_budget` is {tool.default_token_budget:,}.",
    )
    for paragraph in filter(None, (tool.reference_text, " ".join(filter(None, conditions)))):
        yield from (paragraph, "")
    if rows := list(render_argument_rows(build_input_schema(tool))):
        yield from ("| Argument | Type | Notes |", "|---|---|---|", *rows, "")
    yield from (f"Returns {_render_output_fields(tool.output_schema)}.", "")


def render_argument_rows(schema: Json, prefix: str = "") -> Iterator[str]:
    for name, property_schema in schema["properties"].items():
        if not prefix and name in ReadArguments.model_fields:
            continue
        item = property_schema.get("items", property_schema)
        choices = ", ".join(f"`{choice}`" for choice in item.get("enum", ()))
        limits = ", ".join(
            f"{constraint_label} {str(property_schema[key]).lower()}"
            for key, constraint_label in _CONSTRAINT_LABELS.items()
            if property_schema.get(key, "") != ""
        )
        notes = "; ".join(filter(None, (property_schema.get("description", "").removesuffix("."), choices, limits)))
        label = f"**`{prefix}{name}`**" if name in schema.get("required", ()) else f"`{prefix}{name}`"
        type_name = f"{item['type']}[]" if "items" in property_schema else item["type"]
        yield f"| {label} | {type_name} | {notes} |"
        if "properties" in item:
            yield from render_argument_rows(item, f"{prefix}{name}[].")


def _render_output_fields(schemas: Mapping[str, Any]) -> str:
    descriptions = []
    for name, schema in schemas.items():
        item_schema = schema[0] if isinstance(schema, list) else schema
        label = f"`{name}[]`" if isinstance(schema, list) else f"`{name}`"
        descriptions.append(
            f"{label} ({_render_output_fields(item_schema)})" if isinstance(item_schema, Mapping) else label
        )
    return ", ".join(descriptions)


def _render_sql_section() -> Iterator[str]:
    yield from ("## SQL views", "", "| View | Columns | Notes |", "|---|---|---|")
    yield from (
        f"| `{name}` | {columns} | {description.replace('*', '…')} |" for name, (columns, description) in VIEWS.items()
    )
    yield from ("", f"Functions: {', '.join(sorted(ALLOWED_FUNCTIONS))}.")


if __name__ == "__main__":
    print(render_reference(), end="")
