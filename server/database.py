"""Selection of the database that this process uses."""

from collections.abc import Iterator
from contextlib import contextmanager

from psycopg import ProgrammingError
from psycopg.conninfo import make_conninfo

from graph.db.connection import Connection, Database, connect
from graph.db.migrate import apply_migrations
from graph.errors import InvalidInputError
from graph.settings import get_settings
from server.embedded_postgres import EmbeddedPostgres


def get_dsn() -> str:
    """Return the DSN of the configured Postgres, or of the embedded one, which is started if necessary."""
    url = get_settings().database_url
    if url is None:
        return EmbeddedPostgres(get_settings().home).ensure_running()
    try:
        return make_conninfo(url)
    except ProgrammingError:  # its message would contain the password
        raise InvalidInputError("HITHERTO_DATABASE_URL must look like postgresql://user:password@host/name.") from None


@contextmanager
def open_migrated_connection() -> Iterator[Connection]:
    """Yield a connection for a command, after applying pending migrations and repairs."""
    with connect(get_dsn()) as conn:
        apply_migrations(conn)
        if conn.execute("SELECT FROM clocks WHERE needs_repair LIMIT 1").rowcount:
            from graph.services.repairs import repair_knowledge_bases  # slow to import, and needed once

            repair_knowledge_bases(conn)
        yield conn


def open_database() -> Database:
    """Apply pending migrations and return a connection pool for a server or a worker."""
    with open_migrated_connection():
        return Database(get_dsn, get_settings().pool_size)
