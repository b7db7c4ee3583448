"""Creating and revoking tokens, for a signed-in user or an operator."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import UUID

from graph.auth import knowledge_bases, tokens
from graph.auth.permissions import KnowledgeBase, User
from graph.auth.tokens import DEFAULT_LIFETIME_DAYS, Token
from graph.db.connection import Connection


@dataclass(frozen=True)
class IssuedToken:
    id: UUID
    secret: str = field(repr=False)
    knowledge_bases: list[KnowledgeBase]
    """The knowledge bases to which the token is restricted. Empty if it is unrestricted."""


def create_token(
    conn: Connection,
    owner: User,
    name: str,
    *,
    scope: str = "read",
    kb_references: Sequence[str] = (),
    days: float = DEFAULT_LIFETIME_DAYS,
    as_operator: bool = False,
) -> IssuedToken:
    """Issue a token, restricted to `kb_references` if there are any.

    Each reference is the id of a knowledge base of which `owner` is a member or, with `as_operator`, any id or name.
    """
    if as_operator:
        auth_contexts = [knowledge_bases.open_as_operator(conn, reference) for reference in kb_references]
    else:
        auth_contexts = [knowledge_bases.open_as_user(conn, owner, reference) for reference in kb_references]
    kb_ids = [auth.knowledge_base.id for auth in auth_contexts]
    token_id, secret = tokens.issue_token(conn, owner, name, scope=scope, kb_ids=kb_ids, days=days)
    return IssuedToken(token_id, secret, [auth.knowledge_base for auth in auth_contexts])


def revoke_token(conn: Connection, token_id: str, user: User | None) -> Token:
    """Revoke a token and return its previous state. `user` must be its owner, an admin or None (an operator)."""
    token = tokens.get_manageable_token(conn, token_id, user)
    tokens.revoke_token(conn, token)
    return token
