"""The REST operations that a tool's handler serves. To add one, add an entry to `OPERATIONS`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from server.mcp import schemas
from server.mcp.registry import TOOLS
from server.mcp.results import Json
from server.mcp.tool import Tool
from server.mcp.tools import browse
from server.mcp.tools.search import DOCUMENT_SCHEMA

_BROWSE_ARGUMENTS = ("as_of", "before", "cursor")


@dataclass(frozen=True)
class Operation:
    name: str
    path: str
    """Relative to the knowledge base. Each path parameter is an argument of the tool."""
    tool_name: str
    summary: str
    mode: str | None = None
    """The mode of `browse`."""
    output_fields: Mapping[str, Any] = field(default_factory=dict)
    """The response's own fields, if they are not the tool's `output_schema`."""
    has_token_budget: bool = False
    """Whether a token budget limits a page. Otherwise, only the tool's row limit does."""

    @property
    def tool(self) -> Tool:
        return TOOLS[self.tool_name]

    @property
    def method(self) -> str:
        return "POST" if self.tool.is_write else "GET"

    @cached_property
    def input_schema(self) -> Json:
        """Return the JSON Schema of the arguments that a caller may send, including the path parameters."""
        schema = schemas.build_input_schema(self.tool)
        names = {*browse.MODES[self.mode][1], *_BROWSE_ARGUMENTS} if self.mode else set(schema["properties"])
        if not self.has_token_budget:
            names.discard("token_budget")
        return {
            "type": "object",
            "properties": {name: value for name, value in schema["properties"].items() if name in names},
            "required": [name for name in schema.get("required", ()) if name in names],
        }

    def is_path_parameter(self, name: str) -> bool:
        return f"{{{name}}}" in self.path


def _declare_browse_operation(mode: str, summary: str, output_fields: Mapping[str, Any] | None = None) -> Operation:
    output_fields = output_fields or {mode: TOOLS["browse"].output_schema[mode]}
    return Operation(f"list_{mode}", f"/{mode}", "browse", summary, mode, output_fields)


_TERM_SCHEMA = {"key": str, "label": str, "parents": [str]}

OPERATIONS = (
    Operation(
        "recall", "/recall", "recall", "Answer a question with facts and passages, or get a briefing",
        has_token_budget=True,
    ),
    Operation("find_entities", "/entities", "find_entities", "Find entities by name, alias or external id"),
    Operation("list_entity_facts", "/entities/{entity_id}/facts", "entity_facts", "List an entity's facts"),
    Operation("find_paths", "/paths", "paths_between", "Find the paths of facts between two entities"),
    Operation("list_changes", "/changes", "changes", "List the changes in a range of transaction time"),
    Operation("search_passages", "/search", "search_chunks", "Search documents and notes for passages"),
    _declare_browse_operation(
        "documents", "List documents and notes, newest first",
        {"documents": [{**DOCUMENT_SCHEMA, "opening": str | None}]},
    ),
    Operation("get_document", "/documents/{document_id}", "get_document", "Read a document or note"),
    Operation("add_note", "/notes", "remember", "Store a note and propose its facts"),
    _declare_browse_operation("proposals", "List proposals, oldest first"),
    Operation("propose_facts", "/proposals", "propose_facts", "Propose facts from a stored document"),
    _declare_browse_operation("conflicts", "List open conflicts, oldest first"),
    _declare_browse_operation(
        "ontology", "List predicates and classes, most used first",
        {
            "predicates": [{**_TERM_SCHEMA, "temporal": str, "facts": int}],
            "classes": [{**_TERM_SCHEMA, "entities": int}],
        },
    ),
    _declare_browse_operation("rules", "List rules, each with its number of conclusions"),
)  # fmt: skip
