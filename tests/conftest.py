"""Fixtures on a real Postgres with real commits. Tests share one database, and each has its own knowledge base."""

import os
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from psycopg.conninfo import make_conninfo

from graph.auth import users
from graph.db.connection import Database, connect
from graph.db.migrate import apply_migrations
from graph.services.knowledge_bases import create_knowledge_base
from server.app import create_app
from server.embedded_postgres import EmbeddedPostgres
from tests.support.document_client import DocumentClient
from tests.support.ledger_client import PASSWORD, LedgerClient
from tests.support.servers import serve_in_thread

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def make_unique_name(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def postgres_dsn():
    """Yield the DSN of a Postgres server in which tests may create databases."""
    if configured_dsn := os.environ.get("HITHERTO_TEST_DATABASE_URL"):
        yield configured_dsn
        return
    with tempfile.TemporaryDirectory(prefix="hitherto-test-") as home_directory:
        embedded_postgres = EmbeddedPostgres(Path(home_directory))
        try:
            embedded_dsn = embedded_postgres.ensure_running()
            with connect(embedded_dsn) as conn:
                conn.execute("ALTER SYSTEM SET fsync = off")  # commits are still real; only power loss is affected
                conn.execute("SELECT pg_reload_conf()")
            yield embedded_dsn
        finally:
            embedded_postgres.stop()


@pytest.fixture(scope="session")
def database_factory(postgres_dsn):
    """Return a function that creates an empty database and returns its DSN."""

    def create_database():
        name = make_unique_name("test")
        with connect(postgres_dsn) as conn:
            conn.execute(f"CREATE DATABASE {name}")
        return make_conninfo(postgres_dsn, dbname=name)

    return create_database


@pytest.fixture(scope="session")
def dsn(database_factory):
    test_dsn = database_factory()
    with connect(test_dsn) as conn:
        apply_migrations(conn)
    return test_dsn


@pytest.fixture(scope="session")
def owner(dsn):
    with connect(dsn) as conn:
        return users.create_user(conn, "owner@example.org", PASSWORD, name="Odile Marsh", admin=True)


@pytest.fixture(scope="session")
def database(dsn):
    database = Database(lambda: dsn)
    yield database
    database.close()


@pytest.fixture(scope="session")
def server_url(database):
    """Serve the application from a thread, without background jobs, and yield its URL."""
    with serve_in_thread(create_app(database)) as base_url:
        yield base_url


@pytest.fixture
def conn(dsn):
    with connect(dsn) as conn:
        yield conn


@pytest.fixture
def user_factory(conn):
    return lambda: users.create_user(conn, f"{make_unique_name('user')}@example.org", PASSWORD)


@pytest.fixture
def ledger_factory(conn, owner):
    return lambda: LedgerClient(conn, create_knowledge_base(conn, make_unique_name("kb"), owner))


@pytest.fixture
def ledger(ledger_factory):
    return ledger_factory()


@pytest.fixture
def auth(ledger):
    return ledger.auth


@pytest.fixture
def document_client(ledger):
    return DocumentClient(ledger)
