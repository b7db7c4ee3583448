"""The configuration files of MCP clients, and the entries that connect them to a knowledge base."""

import json
import os
import shlex
from collections.abc import MutableMapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
import tomlkit
from tomlkit.exceptions import TOMLKitError

from graph.errors import InvalidInputError
from server.atomic_write import open_atomic
from web.client_configs import get_executable, is_local_endpoint

CLIENT_LABELS = {
    "claude-code": "Claude Code",
    "claude-desktop": "Claude Desktop",
    "cursor": "Cursor",
    "vscode": "VS Code",
    "codex": "Codex",
}
_SERVER_SECTIONS = {"vscode": "servers", "codex": "mcp_servers"}
_STARTUP_TIMEOUT_SECONDS = 60

type Config = MutableMapping[str, Any]


@dataclass(frozen=True)
class ServerConnection:
    name: str
    endpoint: str
    token: str
    environment: dict[str, str]
    """The settings with which `--start` starts a local server."""


def list_config_paths(client: str) -> list[Path]:
    """List the user-level files to change: that of the servers and, for Claude Code, that of the hooks."""
    home = Path.home()
    match client:
        case "claude-code":
            directory = os.environ.get("CLAUDE_CONFIG_DIR")
            return [Path(directory or home) / ".claude.json", Path(directory or home / ".claude") / "settings.json"]
        case "claude-desktop":
            return [platformdirs.user_config_path("Claude") / "claude_desktop_config.json"]
        case "cursor":
            return [home / ".cursor" / "mcp.json"]
        case "vscode":
            return [platformdirs.user_config_path("Code") / "User" / "mcp.json"]
        case "codex":
            return [Path(os.environ.get("CODEX_HOME") or home / ".codex") / "config.toml"]
    raise InvalidInputError(f"CLIENT is {client[:40]!r}. Allowed values: {', '.join(CLIENT_LABELS)}.")


def read_config(path: Path) -> Config:
    try:
        text = path.read_text("utf-8-sig") if path.exists() else ""
        config = tomlkit.parse(text) if path.suffix == ".toml" else json.loads(text.strip() or "{}")
    except (OSError, ValueError, TOMLKitError) as error:
        raise InvalidInputError(
            f"{path} cannot be read: {error}. Nothing was changed. If it has comments, which rewriting would lose, run "
            "the command without --install and paste its output."
        ) from None
    sections = ("mcpServers", "hooks", *_SERVER_SECTIONS.values())
    if not isinstance(config, dict) or any(not isinstance(config.get(name, {}), dict) for name in sections):
        raise InvalidInputError(f"{path} is not an object with objects as its sections. Nothing was changed.")
    return config


def format_config(path: Path, config: Config) -> str:
    return tomlkit.dumps(config) if path.suffix == ".toml" else json.dumps(config, indent=2, ensure_ascii=False) + "\n"


def write_config(path: Path, config: Config) -> None:
    """Replace the file at `path`. It becomes readable only by its owner, because it may contain a token."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInputError(f"{path.parent} cannot be created: {error.strerror}.") from error
    with open_atomic(path) as file:
        file.write(format_config(path, config).encode())


def add_server(client: str, configs: list[Config], connection: ServerConnection) -> None:
    """Add or replace the entries of `connection` in `configs`, which correspond to `list_config_paths(client)`."""
    section = _SERVER_SECTIONS.get(client, "mcpServers")
    if section not in configs[0]:
        configs[0][section] = {}
    configs[0][section][connection.name] = _build_server_entry(client, connection)
    if client == "claude-code":
        _add_briefing_hook(configs[1], connection)


def find_claude_code_server(name: str) -> ServerConnection:
    """Return the connection that `add_server` stored under `name`, so that the hook needs no copy of the token."""
    path = list_config_paths("claude-code")[0]
    match read_config(path).get("mcpServers", {}).get(name):
        case {"args": ["stdio", str(endpoint), *_], "env": {"HITHERTO_TOKEN": str(token), **environment}}:
            return ServerConnection(name, endpoint, token, {str(key): str(value) for key, value in environment.items()})
        case {"url": str(endpoint), "headers": {"Authorization": str(authorization)}}:
            return ServerConnection(name, endpoint, authorization.removeprefix("Bearer "), {})
    raise InvalidInputError(
        f"{path} has no Hitherto server {name[:60]!r}. Run `hitherto connect claude-code KB --install`."
    )


def _build_server_entry(client: str, connection: ServerConnection) -> dict[str, Any]:
    is_local = is_local_endpoint(connection.endpoint)
    entry: dict[str, Any]
    if is_local or client == "claude-desktop":
        entry = {
            "command": get_executable(),
            "args": ["stdio", connection.endpoint, *(["--start"] if is_local else [])],
            "env": {"HITHERTO_TOKEN": connection.token, **(connection.environment if is_local else {})},
        }
    else:
        headers_key = "http_headers" if client == "codex" else "headers"
        entry = {"url": connection.endpoint, headers_key: {"Authorization": f"Bearer {connection.token}"}}
    if client in ("claude-code", "vscode"):
        return {"type": "stdio" if "command" in entry else "http", **entry}
    return entry | {"startup_timeout_sec": _STARTUP_TIMEOUT_SECONDS} if client == "codex" else entry


def _add_briefing_hook(settings: Config, connection: ServerConnection) -> None:
    command = shlex.join([get_executable(), "briefing", connection.name])
    groups = settings.setdefault("hooks", {}).setdefault("SessionStart", [])
    for hook in (hook for group in groups for hook in group.get("hooks", ())):
        if f" briefing {connection.name} " in f"{hook.get('command')} ":  # it may have options that the user added
            hook["command"] = command + hook["command"].partition(f" briefing {connection.name}")[2]
            return
    hook = {"type": "command", "command": command, "timeout": _STARTUP_TIMEOUT_SECONDS}
    groups.append({"matcher": "startup|clear|compact", "hooks": [hook]})
