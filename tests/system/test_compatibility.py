"""Data stored by the first release (format 1) opens and gives the replies that the release gave.

Only commands, HTTP and MCP are used. Fields, tools, arguments and triples may be added, and prose may change.
The fixtures come from `generate_fixtures.py`, and are never edited.
"""

import json
import os
import pwd
import shutil
import subprocess
import tempfile
from compression import zstd
from functools import partial
from pathlib import Path

import httpx2
import pytest

from graph.downloads import ensure_postgres_binaries
from tests.support.mcp_client import McpClient
from tests.support.servers import run_cli_json, serve_in_subprocess, wait_until

FIXTURES = Path(__file__).with_name("format_1")
MANIFEST = json.loads((FIXTURES / "manifest.json").read_text())
INITDB_OPTIONS = (
    "--username=hitherto", "--auth=trust", "--encoding=UTF8", "--locale=C",
    "--locale-provider=builtin", "--builtin-locale=C.UTF-8",
)  # fmt: skip
PROSE_FIELDS = {"notes", "basis", "title", "statement", "reasons"}
CONFLICTING_TRIPLES = {"Sample": [], "Team": ["headquartered_in>"] * 2}
SCORE_TOLERANCE = 0.05  # The quantized embedding model's output depends on the CPU.


def read_fixture(name):
    return zstd.decompress((FIXTURES / f"{name}.zst").read_bytes()).decode()


def create_data_directory(home):
    """Build the cluster as the release left it, on Postgres 18, without applying a migration."""
    data_directory, account = home / "postgres", {}
    data_directory.mkdir(mode=0o700)
    if os.geteuid() == 0:
        if "hitherto" not in {entry.pw_name for entry in pwd.getpwall()}:  # Any first start creates the account.
            run_cli_json("kb", "list", home=home / "scratch")
            run_cli_json("stop", home=home / "scratch")
        shutil.chown(data_directory, "hitherto")
        account = {"user": "hitherto"}
    programs = ensure_postgres_binaries(18)
    environment = {"PGDATA": str(data_directory), "PGHOST": str(data_directory), "PATH": os.defpath}
    run = partial(subprocess.run, env=environment, cwd=home, check=True, stdout=subprocess.DEVNULL, **account)
    run([programs / "initdb", *INITDB_OPTIONS, "--no-sync"])
    options = f"--listen_addresses= --unix_socket_directories={data_directory} --fsync=off"
    run([programs / "pg_ctl", "start", f"--log={data_directory / 'server.log'}", "--options", options])
    try:
        command = [programs / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "postgres", "hitherto"]
        run(command, input=read_fixture("cluster.sql").encode())
    finally:
        run([programs / "pg_ctl", "stop"])


def restore_backup(home):
    assert run_cli_json("restore", FIXTURES / "backup.dump", home=home)["bases"] == len(MANIFEST["bases"])


def merge_pages(pages):
    """Concatenate the lists of consecutive pages, so that a comparison does not depend on page sizes."""
    merged = {}
    for page in pages:
        for name, value in page.items():
            if not isinstance(value, list) or name not in merged or name == "columns":
                merged[name] = value
            elif name == "results" and value and value[0]["ref"] == merged[name][-1]["ref"]:
                merged[name] = [*merged[name][:-1], merge_pages([merged[name][-1], value[0]]), *value[1:]]
            else:
                merged[name] = merged[name] + value
    return merged


def key_rows_by_column(reply, columns):
    """Return a query_sql reply's rows as objects in a fixed order, so that a view may gain columns."""
    rows = [dict(zip(reply["columns"], row, strict=True)) for row in reply["rows"]]
    return sorted(({column: row[column] for column in columns} for row in rows), key=json.dumps)


