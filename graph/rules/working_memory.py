"""The working memory of inference: statements loaded in batches on demand, overlaid with the transaction's changes."""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any, LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.timelines import TriplePattern, row_to_triple
from graph.ledger.transaction import WriteTransaction, format_id_array
from graph.model.facts import UNDATED
from graph.model.literals import Value
from graph.model.ontology import IS_A
from graph.model.time_values import EARLIEST, LATEST
from graph.rules.statements import Statement

MAX_CACHE_ENTRIES = 100_000
_MAX_EXCLUDED_IDS = 200
"""The number of most recently loaded rows that a lookup query excludes from its result."""

# Queries for three kinds of row, all with the columns of a `Statement`.
_STATEMENT_COLUMNS: LiteralString = """
    id, subject, predicate, object, value, datatype, unit, valid_from, valid_to, confidence,
    lower(holds) AS since, upper(holds) AS until, isempty(holds) AS undated"""
FACTS_SQL: LiteralString = f"""
    SELECT {_STATEMENT_COLUMNS}, 0::bigint AS rule_id, 0 AS rule_version, 0 AS depth, NULL::bigint[] AS premise_ids,
           invalidated_at IS NULL AS is_current
    FROM facts f WHERE kb = %(kb)s"""
DERIVATIONS_SQL: LiteralString = f"""
    SELECT {_STATEMENT_COLUMNS}, rule_id, rule_version, depth, ARRAY(
        SELECT coalesce(fact_id, derived_id, entity_id) FROM premises
        WHERE kb = %(kb)s AND derivation_id = d.id ORDER BY position) AS premise_ids, true AS is_current
    FROM derivations d WHERE kb = %(kb)s AND invalidated_at IS NULL"""
CLASSES_SQL: LiteralString = """
    SELECT id, id AS subject, 'rdf:type' AS predicate, NULL::bigint AS object, class_key AS value, 'text' AS datatype,
           NULL AS unit, NULL AS valid_from, NULL AS valid_to, 1::float8 AS confidence, NULL::timestamptz AS since,
           NULL::timestamptz AS until, false AS undated, 0::bigint AS rule_id, 0 AS rule_version, 0 AS depth,
           NULL::bigint[] AS premise_ids, true AS is_current
    FROM entities e WHERE kb = %(kb)s AND invalidated_at IS NULL
     AND class_key IS NOT NULL AND canonical IS NULL AND NOT retired"""


def _build_lookup_sql(table: LiteralString) -> LiteralString:
    """Return SQL in which one branch runs for each lookup `k`.

    A covering index skips a high-degree entity's other rows.
    """
    ids_sql = f'SELECT id FROM {table} WHERE kb = %(kb)s AND predicate = k.p COLLATE "C" AND invalidated_at IS NULL'
    return f"""(SELECT id FROM (
        {ids_sql} AND k.o IS NULL AND subject = k.s UNION ALL
        {ids_sql} AND k.s IS NULL AND object = k.o UNION ALL
        {ids_sql} AND k.s + k.o > 0 AND subject = k.s AND object = k.o {OPTIMIZATION_FENCE}
    ) m WHERE id <> ALL(%(cached_ids)s::bigint[]) {OPTIMIZATION_FENCE}) n"""


_LOOKUPS_SQL: LiteralString = f"""
    SELECT s.* FROM json_to_recordset(%(lookups)s::json) k (s bigint, p text, o bigint), LATERAL (
        SELECT f.* FROM {_build_lookup_sql("facts")}, LATERAL ({FACTS_SQL} AND id = n.id {OPTIMIZATION_FENCE}) f
        WHERE k.p <> 'rdf:type'
        UNION ALL SELECT d.* FROM {_build_lookup_sql("derivations")},
            LATERAL ({DERIVATIONS_SQL} AND id = n.id {OPTIMIZATION_FENCE}) d
        UNION ALL {CLASSES_SQL} AND id = k.s AND k.p = 'rdf:type' {OPTIMIZATION_FENCE}) s
"""
DEPENDENTS_SQL: LiteralString = f"""
    LATERAL (SELECT derivation_id FROM premises
             WHERE kb = %(kb)s AND coalesce(fact_id, derived_id, entity_id) = n.id {OPTIMIZATION_FENCE}) used,
    LATERAL ({DERIVATIONS_SQL} AND id = used.derivation_id {OPTIMIZATION_FENCE}) s"""


