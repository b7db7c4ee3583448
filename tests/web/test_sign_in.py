import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from graph.auth import knowledge_bases, one_time_links, sessions, tokens, users
from graph.db.connection import connect
from graph.db.migrate import apply_migrations
from graph.errors import AuthenticationError, InvalidStateError, NotFoundError, RateLimitError
from graph.settings import get_settings
from tests.support.ledger_client import PASSWORD
from tests.support.servers import run_cli
from tests.support.web_client import extract_text
from web.security import sanitize_redirect_path


def find_welcome_path(text):
    return re.search(r"/welcome/[\w-]{43}", text)[0]


def test_anonymous_request_redirects_to_sign_in_and_back(anonymous_client, web_client, owner):
    next_url = f"{web_client.kb_path}changes?kind=merged"
    form = anonymous_client.get(next_url, follow_redirects=True)
    assert (form.url.path, form.url.params["next"]) == ("/sign-in", next_url)
    response = anonymous_client.post(
        "/sign-in", data={"email": owner.email.upper(), "password": PASSWORD, "next": next_url}
    )
    assert response.headers["location"] == next_url
    assert {"HttpOnly", "SameSite=lax"} <= set(response.headers["set-cookie"].split("; "))
    assert anonymous_client.get(next_url).status_code == 200


@pytest.mark.parametrize("target", ["//example.org", "/\\example.org", "https://example.org", "/\t/example.org", ""])
def test_redirect_target_cannot_be_another_site(target):
    assert sanitize_redirect_path(target) == "/"


def test_wrong_password_keeps_entered_email(anonymous_client, user_factory):
    email = user_factory().email
    response = anonymous_client.post("/sign-in", data={"email": email, "password": "not the password"})
    assert (response.status_code, f'value="{email}"' in response.text, "set-cookie" in response.headers) == (
        401,
        True,
        False,
    )


def test_failed_sign_ins_are_throttled_per_client_address(conn, user_factory, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_ATTEMPTS_PER_ACCOUNT_AND_ADDRESS", 2)
    user = user_factory()
    for _ in range(3):
        sessions.authenticate_user(conn, user.email, PASSWORD, "guesser")
    for _ in range(2):
        with pytest.raises(AuthenticationError):
            sessions.authenticate_user(conn, user.email, "guess", "guesser")
    with pytest.raises(RateLimitError):
        sessions.authenticate_user(conn, user.email, PASSWORD, "guesser")
    assert sessions.authenticate_user(conn, user.email, PASSWORD, "home") == user
    conn.execute("UPDATE sign_in_attempts SET expires_at = now()")
    assert sessions.authenticate_user(conn, user.email, PASSWORD, "guesser") == user


def test_sign_out_ends_server_side_session(web_client, conn):
    secret = web_client.http.cookies["hitherto"]
    web_client.post("/sign-out")
    assert sessions.find_session_user(conn, secret) is None


def test_pages_reject_tokens(anonymous_client, web_client, ledger):
    token = ledger.issue_token()
    for headers in ({"Authorization": f"Bearer {token}"}, {"Cookie": f"hitherto={token}"}):
        assert (
            anonymous_client.get(f"{web_client.kb_path}review", headers=headers)
            .headers["location"]
            .startswith("/sign-in")
        )
        assert anonymous_client.post(f"{web_client.kb_path}review", headers=headers).status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
    ],
)
def test_cross_site_write_is_rejected(web_client, headers, auth):
    assert (
        web_client.http.post(f"{web_client.kb_path}settings", data={"name": "Taken"}, headers=headers).status_code
        == 403
    )
    assert auth.knowledge_base.name in web_client.get_page_text("settings")


def test_cookies_origins_and_links_follow_public_url_of_reverse_proxy(anonymous_client, owner, monkeypatch):
    monkeypatch.setattr(get_settings(), "public_url", "https://memory.example.org/")
    fields, origin_headers = {"email": owner.email, "password": PASSWORD}, {"Origin": "https://memory.example.org"}
    assert (
        anonymous_client.post("/sign-in", data=fields, headers={"Origin": "http://memory.example.org"}).status_code
        == 403
    )
    cookie, *flags = (
        anonymous_client.post("/sign-in", data=fields, headers=origin_headers).headers["set-cookie"].split("; ")
    )
    assert cookie.startswith("__Host-") and "Secure" in flags
    invite_response = anonymous_client.post(
        "/people/invite", data={"email": "proxied@example.org"}, headers=origin_headers | {"Cookie": cookie}
    )
    assert "https://memory.example.org/welcome/" in invite_response.text


def test_pages_send_strict_csp_and_api_does_not(web_client):
    for path in ("review", "/no-such-page"):
        policy = web_client.http.get(web_client.resolve_path(path), headers={"Accept": "text/html"}).headers[
            "content-security-policy"
        ]
        assert "default-src 'none'" in policy and "unsafe" not in policy
    assert "content-security-policy" not in web_client.get("/healthz").headers


