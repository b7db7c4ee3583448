"""Numbered, forward-only migrations. A released one never changes. Number 6 is a copy of procrastinate's schema."""

import re
from importlib.resources import files

from psycopg import errors

from graph.db.connection import Connection
from graph.errors import UnavailableError

MIN_POSTGRES_VERSION = 15
MIN_PGVECTOR_VERSION = (0, 5)
_ADVISORY_LOCK_KEY = 0x68697468  # arbitrary, but the same on all servers


def load_migrations() -> dict[int, str]:
    scripts = (files("graph.db") / "migrations").iterdir()
    return {int(script.name[:4]): script.read_text("utf-8") for script in scripts if script.name.endswith(".sql")}


def apply_migrations(conn: Connection) -> None:
    """Apply all pending migrations atomically. Safe when several servers start concurrently."""
    check_server_versions(conn)
    scripts = load_migrations()
    try:
        with conn.transaction():
            conn.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK_KEY])
            conn.execute("CREATE TABLE IF NOT EXISTS migrations (number integer PRIMARY KEY)")
            applied_numbers = {row.number for row in conn.execute("SELECT number FROM migrations")}
            if unknown_numbers := applied_numbers - scripts.keys():
                raise UnavailableError(
                    f"This database was written by a newer Hitherto (it has migration {max(unknown_numbers)}, and "
                    f"this version knows up to {max(scripts)}). Upgrade Hitherto; nothing was changed."
                )
            for number in sorted(scripts.keys() - applied_numbers):
                conn.execute(scripts[number].encode(), prepare=False)
                conn.execute("INSERT INTO migrations VALUES (%s)", [number])
    except (errors.InsufficientPrivilege, errors.FeatureNotSupported, errors.UndefinedFile) as error:
        raise UnavailableError(
            f"The database cannot be set up: {error.diag.message_primary}. Hitherto needs a database that its "
            "role owns, with pgvector installed; an administrator may have to run CREATE EXTENSION vector."
        ) from error


def check_server_versions(conn: Connection) -> None:
    if conn.info.server_version < MIN_POSTGRES_VERSION * 10_000:
        version = conn.info.parameter_status("server_version")
        raise UnavailableError(f"This Postgres is version {version}; Hitherto needs {MIN_POSTGRES_VERSION} or newer.")
    query = """
        SELECT coalesce(installed_version, default_version) AS version FROM pg_available_extensions
        WHERE name = 'vector'"""
    row = conn.execute(query).fetchone()
    if row and tuple(map(int, re.findall(r"\d+", row.version)[:2])) < MIN_PGVECTOR_VERSION:
        raise UnavailableError(
            f"This Postgres has pgvector {row.version}; "
            f"Hitherto needs {'.'.join(map(str, MIN_PGVECTOR_VERSION))} or newer. "
            "An administrator can install it, and then run ALTER EXTENSION vector UPDATE."
        )
