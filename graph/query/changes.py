"""The change feed: facts asserted or revised in an interval of transaction time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import LiteralString, get_args

from graph.auth.permissions import AuthContext
from graph.db.clock import ClockState
from graph.db.connection import Connection
from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import InvalidInputError
from graph.ledger.reconcile import ChangeKind
from graph.model.time_values import MICROSECOND
from graph.query.facts import FACT_JOIN_SQL, Fact, parse_fact_row
from graph.query.snapshot import Snapshot, get_previous_instant, open_snapshot, parse_time_window

CHANGE_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind.__value__)


@dataclass(frozen=True, slots=True)
class ChangeEvent:
    at: datetime
    kind: ChangeKind
    fact: Fact
    """The new row or, if a row was invalidated without a successor, the invalidated row."""
    document_id: int | None
    filename: str | None
    quote: str | None


@dataclass(frozen=True, slots=True)
class ChangeWindow:
    snapshot: Snapshot
    since: datetime
    until: datetime
    """Exclusive. Polling with this value as `since` returns each later event exactly once."""


def open_change_window(
    conn: Connection,
    auth: AuthContext,
    since: str,
    until: str | None = None,
    *,
    as_of: str | datetime | None = None,
    before: str | None = None,
    clock_state: ClockState | None = None,
) -> ChangeWindow:
    start, end = parse_time_window(since, until)
    if start is None:
        raise InvalidInputError("since is empty. Specify a date or an instant in record time (transaction time).")
    snapshot = (
        open_snapshot(conn, auth, as_of=as_of, before=before, clock_state=clock_state)
        if as_of or before or not end
        else None
    )
    if end and (snapshot is None or end <= snapshot.as_of):
        snapshot = open_snapshot(conn, auth, as_of=get_previous_instant(end, "until"), clock_state=clock_state)
    assert snapshot is not None
    return ChangeWindow(snapshot, start, max(start, snapshot.as_of + MICROSECOND))


def _build_events_sql(
    time_column: LiteralString, kind_column: LiteralString, from_clause: LiteralString
) -> LiteralString:
    return f"""(
        SELECT {time_column} AS visible_time, id, {kind_column} AS kind FROM {from_clause}
        AND {time_column} >= %(since)s AND ({time_column}, id) < (%(after)s, %(after_id)s)
            AND {kind_column} = ANY(%(kinds)s)
        ORDER BY {time_column} DESC, id DESC LIMIT %(limit)s)"""


def _build_entity_rows_sql(columns: LiteralString, condition: LiteralString) -> LiteralString:
    """Return SQL for one entity's fact rows, using the subject and object indexes, not the transaction-time ones."""
    select_sql = f"SELECT id, {columns} FROM {_FACTS_SQL} AND {condition}"
    return f"""(
        {select_sql} AND subject = %(entity)s UNION ALL
        {select_sql} AND object = %(entity)s AND subject <> %(entity)s {OPTIMIZATION_FENCE}) f WHERE true"""


_FACTS_SQL: LiteralString = "facts WHERE kb = %(kb)s"
_CHANGED_FACTS_SQL = f"{_FACTS_SQL} AND 'asserted' <> ALL(%(kinds)s) AND opened_as <> 'asserted'"
_INVALIDATED_ENTITY_FACTS_SQL = _build_entity_rows_sql("invalidated_at, closed_as", "closed_as IS NOT NULL")
_ALL_EVENTS_SQL = f"""
    {_build_events_sql("recorded_at", "opened_as", f"{_FACTS_SQL} AND 'asserted' = ANY(%(kinds)s)")} UNION ALL
    {_build_events_sql("recorded_at", "opened_as", _CHANGED_FACTS_SQL)}
    UNION ALL {_build_events_sql("invalidated_at", "closed_as", _FACTS_SQL)}"""
_RECORDED_ENTITY_FACTS_SQL = _build_entity_rows_sql("recorded_at, opened_as", "true")
_ENTITY_EVENTS_SQL = f"""
    {_build_events_sql("recorded_at", "opened_as", _RECORDED_ENTITY_FACTS_SQL)} UNION ALL
    {_build_events_sql("invalidated_at", "closed_as", _INVALIDATED_ENTITY_FACTS_SQL)}"""

# A split, or a correction of the subject or object, supersedes a row of the entity with a row of another entity.
_MOVED_FACTS_SQL = f"""(
    SELECT s.* FROM (SELECT id FROM {_build_entity_rows_sql("closed_as", "invalidated_at IS NOT NULL")}) old, LATERAL (
        SELECT * FROM {_FACTS_SQL} AND supersedes = old.id {OPTIMIZATION_FENCE}) s) f
    WHERE subject <> %(entity)s AND object IS DISTINCT FROM %(entity)s"""
_ENTITY_HISTORY_SQL = f"""
    {_ENTITY_EVENTS_SQL} UNION ALL {_build_events_sql("recorded_at", "opened_as", _MOVED_FACTS_SQL)}"""


def list_changes(
    change_window: ChangeWindow,
    *,
    entity_id: int | None = None,
    kinds: Sequence[str] = (),
    limit: int = 40,
    after: tuple[datetime, int] | None = None,
    include_moved: bool = False,
) -> list[ChangeEvent]:
    """List change events, newest first. `after` is the time and fact id of the last event of the previous page.

    `include_moved` adds the revisions that moved a fact from `entity_id` to another entity.
    """
    entity_events_sql = _ENTITY_HISTORY_SQL if include_moved else _ENTITY_EVENTS_SQL
    if unknown_kinds := set(kinds) - set(CHANGE_KINDS):
        raise InvalidInputError(
            f"kinds has {min(unknown_kinds)[:40]!r}; the allowed values are {', '.join(CHANGE_KINDS)}."
        )
    after = after or (change_window.snapshot.as_of + MICROSECOND, 0)
    rows = change_window.snapshot.fetch_rows(
        f"""
        SELECT f.*, n.visible_time, n.kind, o.document_id, source.filename, source.quote
        FROM ({_ALL_EVENTS_SQL if entity_id is None else entity_events_sql}
        ORDER BY visible_time DESC, id DESC LIMIT %(limit)s) n
        CROSS JOIN {FACT_JOIN_SQL}
        LEFT JOIN LATERAL (
            SELECT document_id, quote FROM observations WHERE kb = %(kb)s AND id = (
                SELECT max(observation_id) FROM evidence WHERE kb = %(kb)s AND fact_id = f.id
                AND recorded_at = f.recorded_at) {OPTIMIZATION_FENCE}) o ON true
        LEFT JOIN document_at(%(kb)s, o.document_id, n.visible_time) d ON true
        LEFT JOIN LATERAL (
            SELECT d.path AS filename, o.quote WHERE NOT (%(is_agent)s AND quarantined(d.token_id))) source ON true
        ORDER BY n.visible_time DESC, f.id DESC
        """,
        since=change_window.since, after=after[0], after_id=after[1], kinds=list(kinds or CHANGE_KINDS),
        entity=entity_id, limit=limit,
    )  # fmt: skip
    return [
        ChangeEvent(
            row.visible_time,
            row.kind,
            parse_fact_row(change_window.snapshot, row),
            row.document_id,
            row.filename,
            row.quote,
        )
        for row in rows
    ]
