"""User accounts and passwords."""

import re
from functools import cache
from uuid import UUID

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from graph.auth import knowledge_bases
from graph.auth.permissions import User
from graph.db.connection import Connection
from graph.errors import AuthenticationError, InvalidInputError, InvalidStateError, NotFoundError
from graph.text import sanitize_text, validate_line, validate_optional_line

MIN_PASSWORD_LENGTH = 8
MAX_PASSWORD_LENGTH = 1_000
_HASHER = PasswordHasher()


def create_user(conn: Connection, email: str, password: str, *, name: str | None = None, admin: bool = False) -> User:
    email = validate_email(email)
    name = validate_optional_line(name, "The name") or _derive_name_from_email(email)
    row = conn.execute(
        "INSERT INTO people (email, name, password_hash, admin) VALUES (%s, %s, %s, %s) RETURNING id",
        [email, name, _hash_password(password), admin],
    ).fetchall()[0]
    return User(row.id, email, name, admin)


def get_user_by_email(conn: Connection, email: str) -> User:
    query = "SELECT id, email, name, admin, active FROM people WHERE email = %s"
    if row := conn.execute(query, [_normalize_email(email)]).fetchone():
        return User(*row)
    raise NotFoundError(f"There is no account for {email[:100]!r}.")


def verify_password(conn: Connection, email: str, password: str) -> User:
    """Return the user with these credentials. An unknown `email` takes as long as a wrong `password`."""
    query = "SELECT id, email, name, admin, active, password_hash FROM people WHERE email = %s AND active"
    row = conn.execute(query, [_normalize_email(email)]).fetchone()
    try:
        _HASHER.verify(row.password_hash if row else _get_dummy_hash(), sanitize_text(password))
    except VerificationError:
        row = None
    if row is None:
        raise AuthenticationError("That email address and password do not match an account.")
    return User(*row[:-1])


def set_password(conn: Connection, user_id: UUID, password: str) -> None:
    """Set the user's password, and delete their sessions and password links."""
    with conn.transaction():
        conn.execute("UPDATE people SET password_hash = %s WHERE id = %s", [_hash_password(password), user_id])
        conn.execute("DELETE FROM sessions WHERE person_id = %s", [user_id])
        conn.execute(
            "DELETE FROM links WHERE purpose = 'reset' AND email = (SELECT email FROM people WHERE id = %s)", [user_id]
        )


def rename_user(conn: Connection, user: User, name: str) -> None:
    conn.execute("UPDATE people SET name = %s WHERE id = %s", [validate_line(name, "The name"), user.id])


def has_users(conn: Connection) -> bool:
    return bool(conn.execute("SELECT FROM people LIMIT 1").rowcount)


def list_users(conn: Connection, caller: User) -> list[User]:
    caller.require_admin()
    rows = conn.execute("SELECT id, email, name, admin, active FROM people ORDER BY NOT active, email")
    return [User(*row) for row in rows]


def set_user_status(conn: Connection, caller: User, user: User, *, admin: bool, active: bool) -> None:
    """Set the `admin` and `active` flags.

    An inactive user cannot sign in or use tokens; their recorded data is retained.
    """
    caller.require_admin()
    with conn.transaction():
        conn.execute("SELECT FROM people WHERE admin FOR NO KEY UPDATE")
        conn.execute("UPDATE people SET admin = %s, active = %s WHERE id = %s", [admin, active, user.id])
        if not conn.execute("SELECT FROM people WHERE admin AND active").rowcount:
            raise InvalidStateError("This server needs an active admin. Make another user an admin first.")
        if not active:
            _check_other_admins_remain(conn, user)
            conn.execute("DELETE FROM sessions WHERE person_id = %s", [user.id])
            conn.execute("DELETE FROM links WHERE email = %s", [user.email])


def validate_email(email: str) -> str:
    email = _normalize_email(email)
    if len(email) > 254 or not re.fullmatch(r"[^@\s]+@[^@\s]+", email):
        raise InvalidInputError(f"{email[:100]!r} is not an email address.")
    return email


def _check_other_admins_remain(conn: Connection, user: User) -> None:
    """Raise if `user` is the last active admin of a knowledge base. The caller may see only its id."""
    for kb in sorted(auth.kb for auth in knowledge_bases.list_memberships(conn, user) if auth.role == "admin"):
        knowledge_bases.lock_knowledge_base(conn, kb)
    if kb_ids := [str(kb.id) for kb in knowledge_bases.list_solely_administered(conn, user)]:
        raise InvalidStateError(
            f"{user.email} is the last active admin of these knowledge bases: {', '.join(kb_ids)}. Make another "
            "member an admin of each first, on its Members page or with `hitherto kb grant KB EMAIL admin`."
        )


def _normalize_email(email: str) -> str:
    return sanitize_text(email).strip().lower()


def _derive_name_from_email(email: str) -> str:
    return " ".join(re.split(r"[._]+", email.partition("@")[0])).strip().title() or email


def _hash_password(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InvalidInputError(f"A password needs {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH:,} characters.")
    return _HASHER.hash(sanitize_text(password))


@cache
def _get_dummy_hash() -> str:
    return _HASHER.hash("no such account")
