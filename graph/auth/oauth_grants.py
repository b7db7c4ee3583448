"""OAuth authorization codes and grants. Only digests of their secrets are stored.

A grant is a row of `tokens` that is restricted to one knowledge base, so it is listed, rate-limited, revoked and
quarantined like a personal token. Its access and refresh tokens rotate in `oauth_grants`.
"""

import hmac
import secrets
from dataclasses import astuple, dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from graph.auth import audit_log, knowledge_bases, oauth_clients, tokens
from graph.auth.authenticator import Authentication, Credential
from graph.auth.permissions import AuthContext, KnowledgeBase, Scope, User
from graph.auth.tokens import hash_secret
from graph.db.connection import Connection
from graph.errors import AuthenticationError, HithertoError

ACCESS_TOKEN_PREFIX = "utp_oat_"
REFRESH_TOKEN_PREFIX = "utp_ort_"
CODE_LIFETIME = timedelta(minutes=5)
ACCESS_TOKEN_LIFETIME = timedelta(hours=1)


@dataclass(frozen=True)
class AuthorizationRequest:
    """A validated request for a user's consent. The fields are in the order of the columns of `oauth_codes`."""

    client_id: str
    client_name: str
    redirect_uri: str
    is_redirect_uri_explicit: bool
    code_challenge: str
    resource: str
    kb_id: UUID


class StoredCode(NamedTuple):
    scope: Scope
    expires_at: datetime
    request: AuthorizationRequest


class Grant(NamedTuple):
    token_id: UUID
    client_id: str
    resource: str
    scope: Scope


@dataclass(frozen=True)
class TokenPair:
    access_token: str = field(repr=False)
    refresh_token: str = field(repr=False)
    scope: Scope


class OAuthAuthenticator:
    """The `Authenticator` of OAuth access tokens. A token is valid only at the resource that it was issued for."""

    def authenticate(self, conn: Connection, credential: Credential, kb_id: str | None) -> Authentication | None:
        if credential.kind != "bearer" or not credential.secret.startswith(ACCESS_TOKEN_PREFIX):
            return None
        rows = conn.fetch_all(
            """
            SELECT t.digest, g.resource FROM oauth_grants g JOIN tokens t ON t.id = g.token_id
            WHERE g.access_digest = %(digest)s AND g.access_expires_at > now()
               OR g.previous_access_digest = %(digest)s AND g.previous_access_expires_at > now()
            """,
            {"digest": hash_secret(credential.secret)},
        )
        if not rows:
            raise AuthenticationError("The OAuth access token is unknown or has expired. Refresh it.")
        if rows[0].resource != credential.resource:
            raise AuthenticationError(f"The OAuth access token is valid only at {rows[0].resource}.")
        return tokens.validate_token(
            conn, rows[0].digest, kb_id, credential.audit_action, count_call=credential.count_call
        )


def issue_code(conn: Connection, user: User, request: AuthorizationRequest, scope: Scope) -> str:
    """Record `user`'s consent to `request`, and return a single-use authorization code."""
    auth = knowledge_bases.open_as_user(conn, user, str(request.kb_id))
    if scope == "write":
        auth.require_permission("propose")
    code = secrets.token_urlsafe(32)
    with conn.transaction():
        oauth_clients.mark_client_authorized(conn, request.client_id)
        conn.execute("DELETE FROM oauth_codes WHERE expires_at <= now()")
        conn.execute(
            "INSERT INTO oauth_codes VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, now() + %s)",
            [hash_secret(code), user.id, scope, *astuple(request), CODE_LIFETIME],
        )
    return code


def find_code(conn: Connection, code: str) -> StoredCode | None:
    """Return the stored `code` even if it has been used, so that `exchange_code` detects a replay."""
    row = conn.execute(
        """
        SELECT scope, expires_at, client_id, client_name, redirect_uri, is_redirect_uri_explicit, code_challenge,
               resource, kb_id
        FROM oauth_codes WHERE digest = %s
        """,
        [hash_secret(code)],
    ).fetchone()
    return StoredCode(row.scope, row.expires_at, AuthorizationRequest(*row[2:])) if row else None


