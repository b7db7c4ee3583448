"""Snapshots: a knowledge base at one transaction time, with an optional valid-time filter."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, LiteralString

from graph.auth.permissions import AuthContext
from graph.db import clock
from graph.db.connection import Connection
from graph.errors import InvalidInputError
from graph.ledger import ontology_versions
from graph.ledger.transaction import WriteTransaction
from graph.model.ids import IdCodec
from graph.model.ontology import Ontology
from graph.model.time_values import EARLIEST, MICROSECOND, format_rfc3339, make_time_value, parse_instant


@dataclass(frozen=True, slots=True)
class ValidTimeFilter:
    """An instant, or a date that selects the facts that hold at any point within it."""

    text: str
    start: datetime
    range: str


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A knowledge base at one transaction time.

    No write can change its contents, so it needs no database transaction.
    """

    conn: Connection
    auth: AuthContext
    as_of: datetime
    ontology: Ontology
    at: ValidTimeFilter | None = None
    before: datetime | None = None

    @property
    def ids(self) -> IdCodec:
        return self.auth.knowledge_base.ids

    @property
    def predates_knowledge_base(self) -> bool:
        return self.as_of < self.auth.knowledge_base.created_at

    def fetch_rows[Row = Any](
        self, query: LiteralString, row_type: Callable[..., Row] | None = None, /, **parameters: Any
    ) -> list[Row]:
        """Execute `query` with `%(kb)s`, `%(as_of)s`, `%(at)s` and `%(is_agent)s` bound.

        The query must apply both time filters itself.
        """
        bound_parameters = {
            "kb": self.auth.kb,
            "as_of": self.as_of,
            "at": self.at and self.at.range,
            "is_agent": self.auth.token is not None,
        }
        return self.conn.fetch_all(query, bound_parameters | parameters, row_type)

    def fetch_count(self, query: LiteralString, /, **parameters: Any) -> int:
        """Execute `query`, which must select exactly one integer, and return it."""
        [count] = self.fetch_rows(query, int, **parameters)
        return count


def open_snapshot(
    conn: Connection,
    auth: AuthContext,
    *,
    at: str | None = None,
    as_of: str | datetime | None = None,
    before: str | None = None,
    clock_state: clock.ClockState | None = None,
) -> Snapshot:
    """Open a snapshot. `at` defaults to all valid time, and `as_of` and `before` to the last committed transaction.

    Pass `clock_state` if this request has already read the clock.
    """
    valid_time_filter = parse_valid_time_filter(at) if at else None
    if isinstance(as_of, str):
        as_of = parse_inclusive_end(as_of, "as_of") if as_of else None
    cutoff = parse_start_instant(before, "before") if before else None
    if cutoff:
        as_of = get_previous_instant(cutoff, "before")
    clock_state = clock_state or clock.get_clock_state(conn, auth.kb)
    as_of, clock_state = clock.raise_read_watermark(conn, auth.kb, as_of or clock_state.transaction_time, clock_state)
    return Snapshot(
        conn,
        auth,
        as_of,
        ontology_versions.load_ontology_as_of(conn, auth.knowledge_base, as_of, clock_state.ontology_changed_at),
        valid_time_filter,
        cutoff,
    )


def get_transaction_snapshot(tx: WriteTransaction) -> Snapshot:
    """Return a snapshot that includes the uncommitted changes of `tx`."""
    return Snapshot(tx.conn, tx.auth, tx.transaction_time, tx.ontology)


def parse_valid_time_filter(text: str, parameter_name: str = "at") -> ValidTimeFilter:
    instant, precision = parse_instant(text, parameter_name)
    time_value = make_time_value(instant, precision)
    if time_value.is_date:
        return ValidTimeFilter(time_value.text, time_value.start, f"[{time_value.start},{time_value.end})")
    return ValidTimeFilter(format_rfc3339(instant), instant, f"[{instant},{instant}]")


def parse_start_instant(text: str, parameter_name: str) -> datetime:
    """Parse a `since` or `before` value: an instant, or the start of a date."""
    return parse_instant(text, parameter_name)[0]


def parse_inclusive_end(text: str, parameter_name: str) -> datetime:
    """Parse an `as_of` value: an instant, or the last microsecond of a date."""
    instant, precision = parse_instant(text, parameter_name)
    time_value = make_time_value(instant, precision)
    return time_value.end - MICROSECOND if time_value.is_date else instant


def parse_exclusive_end(text: str, parameter_name: str) -> datetime:
    """Parse an `until` value: an instant, or the first microsecond after a date."""
    instant, precision = parse_instant(text, parameter_name)
    time_value = make_time_value(instant, precision)
    return time_value.end if time_value.is_date else instant


def get_previous_instant(instant: datetime, parameter_name: str) -> datetime:
    if instant == EARLIEST:
        raise InvalidInputError(f"{parameter_name} must be later than the first instant of the year 1.")
    return instant - MICROSECOND


def parse_time_window(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    """Parse `since` (inclusive) and `until` (exclusive), for valid time or transaction time."""
    start = parse_start_instant(since, "since") if since else None
    end = parse_exclusive_end(until, "until") if until else None
    if start and end and end < start:
        raise InvalidInputError(f"until ({until}) is earlier than since ({since}).")
    return start, end
