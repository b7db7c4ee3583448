"""Calls of the MCP SDK's OAuth handlers. Importing this module imports the SDK, which is slow."""

import json
import re
from dataclasses import dataclass
from typing import override
from urllib.parse import parse_qsl, urlsplit

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.metadata import MetadataHandler, ProtectedResourceMetadataHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.middleware.client_auth import ClientAuthenticator
from mcp.server.auth.provider import AuthorizationParams
from mcp.server.auth.routes import build_metadata
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthMetadata, ProtectedResourceMetadata
from pydantic import AnyHttpUrl

from graph.auth import oauth_clients
from graph.auth.knowledge_bases import KNOWLEDGE_BASE_NOT_FOUND, parse_uuid
from graph.auth.oauth_clients import OAuthClient
from graph.auth.oauth_grants import AuthorizationRequest
from graph.auth.permissions import Scope
from graph.errors import InvalidInputError, NotFoundError
from server.oauth import client_documents
from server.oauth.provider import ClientInformation, Provider, get_widest_scope
from server.oauth.resources import SCOPES, build_resource, get_issuer, parse_resource


async def handle_server_metadata(request: Request) -> Response:
    issuer = get_issuer(request)
    registration_options = ClientRegistrationOptions(enabled=True, valid_scopes=SCOPES)
    metadata = build_metadata(AnyHttpUrl(issuer), None, registration_options, RevocationOptions(enabled=True))
    fields = metadata.model_dump(mode="json") | {
        "issuer": issuer,  # `AnyHttpUrl` appended a slash
        "client_id_metadata_document_supported": True,
        "authorization_response_iss_parameter_supported": True,
    }
    return await MetadataHandler(OAuthMetadata.model_validate(fields)).handle(request)


async def handle_resource_metadata(request: Request) -> Response:
    """Describe an MCP endpoint. The response does not reveal whether the knowledge base exists."""
    issuer, kb_id = get_issuer(request), parse_uuid(request.path_params["kb_id"])
    if kb_id is None:
        raise NotFoundError(KNOWLEDGE_BASE_NOT_FOUND)
    fields = {
        "resource": build_resource(issuer, kb_id),
        "authorization_servers": [issuer],
        "scopes_supported": SCOPES,
        "resource_name": "Hitherto",
    }
    return await ProtectedResourceMetadataHandler(ProtectedResourceMetadata.model_validate(fields)).handle(request)


async def handle_registration(request: Request) -> Response:
    return await RegistrationHandler(Provider(request), ClientRegistrationOptions(enabled=True)).handle(request)


async def handle_token_request(request: Request) -> Response:
    provider = Provider(request)
    response: Response = await TokenHandler(provider, ClientAuthenticator(provider)).handle(request)
    return response


async def handle_revocation(request: Request) -> Response:
    provider = Provider(request)
    return await RevocationHandler(provider, ClientAuthenticator(provider)).handle(request)


@dataclass
class _ValidatingProvider(Provider):
    """Supplies one client to the SDK's `AuthorizationHandler`, and records the parameters that it accepts."""

    client: OAuthClient
    params: AuthorizationParams | None = None

    @override
    async def get_client(self, client_id: str) -> ClientInformation | None:
        return ClientInformation.from_client(self.client) if client_id == self.client.id else None

    @override
    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        self.params = params
        return "/authorize"


async def validate_authorization_request(request: Request) -> tuple[AuthorizationRequest, Scope]:
    """Validate the query of `request`, and return it with the widest scope that it requests.

    An error is raised, never redirected: anyone can register a redirect URI, which would make an open redirector.
    """
    issuer, query = get_issuer(request), request.query_params
    if len(query.multi_items()) != len(query):
        raise InvalidInputError("The authorization request repeats a parameter.")
    provider = _ValidatingProvider(request, await _load_client(request, query.get("client_id", "")))
    response = await AuthorizationHandler(provider).handle(Request({**request.scope, "method": "GET"}))
    if (params := provider.params) is None:
        location = response.headers.get("location")
        error = dict(parse_qsl(urlsplit(location).query)) if location else json.loads(bytes(response.body))
        raise InvalidInputError(f"The authorization request is invalid. {error['error_description'][:300]}")
    if not re.fullmatch(r"[\w-]{43}", params.code_challenge, re.ASCII):
        raise InvalidInputError("code_challenge must be a base64url SHA-256 digest of 43 characters.")
    kb_id = parse_resource(issuer, params.resource or "")
    if kb_id is None:
        raise InvalidInputError(
            f"resource is {(params.resource or '')[:100]!r}; it must be {issuer}/api/v1/kbs/<knowledge base id>/mcp."
        )
    authorization_request = AuthorizationRequest(
        provider.client.id,
        provider.client.name,
        str(params.redirect_uri),
        params.redirect_uri_provided_explicitly,
        params.code_challenge,
        build_resource(issuer, kb_id),
        kb_id,
    )
    return authorization_request, get_widest_scope(params.scopes or ())


async def _load_client(request: Request, client_id: str) -> OAuthClient:
    if client_documents.is_document_url(client_id):
        return await run_in_threadpool(client_documents.fetch_client, client_id)
    if client := await Provider(request).run_query(oauth_clients.find_client, client_id):
        return client
    raise InvalidInputError(
        f"The client_id {client_id[:100]!r} is not registered. Remove this server from the client, and add it again."
    )
