"""Sign-in through `oidc-provider-mock`, an Authlib OpenID provider that the tests run on loopback."""

from urllib.parse import urlsplit

import httpx2
import pytest
from pydantic import ValidationError

from graph.auth import knowledge_bases, one_time_links, sessions, users
from graph.auth.oidc_identities import OidcIdentity, sign_in_identity
from graph.db.connection import connect
from graph.db.migrate import apply_migrations
from graph.errors import ForbiddenError
from graph.settings import Settings, get_settings
from tests.conftest import make_unique_name
from tests.support.ledger_client import PASSWORD
from tests.support.oidc_provider import IGNORE_PROVIDER_WARNINGS, run_oidc_provider
from tests.support.web_client import extract_text

pytestmark = IGNORE_PROVIDER_WARNINGS


@pytest.fixture(scope="module")
def provider(server_url):
    with run_oidc_provider(server_url) as provider:
        yield provider


@pytest.fixture
def configure(provider, monkeypatch, owner):
    def update_settings(**settings):
        for name, value in settings.items():
            monkeypatch.setattr(get_settings(), name, value)

    update_settings(**provider[1])
    return update_settings


@pytest.fixture
def get_callback_url(provider, configure, anonymous_client):
    def authorize(subject, *, return_url="/account", overrides=None, **claims):
        http = provider[0]
        http.put(f"/users/{subject}", json={"email": f"{subject}@example.org", "email_verified": True} | claims)
        anonymous_client.cookies.clear()
        url = httpx2.URL(anonymous_client.get("/sign-in/oidc", params={"next": return_url}).headers["location"])
        assert url.params["code_challenge_method"] == "S256"
        return http.post(url.copy_merge_params(overrides or {}), data={"sub": subject}).headers["location"]

    return authorize


@pytest.fixture
def sign_in(get_callback_url, anonymous_client, conn):
    """Return a function that signs in, and returns the session's user or else the text of the error page."""

    def run_flow(subject, **claims):
        response = anonymous_client.get(get_callback_url(subject, **claims))
        if "hitherto" not in response.cookies:
            assert response.status_code == 403
            return extract_text(response)
        return sessions.find_session_user(conn, response.cookies["hitherto"])

    return run_flow


@pytest.fixture
def subject():
    return make_unique_name("subject")


def test_new_account_has_no_access_and_is_identified_by_subject(sign_in, conn, subject, owner):
    user = sign_in(subject, name="Ines Duarte")
    assert (user.email, user.name, user.admin) == (f"{subject}@example.org", "Ines Duarte", False)
    assert knowledge_bases.list_memberships(conn, user) == []
    assert sign_in(subject, email=owner.email) == user


def test_existing_account_is_linked_once_and_only_by_verified_email(sign_in, conn, subject, user_factory, owner):
    user = user_factory()
    for is_verified in (False, "false", None):
        assert "no verified email" in sign_in(subject, email=user.email, email_verified=is_verified)
    assert "ambiguous" in sign_in(subject, email="\u212a@example.org")
    assert sign_in(subject, email=user.email.upper()) == user
    assert "linked to another user" in sign_in(f"{subject}2", email=user.email)
    users.set_user_status(conn, owner, user, admin=False, active=False)
    assert "deactivated" in sign_in(subject, email=user.email)


def test_profile_comes_from_userinfo_if_id_token_omits_it(sign_in, subject, monkeypatch):
    monkeypatch.setattr("oidc_provider_mock._app.OpenIDCode.generate_user_info", lambda *_: {"sub": subject})
    assert "no verified email" in sign_in(subject, email_verified=False)
    assert sign_in(subject).email == f"{subject}@example.org"


def test_allowed_domains_match_exactly_at_every_sign_in(sign_in, configure, subject):
    configure(oidc_allowed_domains="other.example, Example.org")
    assert sign_in(subject).email == f"{subject}@example.org"
    for domain in ("sub.example.org", "notexample.org", "example.org.example"):
        assert "ALLOWED_DOMAINS" in sign_in(subject, email=f"a@{domain}")


