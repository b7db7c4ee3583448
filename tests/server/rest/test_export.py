import socket
from contextlib import ExitStack

import httpx2
import pytest

from export import service
from graph.auth import audit_log, sessions
from server.rest import export as route
from tests.support.rdf import FORMATS, export_bytes, get_export_until, parse_triples
from tests.support.servers import run_cli, run_cli_json, wait_until


@pytest.fixture
def export_url(server_url, ledger):
    return f"{server_url}/api/v1/kbs/{ledger.auth.knowledge_base.id}/export"


@pytest.fixture
def auth_headers(ledger):
    return {"Authorization": f"Bearer {ledger.issue_token(scope='read')}"}


@pytest.fixture
def large_export(ledger):
    """Insert more data than the socket buffers between server and client can hold."""
    with ledger.write_transaction() as tx:
        tx.execute(
            """
            INSERT INTO entities (kb, id, name, recorded_at)
            SELECT %(kb)s, 1000 + n, repeat('x', 4000), %(transaction_time)s FROM generate_series(1, 5000) n
            """
        )


def count_open_exports(conn):
    query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_xmin IS NOT NULL"
    return conn.execute(f"{query} AND pid <> pg_backend_pid() AND application_name = 'hitherto'").fetchone()[0]


def open_stalled_download(export_url, auth_headers):
    """Start a download and return its socket, from which nothing more is read."""
    parsed_url = httpx2.URL(export_url)
    client = socket.create_connection((parsed_url.host, parsed_url.port))
    request = f"GET {parsed_url.path} HTTP/1.1\r\nHost: {parsed_url.netloc.decode()}\r\n"
    client.sendall(f"{request}Authorization: {auth_headers['Authorization']}\r\n\r\n".encode())
    assert client.recv(12) == b"HTTP/1.1 200"
    return client


@pytest.mark.parametrize("format", FORMATS)
def test_read_token_exports_each_format_and_is_audited(ledger, export_url, auth_headers, format):
    ledger.assert_fact("Ada", "works_at", "Corvane", "2020")
    reply = httpx2.get(export_url, params={"format": format}, headers=auth_headers)
    entry = audit_log.list_recent_entries(ledger.conn, ledger.auth)[0]
    assert (entry.action, entry.outcome, entry.token_name) == ("export", "ok", "Test agent")
    assert reply.headers["content-type"].startswith(FORMATS[format].media_type)
    assert parse_triples(reply.content, format) == parse_triples(export_bytes(ledger))
    assert reply.headers["hitherto-until"].rstrip("0Z") == get_export_until(export_bytes(ledger)).rstrip("0Z")


def test_export_requires_membership(ledger, ledger_factory, user_factory, export_url):
    def build_session_headers(user):
        return {"Cookie": f"hitherto={sessions.create_session(ledger.conn, user)}"}

    other_kb_token = ledger.issue_token(kb_ids=[ledger_factory().auth.knowledge_base.id])
    assert httpx2.get(export_url, headers=build_session_headers(ledger.auth.user)).status_code == 200
    assert httpx2.get(export_url, headers=build_session_headers(user_factory())).status_code == 404
    assert httpx2.get(export_url, headers={"Authorization": f"Bearer {other_kb_token}"}).status_code == 403
    assert httpx2.get(export_url).status_code == 401


@pytest.mark.parametrize("query", ["format=xml", "as_of=soon", "since=x", "base=nowhere", "asof=2024"])
def test_invalid_parameter_returns_400_and_is_audited(ledger, export_url, auth_headers, query):
    reply = httpx2.get(f"{export_url}?{query}", headers=auth_headers)
    assert reply.status_code == 400
    assert query.partition("=")[0] in reply.json()["error"]
    assert audit_log.list_recent_entries(ledger.conn, ledger.auth)[0].outcome == "error"


def test_stalled_downloads_are_limited_block_nothing_and_release_connections(
    ledger, large_export, export_url, auth_headers, server_url
):
    with ExitStack() as downloads:
        for _ in range(route.MAX_CONCURRENT_EXPORTS):
            downloads.enter_context(open_stalled_download(export_url, auth_headers))
        limited_response = httpx2.get(export_url, headers=auth_headers)
        assert (limited_response.status_code, limited_response.headers["retry-after"]) == (429, "10")
        assert httpx2.get(f"{server_url}/healthz").status_code == 200
        ledger.assert_fact("Ada", "works_at", "Corvane")
        wait_until(lambda: count_open_exports(ledger.conn) == route.MAX_CONCURRENT_EXPORTS)
    wait_until(lambda: count_open_exports(ledger.conn) == 0)
    wait_until(lambda: httpx2.get(f"{export_url}?entity=Ada", headers=auth_headers).status_code == 200)


def test_stalled_client_is_disconnected(ledger, large_export, export_url, auth_headers, monkeypatch, caplog):
    monkeypatch.setattr(route, "SEND_TIMEOUT_SECONDS", 0.2)
    with open_stalled_download(export_url, auth_headers) as client:
        wait_until(lambda: "An export was cut off" in caplog.text)
        wait_until(lambda: count_open_exports(ledger.conn) == 0)
        assert not client.makefile("rb").read().endswith(b"0\r\n\r\n")


@pytest.mark.parametrize("format", FORMATS)
def test_failed_stream_breaks_connection_and_does_not_parse(export_url, auth_headers, monkeypatch, format):
    def fail_query(snapshot, terms):
        return snapshot.stream_rows("SELECT 1 / 0")

    monkeypatch.setattr(service, "_RESOURCE_MAPPERS", [fail_query])
    monkeypatch.setattr(service, "CHUNK_SIZE_CHARS", 100)
    received = []
    with (
        pytest.raises(httpx2.RemoteProtocolError),
        httpx2.stream("GET", f"{export_url}?format={format}", headers=auth_headers) as response,
    ):
        for chunk in response.iter_bytes():
            received.append(chunk)
    with pytest.raises(SyntaxError):
        parse_triples(b"".join(received), format)


def test_export_command_writes_private_file_or_stdout(ledger, dsn, tmp_path):
    ledger.assert_fact("Zoë", "works_at", "Corvane")
    name, path = ledger.auth.knowledge_base.name, tmp_path / "ledger.nt"
    assert run_cli_json("export", name, "--output", path, database_url=dsn)["format"] == "ntriples"
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (export_bytes(ledger, format="ntriples"), 0o600)
    assert run_cli("export", name, database_url=dsn).stdout.encode() == export_bytes(ledger)
    assert list(tmp_path.iterdir()) == [path]
