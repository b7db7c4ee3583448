import logging
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from graph.auth import audit_log, knowledge_bases, oauth_clients, sessions, tokens
from graph.services import quarantine
from tests.support.oauth_client import REDIRECT_URI, parse_redirect
from tests.support.web_client import extract_text


def get_latest_token(conn, auth):
    return tokens.list_tokens(conn, auth.user)[0]


def test_challenge_leads_to_resource_and_server_metadata(client, server_url):
    challenge = client.send_ping("unknown").headers["WWW-Authenticate"]
    resource_metadata = client.http.get(re.search('resource_metadata="(.*?)"', challenge)[1]).json()
    assert (resource_metadata["resource"], resource_metadata["authorization_servers"]) == (
        client.resource,
        [server_url],
    )
    response = client.http.get("/.well-known/oauth-authorization-server")
    assert (response.json()["issuer"], response.json()["code_challenge_methods_supported"]) == (server_url, ["S256"])
    for cors_response in (response, client.http.options("/token")):
        assert cors_response.headers["Access-Control-Allow-Origin"] == "*"


def test_application_imports_without_sdk():
    subprocess.run([sys.executable, "-c", "import sys, server.app; assert 'mcp' not in sys.modules"], check=True)


def test_grant_is_a_token_that_is_valid_only_at_its_resource(client, conn, auth, ledger_factory, server_url):
    redirect = parse_redirect(client.submit_consent(resource=f"{client.resource}?tools=documents"))
    assert (redirect["state"], redirect["iss"]) == ("a b&c", server_url)
    assert client.exchange_code(redirect["code"], resource=f"{server_url}/other")["error"] == "invalid_target"
    access_token = client.exchange_code(redirect["code"])["access_token"]
    token = get_latest_token(conn, auth)
    assert (token.name, token.scope, token.kb_ids) == ("Scout (OAuth)", "write", [auth.knowledge_base.id])
    assert client.send_ping(access_token).status_code == 200
    other_resource = f"{server_url}/api/v1/kbs/{ledger_factory().auth.knowledge_base.id}/mcp"
    for url in (other_resource, client.resource.replace("/mcp", "/documents")):
        assert client.send_ping(access_token, url).status_code == 401
    assert "Authorized an OAuth client" in client.http.get(f"/kb/{auth.knowledge_base.id}/activity").text


@pytest.mark.parametrize(
    "overrides",
    [
        {"client_id": "unknown\x00"},
        {"redirect_uri": f"{REDIRECT_URI}/"},
        {"redirect_uri": f"{REDIRECT_URI}?a=b"},
        {"redirect_uri": "https://client.example:8443/callback"},
        {"code_challenge": None},
        {"code_challenge": "short"},
        {"code_challenge_method": "plain"},
        {"response_type": "token"},
        {"resource": None},
        {"resource": "https://other.example/mcp"},
        {"state": ["a", "b"]},
    ],
)
def test_invalid_authorization_request_is_not_redirected(client, overrides):
    assert client.get_consent_page(**overrides).status_code == 400
    assert client.submit_consent(**overrides).status_code == 400


def test_loopback_port_is_variable_only_if_none_is_registered(client):
    client.register(redirect_uris=["http://127.0.0.1/any", "http://127.0.0.1:5000/fixed"])
    expected = {"127.0.0.1:6000/any": 200, "127.0.0.1:5000/fixed": 200, "127.0.0.1:6000/fixed": 400}
    expected |= {"localhost:6000/any": 400, "127.0.0.1:6000/any/": 400, "127.0.0.1:1@client.example/any": 400}
    assert {uri: client.get_consent_page(redirect_uri=f"http://{uri}").status_code for uri in expected} == expected


def test_consent_requires_same_site_approval_by_a_member(client, conn, auth, user_factory):
    assert parse_redirect(client.submit_consent("deny")).keys() == {"error", "state", "iss"}
    assert client.submit_consent(headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert client.get_tokens(scope="read")["scope"] == "read"
    user = user_factory()
    client.http.cookies.set("hitherto", sessions.create_session(conn, user))
    assert (client.get_consent_page().status_code, client.submit_consent().status_code) == (404, 404)
    knowledge_bases.set_member_role(conn, auth, user, "viewer")
    assert "Write:" not in client.get_consent_page().text
    assert client.submit_consent().status_code == 403
    assert client.get_tokens(granted_scope="read")["scope"] == "read"


def test_consent_page_shows_client_name_as_text(client, auth):
    client.register(client_name="<i>Scout</i>\u202e\x00")
    response = client.get_consent_page()
    assert f"<i>Scout</i> asks to use the knowledge base {auth.knowledge_base.name}" in extract_text(response)
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


def test_code_is_bound_to_verifier_client_and_redirect_uri_and_expires(client, conn):
    code, client_id = client.get_code(), client.client_id
    assert client.exchange_code(code, code_verifier="w" * 50)["error"] == "invalid_grant"
    assert client.exchange_code(code, redirect_uri=f"{REDIRECT_URI}2")["error"] == "invalid_request"
    client.register()
    assert client.exchange_code(code)["error"] == "invalid_grant"
    conn.execute("UPDATE oauth_codes SET expires_at = now()")
    assert client.exchange_code(code, client_id=client_id)["error"] == "invalid_grant"


@pytest.mark.parametrize("kind", ["code", "refresh"])
def test_concurrent_reuse_succeeds_once_and_revokes_grant(client, conn, auth, kind):
    secret = client.get_code() if kind == "code" else client.get_tokens()["refresh_token"]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(client.exchange_code if kind == "code" else client.refresh_tokens, [secret] * 4))
    [reply] = [reply for reply in replies if reply.get("error") != "invalid_grant"]
    assert audit_log.list_recent_entries(conn, auth)[0].action == f"oauth.{kind}_reuse"
    assert client.send_ping(reply["access_token"]).status_code == 401
    assert client.refresh_tokens(reply["refresh_token"])["error"] == "invalid_grant"


