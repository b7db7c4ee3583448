"""The second security layer: a dedicated database role that can read only the views, scoped to one knowledge base."""

import hmac
import json
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import make_conninfo

from graph.db.connection import Connection
from graph.errors import InvalidInputError, UnavailableError
from graph.model.literals import Value
from graph.query.snapshot import Snapshot
from graph.query.sql.views import VIEWS

STATEMENT_TIMEOUT_SECONDS = 5.0
MAX_RESULT_ROWS = 1_000
MAX_RESULT_BYTES = 1 << 20
MAX_VALUE_BYTES = 256 << 10
"""The limit for one computed value. It is lower in a long query, whose expressions may each hold one."""
_MAX_VALUE_BYTES_TIMES_QUERY_CHARS = 256 << 20
MAX_CONCURRENT_QUERIES = 4
"""Per process, so that slow queries cannot occupy all the threads that other tools need."""

_ADVISORY_LOCK_KEY = 0x73716C  # arbitrary, but the same on all servers
_query_semaphore = threading.BoundedSemaphore(MAX_CONCURRENT_QUERIES)


@dataclass(frozen=True, slots=True)
class QueryResult:
    columns: list[str]
    rows: list[list[Any]]
    is_complete: bool
    """False if the row limit or the byte limit truncated the result."""


