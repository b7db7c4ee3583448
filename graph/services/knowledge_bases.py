"""Creating a knowledge base, and changing its memberships."""

from datetime import datetime

from graph.auth import knowledge_bases, locales, one_time_links, users
from graph.auth.permissions import AuthContext, KnowledgeBase, User
from graph.db import clock
from graph.db.connection import Connection
from graph.errors import NotFoundError
from graph.ledger import ontology
from graph.model.locale import DEFAULT_LOCALE, Locale
from graph.model.starter_ontology import STARTER_ONTOLOGY
from graph.model.time_values import EARLIEST
from graph.review.own_entity import rename_default_own_entity
from graph.services.transactions import write_transaction


def create_knowledge_base(
    conn: Connection, name: str, owner: User, *, created_at: datetime | None = None, locale: Locale = DEFAULT_LOCALE
) -> AuthContext:
    """Create a knowledge base with the starter ontology.

    `created_at` backdates it, and the caller's later writes in this transaction.
    """
    name = knowledge_bases.validate_name(name)
    knowledge_bases.check_name_unused(conn, owner, name)
    with conn.transaction():
        row = conn.execute(
            """
            INSERT INTO bases (name, created_at) VALUES (%s, coalesce(%s, clock_timestamp()))
            RETURNING kb, id, name, created_at
            """,
            [name, created_at],
        ).fetchall()[0]
        auth = AuthContext(KnowledgeBase(*row), "admin", owner)
        locales.store_locale(conn, auth.kb, locale)
        knowledge_bases.insert_membership(conn, auth.kb, owner, "admin")
        conn.execute("INSERT INTO clocks (kb, stamp) VALUES (%s, %s)", [auth.kb, EARLIEST])
        clock.backdate_clock(conn, auth.kb, row.created_at)
        with write_transaction(conn, auth, "base.create") as tx:
            ontology.save_terms(tx, STARTER_ONTOLOGY.terms)
        clock.backdate_clock(conn, auth.kb, created_at)
    return auth


def configure_knowledge_base(conn: Connection, auth: AuthContext, *, name: str, own_name: str | None) -> None:
    """Set `name` and `own_name`. What "we" recorded while there was no own name moves to the new one."""
    with conn.transaction():
        previous = knowledge_bases.open_as_operator(conn, str(auth.knowledge_base.id)).knowledge_base
        knowledge_bases.update_knowledge_base(conn, auth, name=name, own_name=own_name)
        current = knowledge_bases.open_as_operator(conn, str(previous.id)).knowledge_base
        if previous.own_name is None and current.own_entity != previous.name:
            with write_transaction(conn, auth, "entity.edit", permission="administer") as tx:
                rename_default_own_entity(tx, previous.name, current.own_entity)


def grant_role(conn: Connection, auth: AuthContext, email: str, role: str) -> str | None:
    """Give the user with `email` the `role`, and return None.

    If there is no such user and the caller is a server admin, invite them instead and return the link's secret.
    """
    auth.require_permission("administer")
    email = users.validate_email(email)
    try:
        user = users.get_user_by_email(conn, email)
    except NotFoundError as error:
        if auth.user is None:
            raise
        if not auth.user.admin:
            raise NotFoundError(f"{error} Ask an admin of this server to invite them.") from None
        return one_time_links.issue_invitation_link(conn, auth.user, email, auth, role)
    knowledge_bases.set_member_role(conn, auth, user, role)
    return None


def remove_member(conn: Connection, auth: AuthContext, email: str) -> User:
    """Remove the membership of the user with `email`, and return that user."""
    auth.require_permission("administer")
    user = users.get_user_by_email(conn, email)
    knowledge_bases.set_member_role(conn, auth, user, None)
    return user
