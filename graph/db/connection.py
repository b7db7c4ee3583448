"""Database connections, and the translation of driver errors into `HithertoError`."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, LiteralString, NamedTuple

import psycopg
from psycopg import errors, pq
from psycopg.rows import args_row, namedtuple_row
from psycopg_pool import ConnectionPool, PoolTimeout

from graph.db.planner import SESSION_SETTINGS_SQL, TableGrowthMonitor
from graph.errors import InvalidInputError, InvalidStateError, UnavailableError

POOL_TIMEOUT_SECONDS = 10.0
LOCK_TIMEOUT_MESSAGE = "Timed out waiting for a long write to this knowledge base. Try again shortly."
SLOW_CHECKOUT_SECONDS = 0.015
_MAX_CACHED_PARAMETER_LENGTH = 1 << 16
"""A cursor retains its last parameters, so one that received a longer parameter is not cached."""

_CONNECTION_OPTIONS: dict[str, Any] = {
    "autocommit": True,
    "row_factory": namedtuple_row,
    "prepare_threshold": 0,
    "connect_timeout": 10,
    "application_name": "hitherto",
    "client_encoding": "UTF8",
}
_CONSTRAINT_MESSAGES = {
    "people_email_taken": "There is already an account with that email address.",
}


class _CachedStatement(NamedTuple):
    cursor: psycopg.RawCursor[Any]
    text: bytes
    parameter_names: list[str]


class Connection(psycopg.Connection[Any]):
    def fetch_all[Row = Any](
        self, query: LiteralString, parameters: Mapping[str, Any], row_type: Callable[..., Row] | None = None
    ) -> list[Row]:
        """Return the rows of `query`, each built as `row_type(*columns)`, or else as a named tuple.

        This costs half as much as `execute(...).fetchall()`, since each statement's cursor and adapters are cached.
        """
        # The statement leaves the cache while in use, because the threads of an import share one connection.
        statement = self._statement_cache.pop(query, None) or self._compile_statement(query)
        cursor, text, parameter_names = statement
        arguments = [parameters[name] for name in parameter_names]
        cursor.row_factory = args_row(row_type) if row_type else namedtuple_row
        cursor.execute(text, arguments)
        assert cursor.pgresult
        rows = cursor.fetchall() if cursor.pgresult.status == pq.ExecStatus.TUPLES_OK else []
        cursor.pgresult.clear()
        if not any(
            isinstance(value, (str, bytes)) and len(value) > _MAX_CACHED_PARAMETER_LENGTH for value in arguments
        ):
            self._statement_cache[query] = statement
        return rows

    @cached_property
    def growth_monitor(self) -> TableGrowthMonitor:
        return TableGrowthMonitor()

    @cached_property
    def _statement_cache(self) -> dict[str, _CachedStatement]:
        return {}

    def _compile_statement(self, query: str) -> _CachedStatement:
        parameter_names = list(dict.fromkeys(re.findall(r"%\((\w+)\)s", query)))
        text = query % {name: f"${number}" for number, name in enumerate(parameter_names, 1)}
        return _CachedStatement(psycopg.RawCursor(self), text.encode(), parameter_names)


class Database:
    """A pool of autocommit connections that return named tuples.

    `get_dsn` is called for each new connection, which restarts the embedded Postgres after a crash.
    """

    def __init__(self, get_dsn: Callable[[], str], size: int = 16) -> None:
        self.get_dsn = get_dsn
        self._start_error: UnavailableError | None = None
        self.pool: ConnectionPool[Connection] = ConnectionPool(
            self._get_dsn_and_record_error,
            connection_class=Connection,
            kwargs=_CONNECTION_OPTIONS,
            configure=_configure_connection,
            min_size=1,
            max_size=size,
            timeout=POOL_TIMEOUT_SECONDS,
            open=True,
        )

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        with translate_errors():
            conn = self._acquire_connection()
            try:
                start_time = time.monotonic()
                yield conn
                if time.monotonic() - start_time > SLOW_CHECKOUT_SECONDS:
                    with suppress(errors.OperationalError):  # the caller's work has already succeeded
                        conn.growth_monitor.replan_if_grown(conn)
            finally:
                is_broken = conn.broken
                self.pool.putconn(conn)
                if is_broken:  # the idle connections are probably broken too
                    self.pool.drain()

    def close(self) -> None:
        self.pool.close()

    def _get_dsn_and_record_error(self) -> str:
        """Call `get_dsn` for the pool, whose background thread would only log why Postgres does not start."""
        try:
            dsn = self.get_dsn()
        except UnavailableError as error:
            self._start_error = error
            raise
        self._start_error = None
        return dsn

    def _acquire_connection(self) -> Connection:
        try:
            return self.pool.getconn()
        except PoolTimeout as timeout:
            if self._start_error:
                raise UnavailableError(str(self._start_error)) from timeout
            raise


@contextmanager
def connect(dsn: str) -> Iterator[Connection]:
    """Open a connection outside the pool, for a command or a long download."""
    with translate_errors(), Connection.connect(dsn, **_CONNECTION_OPTIONS) as conn:
        _configure_connection(conn)
        yield conn


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except errors.IntegrityError as error:
        if message := _CONSTRAINT_MESSAGES.get(error.diag.constraint_name or ""):
            raise InvalidStateError(message) from None
        raise
    except (errors.DataError, errors.ProgramLimitExceeded, UnicodeEncodeError) as error:
        raise InvalidInputError(f"A value cannot be stored or compared: {_get_first_line(error)}.") from error
    except errors.DiskFull as error:
        raise UnavailableError("The database's disk is full, so nothing was written. Free some space.") from error
    except errors.LockNotAvailable as error:
        raise UnavailableError(LOCK_TIMEOUT_MESSAGE) from error
    except PoolTimeout as error:
        raise UnavailableError(
            f"No database connection became available within {POOL_TIMEOUT_SECONDS:.0f} seconds: the database is "
            "down or overloaded. Try again; if it is only busy, raise HITHERTO_POOL_SIZE."
        ) from error
    except errors.OperationalError as error:
        raise UnavailableError(f"The database is unavailable: {_get_first_line(error)}") from error


def _configure_connection(conn: Connection) -> None:
    conn.prepared_max = 500
    conn.execute(f"SET TIME ZONE 'UTC'; SET DateStyle = ISO; {SESSION_SETTINGS_SQL}", prepare=False)


def _get_first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
