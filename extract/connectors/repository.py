"""The stored settings of connectors, and the state of their runs."""

import hashlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, LiteralString, NamedTuple
from uuid import UUID

from psycopg.types.json import Jsonb

from extract.connectors.protocol import ConnectorConfig, ConnectorOptions, Item
from graph.auth.credential_encryption import decrypt_credential
from graph.db.connection import Connection
from graph.errors import NotFoundError
from graph.jobs.queue import JobStatus
from graph.settings import get_settings

COUNT_NAMES = ("added", "updated", "unchanged", "removed", "failed")
_SELECT_SQL: LiteralString = """
    SELECT c.kb, c.id, c.kind, location, name, c.options, credential, run_interval, extract, c.person_id, next_run_at,
           cursor, job_id, is_listed, counts, warnings, held_version, held_reason, approved_version,
           j.status, j.error, coalesce(j.finished_at, j.created_at) AS last_run_at
    FROM connectors c LEFT JOIN jobs j ON j.kb = c.kb AND j.id = c.job_id WHERE c.kb = %(kb)s"""


@dataclass(frozen=True)
class StoredConnector:
    kb: int
    id: UUID
    kind: str
    location: str
    name: str
    options: dict[str, Any]
    encrypted_credential: str | None
    run_interval: timedelta | None
    extract: bool
    user_id: UUID | None
    next_run_at: datetime | None
    cursor: str | None
    job_id: int | None
    is_listed: bool
    stored_counts: dict[str, int]
    warnings: list[str]
    held_version: str | None
    held_reason: str | None
    approved_version: str | None
    status: JobStatus | None
    """The status of the latest run, to which `counts`, `warnings` and `error` also refer."""
    error: str | None
    last_run_at: datetime | None

    @property
    def counts(self) -> dict[str, int]:
        return {name: self.stored_counts.get(name, 0) for name in COUNT_NAMES}

    @property
    def is_running(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def document_source(self) -> str:
        return format_document_source(self.kind, self.location)

    def build_config(self) -> ConnectorConfig:
        credential = decrypt_credential(self.encrypted_credential) if self.encrypted_credential else None
        options, cache_directory = ConnectorOptions(**self.options), get_cache_root() / str(self.id)
        return ConnectorConfig(self.location, options, credential, self.extract, self.user_id is None, cache_directory)


class StoredItem(NamedTuple):
    version: str | None
    document_id: int | None
    status: Literal["present", "missing", "erased"]


class QueuedItem(NamedTuple):
    seq: int
    key: bytes
    item: Item
    stored_version: str | None
    is_latest: bool
    """Whether no later version of the item is queued."""


def get_cache_root() -> Path:
    return get_settings().home.absolute() / "connectors"


def format_document_source(kind: str, location: str) -> str:
    """Return the `source` that marks a connector's documents. It is a digest, since a URL can be private."""
    return f"{kind}:{hashlib.sha256(location.encode()).hexdigest()[:16]}"


def compute_item_key(path: str) -> bytes:
    return hashlib.sha256(path.encode(errors="replace")).digest()


def list_connectors(conn: Connection, kb: int) -> list[StoredConnector]:
    return conn.fetch_all(f"{_SELECT_SQL} ORDER BY c.created_at", {"kb": kb}, StoredConnector)


def get_connector(conn: Connection, kb: int, connector_id: str | UUID, *, lock: bool = False) -> StoredConnector:
    parameters = {"kb": kb, "id": str(connector_id)}
    if lock:  # a separate statement, so that the join sees the job of the transaction that held the lock
        conn.fetch_all("SELECT FROM connectors WHERE kb = %(kb)s AND id::text = %(id)s FOR NO KEY UPDATE", parameters)
    rows = conn.fetch_all(f"{_SELECT_SQL} AND c.id::text = %(id)s", parameters, StoredConnector)
    if not rows:
        raise NotFoundError("No connector with that id in this knowledge base.")
    return rows[0]


def load_items(conn: Connection, connector: StoredConnector) -> dict[bytes, StoredItem]:
    query = "SELECT key, version, document_id, status FROM connector_items WHERE connector_id = %s"
    return {row.key: StoredItem(*row[1:]) for row in conn.execute(query, [connector.id])}


def list_queued_items(conn: Connection, connector: StoredConnector, limit: int) -> list[QueuedItem]:
    rows = conn.execute(
        """
        SELECT seq, key, path, version, dated, reference,
               (SELECT version FROM connector_items WHERE connector_id = q.connector_id AND key = q.key) AS stored,
               seq = (SELECT max(seq) FROM connector_queue WHERE connector_id = q.connector_id AND key = q.key)
        FROM (SELECT * FROM connector_queue WHERE connector_id = %s AND error IS NULL ORDER BY seq LIMIT %s) q
        ORDER BY seq
        """,
        [connector.id, limit],
    )
    return [QueuedItem(row.seq, row.key, Item(*row[2:6]), row.stored, row[7]) for row in rows]


def list_failures(conn: Connection, connector: StoredConnector, limit: int = 100) -> list[tuple[str, str]]:
    """Return the path and error message of the items that the latest run could not store."""
    query = (
        "SELECT path, error FROM connector_queue WHERE connector_id = %s AND error IS NOT NULL ORDER BY seq LIMIT %s"
    )
    return [(row.path, row.error) for row in conn.execute(query, [connector.id, limit])]


def record_stored_items(
    conn: Connection, connector: StoredConnector, items: list[tuple[QueuedItem, str | None, int | None]]
) -> None:
    """Record each item's version and document id, and dequeue it with its failed earlier versions."""
    conn.cursor().executemany(
        """
        WITH dequeued AS (DELETE FROM connector_queue WHERE connector_id = %(id)s AND key = %(key)s AND seq <= %(seq)s)
        INSERT INTO connector_items AS i VALUES (%(kb)s, %(id)s, %(key)s, %(version)s, %(document_id)s, 'present')
        ON CONFLICT (connector_id, key) DO UPDATE
        SET version = excluded.version, document_id = coalesce(excluded.document_id, i.document_id)
        WHERE i.status <> 'erased'
        """,
        [
            {"kb": connector.kb, "id": connector.id, "key": queued.key, "seq": queued.seq, "version": version,
             "document_id": document_id}
            for queued, version, document_id in items
        ],
    )  # fmt: skip


def record_failures(conn: Connection, connector: StoredConnector, errors_by_seq: dict[int, str]) -> None:
    conn.cursor().executemany(
        "UPDATE connector_queue SET error = %s WHERE connector_id = %s AND seq = %s",
        [(error, connector.id, seq) for seq, error in errors_by_seq.items()],
    )


def add_counts(conn: Connection, connector: StoredConnector, increments: dict[str, int]) -> None:
    """Add `increments` to the counts of the run. Call it once a step, since `connector` is not reloaded."""
    counts = {name: count + increments.get(name, 0) for name, count in connector.counts.items()}
    conn.execute("UPDATE connectors SET counts = %s WHERE id = %s", [Jsonb(counts), connector.id])
