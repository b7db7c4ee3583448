"""Request authentication: session cookies, and bearer tokens for REST routes."""

from contextlib import suppress

from fastapi import Request, Response

from graph.auth import audit_log, knowledge_bases, oauth_grants, one_time_links, sessions, tokens
from graph.auth.authenticator import Authenticator, Credential, authenticate_credential
from graph.auth.permissions import AuthContext, User
from graph.db.clock import ClockState
from graph.db.connection import Connection
from graph.errors import AuthenticationError, ForbiddenError, HithertoError
from graph.settings import get_settings
from web.security import check_host, check_origin, get_public_origin, reject_cross_site_write

AUTHENTICATORS: tuple[Authenticator, ...] = (
    oauth_grants.OAuthAuthenticator(),
    sessions.SessionAuthenticator(),
    tokens.TokenAuthenticator(),
)


def get_session_user(request: Request, conn: Connection) -> User | None:
    """Return the user of the session cookie, if any. Reject cross-site writes."""
    reject_cross_site_write(request)
    secret = request.cookies.get(_get_cookie_name(request))
    if not secret:
        return None
    try:
        return authenticate_credential(conn, AUTHENTICATORS, Credential("session", secret), None).user
    except AuthenticationError:
        return None


def require_session_user(request: Request, conn: Connection) -> User:
    user = get_session_user(request, conn)
    if user is None:
        raise AuthenticationError("You are not signed in. Sign in again in another tab, then retry here.")
    return user


def require_password_sign_in() -> None:
    if not get_settings().password_sign_in:
        raise ForbiddenError("Passwords are disabled on this server. Sign in with single sign-on.")


def authenticate_password(request: Request, conn: Connection, email: str, password: str) -> User:
    """Verify `password`. Failed attempts are rate-limited by the client's IP address."""
    require_password_sign_in()
    return sessions.authenticate_user(conn, email, password, request.client.host if request.client else "")


def authenticate_request(request: Request, conn: Connection, kb_id: str, action: str) -> AuthContext:
    """Authenticate by bearer token or session cookie. If a token is present, the cookie is ignored."""
    if _get_bearer_token(request) is not None:
        return authenticate_bearer(request, conn, kb_id, action, is_counted=True)[0]
    check_host(request)
    if user := get_session_user(request, conn):
        return knowledge_bases.open_as_user(conn, user, kb_id)
    raise AuthenticationError("Sign in, or send `Authorization: Bearer utp_pat_…`.")


def authenticate_bearer(
    request: Request, conn: Connection, kb_id: str, action: str, *, is_counted: bool
) -> tuple[AuthContext, ClockState]:
    """Check `Host`, `Origin`, the bearer token and, if `is_counted`, its rate limit. Every token route calls this.

    When a real token is rejected, `action` is recorded in the audit log as refused.
    """
    token = _get_bearer_token(request) or ""
    resource = (get_public_origin(request) + request.scope["path"]).lower()
    try:
        check_origin(request)
        check_host(request)
    except ForbiddenError:
        with suppress(HithertoError):
            auth, _ = _authenticate_token(conn, Credential("bearer", token, action, resource=resource), kb_id)
            audit_log.record_action(conn, auth, action, "refused")
        raise
    return _authenticate_token(conn, Credential("bearer", token, action, is_counted, resource), kb_id)


def _authenticate_token(conn: Connection, credential: Credential, kb_id: str) -> tuple[AuthContext, ClockState]:
    authentication = authenticate_credential(conn, AUTHENTICATORS, credential, kb_id)
    assert authentication.auth and authentication.clock_state
    return authentication.auth, authentication.clock_state


def _get_bearer_token(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def start_session(request: Request, response: Response, conn: Connection, user: User) -> None:
    max_age_seconds = int(sessions.SESSION_LIFETIME.total_seconds())
    response.set_cookie(
        _get_cookie_name(request),
        sessions.create_session(conn, user),
        max_age_seconds,
        secure=is_https(request),
        httponly=True,
    )


def end_session(request: Request, response: Response, conn: Connection) -> None:
    sessions.delete_session(conn, request.cookies.get(_get_cookie_name(request), ""))
    response.delete_cookie(_get_cookie_name(request), secure=is_https(request), httponly=True)


def create_first_account_url(conn: Connection) -> str | None:
    """Return the one-time URL that `hitherto serve` prints, or None if an account exists."""
    secret = one_time_links.issue_first_account_link(conn)
    return build_welcome_url(secret) if secret else None


def build_welcome_url(secret: str, request: Request | None = None) -> str:
    return f"{get_public_origin(request)}/welcome/{secret}"


def is_https(request: Request) -> bool:
    return get_public_origin(request).startswith("https:")


def _get_cookie_name(request: Request) -> str:
    """Return the session cookie's name. The `__Host-` prefix prevents a sibling subdomain from setting it."""
    return "__Host-hitherto" if is_https(request) else "hitherto"
