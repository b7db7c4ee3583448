"""Knowledge bases and their memberships."""

from uuid import UUID

from graph.auth import audit_log
from graph.auth.permissions import AuthContext, KnowledgeBase, Role, User, validate_role
from graph.db.connection import Connection
from graph.errors import InvalidInputError, InvalidStateError, NotFoundError
from graph.model.ids import UUID_PATTERN
from graph.text import sanitize_text, validate_line, validate_optional_line

KNOWLEDGE_BASE_NOT_FOUND = "No knowledge base with that id exists, or you are not a member of it."
MAX_NAME_LENGTH = 100


def open_as_user(conn: Connection, user: User, kb_id: str) -> AuthContext:
    """Return `user`'s auth context.

    A knowledge base that `user` cannot access raises the same error as an unknown id.
    """
    kb_uuid = parse_uuid(kb_id)
    if kb_uuid is None or not (memberships := list_memberships(conn, user, kb_uuid)):
        raise NotFoundError(KNOWLEDGE_BASE_NOT_FOUND)
    return memberships[0]


def list_memberships(conn: Connection, user: User, kb_id: UUID | None = None) -> list[AuthContext]:
    rows = conn.execute(
        """
        SELECT b.kb, b.id, b.name, b.created_at, b.own_name, m.role FROM members m JOIN bases b USING (kb)
        WHERE m.person_id = %s AND b.id = coalesce(%s, b.id) ORDER BY lower(b.name)
        """,
        [user.id, kb_id],
    )
    return [AuthContext(KnowledgeBase(*row[:-1]), row.role, user) for row in rows]


def list_knowledge_bases(conn: Connection) -> list[KnowledgeBase]:
    rows = conn.execute("SELECT kb, id, name, created_at, own_name FROM bases ORDER BY lower(name)")
    return [KnowledgeBase(*row) for row in rows]


def open_as_operator(conn: Connection, id_or_name: str, *, unattended: bool = False) -> AuthContext:
    """Return the operator's auth context. An id takes precedence over a name, and a name must be unambiguous."""
    rows = conn.execute(
        """
        SELECT kb, id, name, created_at, own_name FROM bases WHERE id = %(id)s OR lower(name) = lower(%(name)s)
        ORDER BY id = %(id)s DESC, created_at
        """,
        {"id": parse_uuid(id_or_name), "name": sanitize_text(id_or_name).strip()},
    ).fetchall()
    if not rows:
        raise NotFoundError(f"There is no knowledge base {id_or_name[:100]!r}. `hitherto kb list` shows them.")
    candidates = [AuthContext(KnowledgeBase(*row), "admin", None, unattended=unattended) for row in rows]
    if len(rows) > 1 and rows[0].id != parse_uuid(id_or_name):
        lines = [f"{len(rows)} knowledge bases are named {rows[0].name!r}. Use one of their ids:"]
        for auth in candidates:
            admin_emails = [user.email for user, role in list_members(conn, auth) if role == "admin"]
            lines.append(f"{auth.knowledge_base.id}  administered by {', '.join(admin_emails)}")
        raise InvalidInputError("\n".join(lines))
    return candidates[0]


def list_members(conn: Connection, auth: AuthContext) -> list[tuple[User, Role]]:
    rows = conn.execute(
        """
        SELECT p.id, p.email, p.name, p.admin, p.active, m.role FROM members m JOIN people p ON p.id = m.person_id
        WHERE m.kb = %s ORDER BY p.email
        """,
        [auth.kb],
    )
    return [(User(*row[:-1]), row.role) for row in rows]


def set_member_role(conn: Connection, auth: AuthContext, user: User, role: str | None) -> None:
    """Set `user`'s role. `role=None` removes the membership."""
    auth.require_permission("administer")
    new_role = None if role is None else validate_role(role)
    with conn.transaction():
        lock_knowledge_base(conn, auth.kb)
        if new_role != "admin" and auth.kb in {kb.kb for kb in list_solely_administered(conn, user)}:
            raise InvalidStateError(
                "A knowledge base needs an admin who is active. Grant the admin role to another member first."
            )
        query = "DELETE FROM members WHERE kb = %s AND person_id = %s RETURNING role"
        previous_role = next((row.role for row in conn.execute(query, [auth.kb, user.id])), None)
        if new_role:
            insert_membership(conn, auth.kb, user, new_role)
        if new_role != previous_role:
            detail = {"person": str(user.id), "role": new_role, "previous_role": previous_role}
            audit_log.record_action(conn, auth, "member.grant" if new_role else "member.remove", detail=detail)


def lock_knowledge_base(conn: Connection, kb: int) -> None:
    """Serialize changes to the members and settings of `kb` until the transaction ends."""
    conn.execute("SELECT FROM bases WHERE kb = %s FOR NO KEY UPDATE", [kb])


def list_solely_administered(conn: Connection, user: User) -> list[KnowledgeBase]:
    """Return the knowledge bases in which `user` is an admin and no other admin is active."""
    rows = conn.execute(
        """
        SELECT kb, id, name, created_at FROM members m JOIN bases USING (kb)
        WHERE m.person_id = %s AND m.role = 'admin' AND NOT EXISTS (
            SELECT FROM members other JOIN people p ON p.id = other.person_id
            WHERE other.kb = m.kb AND other.role = 'admin' AND p.active AND p.id <> m.person_id)
        ORDER BY kb
        """,
        [user.id],
    )
    return [KnowledgeBase(*row) for row in rows]


def insert_membership(conn: Connection, kb: int, user: User, role: Role) -> None:
    """Add `user` as a member. The caller checks permission and writes the audit log."""
    conn.execute("INSERT INTO members VALUES (%s, %s, %s)", [kb, user.id, role])


def validate_name(name: str) -> str:
    return validate_line(name, "The name of the knowledge base", limit=MAX_NAME_LENGTH)


def check_name_unused(conn: Connection, user: User, name: str) -> None:
    """Raise if `user` is a member of a knowledge base called `name`. Other users' names are not revealed."""
    if any(auth.knowledge_base.name.lower() == name.lower() for auth in list_memberships(conn, user)):
        raise InvalidStateError(f"There is already a knowledge base named {name!r} among yours. Choose another name.")


def update_knowledge_base(conn: Connection, auth: AuthContext, *, name: str, own_name: str | None) -> None:
    """Set the knowledge base's `name`, and `own_name`, the entity that "we" refers to in its notes."""
    auth.require_permission("administer")
    name = validate_name(name)
    own_name = validate_optional_line(own_name, 'The name for "we"')
    with conn.transaction():
        current_name = conn.execute("SELECT name FROM bases WHERE kb = %s", [auth.kb]).fetchall()[0].name
        if auth.user and name.lower() != current_name.lower():
            check_name_unused(conn, auth.user, name)
        conn.execute("UPDATE bases SET name = %s, own_name = %s WHERE kb = %s", [name, own_name, auth.kb])
        audit_log.record_action(conn, auth, "base.configure")


def get_redaction_count(conn: Connection, kb: int) -> int:
    rows = conn.execute("SELECT redactions FROM bases WHERE kb = %s", [kb]).fetchall()
    return rows[0].redactions if rows else 0


def increment_redaction_count(conn: Connection, kb: int) -> None:
    """Record that the history of `kb` was rewritten, which invalidates existing pagination cursors."""
    conn.execute("UPDATE bases SET redactions = redactions + 1 WHERE kb = %s", [kb])


def parse_uuid(text: str) -> UUID | None:
    return UUID(text) if UUID_PATTERN.fullmatch(text) else None
