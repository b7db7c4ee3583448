"""The write transaction: an atomic change to one knowledge base, with one transaction time and one author."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import chain
from operator import add
from typing import Any, LiteralString, Protocol

from graph.auth.permissions import AuthContext
from graph.db import clock
from graph.db.bulk_insert import insert_rows
from graph.db.connection import Connection
from graph.db.planner import MIN_REPLAN_ROWS, OPTIMIZATION_FENCE, discard_plans
from graph.model.ontology import Ontology

_FETCH_SIZE = 10_000


class WriteHooks(Protocol):
    """Callbacks into the layers above the ledger, run inside a write. `graph.services.transactions` implements it."""

    def apply_rules(self, tx: WriteTransaction) -> None: ...

    def on_facts_invalidated(self, tx: WriteTransaction) -> None: ...

    def on_documents_changed(self, tx: WriteTransaction, document_ids: list[int]) -> None: ...

    def before_commit(self, tx: WriteTransaction) -> None: ...


@dataclass
class WriteTransaction:
    conn: Connection
    auth: AuthContext
    hooks: WriteHooks
    transaction_time: datetime
    ontology: Ontology
    last_id: int
    action: str
    reason: str | None = None
    detail: dict[str, Any] = field(default_factory=dict)
    """Ids and counts for the audit log."""
    changed_tables: set[str] = field(default_factory=set)
    """The tables that have changed since rules were last applied."""

    def __post_init__(self) -> None:
        self.initial_ontology = self.ontology
        self.initial_transaction_time = self.transaction_time
        self.initial_last_id = self.last_id
        self.written_tables: set[str] = set()
        """The tables that `insert_rows` or `invalidate_rows` has changed in the whole transaction."""
        self.last_reconciled_id = self.last_id
        """No observation with a higher id has been reconciled yet."""

    @property
    def kb(self) -> int:
        return self.auth.knowledge_base.kb

    def allocate_id(self) -> int:
        """Return the next row id. All rows of a knowledge base share one counter, protected by the clock's lock."""
        self.last_id += 1
        return self.last_id

    def execute[Row = Any](
        self, query: LiteralString, row_type: Callable[..., Row] | None = None, /, **parameters: Any
    ) -> list[Row]:
        """Execute `query` with `%(kb)s` and `%(transaction_time)s` bound, and return its rows, if any."""
        return self.conn.fetch_all(
            query, {"kb": self.kb, "transaction_time": self.transaction_time, **parameters}, row_type
        )

    def stream_rows(self, query: LiteralString, **parameters: Any) -> Iterator[Any]:
        """Execute `query` like `execute`, and yield its rows in bounded memory."""
        return chain.from_iterable(self.stream_pages(query, **parameters))

    def stream_pages(self, query: LiteralString, **parameters: Any) -> Iterator[list[Any]]:
        with self.conn.cursor(f"rows_{id(parameters)}", binary=True) as cursor:
            cursor.execute(query, {"kb": self.kb, "transaction_time": self.transaction_time, **parameters})
            while page := cursor.fetchmany(_FETCH_SIZE):
                yield page

    def insert_rows(self, table: LiteralString, columns: LiteralString, rows: Iterable[tuple[Any, ...]]) -> None:
        """Insert `rows` with this `kb` and transaction time. Iterating `rows` must not use the connection."""
        prefixed_rows = map(partial(add, (self.kb, self.transaction_time)), rows)
        if row_count := insert_rows(self.conn, table, f"kb, recorded_at, {columns}", prefixed_rows):
            self.changed_tables.add(table)
            self.written_tables.add(table)
        if row_count >= MIN_REPLAN_ROWS:
            discard_plans(self.conn)

    def invalidate_rows(
        self,
        table: LiteralString,
        ids: Collection[int] | Mapping[int, str | None],
        *,
        key: LiteralString = "id",
        condition: LiteralString = "true",
        **parameters: Any,
    ) -> None:
        """Invalidate the current rows whose `key` is in `ids`. If `ids` is a mapping, its values set `closed_as`.

        `condition` filters the rows further, and may use `n.ordinal`, the id's one-based index.
        """
        if not ids:
            return
        self.changed_tables.add(table)
        self.written_tables.add(table)
        kinds = list(ids.values()) if isinstance(ids, Mapping) else None
        # ORDER BY keeps the plan on the index of `key`. For a small table, the planner rates any index on `kb` equally.
        self.execute(
            f"""
            UPDATE {table} SET invalidated_at = %(transaction_time)s {", closed_as = n.kind" if kinds else ""}
            FROM unnest(%(ids)s::bigint[], %(kinds)s::text[]) WITH ORDINALITY n (id, kind, ordinal), LATERAL (
                SELECT ctid FROM {table} WHERE kb = %(kb)s AND {key} BETWEEN n.id AND n.id AND {condition}
                AND visible_at(recorded_at, invalidated_at, %(transaction_time)s)
                ORDER BY {key} {OPTIMIZATION_FENCE}) target
            WHERE {table}.ctid = target.ctid
            """,
            ids=format_id_array(ids), kinds=kinds, **parameters,
        )  # fmt: skip

    def apply_rules(self) -> None:
        """Apply the rules to the changes so far. Every write ends with this step."""
        if self.changed_tables & {"facts", "entities", "terms", "rules"}:
            self.hooks.apply_rules(self)
            self.changed_tables.clear()

    def finalize(self) -> None:
        self.apply_rules()
        self.execute(
            """
            WITH clock_update AS (UPDATE clocks SET last_id = %(last_id)s WHERE kb = %(kb)s)
            INSERT INTO writes
            VALUES (%(kb)s, %(transaction_time)s, %(user_id)s, %(token_id)s, %(action)s, %(reason)s)
            """,
            last_id=self.last_id, user_id=self.auth.user_id, token_id=self.auth.token_id, action=self.action,
            reason=self.reason,
        )  # fmt: skip

    def advance_transaction_time(self) -> None:
        """Continue at the next transaction time, in the same database transaction.

        A row cannot be invalidated at the transaction time that inserted it.
        """
        self.finalize()
        self.transaction_time = clock.acquire_transaction_time(self.conn, self.kb).transaction_time
        self.initial_ontology = self.ontology


def format_id_array(ids: Iterable[int]) -> str:
    """Format `ids` as a `::bigint[]` parameter. The driver adapts a list ten times more slowly."""
    return "{" + ",".join(map(str, ids)) + "}"