def execute_query(snapshot: Snapshot, query: str, *, use_nested_loops: bool = False) -> QueryResult:
    """Execute `query`, which may be unvalidated, on a restricted connection that is discarded afterwards."""
    with _open_restricted_session(snapshot) as session:
        max_value_bytes = min(MAX_VALUE_BYTES, _MAX_VALUE_BYTES_TIMES_QUERY_CHARS // max(len(query), 1))
        # Public ids are computed, so no index joins on them, and a nested loop between views would be quadratic.
        session.execute(
            "SELECT set_config('hitherto.max_value_bytes', %s, true), set_config('enable_nestloop', %s, true)",
            [str(max_value_bytes), str(use_nested_loops)],
        )
        try:
            session.execute("SELECT open_answer(%s)", [query])
            columns = [column.name for column in session.execute("FETCH 0 FROM answer").description or ()]
            json_rows = session.execute("SELECT read_answer(%s, %s)", [MAX_RESULT_ROWS, MAX_RESULT_BYTES]).fetchall()
        except errors.QueryCanceled:
            raise InvalidInputError(
                f"The query took more than {STATEMENT_TIMEOUT_SECONDS:g} seconds, the timeout. "
                "Use a JOIN instead of a correlated subquery."
            ) from None
        except psycopg.Error as error:
            if session.broken or not error.sqlstate:
                raise
            hint = f" {error.diag.message_hint}" if error.diag.message_hint else ""
            raise InvalidInputError(f"The query failed: {(error.diag.message_primary or '')[:300]}.{hint}") from None
    rows = [_parse_json_row(json_row) for (json_row,) in json_rows if json_row is not None]
    if json_rows and not rows:
        raise InvalidInputError(
            f"The first row alone exceeds the result limit of {MAX_RESULT_BYTES >> 20} MB. Select fewer columns."
        )
    return QueryResult(columns, rows, len(rows) == len(json_rows))


@contextmanager
def _open_restricted_session(snapshot: Snapshot) -> Iterator[psycopg.Connection[tuple[Any, ...]]]:
    if not _query_semaphore.acquire(timeout=1):
        raise UnavailableError(f"{MAX_CONCURRENT_QUERIES} other SQL queries are running. Try again in a few seconds.")
    try:
        # A single transaction that is never committed, so the backend stays the same even behind a connection pooler.
        with closing(_connect_as_restricted_role(snapshot.conn)) as session:
            session.read_only = True
            session.execute(
                f"""
                SET LOCAL search_path = asked, pg_catalog;
                SET LOCAL statement_timeout = {STATEMENT_TIMEOUT_SECONDS * 1000:.0f};
                SET LOCAL TIME ZONE 'UTC'; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0;
                SET LOCAL standard_conforming_strings = on; SET LOCAL work_mem = '32MB';
                SET LOCAL cursor_tuple_fraction = 1; SET LOCAL synchronize_seqscans = off
                """.encode()
            )
            [(pid,)] = session.execute("SELECT pg_backend_pid()").fetchall()
            delete_session_sql = "DELETE FROM sql_sessions WHERE pid = %(pid)s"
            snapshot.conn.execute(delete_session_sql, {"pid": pid})  # a crash may have left a row with a reused pid
            snapshot.fetch_rows(
                """
                INSERT INTO sql_sessions VALUES (%(pid)s, %(kb)s, %(as_of)s, %(at)s, %(entity)s, %(fact)s, %(derived)s,
                %(rule)s, %(document)s, %(proposal)s) RETURNING pid
                """,
                pid=pid,
                **{str(kind): prefix for kind, prefix in snapshot.ids.prefixes.items()},
            )
            try:
                yield session
            finally:
                snapshot.conn.execute(delete_session_sql, {"pid": pid})
    finally:
        _query_semaphore.release()


def _connect_as_restricted_role(owner_conn: Connection) -> psycopg.Connection[tuple[Any, ...]]:
    role, password = derive_role_credentials(owner_conn)
    if not _has_view_grants(owner_conn, role):
        _create_restricted_role(owner_conn, role, password)
    dsn = make_conninfo(owner_conn.info.dsn, user=role, password=password, dbname=owner_conn.info.dbname)
    try:
        return psycopg.connect(dsn, prepare_threshold=None)
    except psycopg.OperationalError as error:
        raise UnavailableError(
            f"query_sql cannot connect as the role {role}. Allow password authentication for that role "
            "in pg_hba.conf, and check that max_connections is not reached."
        ) from error


def derive_role_credentials(owner_conn: Connection) -> tuple[str, str]:
    """Derive the role name and password, identically on every server.

    Roles are cluster-wide, so each database has its own.
    """
    secret = owner_conn.execute("SELECT secret FROM deployment").fetchall()[0].secret
    name, password = (
        hmac.digest(secret, f"{purpose} {owner_conn.info.dbname}".encode(), "sha256") for purpose in ("role", "key")
    )
    return f"hitherto_sql_{name.hex()[:12]}", password.hex()


def _has_view_grants(owner_conn: Connection, role: str) -> bool:
    query = """
        SELECT bool_and(has_table_privilege(r.oid, c.oid, 'SELECT')) FROM pg_roles r, pg_class c
        WHERE r.rolname = %s AND c.relname = ANY(%s::name[]) AND c.relnamespace = 'asked'::regnamespace"""
    [(has_grants,)] = owner_conn.execute(query, [role, list(VIEWS)]).fetchall()
    return bool(has_grants)


def _create_restricted_role(owner_conn: Connection, role: str, password: str) -> None:
    password_hash = owner_conn.pgconn.encrypt_password(password.encode(), role.encode(), b"scram-sha-256").decode()
    try:
        with owner_conn.transaction():
            owner_conn.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK_KEY])
            if not owner_conn.execute("SELECT FROM pg_roles WHERE rolname = %s", [role]).rowcount:
                owner_conn.execute(t"CREATE ROLE {role:i} LOGIN NOINHERIT PASSWORD {password_hash:l}", prepare=False)
            owner_conn.execute(t"GRANT CONNECT ON DATABASE {owner_conn.info.dbname:i} TO {role:i}", prepare=False)
            owner_conn.execute(t"GRANT USAGE ON SCHEMA asked TO {role:i}", prepare=False)
            owner_conn.execute(t"GRANT SELECT ON ALL TABLES IN SCHEMA asked TO {role:i}", prepare=False)
            if owner_conn.info.parameter_status("is_superuser") == "on":
                owner_conn.execute(t"ALTER ROLE {role:i} SET temp_file_limit = '1GB'", prepare=False)
    except errors.InsufficientPrivilege:
        raise UnavailableError(
            "query_sql needs a dedicated role, and this server's database role cannot create roles. An "
            f'administrator can grant that with: ALTER ROLE "{owner_conn.info.user}" CREATEROLE'
        ) from None


def _parse_json_row(json_row: str) -> list[Any]:
    """Return the values of a JSON row.

    Column names may repeat, so read the pairs of the outermost (last parsed) object.
    """
    pairs: list[tuple[str, Any]] = []

    def capture_pairs(object_pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        pairs[:] = object_pairs
        return dict(object_pairs)

    try:
        json.loads(
            json_row, object_pairs_hook=capture_pairs, parse_float=_parse_json_number, parse_int=_parse_json_number
        )
    except RecursionError:
        raise InvalidInputError("A JSON value in the query result is nested too deeply.") from None
    return [value for _, value in pairs]


def _parse_json_number(text: str) -> Any:
    decimal_text = f"{Decimal(text):f}" if len(text) < 400 and "e" in text.lower() else text
    return Value(decimal_text.rstrip("0").rstrip(".") if "." in decimal_text else decimal_text, "number").raw
