"""Tests of the published tool definitions and reference page."""

import json
from pathlib import Path

from server.mcp import reference
from server.mcp.token_budget import count_tokens


def iter_subschemas(schema):
    yield schema
    for subschema in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
        yield from iter_subschemas(subschema)


def test_reference_page_matches_tool_declarations():
    published = (Path(__file__).parents[3] / "docs" / "tools.md").read_text("utf-8")
    assert published == reference.render_reference(), "Run: python -m server.mcp.reference > docs/tools.md"


def test_default_tool_list_fits_4000_tokens_without_output_schemas(mcp_client):
    tools = [{key: tool[key] for key in tool if key != "outputSchema"} for tool in mcp_client.list_tools().values()]
    assert len(tools) == 16
    assert count_tokens(json.dumps(tools, separators=(",", ":"))) <= 4_000


def test_input_schemas_are_flat_and_have_no_unions(create_mcp_client):
    for tool in create_mcp_client(query="?tools=documents").list_tools().values():
        for schema in iter_subschemas(tool["inputSchema"]):
            assert isinstance(schema["type"], str)
            assert not schema.keys() & {"$schema", "$ref", "$defs", "anyOf", "oneOf", "allOf"}
            assert ("items" in schema) == (schema["type"] == "array")


def test_call_with_every_default_is_accepted(mcp_client, company_ledger):
    tools = mcp_client.list_tools()
    calls = {
        "browse": {"mode": "rules"},
        "entity": {"refs": ["entity:Corvane"]},
        "metrics": {"mode": "points", "entities": ["Corvane"], "by": []},
    }
    for name, arguments in calls.items():
        properties = tools[name]["inputSchema"]["properties"]
        assert mcp_client.call_tool(
            name, **{key: schema["default"] for key, schema in properties.items() if "default" in schema}, **arguments
        )


def test_default_write_tools_only_propose_and_are_not_destructive(mcp_client):
    write_tools = {
        name: tool for name, tool in mcp_client.list_tools().items() if not tool["annotations"]["readOnlyHint"]
    }
    assert list(write_tools) == ["remember", "propose_facts"]
    assert all(tool["annotations"]["destructiveHint"] is False for tool in write_tools.values())
