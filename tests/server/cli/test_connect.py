"""Tests of `hitherto connect`, its hook, and `hitherto recall`."""

import json
import shlex
import stat
import tomllib

import pytest
from typer.testing import CliRunner

from extract.services.notes import add_note
from graph.errors import InvalidInputError
from server import client_setup
from server.cli import app
from tests.support.servers import run_cli, run_cli_json

REMOTE_CONNECTION = client_setup.ServerConnection("hitherto-a", "https://memory.example.org/mcp", "secret", {})
HEADERS = {"Authorization": "Bearer secret"}


@pytest.fixture(autouse=True)
def home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def install_server(client, connection):
    paths = client_setup.list_config_paths(client)
    configs = [client_setup.read_config(path) for path in paths]
    client_setup.add_server(client, configs, connection)
    for path, config in zip(paths, configs, strict=True):
        client_setup.write_config(path, config)
    return paths


def test_claude_code_install_keeps_settings_and_its_hook_prints_the_briefing(ledger, dsn, server_url, home_directory):
    add_note(ledger.conn, ledger.auth, "Deploys are frozen until Friday.")
    config_path = home_directory / ".claude.json"
    config_path.write_text('{"theme": "dark", "mcpServers": {"other": {"command": "x"}}}')
    kb_id = ledger.auth.knowledge_base.id
    name = run_cli_json("connect", "claude-code", kb_id, "--install", "--url", server_url, database_url=dsn)["name"]
    config = json.loads(config_path.read_text())
    assert (config["theme"], list(config["mcpServers"])) == ("dark", ["other", name])
    assert config["mcpServers"][name]["args"] == ["stdio", f"{server_url}/api/v1/kbs/{kb_id}/mcp", "--start"]
    assert stat.S_IMODE(config_path.stat().st_mode) == 0o600

    _, settings_path = install_server("claude-code", client_setup.find_claude_code_server(name))
    [group] = json.loads(settings_path.read_text())["hooks"]["SessionStart"]
    program, *arguments = shlex.split(group["hooks"][0]["command"])
    process = run_cli(*arguments, program=program)
    assert "> Deploys are frozen until Friday." in process.stdout, process.stderr


@pytest.mark.parametrize(
    ("client", "section", "expected_fields"),
    [
        ("claude-code", "mcpServers", {"type": "http", "headers": HEADERS}),
        ("claude-desktop", "mcpServers", {"args": ["stdio", REMOTE_CONNECTION.endpoint]}),
        ("cursor", "mcpServers", {"url": REMOTE_CONNECTION.endpoint, "headers": HEADERS}),
        ("vscode", "servers", {"type": "http", "headers": HEADERS}),
    ],
)
def test_remote_server_entry_has_the_format_of_the_client(client, section, expected_fields):
    entry = json.loads(install_server(client, REMOTE_CONNECTION)[0].read_text())[section]["hitherto-a"]
    assert entry.items() >= expected_fields.items()


def test_codex_install_keeps_comments(home_directory):
    (home_directory / ".codex").mkdir()
    (home_directory / ".codex/config.toml").write_text('# mine\nmodel = "m"\n[mcp_servers.other]\ncommand = "x"\n')
    text = install_server("codex", REMOTE_CONNECTION)[0].read_text()
    servers = tomllib.loads(text)["mcp_servers"]
    assert text.startswith("# mine\n")
    assert (servers["other"], servers["hitherto-a"]["http_headers"]) == ({"command": "x"}, HEADERS)


@pytest.mark.parametrize("text", ['{"mcpServers": {} // mine\n}', "[]", '{"mcpServers": []}'])
def test_unreadable_configuration_is_left_unchanged(home_directory, text):
    path = home_directory / ".cursor" / "mcp.json"
    path.parent.mkdir()
    path.write_text(text)
    error = CliRunner().invoke(app, ["connect", "cursor", "any", "--install"]).exception
    assert isinstance(error, InvalidInputError) and "Nothing was changed" in str(error)
    assert path.read_text() == text


def test_recall_command_reads_the_time_of_the_question(ledger, dsn):
    ledger.import_rows(("Ilse Brandt", "cfo_of", "Corvane", "2019"), ("Rui Costa", "cfo_of", "Corvane", "2024-03"))
    reply = run_cli_json("recall", ledger.auth.knowledge_base.id, "Who was CFO of Corvane in 2022?", database_url=dsn)
    assert [fact["subject"] for fact in reply["facts"]] == ["Ilse Brandt"]
    assert reply["period"]["start"] == "2022-01-01T00:00:00Z"