def exchange_code(conn: Connection, code: str) -> TokenPair:
    """Create the grant of `code`. The caller verifies the client and PKCE. A second exchange revokes the grant."""
    with conn.transaction():
        row = conn.execute(
            """
            SELECT p.id, p.email, p.name, c.token_id, c.scope, c.client_id, c.client_name, c.resource, c.kb_id
            FROM oauth_codes c JOIN people p ON p.id = c.person_id
            WHERE c.digest = %s AND c.expires_at > now() AND p.active FOR UPDATE OF c
            """,
            [hash_secret(code)],
        ).fetchone()
        if row is None:
            raise AuthenticationError("The authorization code is unknown or has expired.")
        if row.token_id is None:
            user = User(row.id, row.email, row.name)
            auth = knowledge_bases.open_as_user(conn, user, str(row.kb_id))
            name = f"{row.client_name} (OAuth)"
            token_id, _ = tokens.issue_token(conn, user, name, scope=row.scope, kb_ids=[row.kb_id])
            family = REFRESH_TOKEN_PREFIX + secrets.token_urlsafe(32)
            conn.execute(
                "INSERT INTO oauth_grants VALUES (%s, %s, %s, %s, %s)",
                [token_id, row.client_id, row.resource, row.kb_id, hash_secret(family)],
            )
            conn.execute("UPDATE oauth_codes SET token_id = %s WHERE digest = %s", [token_id, hash_secret(code)])
            audit_log.record_action(conn, auth, "oauth.grant", detail={"token": str(token_id), "scope": row.scope})
            return _rotate_tokens(conn, token_id, family, row.scope)
        revoke_grant(conn, row.token_id, "oauth.code_reuse")
    raise AuthenticationError("The authorization code has already been used, so its grant is revoked.")


def find_grant(conn: Connection, secret: str) -> Grant | None:
    """Return the grant of a recent access token, or of any refresh token, including one that has been rotated."""
    row = conn.execute(
        """
        SELECT g.token_id, g.client_id, g.resource, t.scope FROM oauth_grants g JOIN tokens t ON t.id = g.token_id
        WHERE g.family_digest = %(family)s OR g.access_digest = %(digest)s OR g.previous_access_digest = %(digest)s
        """,
        {"family": hash_secret(_get_family(secret)), "digest": hash_secret(secret)},
    ).fetchone()
    return Grant(*row) if row else None


def refresh_grant(conn: Connection, refresh_token: str, scope: Scope) -> TokenPair:
    """Rotate the grant's tokens. `scope="read"` narrows a write grant permanently.

    A refresh token that has been rotated already is held by two parties, so its reuse revokes the grant.
    """
    family = _get_family(refresh_token)
    with conn.transaction():
        row = conn.execute(
            """
            SELECT g.token_id, g.kb_id, g.refresh_digest, t.digest, t.scope
            FROM oauth_grants g JOIN tokens t ON t.id = g.token_id WHERE g.family_digest = %s FOR UPDATE OF g
            """,
            [hash_secret(family)],
        ).fetchone()
        if row is None:
            raise AuthenticationError("The refresh token is unknown.")
        if hmac.compare_digest(row.refresh_digest, hash_secret(refresh_token)):
            try:
                tokens.validate_token(conn, row.digest, str(row.kb_id), "oauth.refresh")
            except HithertoError as validation_error:
                error = validation_error
            else:
                if scope == "read":
                    conn.execute("UPDATE tokens SET scope = 'read' WHERE id = %s AND scope = 'write'", [row.token_id])
                return _rotate_tokens(conn, row.token_id, family, "read" if scope == "read" else row.scope)
        else:
            revoke_grant(conn, row.token_id, "oauth.refresh_reuse")
            error = AuthenticationError("The refresh token has already been used, so its grant is revoked.")
    raise error  # after the commit, which keeps the revocation and the audit log entry


def revoke_grant(conn: Connection, token_id: UUID, audit_action: str) -> None:
    row = conn.execute(
        """
        UPDATE tokens t SET revoked_at = now() FROM oauth_grants g, bases b, people p
        WHERE t.id = %s AND t.revoked_at IS NULL AND g.token_id = t.id AND b.id = g.kb_id AND p.id = t.person_id
        RETURNING b.kb, b.id, b.name, b.created_at, p.id AS user_id, p.email, p.name AS user_name
        """,
        [token_id],
    ).fetchone()
    if row:
        auth = AuthContext(KnowledgeBase(*row[:4]), "viewer", User(*row[4:]))
        audit_log.record_action(conn, auth, audit_action, detail={"token": str(token_id)})


def _get_family(refresh_token: str) -> str:
    """Return the prefix that all refresh tokens of a grant share. It detects reuse without a row for each token."""
    return refresh_token.partition(".")[0]


def _rotate_tokens(conn: Connection, token_id: UUID, family: str, scope: Scope) -> TokenPair:
    pair = TokenPair(ACCESS_TOKEN_PREFIX + secrets.token_urlsafe(32), f"{family}.{secrets.token_urlsafe(32)}", scope)
    conn.execute(
        """
        UPDATE oauth_grants SET refresh_digest = %s, access_digest = %s, access_expires_at = now() + %s,
            previous_access_digest = access_digest,
            previous_access_expires_at = least(access_expires_at, now() + interval '1 minute')
        WHERE token_id = %s
        """,
        [hash_secret(pair.refresh_token), hash_secret(pair.access_token), ACCESS_TOKEN_LIFETIME, token_id],
    )
    return pair
