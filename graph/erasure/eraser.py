"""Rewriting history through the `erase` SQL function, and recording tombstones."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, LiteralString

from psycopg import ClientCursor

from graph.ledger.transaction import WriteTransaction, format_id_array
from graph.model.facts import Triple

type Row = Mapping[str, Any]
_INSERT_BATCH_SIZE = 10_000


@dataclass
class Eraser:
    tx: WriteTransaction
    deleted_ids: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    rewritten_ids: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    """Both are keyed by row kind. A replica must drop `deleted_ids` and fetch `rewritten_ids` again."""
    transaction_times: set[datetime] = field(default_factory=set)
    """The transaction times at which an erased row was inserted or invalidated."""
    lost_triples: set[Triple] = field(default_factory=set)
    """Triples that were asserted or derived before the erasure, and may have another derivation."""

    def __post_init__(self) -> None:
        self._last_stored_id = self.tx.last_id

    def compute_fingerprint(self, *details: object) -> str:
        """Return a hash of `details` and of the stored rows that were deleted or rewritten.

        Ids that this erasure allocated are left out, since any other write changes them.
        """
        rows = sorted(
            row for row in self._iterate_affected_rows() if row[1] <= self._last_stored_id or row[0] == "write"
        )
        return hashlib.sha256(json.dumps([rows, details]).encode()).hexdigest()[:16]

    def execute(self, query: LiteralString, **parameters: Any) -> list[Any]:
        """Execute like `WriteTransaction.execute`, but inline sets of ids so that Postgres can hash them."""
        values = {
            name: format_id_array(value) if isinstance(value, set) else value for name, value in parameters.items()
        }
        with ClientCursor(self.tx.conn) as cursor:
            cursor.execute(query, {"kb": self.tx.kb, "transaction_time": self.tx.transaction_time, **values})
            return cursor.fetchall() if cursor.description else []

    def select_distinct(
        self, column: LiteralString, table: LiteralString, where: LiteralString, **parameters: Any
    ) -> set[Any]:
        query = f"SELECT DISTINCT {column} FROM {table} r WHERE kb = %(kb)s AND ({where})"
        return {row[0] for row in self.execute(query, **parameters)} - {None}

    def delete_rows(self, table: LiteralString, where: LiteralString, **parameters: Any) -> None:
        rows_to_delete = f"ARRAY(SELECT ctid FROM {table} r WHERE kb = %(kb)s AND ({where}))"
        self.execute(f"SELECT erase(%(kb)s, '{table}', {rows_to_delete}, NULL)", **parameters)

    def schedule_reason_erasure(self, table: LiteralString, where: LiteralString, **parameters: Any) -> None:
        """Schedule erasure of the `reason` of each transaction that inserted or invalidated a matching row."""
        self.transaction_times |= self.select_distinct(
            "unnest(ARRAY[recorded_at, invalidated_at])", table, where, **parameters
        )

    def delete_rows_and_reasons(self, table: LiteralString, where: LiteralString, **parameters: Any) -> None:
        self.schedule_reason_erasure(table, where, **parameters)
        self.delete_rows(table, where, **parameters)

    def rewrite_rows(
        self, table: LiteralString, changes: LiteralString, where: LiteralString, **parameters: Any
    ) -> None:
        """Update the matching rows. `changes` lists column names and new values, as for `jsonb_build_object`."""
        self.execute(
            f"""
            SELECT erase(%(kb)s, '{table}', array_agg(ctid), jsonb_agg(to_jsonb(r) || jsonb_build_object({changes})))
            FROM {table} r WHERE kb = %(kb)s AND ({where}) HAVING count(*) > 0
            """,
            **parameters,
        )

    def insert_rows(self, table: LiteralString, rows: Sequence[Row]) -> None:
        """Insert `rows` with past transaction times."""
        for offset in range(0, len(rows), _INSERT_BATCH_SIZE):
            batch = [{**row, "kb": self.tx.kb} for row in rows[offset : offset + _INSERT_BATCH_SIZE]]
            self.tx.execute(f"SELECT erase(%(kb)s, '{table}', '{{}}', %(rows)s)", rows=json.dumps(batch, default=str))

    def write_tombstones(self) -> None:
        with self.tx.conn.cursor().copy("COPY tombstones FROM STDIN") as copy:
            for kind, id, is_deleted in self._iterate_affected_rows():
                copy.write_row((self.tx.kb, self.tx.transaction_time, kind, id, is_deleted))

    def _iterate_affected_rows(self) -> Iterable[tuple[str, int, bool]]:
        for kind in {*self.deleted_ids, *self.rewritten_ids}:
            yield from (
                (kind, id, id in self.deleted_ids[kind]) for id in self.deleted_ids[kind] | self.rewritten_ids[kind]
            )
