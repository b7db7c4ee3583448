"""Token and session authentication through the `Authenticator` protocol."""

import pytest

from graph.auth import sessions, tokens
from graph.auth.authenticator import Credential, authenticate_credential
from graph.errors import AuthenticationError, NotFoundError

AUTHENTICATORS = (tokens.TokenAuthenticator(), sessions.SessionAuthenticator())


@pytest.fixture(params=["bearer", "session"])
def credential(request, ledger, conn, owner):
    secret = ledger.issue_token() if request.param == "bearer" else sessions.create_session(conn, owner)
    return Credential(request.param, secret)


def test_authentication_has_auth_context_only_with_kb_id(conn, auth, owner, credential):
    unscoped = authenticate_credential(conn, AUTHENTICATORS, credential, None)
    assert (unscoped.user, unscoped.auth) == (owner, None)
    scoped = authenticate_credential(conn, AUTHENTICATORS, credential, str(auth.knowledge_base.id))
    assert (scoped.auth.kb, scoped.auth.role, scoped.auth.token) == (auth.kb, "admin", unscoped.token)
    assert (scoped.token is not None) == (credential.kind == "bearer")
    with pytest.raises(NotFoundError):
        authenticate_credential(conn, AUTHENTICATORS, credential, "not-a-uuid")


def test_secret_is_rejected_as_the_other_kind_of_credential(conn, credential):
    other_kind = "session" if credential.kind == "bearer" else "bearer"
    with pytest.raises(AuthenticationError):
        authenticate_credential(conn, AUTHENTICATORS, Credential(other_kind, credential.secret), None)


def test_credential_repr_omits_secret():
    assert "hunter2" not in repr(Credential("bearer", "hunter2"))


@pytest.mark.parametrize(
    ("update_sql", "expected_message"),
    [
        ("UPDATE tokens SET revoked_at = '2020-01-02Z' WHERE person_id = %s", "revoked at 2020-01-02T00:00:00Z"),
        ("UPDATE tokens SET quarantined_at = '2020-01-03Z' WHERE person_id = %s", "quarantined at 2020-01-03T"),
        ("UPDATE tokens SET expires_at = '2020-01-04Z' WHERE person_id = %s", "expired at 2020-01-04T"),
        ("UPDATE people SET active = false WHERE id = %s", "deactivated account"),
    ],
)
def test_rejected_token_error_names_the_cause(conn, user_factory, update_sql, expected_message):
    user = user_factory()
    _, secret = tokens.issue_token(conn, user, "Test agent")
    conn.execute(update_sql, [user.id])
    with pytest.raises(AuthenticationError, match=expected_message):
        tokens.authenticate_token(conn, secret, None, "test")
