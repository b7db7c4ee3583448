"""Set up, schedule and remove connectors."""

import re
import shutil
from dataclasses import asdict
from datetime import timedelta
from itertools import count
from uuid import uuid4

from psycopg.types.json import Jsonb

from extract.connectors import locations, registry, repository
from extract.connectors.protocol import ConnectorConfig, ConnectorOptions
from extract.connectors.repository import StoredConnector
from graph.auth import audit_log, knowledge_bases
from graph.auth.credential_encryption import encrypt_credential
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import InvalidInputError, InvalidStateError
from graph.jobs import queue

DEFAULT_INTERVAL = "1h"
MAX_SETTING_LENGTH = 2_000
MAX_INCLUDE_PATTERNS = 50
_SECONDS_BY_UNIT = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_MIN_INTERVAL_SECONDS = 10
_MAX_RUNS_PER_BATCH = 20


def add_connector(
    conn: Connection,
    auth: AuthContext,
    kind: str,
    location: str,
    options: ConnectorOptions | None = None,
    *,
    credential: str | None = None,
    every: str = DEFAULT_INTERVAL,
    extract: bool = False,
) -> StoredConnector:
    """Validate and store a connector, which is due at once. A credential in `location` is stored encrypted."""
    auth.require_permission("administer")
    options, run_interval, connector_id = options or ConnectorOptions(), parse_interval(every), uuid4()
    location, url_credential = locations.split_credential(_validate_setting(location.strip(), "The location"))
    credential = _validate_setting(credential or url_credential or "", "The credential") or None
    if len(options.include) > MAX_INCLUDE_PATTERNS:
        raise InvalidInputError(f"include has {len(options.include)} patterns; the limit is {MAX_INCLUDE_PATTERNS}.")
    for pattern in options.include:
        _validate_setting(pattern, "An include pattern")
    cache_directory = repository.get_cache_root() / str(connector_id)
    config = ConnectorConfig(location, options, credential, extract, auth.user is None, cache_directory)
    registry.create_connector(kind, config).close()
    with conn.transaction():
        conn.execute("SELECT FROM bases WHERE kb = %s FOR NO KEY UPDATE", [auth.kb])  # serializes `_choose_name`
        conn.execute(
            """
            INSERT INTO connectors (kb, id, kind, location, name, options, credential, run_interval, extract,
                                    person_id, next_run_at)
            VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, CASE WHEN %s THEN clock_timestamp() END)
            """,
            [auth.kb, connector_id, kind, location, _choose_name(conn, auth.kb, kind, location), Jsonb(asdict(options)),
             credential and encrypt_credential(credential), run_interval, extract, auth.user_id, bool(run_interval)],
        )  # fmt: skip
        audit_log.record_action(conn, auth, "connector.add", detail={"connector": str(connector_id)})
    return repository.get_connector(conn, auth.kb, connector_id)


def list_connectors(conn: Connection, auth: AuthContext) -> list[StoredConnector]:
    auth.require_permission("administer")
    return repository.list_connectors(conn, auth.kb)


def remove_connector(conn: Connection, auth: AuthContext, connector_id: str) -> None:
    """Delete the connector and its credential. Its documents and facts remain."""
    with conn.transaction():
        connector = _lock_for_action(conn, auth, connector_id, "connector.remove")
        conn.execute("DELETE FROM connectors WHERE id = %s", [connector.id])
    shutil.rmtree(repository.get_cache_root() / str(connector.id), ignore_errors=True)


def replace_credential(conn: Connection, auth: AuthContext, connector_id: str, credential: str) -> None:
    """Replace the connector's credential. An empty `credential` deletes it."""
    with conn.transaction():
        connector = _lock_for_action(conn, auth, connector_id, "connector.credential")
        ciphertext = encrypt_credential(_validate_setting(credential, "The credential")) if credential else None
        conn.execute("UPDATE connectors SET credential = %s WHERE id = %s", [ciphertext, connector.id])


def start_run(conn: Connection, auth: AuthContext, connector_id: str) -> int:
    """Queue a run unless one is unfinished, and return its job id."""
    with conn.transaction():
        return _enqueue_run(conn, auth, _lock_for_action(conn, auth, connector_id, "connector.run"))


def approve_held_result(conn: Connection, auth: AuthContext, connector_id: str, version: str) -> int:
    """Queue a run that applies the held query result `version`, if the source still returns it. Return its job id."""
    with conn.transaction():
        connector = _lock_for_action(conn, auth, connector_id, "connector.approve")
        if not version or connector.held_version != version:
            raise InvalidStateError("That result is not waiting for approval. A later run may have replaced it.")
        conn.execute("UPDATE connectors SET approved_version = held_version WHERE id = %s", [connector.id])
        return _enqueue_run(conn, auth, connector)


