"""Configuration snippets that connect each MCP client to a knowledge base."""

import json
import re
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from fastapi import Request

from graph.auth.permissions import KnowledgeBase
from graph.text import fold_text
from web.security import get_public_origin


class ClientConfig(NamedTuple):
    client: str
    instructions: str
    text: str


def build_mcp_url(request: Request, kb_id: UUID) -> str:
    return f"{get_public_origin(request)}/api/v1/kbs/{kb_id}/mcp"


def build_client_configs(name: str, endpoint: str, token: str) -> list[ClientConfig]:
    bearer = f"Bearer {token}"
    http_config = {"url": endpoint, "headers": {"Authorization": bearer}}
    executable = get_executable() if is_local_endpoint(endpoint) else "hitherto"
    stdio_config = {"command": executable, "args": ["stdio", endpoint], "env": {"HITHERTO_TOKEN": token}}
    url, header = shlex.quote(endpoint), shlex.quote(f"Authorization: {bearer}")
    request_body = shlex.quote(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))
    return [
        ClientConfig(
            "Claude Code",
            "Run in a terminal.",
            f"claude mcp add --transport http --scope user {name} {url} \\\n  --header {header}",
        ),
        ClientConfig(
            "Claude Desktop",
            "Add to claude_desktop_config.json, under Settings, Developer. It starts the hitherto command.",
            _format_json_config("mcpServers", name, stdio_config),
        ),
        ClientConfig("Cursor", "Add to ~/.cursor/mcp.json.", _format_json_config("mcpServers", name, http_config)),
        ClientConfig(
            "VS Code",
            "Run “MCP: Open User Configuration” and add this.",
            _format_json_config("servers", name, {"type": "http", **http_config}),
        ),
        ClientConfig(
            "curl",
            "Lists the tools that this token can call.",
            f"curl -s {url} \\\n  -H {header} \\\n  -H 'Content-Type: application/json' \\\n  -d {request_body}",
        ),
    ]


def make_server_name(knowledge_base: KnowledgeBase) -> str:
    """Return a name that differs for each knowledge base. It is short, because clients prefix tool names with it."""
    slug = re.sub("[^a-z0-9]+", "-", fold_text(knowledge_base.name))[:20].strip("-")
    return "-".join(filter(None, ("hitherto", slug, knowledge_base.id.hex[:4])))


def is_local_endpoint(endpoint: str) -> bool:
    return endpoint.startswith(("http://127.0.0.1:", "http://localhost:", "http://[::1]:"))


def get_executable() -> str:
    """Return the absolute path of `hitherto`, because desktop clients lack the shell's PATH."""
    return str(Path(sys.executable).with_name("hitherto"))


def _format_json_config(section: str, name: str, server: dict[str, Any]) -> str:
    return json.dumps({section: {name: server}}, indent=2)
