import http.client

import httpx2
import pytest

from graph.auth import audit_log
from graph.settings import get_settings


@pytest.fixture
def upload_path(auth):
    return f"/api/v1/kbs/{auth.knowledge_base.id}/documents"


def upload_files(upload_url, token, files, **fields):
    parts = [("file", file) for file in files.items()]
    return httpx2.post(upload_url, headers={"Authorization": f"Bearer {token}"}, files=parts, data=fields, timeout=60)


def test_token_uploads_files_but_replacement_needs_review(server_url, upload_path, document_client, ledger):
    first = upload_files(
        server_url + upload_path,
        ledger.issue_token(),
        {"a.txt": b"Heron", "b.exe": b"MZ"},
        folder="in",
        category="birds",
    ).json()
    assert [(item["path"], item["status"]) for item in first["documents"]] == [("in/a.txt", "added")]
    assert [item["path"] for item in first["failed"]] == ["in/b.exe"]
    second = upload_files(server_url + upload_path, ledger.issue_token(), {"in/a.txt": b"Owl"}).json()
    assert (second["documents"][0]["status"], document_client.read_text("in/a.txt")) == ("waiting", "Heron")


def test_rejected_upload_returns_error_and_is_audited(server_url, upload_path, conn, ledger):
    assert upload_files(server_url + upload_path, "wrong", {"a.txt": b"Heron"}).status_code == 401
    assert (
        "no field 'colour'"
        in upload_files(server_url + upload_path, ledger.issue_token(), {"a.txt": b"Heron"}, colour="red").json()[
            "error"
        ]
    )
    assert (
        upload_files(server_url + upload_path, ledger.issue_token(scope="read"), {"a.txt": b"Heron"}).status_code == 403
    )
    audit_entries = [
        (entry.action, entry.outcome) for entry in audit_log.list_recent_entries(conn, ledger.auth, limit=2)
    ]
    assert audit_entries == [("document.upload", "refused"), ("document.upload", "error")]


@pytest.mark.parametrize(("method", "resource"), [("POST", "documents"), ("GET", "export"), ("POST", "mcp")])
def test_token_routes_check_host_origin_and_rate_limit(server_url, ledger, monkeypatch, method, resource):
    monkeypatch.setattr(get_settings(), "rate_limit", 1)
    authorization = {"Authorization": f"Bearer {ledger.issue_token()}"}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "browse"}}

    def get_status(**headers):
        route_url = f"{server_url}/api/v1/kbs/{ledger.auth.knowledge_base.id}/{resource}"
        return httpx2.request(method, route_url, headers=authorization | headers, json=call, timeout=60).status_code

    assert get_status(Host="other.example") == 403
    assert get_status(Origin="https://other.example") == 403
    assert get_status(Origin=server_url) not in (401, 403, 429)
    assert get_status() == 429


def test_oversized_upload_is_rejected_before_body_is_read(server_url, upload_path, ledger):
    client = http.client.HTTPConnection(server_url.removeprefix("http://"), timeout=30)
    client.request(
        "POST", upload_path, headers={"Authorization": f"Bearer {ledger.issue_token()}", "Content-Length": "500000000"}
    )
    response = client.getresponse()
    assert (response.status, b"110,000,000 bytes" in response.read()) == (413, True)
    client.close()