def enqueue_due_runs(conn: Connection) -> bool:
    """Queue a batch of the runs that are due, and return whether more may be."""
    with conn.transaction():
        rows = conn.execute(
            """
            SELECT c.id, b.id AS kb_id FROM connectors c JOIN bases b USING (kb) WHERE next_run_at <= clock_timestamp()
            ORDER BY next_run_at LIMIT %s FOR NO KEY UPDATE OF c SKIP LOCKED
            """,
            [_MAX_RUNS_PER_BATCH],
        ).fetchall()
        for row in rows:
            auth = knowledge_bases.open_as_operator(conn, str(row.kb_id))
            _enqueue_run(conn, auth, repository.get_connector(conn, auth.kb, row.id))
    return len(rows) == _MAX_RUNS_PER_BATCH


def delete_orphaned_caches(conn: Connection) -> bool:
    """Delete this server's cache directories of connectors that were deleted elsewhere or with a knowledge base."""
    directories = list(repository.get_cache_root().glob("*"))  # before the query, so that a new one is never orphaned
    connector_ids = {str(row.id) for row in conn.execute("SELECT id FROM connectors")}
    for directory in directories:
        if directory.name not in connector_ids:
            shutil.rmtree(directory, ignore_errors=True)
    return False


def parse_interval(text: str) -> timedelta | None:
    """Parse a duration such as `15m`, or return None for `never`."""
    if text == "never":
        return None
    match = re.fullmatch(r"([0-9]{1,4}) ?([smhdw])", text.strip())
    if not match or (seconds := int(match[1]) * _SECONDS_BY_UNIT[match[2]]) < _MIN_INTERVAL_SECONDS:
        raise InvalidInputError(
            f"every is {text[:40]!r}; it must be never, or a duration of at least {_MIN_INTERVAL_SECONDS}s, "
            "such as 15m, 6h or 1d."
        )
    return timedelta(seconds=seconds)


def format_interval(interval: timedelta | None) -> str:
    if interval is None:
        return "never"
    seconds = int(interval.total_seconds())
    return next(f"{seconds // size}{unit}" for unit, size in reversed(_SECONDS_BY_UNIT.items()) if not seconds % size)


def _lock_for_action(conn: Connection, auth: AuthContext, connector_id: str, action: str) -> StoredConnector:
    auth.require_permission("administer")
    connector = repository.get_connector(conn, auth.kb, connector_id, lock=True)
    audit_log.record_action(conn, auth, action, detail={"connector": str(connector.id)})
    return connector


def _enqueue_run(conn: Connection, auth: AuthContext, connector: StoredConnector) -> int:
    conn.execute("UPDATE connectors SET next_run_at = clock_timestamp() + run_interval WHERE id = %s", [connector.id])
    if connector.job_id and connector.is_running:
        return connector.job_id
    job_id = queue.create_job(conn, auth, "sync", 0, connector=str(connector.id))
    # A run acts for the connector's creator, whoever starts it.
    conn.execute("UPDATE jobs SET person_id = %s WHERE kb = %s AND id = %s", [connector.user_id, auth.kb, job_id])
    conn.execute("DELETE FROM jobs WHERE kb = %s AND id = %s AND status = 'done'", [auth.kb, connector.job_id])
    conn.execute(
        "UPDATE connectors SET job_id = %s, is_listed = false, counts = '{}', warnings = '{}' WHERE id = %s",
        [job_id, connector.id],
    )
    return job_id


def _validate_setting(value: str, field_name: str) -> str:
    """Validate `value` without quoting it, as it may contain a credential."""
    if len(value) > MAX_SETTING_LENGTH or not value.isprintable():
        raise InvalidInputError(f"{field_name} must be one line of at most {MAX_SETTING_LENGTH:,} characters.")
    return value


def _choose_name(conn: Connection, kb: int, kind: str, location: str) -> str:
    """Return a path prefix that no other connector has, and under which no document of another source lies."""
    segments = location.partition("?")[0].rpartition("://")[2].removesuffix(".git").strip("/").split("/")
    stem = re.sub(r"[^\w.-]+", "-", segments[0 if kind == "feed" else -1]).strip(".-")[:60] or kind
    query = """
        SELECT FROM connectors WHERE kb = %(kb)s AND name = %(name)s UNION ALL
        SELECT FROM documents WHERE kb = %(kb)s AND starts_with(path, %(name)s || '/') AND invalidated_at IS NULL
        AND source IS DISTINCT FROM %(source)s LIMIT 1"""
    source = repository.format_document_source(kind, location)
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if not conn.fetch_all(query, {"kb": kb, "name": name, "source": source}))
