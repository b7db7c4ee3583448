from contextlib import ExitStack

import httpx2
import pytest

from tests.support.web_client import WebClient


@pytest.fixture
def create_http_client(server_url):
    with ExitStack() as clients:
        yield lambda: clients.enter_context(httpx2.Client(base_url=server_url, timeout=60, verify=False))


@pytest.fixture
def anonymous_client(create_http_client):
    return create_http_client()


@pytest.fixture
def create_web_client(create_http_client, ledger):
    return lambda user=None: WebClient.from_ledger(create_http_client(), ledger, user)


@pytest.fixture
def web_client(create_web_client):
    """Return a client signed in as the knowledge base's admin, who is also the server's admin."""
    return create_web_client()
