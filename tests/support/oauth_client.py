"""An OAuth client that exposes each step of the flow, and a shortcut that creates a grant in the database."""

import base64
import hashlib
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import httpx2

from graph.auth import oauth_grants

REDIRECT_URI = "https://client.example/callback"
CODE_VERIFIER = "v" * 50
CODE_CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(CODE_VERIFIER.encode()).digest()).decode().rstrip("=")


def create_grant(conn, auth, server_url, scope):
    kb_id = auth.knowledge_base.id
    resource = f"{server_url}/api/v1/kbs/{kb_id}/mcp"
    request = oauth_grants.AuthorizationRequest("id", "Client", REDIRECT_URI, True, CODE_CHALLENGE, resource, kb_id)
    return oauth_grants.exchange_code(conn, oauth_grants.issue_code(conn, auth.user, request, scope))


def parse_redirect(response):
    assert response.status_code == 303, response.text
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


@dataclass
class OAuthTestClient:
    """`http` carries the user's session cookie, and follows no redirect."""

    http: httpx2.Client
    resource: str
    client_id: str = ""

    def register(self, **overrides):
        metadata = {"client_name": "Scout", "redirect_uris": [REDIRECT_URI], "token_endpoint_auth_method": "none"}
        response = self.http.post("/register", json=metadata | overrides)
        self.client_id = response.json().get("client_id", self.client_id)
        return response

    def build_query(self, **overrides):
        query = {
            "client_id": self.client_id,
            "response_type": "code",
            "redirect_uri": REDIRECT_URI,
            "code_challenge": CODE_CHALLENGE,
            "code_challenge_method": "S256",
            "state": "a b&c",
            "scope": "read write",
            "resource": self.resource,
        }
        return {name: value for name, value in (query | overrides).items() if value is not None}

    def get_consent_page(self, **overrides):
        return self.http.get("/authorize", params=self.build_query(**overrides))

    def submit_consent(self, decision="allow", granted_scope="write", headers=None, **overrides):
        query = self.build_query(**overrides)
        form = {"decision": decision, "scope": granted_scope, "displayed_redirect_uri": query["redirect_uri"]}
        return self.http.post("/authorize", params=query, data=form, headers=headers)

    def get_code(self, **overrides):
        return parse_redirect(self.submit_consent(**overrides))["code"]

    def exchange_code(self, code, auth=None, **overrides):
        form = {"code": code, "code_verifier": CODE_VERIFIER, "redirect_uri": REDIRECT_URI, "resource": self.resource}
        return self._request_tokens("authorization_code", form | overrides, auth)

    def get_tokens(self, **overrides):
        return self.exchange_code(self.get_code(**overrides))

    def refresh_tokens(self, refresh_token, **overrides):
        return self._request_tokens("refresh_token", {"refresh_token": refresh_token, **overrides})

    def send_ping(self, access_token, url=None):
        message = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        return self.http.post(url or self.resource, json=message, headers={"Authorization": f"Bearer {access_token}"})

    def _request_tokens(self, grant_type, form, auth=None):
        form = {"grant_type": grant_type, "client_id": self.client_id, **form}
        return self.http.post("/token", data=form, auth=auth).json()
