"""Sign-in through an OpenID Connect provider. A pending sign-in is stored only in the browser's cookie."""

import secrets
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from graph.auth import oidc_identities
from graph.auth.oidc_identities import OidcIdentity
from graph.errors import ForbiddenError, NotFoundError
from graph.settings import get_settings
from web import authentication
from web.dependencies import MAX_CONCURRENT_AUTHENTICATIONS, PublicContext
from web.parameters import QueryText, Text
from web.security import get_public_origin, sanitize_redirect_path

SIGN_IN_TIMEOUT_SECONDS = 900


async def _require_provider() -> None:
    if not get_settings().oidc_issuer:
        raise NotFoundError("Single sign-on is disabled. Set HITHERTO_OIDC_ISSUER to enable it.")


router = APIRouter(prefix="/sign-in/oidc", dependencies=[Depends(_require_provider)])


def _create_provider_redirect(request: Request, return_url: Annotated[Text, Query(alias="next")] = "") -> Response:
    from web import oidc_client

    secret = secrets.token_urlsafe(32)
    response = RedirectResponse(oidc_client.build_authorization_url(_build_callback_url(request), secret), 303)
    response.set_cookie(
        _get_cookie_name(request),
        f"{secret}.{quote(sanitize_redirect_path(return_url), safe='')}",
        SIGN_IN_TIMEOUT_SECONDS,
        secure=authentication.is_https(request),
        httponly=True,
    )
    return response


def _verify_callback(
    request: Request, state: QueryText = "", code: QueryText = "", error: QueryText = ""
) -> OidcIdentity:
    from web import oidc_client

    if error:
        raise ForbiddenError(f"The identity provider did not sign you in: {error[:40]!r}.")
    secret = request.cookies.get(_get_cookie_name(request), "").partition(".")[0]
    return oidc_client.verify_callback(_build_callback_url(request), secret, state, code)


# Both dependencies wait for the provider, so they hold no connection and few threads.
@router.get("")
async def start_sign_in(
    response: Annotated[Response, Depends(_create_provider_redirect, max_concurrency=MAX_CONCURRENT_AUTHENTICATIONS)],
) -> Response:
    return response


@router.get("/callback")
def finish_sign_in(
    identity: Annotated[OidcIdentity, Depends(_verify_callback, max_concurrency=MAX_CONCURRENT_AUTHENTICATIONS)],
    ctx: PublicContext,
) -> Response:
    user = oidc_identities.sign_in_identity(ctx.conn, identity)
    cookie_name = _get_cookie_name(ctx.request)
    response = ctx.redirect(sanitize_redirect_path(unquote(ctx.request.cookies[cookie_name].partition(".")[2])))
    response.delete_cookie(cookie_name, secure=authentication.is_https(ctx.request), httponly=True)
    authentication.start_session(ctx.request, response, ctx.conn, user)
    return response


def _build_callback_url(request: Request) -> str:
    return f"{get_public_origin(request)}/sign-in/oidc/callback"


def _get_cookie_name(request: Request) -> str:
    return "__Host-hitherto-oidc" if authentication.is_https(request) else "hitherto-oidc"
