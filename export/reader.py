"""Streaming reads for one export: a knowledge base at one transaction time, in one database transaction."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any, LiteralString

from psycopg.rows import args_row

from graph.query.snapshot import Snapshot

_FETCH_BATCH_ROWS = 200


@dataclass
class ExportReader:
    snapshot: Snapshot
    now: datetime
    """The valid time at which a fact must hold to be exported as a plain triple."""
    streams: ExitStack
    is_filtered: bool = False
    """Whether only the rows listed in the temporary table `export_ids` are exported."""
    parameters: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        auth = self.snapshot.auth
        self.parameters |= {"kb": auth.kb, "as_of": self.snapshot.as_of, "now": self.now, "is_agent": bool(auth.token)}

    def stream_rows[Row](self, query: LiteralString, row_type: Callable[..., Row]) -> Iterator[Row]:
        """Stream the rows of `query`. The socket buffer bounds how far Postgres runs ahead of the consumer."""
        cursor = self.snapshot.conn.cursor(binary=True, row_factory=args_row(row_type))
        stream = cursor.stream(query, self.parameters, size=_FETCH_BATCH_ROWS)
        # An unfinished stream keeps the connection locked, so an abandoned export must close it first.
        return self.streams.enter_context(closing(stream))  # type: ignore[type-var]

    def stream_row_groups[Row](self, query: LiteralString, row_type: Callable[..., Row]) -> Iterator[list[Row]]:
        """Stream the rows of `query`, grouping consecutive rows by their `id`."""
        return (list(rows) for _, rows in groupby(self.stream_rows(query, row_type), attrgetter("id")))

    def build_filter_sql(self, kind: LiteralString, column: LiteralString = "id") -> LiteralString:
        """Return the SQL condition that the id in `column` is included in this export."""
        return f"{column} = ANY({build_included_ids_sql(kind)})" if self.is_filtered else "true"

    def include_ids(self, kind: LiteralString, query: LiteralString) -> int:
        """Enable filtering, include the ids that `query` selects, and return the number of new ids."""
        conn = self.snapshot.conn
        if not self.is_filtered:
            conn.execute(
                "CREATE TEMPORARY TABLE export_ids (kind text, id bigint, PRIMARY KEY (kind, id)) ON COMMIT DROP"
            )
            self.is_filtered = True
        return conn.execute(
            "INSERT INTO export_ids "
            f"SELECT '{kind}', id FROM ({query}) n (id) WHERE id IS NOT NULL ON CONFLICT DO NOTHING",
            self.parameters,
            prepare=False,
        ).rowcount


def build_included_ids_sql(kind: LiteralString) -> LiteralString:
    return f"ARRAY(SELECT id FROM export_ids WHERE kind = '{kind}')"


def build_invalidated_at_sql(alias: LiteralString) -> LiteralString:
    """Return SQL for the `invalidated_at` column of `alias`, or NULL if it is later than `as_of`."""
    return f"CASE WHEN {alias}.invalidated_at <= %(as_of)s THEN {alias}.invalidated_at END AS invalidated_at"


def build_author_sql(time_sql: LiteralString) -> LiteralString:
    """Return SQL for the author of the transaction at `time_sql`: an email address, or "operator"."""
    return f"""(
        SELECT coalesce((SELECT email FROM people WHERE id = w.person_id), 'operator')
        FROM writes w WHERE w.kb = %(kb)s AND w.stamp = {time_sql})"""


# The document versions hidden from this caller: for an agent, those written by quarantined tokens.
HIDDEN_VERSIONS_SQL: LiteralString = """(
    SELECT d.id, d.version FROM tokens t JOIN documents d ON d.token_id = t.id
    WHERE %(is_agent)s AND t.quarantined_at IS NOT NULL AND d.kb = %(kb)s)"""
