"""VACUUM and ANALYZE directly after a bulk load, so that the first reads are fast without waiting for autovacuum."""

from psycopg.pq import TransactionStatus

from graph.db.connection import Connection

MIN_VACUUM_ROWS = 10_000
MAX_UNANALYZED_ROWS = 500
_TABLES = ("entities", "names", "observations", "facts", "evidence", "conflicts")


def vacuum_after_load(conn: Connection, row_count: int) -> None:
    """Vacuum and analyze after loading `row_count` rows.

    VACUUM marks pages all-visible, which index-only scans require.
    """
    if row_count >= MIN_VACUUM_ROWS and conn.info.transaction_status == TransactionStatus.IDLE:
        conn.execute(f"VACUUM (SKIP_LOCKED) {', '.join(_TABLES)}".encode(), prepare=False)
    if row_count <= MAX_UNANALYZED_ROWS:
        return
    stale_tables = conn.execute(
        "SELECT relname FROM pg_class WHERE oid = ANY(%s::regclass[]) AND %s > reltuples / 10",
        [list(_TABLES), row_count],
    ).fetchall()
    if stale_tables:
        with conn.transaction():
            conn.execute("SET LOCAL default_statistics_target = 20")  # generic plans read no histograms
            conn.execute(
                f"ANALYZE (SKIP_LOCKED) {', '.join(row.relname for row in stale_tables)}".encode(), prepare=False
            )