def test_groups_grant_and_withdraw_only_their_own_roles(sign_in, configure, conn, auth, subject):
    kb_id = auth.knowledge_base.id
    configure(oidc_group_roles={"staff": {kb_id: "viewer"}, "curators": {kb_id: "editor"}}, oidc_admin_group="it")

    def get_access(groups):
        user = sign_in(subject, groups=groups)
        return [membership.role for membership in knowledge_bases.list_memberships(conn, user)], user.admin

    assert get_access(["staff", "curators", "it"]) == (["editor"], True)
    assert get_access("staff") == (["viewer"], False)
    assert get_access([]) == ([], False)
    user = sign_in(subject)
    knowledge_bases.set_member_role(conn, auth, user, "admin")
    users.set_user_status(conn, auth.user, user, admin=True, active=True)
    assert get_access(["staff"]) == get_access([]) == (["admin"], True)
    users.set_user_status(conn, auth.user, user, admin=False, active=True)


def test_first_sign_in_accepts_invitation(sign_in, conn, auth, subject):
    one_time_links._issue_link(conn, "invitation", f"{subject}@example.org", auth.user, auth.kb, "editor")
    assert [membership.role for membership in knowledge_bases.list_memberships(conn, sign_in(subject))] == ["editor"]


def test_first_account_must_be_in_admin_group(database_factory, configure):
    identity = OidcIdentity("https://id.example", "1", "a@example.org", "", frozenset(["it"]))
    with connect(database_factory()) as conn:
        apply_migrations(conn)
        with pytest.raises(ForbiddenError, match="first account"):
            sign_in_identity(conn, identity)
        configure(oidc_admin_group="it")
        assert sign_in_identity(conn, identity).admin


def test_callback_is_bound_to_browser_and_nonce(get_callback_url, anonymous_client, create_http_client, subject):
    url = get_callback_url(subject, return_url="//other.example")
    assert create_http_client().get(url).status_code == 403
    assert anonymous_client.get(httpx2.URL(url).copy_set_param("state", "é")).status_code == 403
    assert anonymous_client.get(url).headers["location"] == "/"
    assert anonymous_client.get(url).status_code == 403
    assert "nonce" in extract_text(anonymous_client.get(get_callback_url(subject, overrides={"nonce": "other"})))
    return_url = "/authorize?a=b%20c&resource=http%3A%2F%2Fa"
    assert anonymous_client.get(get_callback_url(subject, return_url=return_url)).headers["location"] == return_url


def test_misconfigured_provider_is_reported(sign_in, configure, anonymous_client, subject):
    configure(oidc_client_secret="wrong")
    assert "invalid_client" in sign_in(subject)
    configure(oidc_issuer=f"{get_settings().oidc_issuer}/missing")
    assert anonymous_client.get("/sign-in/oidc").status_code == 503
    configure(oidc_issuer=None)
    assert anonymous_client.get("/sign-in/oidc").status_code == 404


def test_disabled_passwords_also_disable_links(configure, anonymous_client, conn, owner, user_factory):
    configure(password_sign_in=False)
    page = anonymous_client.get("/sign-in").text
    assert "/sign-in/oidc" in page and 'type="password"' not in page
    secret = one_time_links._issue_link(conn, "reset", user_factory().email, owner)
    for path in ("/sign-in", f"/welcome/{secret}"):
        assert anonymous_client.post(path, data={"email": owner.email, "password": PASSWORD}).status_code == 403
    assert urlsplit(anonymous_client.get(f"/welcome/{secret}").headers["location"]).path == "/sign-in"


@pytest.mark.parametrize(
    "settings",
    [
        {"password_sign_in": False},
        {"oidc_issuer": "https://id.example"},
        {"oidc_issuer": "http://id.example", "oidc_client_id": "a"},
        {"oidc_issuer": "https://accounts.google.com", "oidc_client_id": "a"},
    ],
)
def test_settings_reject_unsafe_or_incomplete_configuration(settings):
    with pytest.raises(ValidationError):
        Settings(**settings)