def find_differences(expected, actual, path):
    """Yield a message for each value of `expected` that `actual` lacks or changes."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for name in expected.keys() - PROSE_FIELDS:
            yield from find_differences(expected[name], actual.get(name, "<missing>"), f"{path}.{name}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from find_differences(*pair, f"{path}[{index}]")
    elif actual != (pytest.approx(expected, abs=SCORE_TOLERANCE) if path.endswith(".score") else expected):
        yield f"{path}: expected {expected!r:.200}, got {actual!r:.200}"


def find_schema_differences(expected, actual, path):
    """Yield a message for each argument or enum value that was removed, changed its type or became required."""
    if expected.get("type") != actual.get("type"):
        yield f"{path}: expected type {expected.get('type')}, got {actual.get('type')}"
    removed = set(expected.get("enum", ["<any>"])) - set(actual.get("enum", ()))
    if "enum" in actual and removed:
        yield f"{path}: no longer accepts {removed}"
    if required := set(actual.get("required", ())) - set(expected.get("required", ())):
        yield f"{path}: now requires {required}"
    for name, schema in expected.get("properties", {}).items():
        yield from find_schema_differences(schema, actual.get("properties", {}).get(name, {}), f"{path}.{name}")
    if "items" in expected:
        yield from find_schema_differences(expected["items"], actual.get("items", {}), f"{path}[]")


def create_agent(http, kb, token="writer", query=""):
    return McpClient(http, f"/api/v1/kbs/{MANIFEST['bases'][kb]}/mcp{query}", MANIFEST["tokens"][token])


def assert_tools_match(http):
    tools = create_agent(http, "Team", query="?tools=documents").list_tools()
    for name, expected in json.loads(read_fixture("tools.json")).items():
        assert list(find_schema_differences(expected["inputSchema"], tools[name]["inputSchema"], name)) == []


def assert_replies_match(http, step):
    differences = []
    for recorded_call in json.loads(read_fixture("answers.json"))[::step]:
        tool, arguments = recorded_call["tool"], recorded_call["arguments"]
        ignored = {"as_of"} - arguments.keys()  # The default as_of is the current time.
        expected = {name: value for name, value in merge_pages(recorded_call["pages"]).items() if name not in ignored}
        actual = merge_pages(create_agent(http, recorded_call["kb"]).get_pages(tool, **arguments))
        if tool == "query_sql":
            expected, actual = (key_rows_by_column(reply, expected["columns"]) for reply in (expected, actual))
        differences += find_differences(expected, actual, f"{recorded_call['kb']}: {tool}({arguments})")
    assert not differences, "\n".join(differences[:20])


def assert_exports_match(http):
    for kb in ("Sample", "Team"):
        parameters = {"format": "ntriples", "base": MANIFEST["base_iri"]}
        export = http.get(f"/api/v1/kbs/{MANIFEST['bases'][kb]}/export", params=parameters).raise_for_status()
        removed_lines = set(read_fixture(f"{kb.lower()}.nt").splitlines()) - set(export.text.splitlines())
        # The release exported both sides of an open conflict as plain triples.
        assert [line.split()[1].rpartition("/")[2] for line in removed_lines] == CONFLICTING_TRIPLES[kb]


def assert_permissions_match(http):
    assert create_agent(http, "Team", "revoked").send_request("tools/list").status_code == 401
    assert create_agent(http, "Sample", "viewer").send_request("tools/list").is_client_error
    viewer_tools = create_agent(http, "Team", "viewer").list_tools()
    assert "entity_facts" in viewer_tools
    assert "remember" not in viewer_tools


def assert_pending_proposals_can_be_confirmed(http):
    agent = create_agent(http, "Team")
    proposal_ids = [proposal["id"] for proposal in agent.call_tool("browse", mode="proposals")["proposals"]]
    form = {"verdict": "confirm", "id": proposal_ids}
    assert http.post(f"/kb/{MANIFEST['bases']['Team']}/review", data=form).status_code == 303
    assert agent.call_tool("browse", mode="proposals")["proposals"] == []
    [fact] = agent.call_tool("entity_facts", entity_id="Wren Tallis", predicate="cto_of")["facts"]
    assert fact["other_name"] == "Corvane"


def assert_queued_job_runs(http):
    agent = create_agent(http, "Inbox")
    wait_until(lambda: {job["status"] for job in agent.call_tool("browse", mode="jobs")["jobs"]} == {"done"})
    assert [proposal["subject"] for proposal in agent.call_tool("browse", mode="proposals")["proposals"]] == [
        "Rui Almada"
    ]


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)  # Under root, Postgres runs as another account.
        try:
            yield Path(name)
        finally:
            run_cli_json("stop", home=name)


# Both hold the same rows, so the backup is compared on every fifth reply only.
@pytest.mark.parametrize(("load_data", "reply_step"), [(create_data_directory, 1), (restore_backup, 5)])
def test_format_1_data_returns_the_recorded_replies_and_accepts_writes(home, load_data, reply_step):
    load_data(home)
    with (
        serve_in_subprocess(home / "hitherto.log", home=home, rate_limit=0) as (_, url),
        httpx2.Client(base_url=url, timeout=120) as http,
    ):
        assert_tools_match(http)
        assert_permissions_match(http)
        assert_replies_match(http, reply_step)
        credentials = {name: MANIFEST[name] for name in ("email", "password")}
        assert http.post("/sign-in", data=credentials).status_code == 303
        assert_exports_match(http)
        assert_pending_proposals_can_be_confirmed(http)
        assert_queued_job_runs(http)
    assert len(run_cli_json("check", home=home)["checked"]) == len(MANIFEST["bases"])
