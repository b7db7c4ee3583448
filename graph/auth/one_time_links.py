"""One-time links for creating the first account, accepting an invitation or resetting a password."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from graph.auth import audit_log, knowledge_bases, users
from graph.auth.permissions import AuthContext, KnowledgeBase, Role, User, validate_role
from graph.auth.tokens import hash_secret
from graph.db.connection import Connection
from graph.errors import InvalidStateError, NotFoundError

type LinkPurpose = Literal["first", "invitation", "reset"]

LINK_LIFETIMES: dict[LinkPurpose, timedelta] = {
    "first": timedelta(days=7),
    "invitation": timedelta(days=7),
    "reset": timedelta(days=1),
}


@dataclass(frozen=True)
class OneTimeLink:
    purpose: LinkPurpose
    email: str | None
    kb: int | None
    role: Role | None
    expires_at: datetime


def issue_first_account_link(conn: Connection) -> str | None:
    """Return the link's secret, or None if an account already exists."""
    return None if users.has_users(conn) else _issue_link(conn, "first", None, None)


def issue_invitation_link(
    conn: Connection, admin: User, email: str, auth: AuthContext | None = None, role: str = "viewer"
) -> str:
    admin.require_admin()
    email = users.validate_email(email)
    if conn.execute("SELECT FROM people WHERE email = %s", [email]).rowcount:
        raise InvalidStateError("There is already an account with that email address.")
    if auth is None:
        return _issue_link(conn, "invitation", email, admin)
    auth.require_permission("administer")
    validate_role(role)
    with conn.transaction():
        query = "INSERT INTO invitees (kb, email) VALUES (%s, %s) RETURNING id"
        invitee_id = conn.execute(query, [auth.kb, email]).fetchall()[0].id
        audit_log.record_action(conn, auth, "member.invite", detail={"invitee": str(invitee_id), "role": role})
        return _issue_link(conn, "invitation", email, admin, auth.kb, role)


def issue_password_reset_link(conn: Connection, admin: User, user: User) -> str:
    admin.require_admin()
    if not user.active:
        raise InvalidStateError(f"The account {user.email} is deactivated. Reactivate it first.")
    return _issue_link(conn, "reset", user.email, admin)


def list_invitations(conn: Connection, admin: User) -> list[OneTimeLink]:
    """Return the latest open invitation of each address."""
    admin.require_admin()
    query = """
        SELECT DISTINCT ON (email) purpose, email, kb, role, expires_at FROM links
        WHERE purpose = 'invitation' AND expires_at > now() AND email NOT IN (SELECT email FROM people)
        ORDER BY email, expires_at DESC"""
    return [OneTimeLink(*row) for row in conn.execute(query)]


def cancel_links(conn: Connection, admin: User, email: str) -> None:
    admin.require_admin()
    conn.execute("DELETE FROM links WHERE email = %s", [email])


def get_link(conn: Connection, secret: str) -> OneTimeLink:
    """Return the link for `secret`. A link is valid only while its issuer is an active admin."""
    row = conn.execute(
        """
        SELECT purpose, email, kb, role, expires_at FROM links WHERE digest = %s AND expires_at > now() AND CASE
            WHEN purpose = 'first' THEN NOT EXISTS (SELECT FROM people)
            ELSE (SELECT admin AND active FROM people WHERE id = issued_by) END
        """,
        [hash_secret(secret)],
    ).fetchone()
    if row is None:
        raise NotFoundError(
            "This link has been used or has expired. If you have accepted another invitation to this address, you "
            "have accepted this one too. Sign in, or ask an admin for a new link."
        )
    return OneTimeLink(*row)


def redeem_link(conn: Connection, secret: str, password: str, *, email: str = "", name: str = "") -> User:
    """Consume the link and return its user. `email` is used only for the first account."""
    get_link(conn, secret)
    with conn.transaction():
        conn.execute("LOCK TABLE links IN EXCLUSIVE MODE")  # concurrent "first" links must not both create an account
        link = get_link(conn, secret)
        conn.execute("DELETE FROM links WHERE email IS NULL")
        if link.purpose == "reset":
            user = users.get_user_by_email(conn, str(link.email))
            users.set_password(conn, user.id, password)
            return user
        user = users.create_user(conn, link.email or email, password, name=name, admin=link.purpose == "first")
        accept_invitations(conn, user)
        return user


def accept_invitations(conn: Connection, user: User) -> None:
    """Consume all invitations of the new `user`'s address, and add the membership of each valid one."""
    rows = conn.execute(
        """
        WITH consumed AS (DELETE FROM links WHERE purpose = 'invitation' AND email = %s RETURNING *)
        SELECT DISTINCT ON (kb) kb, b.id, b.name, b.created_at, l.role FROM consumed l JOIN bases b USING (kb)
        WHERE l.expires_at > now() AND (SELECT admin AND active FROM people WHERE id = l.issued_by)
        ORDER BY kb, l.expires_at DESC
        """,
        [user.email],
    ).fetchall()
    for row in rows:
        knowledge_bases.insert_membership(conn, row.kb, user, row.role)
        auth = AuthContext(KnowledgeBase(*row[:-1]), row.role, user)
        audit_log.record_action(conn, auth, "member.join", detail={"role": row.role})


def _issue_link(
    conn: Connection,
    purpose: LinkPurpose,
    email: str | None,
    admin: User | None,
    kb: int | None = None,
    role: str | None = None,
) -> str:
    secret = secrets.token_urlsafe(32)
    conn.execute(
        "DELETE FROM links WHERE expires_at <= now() OR email = %s AND purpose = %s AND kb IS NOT DISTINCT FROM %s",
        [email, purpose, kb],
    )
    conn.execute(
        "INSERT INTO links VALUES (%s, %s, %s, %s, %s, %s, now() + %s)",
        [hash_secret(secret), purpose, email, kb, role, admin.id if admin else None, LINK_LIFETIMES[purpose]],
    )
    return secret
