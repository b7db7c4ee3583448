"""The caller's auth context in one knowledge base, and all permission checks."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal
from uuid import UUID

from graph.errors import ForbiddenError, InvalidInputError
from graph.model.ids import IdCodec

type Role = Literal["viewer", "editor", "admin"]
type Scope = Literal["read", "write"]
type Permission = Literal["read", "propose", "decide", "administer"]

ROLES: tuple[Role, ...] = ("viewer", "editor", "admin")


def validate_role(role: str) -> Role:
    if role not in ROLES:
        raise InvalidInputError(f"The role is {role[:40]!r}; it must be one of {', '.join(ROLES)}.")
    return role


@dataclass(frozen=True)
class KnowledgeBase:
    kb: int
    """The internal key, and first column of every row. It is never sent to clients."""
    id: UUID
    name: str
    created_at: datetime
    own_name: str | None = None
    redaction_count: int = 0
    """How often erasure or quarantine has rewritten history. Loaded only by token authentication, for cursors."""

    @property
    def own_entity(self) -> str:
        """Return the name of the entity that "we" refers to."""
        return self.own_name or self.name

    @cached_property
    def ids(self) -> IdCodec:
        return IdCodec.for_knowledge_base(self.id)


@dataclass(frozen=True)
class User:
    id: UUID
    email: str
    name: str
    admin: bool = False
    """Whether the user manages users and tokens. This alone grants access to no knowledge base."""
    active: bool = True

    def require_admin(self) -> None:
        if not self.admin:
            raise ForbiddenError("Only an admin of this server can manage its users.")


@dataclass(frozen=True)
class TokenIdentity:
    """The token through which a user is acting."""

    id: UUID
    name: str
    scope: Scope


@dataclass(frozen=True)
class AuthContext:
    knowledge_base: KnowledgeBase
    role: Role
    user: User | None
    """None for an operator, who runs commands directly against the database."""
    token: TokenIdentity | None = None
    unattended: bool = False
    """Whether this is an operator command run without a terminal."""

    @property
    def kb(self) -> int:
        return self.knowledge_base.kb

    @property
    def user_id(self) -> UUID | None:
        return self.user.id if self.user else None

    @property
    def token_id(self) -> UUID | None:
        return self.token.id if self.token else None

    def has_permission(self, permission: Permission) -> bool:
        return self._get_denial_reason(permission) is None

    def require_permission(self, permission: Permission) -> None:
        if denial_reason := self._get_denial_reason(permission):
            raise ForbiddenError(denial_reason)

    def _get_denial_reason(self, permission: Permission) -> str | None:
        if permission == "read":
            return None
        if self.token and permission != "propose":
            return "Only a person who is signed in to the web UI can do this. No token has that permission."
        if self.token and self.token.scope != "write":
            return "This token has the read scope. Writing requires a write token whose owner is an editor."
        if permission == "administer" and self.role != "admin":
            return f"This action requires the admin role in this knowledge base; your role is {self.role}."
        if self.role == "viewer":
            subject_phrase = "the token's owner is" if self.token else "you are"
            return f"This action requires the editor role in this knowledge base, and {subject_phrase} a viewer."
        return None
