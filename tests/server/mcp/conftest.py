import httpx2
import pytest

from graph.review import decisions
from tests.support.mcp_client import McpClient


@pytest.fixture(scope="session")
def http():
    with httpx2.Client(timeout=60) as client:
        yield client


@pytest.fixture
def create_mcp_client(http, server_url, ledger):
    return lambda knowledge_base=ledger, **options: McpClient.from_ledger(http, server_url, knowledge_base, **options)


@pytest.fixture
def mcp_client(create_mcp_client):
    return create_mcp_client()


@pytest.fixture
def company_ledger(ledger):
    ledger.import_rows(
        ("Ilse Brandt", "cfo_of", "Corvane", "2019"),
        ("Priya Natarajan", "cfo_of", "Corvane", "2024-03"),
        ("Corvane", "headquartered_in", "Ghent", "2015"),
        ("Corvane", "headcount", 120, "2023"),
        ("Corvane", "acquired", "Tallow"),
        ("Ilse Brandt", "lives_in", "Porto", "2020", "unknown"),
    )
    return ledger


@pytest.fixture
def remember_and_confirm(mcp_client, ledger):
    """Return a function that calls `remember`, confirms all its proposals, and returns the `remember` result."""

    def confirm_text(text, **arguments):
        remember_result = mcp_client.call_tool("remember", text=text, **arguments)
        with ledger.write_transaction("review.confirm") as tx:
            decisions.confirm_proposals(
                tx,
                [
                    ledger.auth.knowledge_base.ids.decode("proposal", proposal["id"])
                    for proposal in remember_result["proposals"]
                ],
            )
        return remember_result

    return confirm_text
