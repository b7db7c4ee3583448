"""The tool registry, filtered by toolset and permission."""

from collections.abc import Collection

from graph.auth.permissions import AuthContext
from graph.errors import InvalidInputError
from server.mcp.tool import Tool
from server.mcp.tools import browse, changes, documents, entity, facts, metrics, paths, recall, remember, search, sql

TOOLS = {
    tool.name: tool
    for tool in (
        recall.recall_knowledge,
        search.search_chunks,
        search.get_document,
        search.search_docs,
        facts.find_entities,
        facts.list_entity_facts,
        facts.list_neighbors,
        facts.get_timeline,
        paths.find_paths,
        changes.list_changes,
        browse.browse_knowledge_base,
        entity.inspect_references,
        metrics.query_metrics,
        sql.query_sql,
        remember.remember_text,
        remember.propose_document_facts,
        documents.add_document,
        documents.update_document,
        documents.remove_document,
        documents.add_from_url,
        documents.reindex_documents,
        documents.evaluate_retrieval,
    )
}
_TOOLSETS = {tool.toolset for tool in TOOLS.values() if tool.toolset}


def parse_toolsets(query_values: Collection[str]) -> set[str]:
    """Parse the values of `?tools=`, each of which may be a comma-separated list."""
    enabled_toolsets = {name.strip() for names in query_values for name in names.split(",")} - {""}
    if unknown_toolsets := enabled_toolsets - _TOOLSETS:
        raise InvalidInputError(
            f"The URL has tools={min(unknown_toolsets)[:40]!r}. Allowed values: {', '.join(sorted(_TOOLSETS))}."
        )
    return enabled_toolsets


def list_permitted_tools(auth: AuthContext, enabled_toolsets: Collection[str]) -> list[Tool]:
    return [
        tool for tool in _list_enabled_tools(enabled_toolsets) if not tool.is_write or auth.has_permission("propose")
    ]


def get_tool(name: str, enabled_toolsets: Collection[str]) -> Tool:
    tool = TOOLS.get(name)
    if tool is None:
        raise InvalidInputError(
            f"Unknown tool {name[:60]!r}. "
            f"The tools are {', '.join(t.name for t in _list_enabled_tools(enabled_toolsets))}."
        )
    if tool.toolset and tool.toolset not in enabled_toolsets:
        raise InvalidInputError(f"{name} is served only when the endpoint's URL ends in ?tools={tool.toolset}.")
    return tool


def _list_enabled_tools(enabled_toolsets: Collection[str]) -> list[Tool]:
    return [tool for tool in TOOLS.values() if tool.toolset is None or tool.toolset in enabled_toolsets]
