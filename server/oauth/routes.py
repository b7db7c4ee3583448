"""The routes of the authorization server: the endpoints that clients call, and the consent page."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Annotated, Literal
from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, Depends, FastAPI, Form, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from graph.auth import knowledge_bases, oauth_grants, tokens
from graph.auth.oauth_clients import LOOPBACK_HOSTS
from graph.auth.oauth_grants import AuthorizationRequest
from graph.auth.permissions import Scope
from graph.errors import HithertoError, InvalidInputError
from server.oauth import client_documents
from server.oauth.resources import RESOURCE_METADATA_PATH, get_issuer
from web.authentication import require_session_user
from web.dependencies import MAX_CONCURRENT_AUTHENTICATIONS, UserContext, get_database
from web.errors import get_error_headers, get_error_status
from web.parameters import FormText
from web.security import SECURITY_HEADERS, check_host, check_page_request

MAX_REQUEST_BYTES = 16_000

# The endpoints read no cookie, so a client that runs in a browser may call them from any origin.
_CORS_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, MCP-Protocol-Version",
}
# Chromium applies `form-action` to each redirect that follows a submission, and this form redirects to the client.
_CONSENT_POLICY = SECURITY_HEADERS["Content-Security-Policy"].replace("form-action 'self'; ", "")

_CLIENT_ENDPOINTS = (
    ("GET", "/.well-known/oauth-authorization-server", "handle_server_metadata"),
    ("GET", RESOURCE_METADATA_PATH, "handle_resource_metadata"),
    ("POST", "/register", "handle_registration"),
    ("POST", "/token", "handle_token_request"),
    ("POST", "/revoke", "handle_revocation"),
)

router = APIRouter()


def register_oauth_routes(app: FastAPI) -> None:
    client_router = APIRouter(dependencies=[Depends(_limit_concurrency)])
    for method, path, handler_name in _CLIENT_ENDPOINTS:
        client_router.add_api_route(path, _create_endpoint(handler_name), methods=[method, "OPTIONS"])
    app.state.oauth_semaphore = asyncio.Semaphore(MAX_CONCURRENT_AUTHENTICATIONS)
    app.state.consent_semaphore = asyncio.Semaphore(MAX_CONCURRENT_AUTHENTICATIONS)
    app.include_router(client_router, max_body_size=MAX_REQUEST_BYTES, include_in_schema=False)
    app.include_router(
        router, dependencies=[Depends(check_page_request)], max_body_size=MAX_REQUEST_BYTES, include_in_schema=False
    )


@cache
def _import_handlers() -> ModuleType:
    import_module("mcp")  # waits for the MCP endpoint's background import, with which a submodule's could deadlock
    return import_module("server.oauth.handlers")


async def _limit_concurrency(request: Request) -> AsyncIterator[None]:
    """Keep unauthenticated requests from occupying all threads and connections. A slow upload takes no slot."""
    check_host(request)
    await request.body()
    async with request.app.state.oauth_semaphore:
        yield


def _create_endpoint(handler_name: str) -> Callable[[Request], Awaitable[Response]]:
    async def handle_request(request: Request) -> Response:
        if request.method == "OPTIONS":
            return Response(status_code=204, headers=_CORS_HEADERS)
        try:
            get_issuer(request)
            response: Response = await getattr(await asyncio.to_thread(_import_handlers), handler_name)(request)
        except HithertoError as error:
            status = get_error_status(error)
            code = "temporarily_unavailable" if status in (429, 503) else "invalid_request"
            response = JSONResponse({"error": code, "error_description": str(error)}, status, get_error_headers(error))
        response.headers.update(_CORS_HEADERS)
        return response

    return handle_request


def _require_session(request: Request) -> None:
    with get_database(request).connection() as conn:
        require_session_user(request, conn)


async def _validate_request(
    request: Request, _: Annotated[None, Depends(_require_session, max_concurrency=MAX_CONCURRENT_AUTHENTICATIONS)]
) -> tuple[AuthorizationRequest, Scope]:
    """Validate the query after sign-in, so that an anonymous caller cannot make the server fetch a document."""
    handlers = await asyncio.to_thread(_import_handlers)
    async with request.app.state.consent_semaphore:
        result: tuple[AuthorizationRequest, Scope] = await handlers.validate_authorization_request(request)
    return result


ValidatedRequest = Annotated[tuple[AuthorizationRequest, Scope], Depends(_validate_request)]
"""Declare it before `ctx`, so that no connection is held while a client's document is fetched."""


@router.get("/authorize")
def show_consent_form(validated_request: ValidatedRequest, ctx: UserContext) -> Response:
    request, max_scope = validated_request
    auth = knowledge_bases.open_as_user(ctx.conn, ctx.user, str(request.kb_id))
    redirect_uri = urlsplit(request.redirect_uri)
    is_web_client = redirect_uri.scheme == "https" and redirect_uri.hostname not in LOOPBACK_HOSTS
    has_document = client_documents.is_document_url(request.client_id)
    response = ctx.render(
        "sign_in/consent.html",
        authorization=request,
        knowledge_base=auth.knowledge_base,
        can_write=max_scope == "write" and auth.has_permission("propose"),
        publisher_host=urlsplit(request.client_id).netloc if has_document else None,
        redirect_host=redirect_uri.netloc if is_web_client else None,
        lifetime_days=tokens.DEFAULT_LIFETIME_DAYS,
    )
    response.headers["Content-Security-Policy"] = _CONSENT_POLICY
    return response


@router.post("/authorize")
def submit_consent(
    validated_request: ValidatedRequest,
    ctx: UserContext,
    decision: FormText = "",
    scope: Annotated[Literal["read", "write"], Form()] = "read",
    displayed_redirect_uri: FormText = "",
) -> Response:
    request, max_scope = validated_request
    if displayed_redirect_uri != request.redirect_uri:
        raise InvalidInputError("The client's redirect URI changed after the consent page was shown. Start again.")
    if decision == "allow":
        granted_scope = scope if max_scope == "write" else "read"
        parameters = {"code": oauth_grants.issue_code(ctx.conn, ctx.user, request, granted_scope)}
    else:
        parameters = {"error": "access_denied"}
    if (state := ctx.request.query_params.get("state")) is not None:
        parameters["state"] = state
    query = urlencode({**parameters, "iss": get_issuer(ctx.request)})
    return RedirectResponse(f"{request.redirect_uri}{'&' if '?' in request.redirect_uri else '?'}{query}", 303)
