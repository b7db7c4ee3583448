"""The storage behind the MCP SDK's OAuth handlers. Importing this module imports the SDK, which is slow."""

import base64
import hmac
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Concatenate, override
from urllib.parse import unquote

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
)
from mcp.shared.auth import InvalidRedirectUriError, OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl

from graph.auth import oauth_clients, oauth_grants
from graph.auth.oauth_clients import OAuthClient
from graph.auth.oauth_grants import TokenPair
from graph.auth.permissions import Scope
from graph.auth.tokens import hash_secret
from graph.db.connection import Connection
from graph.errors import AuthenticationError, ForbiddenError, InvalidInputError, NotFoundError
from server.oauth import client_documents
from server.oauth.resources import SCOPES
from web.dependencies import get_database


class ClientInformation(OAuthClientInformationFull):
    @classmethod
    def from_client(cls, client: OAuthClient, secret: str | None = None) -> ClientInformation:
        return cls(
            client_id=client.id,
            client_name=client.name,
            client_secret=secret,
            redirect_uris=[AnyUrl(uri) for uri in client.redirect_uris],
            token_endpoint_auth_method=client.auth_method,
        )

    @override
    def validate_scope(self, requested_scope: str | None) -> list[str]:
        """Ignore unknown scopes (RFC 6749, 3.3). If none remains, the user chooses from all."""
        return [scope for scope in SCOPES if scope in (requested_scope or "").split()] or SCOPES

    @override
    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        if redirect_uri is None:
            return super().validate_redirect_uri(None)
        if any(oauth_clients.matches_redirect_uri(str(uri), str(redirect_uri)) for uri in self.redirect_uris or ()):
            return redirect_uri
        raise InvalidRedirectUriError(f"The redirect_uri {str(redirect_uri)[:100]!r} is not registered for the client.")


@dataclass
class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    """The provider of one request to the registration, token or revocation endpoint."""

    request: Request

    @override
    async def get_client(self, client_id: str) -> ClientInformation | None:
        if client_documents.is_document_url(client_id):
            # Such a client is public, and its codes and grants are bound to its id, so nothing is fetched here.
            return ClientInformation.from_client(OAuthClient(client_id, "", []))
        client = await self.run_query(oauth_clients.find_client, client_id)
        if client is None or client.secret_digest is None:
            return ClientInformation.from_client(client) if client else None
        # The SDK compares secrets in clear. Give it the presented one if its digest matches, or else a random one.
        for secret in await self._list_presented_secrets():
            if hmac.compare_digest(hash_secret(secret), client.secret_digest):
                return ClientInformation.from_client(client, secret)
        return ClientInformation.from_client(client, secrets.token_hex(32))

    @override
    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        try:
            uris = oauth_clients.validate_redirect_uris([str(uri) for uri in client_info.redirect_uris or ()])
        except InvalidInputError as error:
            raise RegistrationError("invalid_redirect_uri", str(error)) from None
        # The SDK responds with `client_info`, which must state what was registered.
        client_info.client_name = oauth_clients.sanitize_client_name(client_info.client_name)
        client_info.scope = " ".join(SCOPES)
        client_info.grant_types = ["authorization_code", "refresh_token"]
        client = OAuthClient(
            client_info.client_id,
            client_info.client_name,
            uris,
            str(client_info.token_endpoint_auth_method),
            hash_secret(client_info.client_secret) if client_info.client_secret else None,
        )
        address = self.request.client.host if self.request.client else ""
        await self.run_query(oauth_clients.register_client, client, address)

    @override
    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        raise ForbiddenError("Authorization requests are accepted only at /authorize.")

    @override
    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        stored_code = await self.run_query(oauth_grants.find_code, authorization_code)
        if stored_code is None:
            return None
        return AuthorizationCode(
            code=authorization_code,
            scopes=_expand_scope(stored_code.scope),
            expires_at=stored_code.expires_at.timestamp(),
            client_id=stored_code.request.client_id,
            code_challenge=stored_code.request.code_challenge,
            redirect_uri=AnyUrl(stored_code.request.redirect_uri),
            redirect_uri_provided_explicitly=stored_code.request.is_redirect_uri_explicit,
            resource=stored_code.request.resource,
        )

    @override
    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return await self._issue_tokens(
            authorization_code.resource, lambda conn: oauth_grants.exchange_code(conn, authorization_code.code)
        )

    @override
    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        token = await self.load_access_token(refresh_token)  # `refresh_grant` rejects an access token
        return RefreshToken.model_validate(token.model_dump()) if token else None

    @override
    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return await self._issue_tokens(
            refresh_token.resource,
            lambda conn: oauth_grants.refresh_grant(conn, refresh_token.token, get_widest_scope(scopes)),
        )

    @override
    async def load_access_token(self, token: str) -> AccessToken | None:
        """Identify the grant of `token`, for revocation. Requests are authenticated by `OAuthAuthenticator`."""
        grant = await self.run_query(oauth_grants.find_grant, token)
        if grant is None:
            return None
        return AccessToken(
            token=token, client_id=grant.client_id, scopes=_expand_scope(grant.scope), resource=grant.resource
        )

    @override
    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        if grant := await self.run_query(oauth_grants.find_grant, token.token):
            await self.run_query(oauth_grants.revoke_grant, grant.token_id, "oauth.revoke")

    async def run_query[**P, T](
        self, function: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def call_with_connection() -> T:
            with get_database(self.request).connection() as conn:
                return function(conn, *args, **kwargs)

        return await run_in_threadpool(call_with_connection)

    async def _issue_tokens(self, resource: str | None, issue: Callable[[Connection], TokenPair]) -> OAuthToken:
        for requested_resource in (await self.request.form()).getlist("resource"):
            if requested_resource and str(requested_resource).partition("?")[0].lower() != resource:
                raise TokenError("invalid_target", f"The grant is valid only for the resource {resource}.")
        try:
            pair = await self.run_query(issue)
        except (AuthenticationError, ForbiddenError, NotFoundError) as error:
            raise TokenError("invalid_grant", str(error)) from None
        return OAuthToken(
            access_token=pair.access_token,
            refresh_token=pair.refresh_token,
            expires_in=int(oauth_grants.ACCESS_TOKEN_LIFETIME.total_seconds()),
            scope=" ".join(_expand_scope(pair.scope)),
        )

    async def _list_presented_secrets(self) -> list[str]:
        presented_secrets = [str((await self.request.form()).get("client_secret", ""))]
        with suppress(ValueError):
            credentials = base64.b64decode(self.request.headers.get("authorization", "").removeprefix("Basic "))
            presented_secrets.append(unquote(credentials.decode().partition(":")[2]))
        return presented_secrets


def get_widest_scope(scopes: Sequence[str]) -> Scope:
    return "write" if "write" in scopes else "read"


def _expand_scope(scope: Scope) -> list[str]:
    return SCOPES if scope == "write" else ["read"]
