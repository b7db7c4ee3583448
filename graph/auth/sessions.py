"""Sign-in sessions, and the rate limit on password attempts."""

import math
import secrets
from datetime import timedelta

from graph.auth import knowledge_bases, users
from graph.auth.authenticator import Authentication, Credential
from graph.auth.permissions import User
from graph.auth.tokens import hash_secret
from graph.db.connection import Connection
from graph.errors import AuthenticationError, RateLimitError

SESSION_LIFETIME = timedelta(days=30)
ATTEMPT_WINDOW = timedelta(minutes=15)

# An attacker reaches the per-address limits long before the per-account limit locks out the account's owner.
MAX_ATTEMPTS_PER_ACCOUNT_AND_ADDRESS = 8
MAX_ATTEMPTS_PER_ADDRESS = 60
MAX_ATTEMPTS_PER_ACCOUNT = 100


class SessionAuthenticator:
    """The `Authenticator` of session cookies."""

    def authenticate(self, conn: Connection, credential: Credential, kb_id: str | None) -> Authentication | None:
        if credential.kind != "session":
            return None
        user = find_session_user(conn, credential.secret)
        if user is None:
            raise AuthenticationError("The session has expired or was signed out. Sign in again.")
        if kb_id is None:
            return Authentication(user)
        return Authentication(user, auth=knowledge_bases.open_as_user(conn, user, kb_id))


def authenticate_user(conn: Connection, email: str, password: str, client_address: str) -> User:
    """Return the user with these credentials.

    The attempt is counted first, so parallel requests cannot exceed the limits.
    """
    account = email.strip().lower()
    limits = {
        hash_secret(f"both {client_address} {account}"): MAX_ATTEMPTS_PER_ACCOUNT_AND_ADDRESS,
        hash_secret(f"address {client_address}"): MAX_ATTEMPTS_PER_ADDRESS,
        hash_secret(f"account {account}"): MAX_ATTEMPTS_PER_ACCOUNT,
    }
    conn.execute("DELETE FROM sign_in_attempts WHERE expires_at <= now()")
    for counter_key, limit in limits.items():
        _count_attempt(conn, counter_key, limit)
    user = users.verify_password(conn, email, password)
    for counter_key in limits:
        conn.execute("UPDATE sign_in_attempts SET attempts = attempts - 1 WHERE digest = %s", [counter_key])
    return user


def create_session(conn: Connection, user: User) -> str:
    """Create a session and return the secret for its cookie."""
    secret = secrets.token_urlsafe(32)
    conn.execute("DELETE FROM sessions WHERE person_id = %s AND expires_at <= now()", [user.id])
    conn.execute("INSERT INTO sessions VALUES (%s, %s, now() + %s)", [hash_secret(secret), user.id, SESSION_LIFETIME])
    return secret


def find_session_user(conn: Connection, secret: str) -> User | None:
    row = conn.execute(
        """
        SELECT p.id, p.email, p.name, p.admin FROM sessions s JOIN people p ON p.id = s.person_id
        WHERE s.digest = %s AND s.expires_at > now() AND p.active
        """,
        [hash_secret(secret)],
    ).fetchone()
    return User(*row) if row else None


def delete_session(conn: Connection, secret: str) -> None:
    conn.execute("DELETE FROM sessions WHERE digest = %s", [hash_secret(secret)])


def _count_attempt(conn: Connection, counter_key: bytes, limit: int) -> None:
    row = conn.execute(
        """
        INSERT INTO sign_in_attempts VALUES (%s, 1, now() + %s)
        ON CONFLICT (digest) DO UPDATE SET attempts = sign_in_attempts.attempts + 1
        RETURNING attempts, expires_at - now() AS remaining_time
        """,
        [counter_key, ATTEMPT_WINDOW],
    ).fetchall()[0]
    if row.attempts > limit:
        retry_after = max(1, math.ceil(row.remaining_time.total_seconds()))
        raise RateLimitError(f"Too many wrong passwords. Try again in {math.ceil(retry_after / 60)} min.", retry_after)
