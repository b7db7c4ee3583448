import pytest

from graph.db.connection import connect
from graph.services.knowledge_bases import create_knowledge_base
from tests.conftest import make_unique_name
from tests.support.ledger_client import LedgerClient
from tests.support.rdf import populate_ledger


@pytest.fixture(scope="session")
def populated_ledger(dsn, owner):
    """Return a knowledge base that uses every feature. Tests must not modify it."""
    with connect(dsn) as conn:
        yield populate_ledger(LedgerClient(conn, create_knowledge_base(conn, make_unique_name("kb"), owner)))
