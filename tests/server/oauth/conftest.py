import httpx2
import pytest

from graph.auth import sessions
from tests.support.oauth_client import OAuthTestClient


@pytest.fixture
def client(server_url, conn, auth):
    """Return a registered public client, whose user is signed in as the knowledge base's admin."""
    conn.execute("DELETE FROM oauth_clients")
    cookies = {"hitherto": sessions.create_session(conn, auth.user)}
    with httpx2.Client(base_url=server_url, cookies=cookies, timeout=120, verify=False) as http:
        client = OAuthTestClient(http, f"{server_url}/api/v1/kbs/{auth.knowledge_base.id}/mcp")
        assert client.register().status_code == 201
        yield client
