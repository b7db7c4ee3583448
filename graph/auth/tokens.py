"""Personal access tokens. A token is shown once, is stored hashed, and never has more permissions than its owner."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, LiteralString, NamedTuple
from uuid import UUID

from psycopg.errors import DiskFull

from graph.auth import audit_log, knowledge_bases, rate_limits
from graph.auth.authenticator import Authentication, Credential
from graph.auth.permissions import AuthContext, KnowledgeBase, Role, Scope, TokenIdentity, User
from graph.db.clock import ClockState
from graph.db.connection import Connection
from graph.errors import AuthenticationError, ForbiddenError, HithertoError, InvalidInputError, NotFoundError
from graph.settings import get_settings
from graph.text import sanitize_text, validate_line

TOKEN_PREFIX = "utp_pat_"
DEFAULT_LIFETIME_DAYS = 90
MAX_LIFETIME_DAYS = 3_650


@dataclass(frozen=True)
class Token:
    id: UUID
    name: str
    scope: Scope
    owner_id: UUID
    owner_email: str
    kb_ids: list[UUID] | None
    created_at: datetime
    expires_at: datetime
    revoked_at: datetime | None
    quarantined_at: datetime | None
    last_used_at: datetime | None

    def to_json(self) -> dict[str, Any]:
        """Return the fields under their documented keys."""
        return {"bases" if name == "kb_ids" else name: value for name, value in asdict(self).items()}


def issue_token(
    conn: Connection,
    owner: User,
    name: str,
    *,
    scope: str = "read",
    kb_ids: Sequence[UUID] = (),
    days: float = DEFAULT_LIFETIME_DAYS,
) -> tuple[UUID, str]:
    """Create a token and return its id and secret. The secret cannot be retrieved later.

    A non-empty `kb_ids` restricts the token to those knowledge bases.
    """
    if scope not in ("read", "write"):
        raise InvalidInputError(f"The scope is {scope[:40]!r}; it must be read or write.")
    if not 0 <= days <= MAX_LIFETIME_DAYS:
        raise InvalidInputError(f"The token's lifetime is {days:g} days; it must be from 0 to {MAX_LIFETIME_DAYS:,}.")
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    row = conn.execute(
        """
        INSERT INTO tokens (person_id, name, digest, scope, bases, expires_at)
        VALUES (%s, %s, %s, %s, %s, now() + %s * interval '1 day') RETURNING id
        """,
        [
            owner.id,
            validate_line(name, "The token's name", limit=100),
            hash_secret(secret),
            scope,
            list(kb_ids) or None,
            days,
        ],
    ).fetchall()[0]
    return row.id, secret


def list_tokens(conn: Connection, owner: User | None) -> list[Token]:
    """Return the tokens of `owner`, or all tokens if `owner` is None."""
    rows = conn.execute(
        """
        SELECT t.id, t.name, t.scope, p.id AS owner_id, p.email, t.bases, t.created_at, t.expires_at,
               t.revoked_at, t.quarantined_at, (SELECT max(at) FROM activity WHERE token_id = t.id)
        FROM tokens t JOIN people p ON p.id = t.person_id
        WHERE p.id = coalesce(%s, p.id) ORDER BY t.created_at DESC
        """,
        [owner.id if owner else None],
    )
    return [Token(*row) for row in rows]


def get_manageable_token(conn: Connection, token_id: str, user: User | None) -> Token:
    """Return the token if `user` is its owner, an admin or None (an operator); otherwise raise `NotFoundError`."""
    for token in list_tokens(conn, None if user is None or user.admin else user):
        if token.id == knowledge_bases.parse_uuid(token_id):
            return token
    raise NotFoundError(f"No token with the id {token_id[:40]!r} exists, or you cannot manage it.")


def revoke_token(conn: Connection, token: Token) -> None:
    conn.execute("UPDATE tokens SET revoked_at = now() WHERE id = %s AND revoked_at IS NULL", [token.id])


class _TokenRow(NamedTuple):
    id: UUID
    name: str
    scope: Scope
    allowed_kb_ids: list[UUID] | None
    expires_at: datetime
    is_expired: bool
    revoked_at: datetime | None
    quarantined_at: datetime | None
    user_id: UUID
    email: str
    user_name: str
    is_admin: bool
    is_active: bool
    call_count: int | None
    retry_after: int
    role: Role | None
    # The remaining columns are null if the knowledge base does not exist.
    kb: int | None
    kb_name: str
    kb_created_at: datetime
    own_name: str | None
    redaction_count: int
    transaction_time: datetime
    read_watermark: datetime
    ontology_changed_at: datetime | None
    last_id: int


# A single statement, because it adds latency to every tool call.
_VALIDATE_TOKEN_SQL: LiteralString = f"""
    WITH t AS (SELECT * FROM tokens WHERE digest = %(digest)s),
         limited_token AS (SELECT id FROM t WHERE %(count_call)s), call_count AS ({rate_limits.COUNT_CALL_SQL})
    SELECT t.id, t.name, t.scope, t.bases, t.expires_at, t.expires_at <= now(), t.revoked_at, t.quarantined_at,
           p.id, p.email, p.name, p.admin, p.active, call_count.calls, call_count.retry_after,
           (SELECT role FROM members m WHERE m.kb = b.kb AND m.person_id = p.id),
           b.kb, b.name, b.created_at, b.own_name, b.redactions, c.stamp, c.floor, c.terms_stamp, c.last_id
    FROM t JOIN people p ON p.id = t.person_id LEFT JOIN call_count ON true
    LEFT JOIN bases b ON b.id = %(kb_id)s LEFT JOIN clocks c ON c.kb = b.kb"""


class TokenAuthenticator:
    """The `Authenticator` of personal access tokens. It handles every bearer credential, so it comes last."""

    def authenticate(self, conn: Connection, credential: Credential, kb_id: str | None) -> Authentication | None:
        if credential.kind != "bearer":
            return None
        return authenticate_token(
            conn, credential.secret, kb_id, credential.audit_action, count_call=credential.count_call
        )


def authenticate_token(
    conn: Connection, secret: str, kb_id: str | None, action: str, *, count_call: bool = False
) -> Authentication:
    """Validate the token whose value is `secret`."""
    return validate_token(conn, hash_secret(secret), kb_id, action, count_call=count_call)


def validate_token(
    conn: Connection, token_digest: bytes, kb_id: str | None, action: str, *, count_call: bool = False
) -> Authentication:
    """Check that a token is valid now and, if `kb_id` is given, may use it. Requests and jobs both call this.

    `count_call` applies the rate limit. If a known token is rejected, `action` is logged as "refused".
    """
    kb_uuid = None if kb_id is None else knowledge_bases.parse_uuid(kb_id)
    parameters = {"digest": token_digest, "kb_id": kb_uuid, "count_call": count_call and get_settings().rate_limit > 0}
    try:
        rows = conn.fetch_all(_VALIDATE_TOKEN_SQL, parameters, _TokenRow)
    except DiskFull:  # the call cannot be counted, but it can still read
        rows = conn.fetch_all(_VALIDATE_TOKEN_SQL, {**parameters, "count_call": False}, _TokenRow)
    if not rows:
        raise AuthenticationError(f"This is not a valid token. Send `Authorization: Bearer {TOKEN_PREFIX}…`.")
    row = rows[0]
    user = User(row.user_id, row.email, row.user_name, row.is_admin, row.is_active)
    token = TokenIdentity(row.id, row.name, row.scope)
    auth = clock_state = None
    if kb_uuid is not None and row.kb is not None:
        knowledge_base = KnowledgeBase(
            row.kb, kb_uuid, row.kb_name, row.kb_created_at, row.own_name, row.redaction_count
        )
        auth = AuthContext(knowledge_base, row.role or "viewer", user, token)
        clock_state = ClockState(row.transaction_time, row.read_watermark, row.ontology_changed_at, row.last_id)
    error = (
        _get_validity_error(row)
        or (None if kb_id is None else _get_access_error(row, kb_uuid))
        or rate_limits.get_rate_limit_error(row.call_count, row.retry_after)
    )
    if error:
        if auth:
            audit_log.record_action(conn, auth, action, "refused")
        raise error
    return Authentication(user, token, auth, clock_state)


def hash_secret(secret: str) -> bytes:
    """Return the SHA-256 digest of `secret`. Generated secrets are random, so a fast hash is sufficient."""
    return hashlib.sha256(sanitize_text(secret).encode()).digest()


def _get_validity_error(row: _TokenRow) -> AuthenticationError | None:
    if row.revoked_at:
        cause = f"was revoked at {row.revoked_at:%Y-%m-%dT%H:%M:%SZ}. Its owner can create another under Account"
    elif row.quarantined_at:
        cause = (
            f"was quarantined at {row.quarantined_at:%Y-%m-%dT%H:%M:%SZ}. An admin, or the user who quarantined it, "
            "can release it under Account"
        )
    elif not row.is_active:
        cause = "belongs to a deactivated account. An admin can reactivate the account under People"
    elif row.is_expired:
        cause = f"expired at {row.expires_at:%Y-%m-%dT%H:%M:%SZ}. Its owner can create another under Account"
    else:
        return None
    return AuthenticationError(f"The token {cause}.")


def _get_access_error(row: _TokenRow, kb_uuid: UUID | None) -> HithertoError | None:
    if row.allowed_kb_ids is not None and kb_uuid not in row.allowed_kb_ids:
        return ForbiddenError("The token is limited to other knowledge bases. Create a token for this one.")
    if row.role is None:
        return NotFoundError(knowledge_bases.KNOWLEDGE_BASE_NOT_FOUND)
    return None
