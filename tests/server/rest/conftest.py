import httpx2
import pytest

from extract.sample import create_sample
from graph.db.connection import connect
from tests.conftest import make_unique_name
from tests.support.ledger_client import LedgerClient


@pytest.fixture(scope="package")
def sample_ledger(dsn, owner):
    with connect(dsn) as conn:
        yield LedgerClient(conn, create_sample(conn, make_unique_name("sample"), owner))


@pytest.fixture
def create_api_client(server_url):
    clients = []

    def create_client(ledger, **token_options):
        base_url = f"{server_url}/api/v1/kbs/{ledger.auth.knowledge_base.id}"
        headers = {"Authorization": f"Bearer {ledger.issue_token(**token_options)}"}
        clients.append(httpx2.Client(base_url=base_url, headers=headers, timeout=120, verify=False))
        return clients[-1]

    yield create_client
    for client in clients:
        client.close()


@pytest.fixture
def api_client(create_api_client, ledger):
    return create_api_client(ledger)
