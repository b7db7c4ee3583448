"""The per-knowledge-base clock, which issues strictly increasing transaction times in commit order."""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from graph.db.connection import Connection
from graph.errors import InvalidStateError, NotFoundError

LOCK_TIMEOUT_SECONDS = 5


class ClockState(NamedTuple):
    transaction_time: datetime
    read_watermark: datetime
    ontology_changed_at: datetime | None
    last_id: int


def acquire_transaction_time(conn: Connection, kb: int) -> ClockState:
    """Lock the clock and advance it. Other writers of `kb` block until this transaction ends."""
    row = conn.execute(
        """
        UPDATE clocks SET stamp = greatest(
            coalesce(CASE WHEN created_in = pg_current_xact_id() THEN backdated_to END, clock_timestamp()),
            greatest(stamp, floor) + interval '1 microsecond')
        WHERE kb = %s RETURNING stamp, floor, terms_stamp, last_id
        """,
        [kb],
    ).fetchone()
    return _to_clock_state(row)


def get_clock_state(conn: Connection, kb: int) -> ClockState:
    """Return the clock state of the last committed write, without blocking."""
    query = "SELECT stamp, floor, terms_stamp, last_id FROM clocks WHERE kb = %s"
    return _to_clock_state(conn.execute(query, [kb]).fetchone())


def raise_read_watermark(
    conn: Connection, kb: int, instant: datetime, clock_state: ClockState
) -> tuple[datetime, ClockState]:
    """Raise the read watermark to `instant`, or to now if earlier, so that no later write can precede it."""
    if instant > max(clock_state.transaction_time, clock_state.read_watermark):
        with conn.transaction():
            set_lock_timeout(conn)
            row = conn.execute(
                """
                UPDATE clocks SET floor = greatest(floor, least(%s, clock_timestamp()))
                WHERE kb = %s RETURNING stamp, floor, terms_stamp, last_id
                """,
                [instant, kb],
            ).fetchone()
        clock_state = _to_clock_state(row)
    return min(instant, max(clock_state.transaction_time, clock_state.read_watermark)), clock_state


def get_lock_horizon(conn: Connection, kb_id: UUID) -> datetime | None:
    """Return None if the clock of `kb_id` is free, and otherwise the last instant that is readable without waiting."""
    query = """
        SELECT greatest(c.stamp, c.floor) FROM bases b JOIN clocks c USING (kb) WHERE b.id = %(id)s
        AND NOT EXISTS (SELECT FROM clocks WHERE kb = b.kb FOR NO KEY UPDATE SKIP LOCKED)"""
    rows = conn.fetch_all(query, {"id": kb_id})
    return rows[0][0] if rows else None


def set_lock_timeout(conn: Connection) -> None:
    """Set a lock timeout for the rest of this transaction, so that a long import does not block it."""
    conn.execute(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'".encode())


def backdate_clock(conn: Connection, kb: int, instant: datetime | None) -> None:
    """Issue the next transaction times from `instant`.

    Allowed only in the transaction that creates the knowledge base.
    """
    query = "UPDATE clocks SET backdated_to = %s WHERE kb = %s AND created_in = pg_current_xact_id()"
    if not conn.execute(query, [instant, kb]).rowcount:
        raise InvalidStateError("Transaction times can be supplied only while a knowledge base is being created.")


def _to_clock_state(row: tuple[datetime, datetime, datetime | None, int] | None) -> ClockState:
    if row is None:
        raise NotFoundError("This knowledge base has been deleted.")
    return ClockState(*row)
