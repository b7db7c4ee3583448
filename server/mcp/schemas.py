"""Tool definitions for `tools/list`. Input schemas are flat and have no unions, which many clients reject."""

from collections.abc import Mapping
from functools import cache
from typing import Any, get_args

from server.mcp.arguments import ReadArguments
from server.mcp.results import Json
from server.mcp.tool import Tool

JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    dict: "object",
    list: "array",
    type(None): "null",
}
_SUPPORTED_KEYWORDS = ("type", "enum", "description", "default", "minimum", "maximum", "required", "maxItems")

COMMON_FIELDS = {"kb_id": str, "notes": [str]}
READ_FIELDS = {"as_of": str, "before": str | None, "next_cursor": str | None}
VALID_TIME_FIELDS = {"at": str | None, "at_precision": str}
FRAGMENT_FIELDS = {"format": str, "text": str, "offset": int, "total_chars": int, "sha256": str, "complete": bool}


@cache
def build_tool_definition(tool: Tool) -> Json:
    hints = {"readOnlyHint": not tool.is_write, "openWorldHint": tool.open_world}
    schema = build_input_schema(tool)
    if schema["properties"].keys() & {"mode", "view"}:
        # Some clients send every default, and a mode rejects the arguments of other modes.
        for name, argument in schema["properties"].items():
            if name != "view":
                argument.pop("default", None)
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": schema,
        "outputSchema": {
            "type": "object",
            "properties": {name: _summarize_schema(shape) for name, shape in get_output_fields(tool).items()},
            "required": ["kb_id"],
        },
        "annotations": hints | {"destructiveHint": False} if tool.is_write else hints,
    }


def build_input_schema(tool: Tool) -> Json:
    schema = tool.arguments_model.model_json_schema()
    flat_schema = flatten_schema(schema, schema.get("$defs", {}))
    flat_schema.pop("description", None)
    flat_schema["properties"] = dict(
        sorted(flat_schema["properties"].items(), key=lambda item: item[0] in ReadArguments.model_fields)
    )
    return flat_schema


def get_output_fields(tool: Tool) -> dict[str, Any]:
    """Return the schema of every field that a reply can have. A fragment has only `FRAGMENT_FIELDS` and `kb_id`."""
    read_fields = READ_FIELDS | FRAGMENT_FIELDS if issubclass(tool.arguments_model, ReadArguments) else {}
    return {
        **COMMON_FIELDS,
        **read_fields,
        **(VALID_TIME_FIELDS if "at" in tool.arguments_model.model_fields else {}),
        **tool.output_schema,
    }


def flatten_schema(schema: Json, definitions: Json) -> Json:
    if "anyOf" in schema:
        schema = next(choice for choice in schema["anyOf"] if choice.get("type") != "null") | schema
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    flat_schema = {key: schema[key] for key in _SUPPORTED_KEYWORDS if schema.get(key) not in (None, [], {})}
    if "items" in schema:
        flat_schema["items"] = flatten_schema(schema["items"], definitions)
    if "properties" in schema:
        flat_schema["properties"] = {
            name: flatten_schema(property_schema, definitions) for name, property_schema in schema["properties"].items()
        }
    return flat_schema


def _summarize_schema(shape: Any) -> Json:
    """Convert `shape` to JSON Schema.

    Row fields are named but untyped: client-side validation would take longer than the call.
    """
    if isinstance(shape, list):
        description = f"Each has {', '.join(shape[0])}" if isinstance(shape[0], Mapping) else None
        return {"type": "array", "description": description} if description else {"type": "array"}
    if isinstance(shape, Mapping):
        return {"type": "object", "description": f"Has {', '.join(shape)}"}
    if choices := get_args(shape):
        return {"anyOf": [_summarize_schema(choice) for choice in choices]}
    return {"type": JSON_TYPES[shape]}
