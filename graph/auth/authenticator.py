"""The interface between a request's credential and the code that verifies it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from graph.auth.permissions import AuthContext, TokenIdentity, User
from graph.db.clock import ClockState
from graph.db.connection import Connection
from graph.errors import AuthenticationError

type CredentialKind = Literal["bearer", "session"]


@dataclass(frozen=True, slots=True)
class Credential:
    kind: CredentialKind
    secret: str = field(repr=False)
    audit_action: str = "authenticate"
    """The action that the audit log records as "refused" if a known token is rejected."""
    count_call: bool = False
    """Whether the request counts towards the token's rate limit."""
    resource: str | None = None
    """The requested URL, in lower case and without its query. An OAuth access token is bound to one."""


class Authentication(NamedTuple):
    user: User
    token: TokenIdentity | None = None
    auth: AuthContext | None = None
    """Set if a `kb_id` was given."""
    clock_state: ClockState | None = None
    """Set if a `kb_id` was given with a token, which saves a tool call one statement."""


class Authenticator(Protocol):
    def authenticate(self, conn: Connection, credential: Credential, kb_id: str | None) -> Authentication | None:
        """Verify `credential` and, if `kb_id` is given, its access to that knowledge base.

        Return None for a kind of credential that this authenticator does not handle. Raise if it is rejected.
        """


def authenticate_credential(
    conn: Connection, authenticators: Iterable[Authenticator], credential: Credential, kb_id: str | None
) -> Authentication:
    """Return the result of the first of `authenticators` that handles `credential`."""
    for authenticator in authenticators:
        if authentication := authenticator.authenticate(conn, credential, kb_id):
            return authentication
    raise AuthenticationError(f"This server accepts no {credential.kind} credential of that format.")
