"""Names that agents looked up and did not find. Pending proposals with these names are reviewed earlier."""

from contextlib import suppress
from datetime import timedelta

from psycopg.errors import DiskFull

from graph.query.snapshot import Snapshot
from graph.text import MAX_NAME_LENGTH, fold_text

RETENTION = timedelta(days=30)
MAX_FAILED_LOOKUPS = 1_000


def record_failed_lookup(snapshot: Snapshot, name: str) -> None:
    """Record that the calling token found no entity called `name`, and delete expired and excess records."""
    folded_name = fold_text(name)
    if snapshot.auth.token is None or not 0 < len(folded_name.encode()) <= MAX_NAME_LENGTH:
        return
    with suppress(DiskFull):  # the lookup is a read, which must still be answered
        _store_failed_lookup(snapshot, folded_name)


def _store_failed_lookup(snapshot: Snapshot, folded_name: str) -> None:
    snapshot.fetch_rows(
        """
        INSERT INTO failed_lookups VALUES (%(kb)s, %(folded)s, %(token_id)s, now())
        ON CONFLICT (kb, folded, token_id) DO UPDATE SET requested_at = now()
        """,
        folded=folded_name,
        token_id=snapshot.auth.token_id,
    )
    snapshot.fetch_rows(
        """
        DELETE FROM failed_lookups WHERE kb = %(kb)s AND requested_at <= greatest(now() - %(retention)s, (
            SELECT requested_at FROM failed_lookups WHERE kb = %(kb)s
            ORDER BY requested_at DESC OFFSET %(limit)s LIMIT 1))
        """,
        retention=RETENTION,
        limit=MAX_FAILED_LOOKUPS,
    )


def list_failed_lookups(snapshot: Snapshot) -> list[str]:
    """List the folded names, except those that only quarantined tokens looked up."""
    query = """
        SELECT DISTINCT folded FROM failed_lookups
        WHERE kb = %(kb)s AND requested_at > now() - %(retention)s AND NOT quarantined(token_id)"""
    return snapshot.fetch_rows(query, str, retention=RETENTION)
