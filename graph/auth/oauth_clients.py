"""OAuth clients: validation of their metadata, and bounded storage of dynamic registrations."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from urllib.parse import urlsplit

from graph.auth.tokens import hash_secret
from graph.db.connection import Connection
from graph.errors import InvalidInputError, RateLimitError
from graph.text import sanitize_text

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
EDITOR_URI_SCHEMES = ("cursor", "vscode", "vscode-insiders", "windsurf", "zed")
MAX_REDIRECT_URIS = 10
MAX_URI_LENGTH = 500
MAX_CLIENT_NAME_LENGTH = 60

# Registration needs no credential, so clients that no user has authorized yet are limited in number and age.
MAX_PENDING_CLIENTS = 2_000
MAX_PENDING_CLIENTS_PER_ADDRESS = 30
REGISTRATION_WINDOW = timedelta(hours=1)
PENDING_CLIENT_LIFETIME = timedelta(days=7)


@dataclass(frozen=True)
class OAuthClient:
    id: str
    name: str
    redirect_uris: list[str]
    auth_method: str = "none"
    secret_digest: bytes | None = field(default=None, repr=False)


def sanitize_client_name(name: str | None) -> str:
    """Truncate `name`, and remove control and format characters, which could reorder the consent page's text."""
    words = " ".join((name or "").split())
    visible_name = "".join(character for character in words if not unicodedata.category(character).startswith("C"))
    return visible_name[:MAX_CLIENT_NAME_LENGTH].strip() or "Unnamed client"


def validate_redirect_uris(uris: Sequence[str]) -> list[str]:
    if not 1 <= len(uris) <= MAX_REDIRECT_URIS:
        raise InvalidInputError(f"redirect_uris has {len(uris)} items; it must have 1 to {MAX_REDIRECT_URIS}.")
    for uri in uris:
        if not _is_allowed_redirect_uri(uri):
            raise InvalidInputError(
                f"The redirect URI {uri[:100]!r} is not allowed. Use https, http on a loopback host, or a reverse "
                f"domain name as the scheme, with no user name or fragment and at most {MAX_URI_LENGTH} characters."
            )
    return list(uris)


def is_secure_url(url: str) -> bool:
    """Return whether `url` uses https, or http on a loopback host."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return bool(parts.hostname) and (
        parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK_HOSTS)
    )


def matches_redirect_uri(registered_uri: str, requested_uri: str) -> bool:
    """Compare exactly, except that a loopback URI registered without a port accepts any port (RFC 8252, 7.3)."""
    if requested_uri == registered_uri:
        return True
    registered, requested = urlsplit(registered_uri), urlsplit(requested_uri)
    return (
        registered.scheme == "http"
        and registered.hostname in LOOPBACK_HOSTS
        and registered.port is None
        and requested_uri == registered._replace(netloc=f"{registered.netloc}:{requested.port}").geturl()
    )


def register_client(conn: Connection, client: OAuthClient, client_address: str) -> None:
    """Store `client`. At `MAX_PENDING_CLIENTS`, the oldest pending client is deleted."""
    address_digest = hash_secret(f"address {client_address}")
    with conn.transaction():
        conn.execute("LOCK TABLE oauth_clients IN SHARE ROW EXCLUSIVE MODE")  # parallel requests share the limits
        query = "SELECT FROM oauth_clients WHERE address_digest = %s AND created_at > now() - %s"
        if conn.execute(query, [address_digest, REGISTRATION_WINDOW]).rowcount >= MAX_PENDING_CLIENTS_PER_ADDRESS:
            raise RateLimitError(
                f"This address registered {MAX_PENDING_CLIENTS_PER_ADDRESS} clients in the last hour that no user "
                "has authorized. Reuse a client_id, or try again later.",
                int(REGISTRATION_WINDOW.total_seconds()),
            )
        conn.execute(
            """
            DELETE FROM oauth_clients WHERE address_digest IS NOT NULL AND (created_at < now() - %s OR id IN (
                SELECT id FROM oauth_clients WHERE address_digest IS NOT NULL ORDER BY created_at DESC OFFSET %s))
            """,
            [PENDING_CLIENT_LIFETIME, MAX_PENDING_CLIENTS - 1],
        )
        conn.execute(
            "INSERT INTO oauth_clients VALUES (%s, %s, %s, %s, %s, %s)",
            [client.id, client.name, client.redirect_uris, client.auth_method, client.secret_digest, address_digest],
        )


def find_client(conn: Connection, client_id: str) -> OAuthClient | None:
    query = "SELECT id, name, redirect_uris, auth_method, secret_digest FROM oauth_clients WHERE id = %s"
    row = conn.execute(query, [sanitize_text(client_id)]).fetchone()
    return OAuthClient(*row) if row else None


def mark_client_authorized(conn: Connection, client_id: str) -> None:
    """Exempt the client from the limits on pending clients."""
    conn.execute("UPDATE oauth_clients SET address_digest = NULL WHERE id = %s", [client_id])


def _is_allowed_redirect_uri(uri: str) -> bool:
    try:
        parts = urlsplit(uri)
    except ValueError:
        return False
    if len(uri) > MAX_URI_LENGTH or "#" in uri or "@" in parts.netloc:
        return False
    return is_secure_url(uri) or parts.scheme in EDITOR_URI_SCHEMES or "." in parts.scheme