class StatementIndex:
    """Statements indexed by id, by each lookup that matches them, and by each of their premise ids."""

    def __init__(self) -> None:
        self.by_id: dict[int, Statement] = {}
        self.by_key: dict[TriplePattern | int, list[Statement]] = defaultdict(list)
        self.incoming_by_rule: dict[TriplePattern, dict[int, list[Statement]]] = defaultdict(dict)

    def add_statement(self, statement: Statement) -> None:
        self.by_id[statement.id] = statement
        subject, predicate, object = statement.triple
        self.by_key[statement.triple].append(statement)
        self.by_key[subject, predicate, None].append(statement)
        if isinstance(object, int):
            self.by_key[None, predicate, object].append(statement)
            self.incoming_by_rule[None, predicate, object].setdefault(statement.rule_id, []).append(statement)
        for premise_id in statement.premise_ids:
            self.by_key[premise_id].append(statement)


class WorkingMemory:
    def __init__(self, tx: WriteTransaction) -> None:
        self.tx = tx
        self.added = StatementIndex()
        self.stored = StatementIndex()
        self.loaded_keys: set[TriplePattern | int] = set()
        self.withdrawn: dict[tuple[Any, ...], Statement] = {}
        """Keyed by `proof_key`. A derivation that is rederived in the same transaction keeps its row."""

    def load_statements(self, lookups: Iterable[TriplePattern]) -> None:
        """Load, in one query, the rows that `get_statements` needs for `lookups`."""
        missing_lookups = []
        for s, p, value in lookups:
            o = value if isinstance(value, int) else None
            if self.loaded_keys.isdisjoint(((s, p, o), (s, p, None), (None, p, o))):
                self.loaded_keys.add((s, p, o))
                missing_lookups.append({"s": s, "p": p, "o": o})
        if missing_lookups:
            cached_ids = format_id_array(islice(reversed(self.stored.by_id), _MAX_EXCLUDED_IDS))
            self.fetch_statements(_LOOKUPS_SQL, lookups=json.dumps(missing_lookups), cached_ids=cached_ids)

    def get_statements(self, key: TriplePattern | int) -> list[Statement]:
        """Return the current statements for `key`, which must already be loaded."""
        statements = self.stored.by_key.get(key, []) + self.added.by_key.get(key, [])
        return statements and [statement for statement in statements if statement.is_current]

    def get_incoming_statements(self, lookup: TriplePattern, excluded_rule_id: int) -> list[Statement]:
        """Return the current statements for a loaded `lookup` with no subject, without visiting one rule's."""
        return [
            statement
            for index in (self.stored, self.added)
            for rule_id, statements in index.incoming_by_rule.get(lookup, {}).items()
            if rule_id != excluded_rule_id
            for statement in statements
            if statement.is_current
        ]

    def get_dependents(self, premises: list[Statement]) -> list[Statement]:
        missing_ids = {premise.id for premise in premises if premise.id not in self.added.by_id} - self.loaded_keys
        if missing_ids:
            self.loaded_keys |= missing_ids
            self.fetch_statements(
                f"SELECT s.* FROM unnest(%(ids)s::bigint[]) n (id), {DEPENDENTS_SQL}", ids=format_id_array(missing_ids)
            )
        return [dependent for premise in premises for dependent in self.get_statements(premise.id)]

    def count_facts(self, limit: int) -> int:
        """Count the current facts of the knowledge base, up to `limit`."""
        query = (
            "SELECT count(*) FROM (SELECT FROM facts WHERE kb = %(kb)s AND invalidated_at IS NULL LIMIT %(limit)s) f"
        )
        return self.tx.execute(query, int, limit=limit)[0]

    def fetch_statements(self, query: LiteralString, **parameters: Any) -> list[Statement]:
        """Run `query` and return its rows as statements, with exactly one object per row id."""
        statements = []
        for row in self.tx.execute(query, **parameters):
            statement = self.stored.by_id.get(row.id)
            if statement is None:
                statement = _parse_statement_row(row)
                if statement.rule_id:
                    statement = self.withdrawn.get(statement.proof_key, statement)
                self.stored.add_statement(statement)
            statements.append(statement)
        return statements

    def add_derivation(self, derivation: Statement) -> Statement:
        if previous := self.withdrawn.pop(derivation.proof_key, None):
            if previous.id not in self.added.by_id and previous.id not in self.stored.by_id:
                self.stored.add_statement(previous)
            previous.is_current = True
            return previous
        derivation.id = self.tx.allocate_id()
        self.added.add_statement(derivation)
        return derivation

    def withdraw_derivation(self, derivation: Statement) -> None:
        derivation.is_current = False
        self.withdrawn[derivation.proof_key] = derivation

    def is_new(self, derivation: Statement) -> bool:
        """Return whether saving `derivation` would insert a new row."""
        id = derivation.id or self.withdrawn.get(derivation.proof_key, derivation).id
        return not id or id in self.added.by_id

    def trim_cache(self) -> None:
        """Clear the cache of stored rows if it exceeds `MAX_CACHE_ENTRIES`. No stored statement may be in use."""
        if len(self.stored.by_id) + len(self.loaded_keys) > MAX_CACHE_ENTRIES:
            self.stored, self.loaded_keys = StatementIndex(), set()

    def save_changes(self) -> None:
        self.tx.invalidate_rows("derivations", [row.id for row in self.withdrawn.values() if not self.is_new(row)])
        if new_derivations := [statement for statement in self.added.by_id.values() if statement.is_current]:
            self.tx.insert_rows(
                "derivations",
                """id, subject, predicate, object, value, datatype, unit, valid_from, valid_to, holds, confidence,
                   rule_id, rule_version, depth""",
                map(_build_derivation_row, new_derivations),
            )
            premise_rows = (
                (statement.id, position, *_build_premise_columns(premise))
                for statement in new_derivations
                for position, premise in enumerate(statement.premises)
            )
            self.tx.insert_rows("premises", "derivation_id, position, fact_id, derived_id, entity_id", premise_rows)


def _parse_statement_row(row: Any) -> Statement:
    # An event lasts for its period. Without that as `valid_to`, a state derived from it would appear ongoing.
    valid_to = row.valid_to or (row.valid_from if row.until and not row.rule_id else None)
    return Statement(
        row.id, row_to_triple(row), UNDATED if row.undated else (row.since or EARLIEST, row.until or LATEST),
        row.valid_from, valid_to, row.confidence, row.rule_id, row.rule_version, row.depth,
        tuple(row.premise_ids or ()), is_current=row.is_current,
    )  # fmt: skip


def _build_derivation_row(statement: Statement) -> tuple[Any, ...]:
    subject, predicate, object = statement.triple
    object_columns = (None, *object) if isinstance(object, Value) else (object, None, None, None)
    return (
        statement.id, subject, predicate, *object_columns, statement.valid_from, statement.valid_to, statement.holds,
        statement.confidence, statement.rule_id, statement.rule_version, statement.depth,
    )  # fmt: skip


def _build_premise_columns(premise: Statement) -> tuple[int | None, int | None, int | None]:
    if premise.rule_id:
        return None, premise.id, None
    return (None, None, premise.id) if premise.triple.predicate == IS_A.key else (premise.id, None, None)
