"""The OAuth issuer and its protected resources, which are the MCP endpoints."""

import re
from uuid import UUID

from fastapi import Request

from graph.auth.knowledge_bases import parse_uuid
from graph.auth.oauth_clients import is_secure_url
from graph.errors import NotFoundError
from web.security import get_public_origin

SCOPES = ["read", "write"]
RESOURCE_PATH = "/api/v1/kbs/{kb_id}/mcp"
RESOURCE_METADATA_PATH = f"/.well-known/oauth-protected-resource{RESOURCE_PATH}"


def get_issuer(request: Request) -> str:
    origin = get_public_origin(request)
    if not is_secure_url(origin):
        raise NotFoundError("OAuth requires HTTPS or a loopback host. Set HITHERTO_PUBLIC_URL to an https URL.")
    return origin


def build_resource(issuer: str, kb_id: UUID) -> str:
    return (issuer + RESOURCE_PATH.format(kb_id=kb_id)).lower()


def parse_resource(issuer: str, resource: str) -> UUID | None:
    """Return the knowledge base whose MCP endpoint is `resource`. A query, which only selects tools, is ignored."""
    pattern = re.escape(issuer.lower()) + RESOURCE_PATH.format(kb_id="([^/]+)")
    match = re.fullmatch(pattern, resource.partition("?")[0].lower())
    return parse_uuid(match[1]) if match else None


def build_challenge(request: Request) -> str:
    """Return the `WWW-Authenticate` header of an MCP endpoint, from which a client discovers the issuer."""
    origin, kb_id = get_public_origin(request), parse_uuid(request.path_params["kb_id"])
    if kb_id is None or not is_secure_url(origin) or not re.fullmatch(r"[\w.:/\[\]-]+", origin, re.ASCII):
        return "Bearer"
    metadata_url = origin + RESOURCE_METADATA_PATH.format(kb_id=kb_id)
    return f'Bearer resource_metadata="{metadata_url}", scope="{" ".join(SCOPES)}"'
