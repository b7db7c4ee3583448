"""The OpenID Connect relying party, on Authlib. Pages import this module on first use, to keep start-up fast."""

import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.httpx_client import OAuth2Client
from joserfc.errors import JoseError

from graph.auth.oidc_identities import OidcIdentity
from graph.errors import ForbiddenError, UnavailableError
from graph.settings import get_settings

REQUEST_TIMEOUT_SECONDS = 10.0


class _RelyingParty(OAuth2Mixin[httpx2.Response], OpenIDMixin, BaseApp[httpx2.Response]):
    client_cls = OAuth2Client


def build_authorization_url(redirect_uri: str, browser_secret: str) -> str:
    """Return the provider's sign-in URL. Its state, nonce and PKCE verifier derive from `browser_secret`."""
    parameters = {name: _derive_value(browser_secret, name) for name in ("state", "nonce", "code_verifier")}
    with _translate_errors():
        return str(_get_relying_party().create_authorization_url(redirect_uri, **parameters)["url"])


def verify_callback(redirect_uri: str, browser_secret: str, state: str, code: str) -> OidcIdentity:
    """Exchange `code`, and verify the ID token's signature, issuer, audience, expiry and nonce."""
    if not browser_secret or not hmac.compare_digest(state.encode(), _derive_value(browser_secret, "state").encode()):
        raise ForbiddenError("This sign-in has expired or was started in another browser. Start again.")
    party, settings = _get_relying_party(), get_settings()
    with _translate_errors():
        verifier = _derive_value(browser_secret, "code_verifier")
        token = party.fetch_access_token(redirect_uri, code=code, code_verifier=verifier)
        audience: Any = {"aud": {"essential": True, "values": [settings.oidc_client_id]}}
        claims = party.parse_id_token(token, _derive_value(browser_secret, "nonce"), audience)
        if claims is None:
            raise ForbiddenError("The identity provider sent no ID token. HITHERTO_OIDC_SCOPES must include openid.")
        profile: dict[str, Any] = dict(claims)
        if "email" not in claims and "userinfo_endpoint" in party.server_metadata:
            profile.pop("email_verified", None)  # it must come from the same response as the address
            profile |= party.userinfo(token={**token, "userinfo": claims})
    email, groups = profile.get("email"), profile.get(settings.oidc_groups_claim)
    return OidcIdentity(
        claims["iss"],
        str(claims["sub"]),
        email if isinstance(email, str) and profile.get("email_verified") in (True, "true") else None,
        str(profile.get("name") or ""),
        frozenset(group for group in (groups if isinstance(groups, list) else [groups]) if isinstance(group, str)),
    )


def _derive_value(browser_secret: str, purpose: str) -> str:
    return hmac.digest(browser_secret.encode(), purpose.encode(), "sha256").hex()


def _get_relying_party() -> _RelyingParty:
    settings = get_settings()
    return _create_relying_party(
        str(settings.oidc_issuer), settings.oidc_client_id, settings.oidc_client_secret, settings.oidc_scopes
    )


@cache
def _create_relying_party(issuer: str, client_id: str | None, client_secret: str | None, scopes: str) -> _RelyingParty:
    """Create the client, which caches the provider's metadata and keys. The metadata must name `issuer` exactly."""
    return _RelyingParty(
        FrameworkIntegration("oidc"),
        client_id=client_id,
        client_secret=client_secret,
        issuer=issuer,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": scopes, "code_challenge_method": "S256", "timeout": REQUEST_TIMEOUT_SECONDS},
    )


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        raise ForbiddenError(f"Single sign-on failed: {str(error)[:200]}") from None
    except (httpx2.HTTPError, ValueError) as error:
        raise UnavailableError(
            f"The identity provider gave no valid response ({type(error).__name__}). Try again, or ask the operator "
            "to check HITHERTO_OIDC_ISSUER."
        ) from None