def test_refresh_rotates_tokens_and_never_widens_scope(client, conn, auth):
    first = client.get_tokens()
    assert client.send_ping(first["refresh_token"]).status_code == 401
    assert client.refresh_tokens(first["access_token"])["error"] == "invalid_grant"
    conn.execute("UPDATE oauth_grants SET access_expires_at = now()")
    second = client.refresh_tokens(first["refresh_token"], scope="read")
    assert [client.send_ping(reply["access_token"]).status_code for reply in (first, second)] == [401, 200]
    assert get_latest_token(conn, auth).scope == "read"
    assert client.refresh_tokens(second["refresh_token"], scope="write")["error"] == "invalid_scope"
    assert client.refresh_tokens(second["refresh_token"], client_id="https://a.example/b")["error"] == "invalid_grant"
    third = client.refresh_tokens(second["refresh_token"])
    assert [client.send_ping(reply["access_token"]).status_code for reply in (second, third)] == [200, 200]
    assert "revoked" in client.refresh_tokens(first["refresh_token"])["error_description"]


def test_quarantine_suspends_grant_until_release(client, conn, auth):
    reply = client.get_tokens()
    quarantine.quarantine_token(conn, get_latest_token(conn, auth), auth.user)
    assert client.send_ping(reply["access_token"]).status_code == 401
    assert client.refresh_tokens(reply["refresh_token"])["error"] == "invalid_grant"
    entry = audit_log.list_recent_entries(conn, auth)[0]
    assert (entry.action, entry.outcome) == ("oauth.refresh", "refused")
    quarantine.release_token(conn, get_latest_token(conn, auth), auth.user)
    assert client.send_ping(client.refresh_tokens(reply["refresh_token"])["access_token"]).status_code == 200


@pytest.mark.parametrize("revoked_by", ["account page", "access_token", "refresh_token"])
def test_revocation_invalidates_both_tokens(client, conn, auth, revoked_by):
    reply = client.get_tokens()
    if revoked_by == "account page":
        client.http.post(f"/account/tokens/{get_latest_token(conn, auth).id}/revoke")
    else:
        client.http.post("/revoke", data={"client_id": client.client_id, "token": reply[revoked_by]})
    assert client.send_ping(reply["access_token"]).status_code == 401
    assert client.refresh_tokens(reply["refresh_token"])["error"] == "invalid_grant"


@pytest.mark.parametrize("method", ["client_secret_post", "client_secret_basic"])
def test_confidential_client_needs_its_secret_and_no_secret_is_stored_or_logged(client, conn, caplog, method):
    caplog.set_level(logging.DEBUG, "hitherto")
    secret, code = client.register(token_endpoint_auth_method=method).json()["client_secret"], client.get_code()

    def exchange_with_secret(value):
        credentials = (
            {"client_secret": value} if method == "client_secret_post" else {"auth": (client.client_id, value)}
        )
        return client.exchange_code(code, **credentials)

    assert [exchange_with_secret(value)["error"] for value in ("", "wrong")] == ["invalid_client"] * 2
    reply = exchange_with_secret(secret)
    tables = ("oauth_clients", "oauth_codes", "oauth_grants", "tokens", "activity")
    stored_text = str([conn.execute(f"SELECT * FROM {table}").fetchall() for table in tables]) + caplog.text
    for value in (secret, code, reply["access_token"], *reply["refresh_token"].split(".")):
        assert value not in stored_text


def test_registration_rejects_unsafe_redirect_uris_and_large_bodies(client):
    for uri in (
        "http://client.example/a",
        "javascript:alert(1)",
        "file:///a",
        f"{REDIRECT_URI}#a",
        "https://u@a.example",
    ):
        assert client.register(redirect_uris=[uri]).json()["error"] == "invalid_redirect_uri"
    assert client.register(redirect_uris=["com.example.app:/callback", "cursor://a/b"]).status_code == 201
    assert client.http.post("/register", json={"client_name": "a" * 20_000}).status_code == 413


def test_registration_limits_only_clients_that_no_user_authorized(client, conn, monkeypatch):
    client.get_code()
    authorized_id = client.client_id
    monkeypatch.setattr(oauth_clients, "MAX_PENDING_CLIENTS", 2)
    pending_ids = [client.register().json()["client_id"] for _ in range(4)]
    assert {row.id for row in conn.execute("SELECT id FROM oauth_clients")} == {authorized_id, *pending_ids[2:]}
    monkeypatch.setattr(oauth_clients, "MAX_PENDING_CLIENTS_PER_ADDRESS", 2)
    response = client.register()
    assert (response.status_code, response.headers["Retry-After"]) == (429, "3600")