def test_concurrent_first_account_links_create_one_account(database_factory):
    dsn = database_factory()

    def redeem_link(secret, email):
        with connect(dsn) as conn:
            return one_time_links.redeem_link(conn, secret, PASSWORD, email=email)

    with connect(dsn) as conn, ThreadPoolExecutor() as executor:
        apply_migrations(conn)
        secrets = [one_time_links.issue_first_account_link(conn) for _ in range(2)]
        futures = [executor.submit(redeem_link, secret, f"{n}@example.org") for n, secret in enumerate(secrets)]
        assert {type(future.exception()) for future in futures} == {type(None), NotFoundError}
        assert one_time_links.issue_first_account_link(conn) is None
        [first_user] = [future.result() for future in futures if not future.exception()]
        with pytest.raises(InvalidStateError, match="needs an active admin"):
            users.set_user_status(conn, first_user, first_user, admin=True, active=False)


def test_member_invitation_is_single_use_and_grants_role(web_client, anonymous_client, conn, auth):
    link = find_welcome_path(web_client.submit_form("members", email="Invited@example.org", role="editor"))
    short_password_response = anonymous_client.post(link, data={"name": "Ines Vale", "password": "short"})
    assert (short_password_response.status_code, 'value="Ines Vale"' in short_password_response.text) == (400, True)
    anonymous_client.post(link, data={"name": "Ines Vale", "password": PASSWORD, "email": "other@example.org"})
    user = users.get_user_by_email(conn, "invited@example.org")
    assert (user.admin, knowledge_bases.open_as_user(conn, user, str(auth.knowledge_base.id)).role) == (False, "editor")
    assert "Ines Vale" in extract_text(anonymous_client.get("/account"))
    assert anonymous_client.get(link).status_code == 404


def test_reset_link_ends_existing_sessions(web_client, create_web_client, anonymous_client, user_factory, conn):
    user = user_factory()
    old_client = create_web_client(user)
    anonymous_client.post(
        find_welcome_path(web_client.submit_form("/people/reset", email=user.email)),
        data={"password": "another password"},
    )
    assert old_client.get("/account").url.path == "/sign-in"
    assert users.verify_password(conn, user.email, "another password") == user


def test_password_change_requires_current_password(create_web_client, user_factory, conn):
    user = user_factory()
    web_client = create_web_client(user)
    assert web_client.post("/account/password", current="a guess", password="another password").status_code == 400
    assert web_client.post("/account/password", current=PASSWORD, password="another password").status_code == 200
    assert users.verify_password(conn, user.email, "another password") == user


def test_deactivation_stops_sessions_and_tokens(web_client, create_web_client, user_factory, conn, auth):
    user = user_factory()
    web_client.submit_form("members", email=user.email, role="editor")
    user_client, (_, token) = create_web_client(user), tokens.issue_token(conn, user, "Theirs")
    assert {user_client.get(path).status_code for path in ("/people", "/account/tokens?all=1")} == {403}
    web_client.submit_form("/people/standing", email=user.email, change="deactivate")
    assert user_client.get("review").url.path == "/sign-in"
    with pytest.raises(AuthenticationError):
        tokens.authenticate_token(conn, token, str(auth.knowledge_base.id), "test")


def test_token_is_shown_once_with_client_configs(web_client, conn, auth):
    created_page = web_client.submit_form(
        "/account/tokens", name="Soon gone", scope="write", days="7", base=str(auth.knowledge_base.id)
    )
    [secret] = set(re.findall(r"utp_pat_[\w-]{43}", created_page))
    assert created_page.count(f"/api/v1/kbs/{auth.knowledge_base.id}/mcp") == 5
    token_identity = tokens.authenticate_token(conn, secret, str(auth.knowledge_base.id), "test").token
    list_page = web_client.get_page_text("/account/tokens")
    assert secret not in list_page and "Expires in 6 days" in list_page
    assert "Quarantined" in web_client.submit_form(f"/account/tokens/{token_identity.id}/quarantine")
    web_client.submit_form(f"/account/tokens/{token_identity.id}/release")
    assert tokens.authenticate_token(conn, secret, str(auth.knowledge_base.id), "test").token == token_identity
    web_client.submit_form(f"/account/tokens/{token_identity.id}/revoke")
    with pytest.raises(AuthenticationError):
        tokens.authenticate_token(conn, secret, str(auth.knowledge_base.id), "test")


def test_operator_can_reset_password(dsn, conn, user_factory):
    user = user_factory()
    process = run_cli("user", "password", user.email, "--password-stdin", stdin="a new password\n", database_url=dsn)
    assert process.returncode == 0, process.stderr
    assert users.verify_password(conn, user.email, "a new password") == user
