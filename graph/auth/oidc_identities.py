"""Accounts of users who sign in through an OpenID Connect provider, and the roles that their groups grant."""

import secrets
from dataclasses import dataclass, replace
from uuid import UUID

from graph.auth import audit_log, one_time_links, users
from graph.auth.permissions import ROLES, AuthContext, KnowledgeBase, Role, User
from graph.db.connection import Connection
from graph.errors import ForbiddenError, NotFoundError
from graph.settings import get_settings
from graph.text import MAX_NAME_LENGTH


@dataclass(frozen=True)
class OidcIdentity:
    """The claims of a verified ID token."""

    issuer: str
    subject: str
    verified_email: str | None
    name: str
    groups: frozenset[str]


def sign_in_identity(conn: Connection, identity: OidcIdentity) -> User:
    """Return the account of `identity`, which its first sign-in links or creates, and apply its groups."""
    _check_domain(identity)
    with conn.transaction():
        conn.execute("LOCK TABLE oidc_identities IN SHARE ROW EXCLUSIVE MODE")  # for concurrent first sign-ins
        user = _find_linked_user(conn, identity) or _link_user(conn, identity)
        if not user.active:
            raise ForbiddenError("Your account is deactivated. An admin can reactivate it under People.")
        _sync_memberships(conn, user, identity.groups)
        return _sync_admin_flag(conn, user, identity)


def _check_domain(identity: OidcIdentity) -> None:
    allowed_domains = get_settings().oidc_allowed_domains.lower().replace(",", " ").split()
    if allowed_domains and _require_email(identity).partition("@")[2] not in allowed_domains:
        raise ForbiddenError(f"The domain of {_require_email(identity)} is not in HITHERTO_OIDC_ALLOWED_DOMAINS.")


def _require_email(identity: OidcIdentity) -> str:
    if identity.verified_email is None:
        raise ForbiddenError("The identity provider sent no verified email address (the email_verified claim).")
    # Lowercasing maps some non-ASCII letters, such as the Kelvin sign, to another user's ASCII address.
    if any(character.lower().isascii() and not character.isascii() for character in identity.verified_email):
        raise ForbiddenError("The email address contains a character that is ambiguous in lower case.")
    return users.validate_email(identity.verified_email)


def _find_linked_user(conn: Connection, identity: OidcIdentity) -> User | None:
    row = conn.execute(
        """
        SELECT p.id, p.email, p.name, p.admin, p.active FROM oidc_identities i JOIN people p ON p.id = i.person_id
        WHERE i.issuer = %s AND i.subject = %s
        """,
        [identity.issuer, identity.subject],
    ).fetchone()
    return User(*row) if row else None


def _link_user(conn: Connection, identity: OidcIdentity) -> User:
    email = _require_email(identity)
    try:
        user = users.get_user_by_email(conn, email)
    except NotFoundError:
        user = _create_user(conn, identity, email)
    query = "INSERT INTO oidc_identities (issuer, subject, person_id) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
    if not conn.execute(query, [identity.issuer, identity.subject, user.id]).rowcount:
        raise ForbiddenError(f"The account of {email} is linked to another user of the identity provider.")
    return user


def _create_user(conn: Connection, identity: OidcIdentity, email: str) -> User:
    """Create an account whose password nobody knows, and accept the invitations of its address."""
    if not users.has_users(conn) and get_settings().oidc_admin_group not in identity.groups:
        raise ForbiddenError(
            "The first account must be an admin. Open the link that `hitherto serve` printed, or set "
            "HITHERTO_OIDC_ADMIN_GROUP to one of your groups."
        )
    user = users.create_user(conn, email, secrets.token_urlsafe(32), name=identity.name[:MAX_NAME_LENGTH])
    one_time_links.accept_invitations(conn, user)
    return user


def _sync_memberships(conn: Connection, user: User, groups: frozenset[str]) -> None:
    """Make the user's group-granted memberships match `groups`. A role that was assigned by hand is left as it is."""
    expected_roles: dict[UUID, Role] = {}
    for group in groups:
        for kb_id, role in get_settings().oidc_group_roles.get(group, {}).items():
            expected_roles[kb_id] = max(role, expected_roles.get(kb_id, role), key=ROLES.index)
    rows = conn.execute(
        """
        SELECT b.kb, b.id, b.name, b.created_at, m.role
        FROM bases b LEFT JOIN members m ON m.kb = b.kb AND m.person_id = %s
        WHERE m.is_from_group OR m.role IS NULL AND b.id = ANY(%s)
        """,
        [user.id, list(expected_roles)],
    ).fetchall()
    for row in rows:
        if (expected_role := expected_roles.get(row.id)) == row.role:
            continue
        conn.execute("DELETE FROM members WHERE kb = %s AND person_id = %s AND is_from_group", [row.kb, user.id])
        if expected_role:
            conn.execute(
                "INSERT INTO members (kb, person_id, role, is_from_group) VALUES (%s, %s, %s, true) "
                "ON CONFLICT DO NOTHING",
                [row.kb, user.id, expected_role],
            )
        auth = AuthContext(KnowledgeBase(*row[:-1]), expected_role or "viewer", user)
        audit_log.record_action(conn, auth, "member.sync", detail={"person": str(user.id), "role": expected_role})


def _sync_admin_flag(conn: Connection, user: User, identity: OidcIdentity) -> User:
    """Grant `admin` to a member of the admin group, and withdraw it only if the group granted it."""
    is_in_group = get_settings().oidc_admin_group in identity.groups
    if is_in_group == user.admin:
        return user
    query = """
        UPDATE oidc_identities SET is_admin_from_group = %(admin)s
        WHERE issuer = %(issuer)s AND person_id = %(id)s AND (%(admin)s OR is_admin_from_group)"""
    if not conn.execute(query, {"admin": is_in_group, "issuer": identity.issuer, "id": user.id}).rowcount:
        return user
    conn.execute("UPDATE people SET admin = %s WHERE id = %s", [is_in_group, user.id])
    return replace(user, admin=is_in_group)
