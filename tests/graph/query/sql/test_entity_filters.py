import re

import pytest

from graph.auth import users
from graph.db.connection import connect
from graph.db.migrate import apply_migrations
from graph.ledger import entities, observations
from graph.ledger.observations import Observation
from graph.ledger.reconcile import reconcile_triples
from graph.model.facts import Triple
from graph.query.sql.entity_filters import build_indexed_query
from graph.query.sql.executor import execute_query
from graph.query.sql.validator import validate_sql
from graph.services.knowledge_bases import create_knowledge_base
from tests.support.ledger_client import PASSWORD, LedgerClient


@pytest.fixture(scope="module")
def chain(database_factory):
    """Yield a snapshot of a chain of entities, with each name used twice, and the public id of one."""
    with connect(database_factory()) as conn:
        apply_migrations(conn)
        owner = users.create_user(conn, "owner@example.org", PASSWORD)
        ledger = LedgerClient(conn, create_knowledge_base(conn, "Chain", owner))
        with ledger.write_transaction() as tx:
            parts = [entities.allocate_entity(tx, f"O'Part {number % 1_500}") for number in range(3_000)]
            entities.create_entities(tx, parts)
            triples = [Triple(part.id, "uses", parts[index - 1].id) for index, part in enumerate(parts)]
            observations.record_observations(tx, map(Observation, triples))
            reconcile_triples(tx, triples)
        conn.execute("ANALYZE")
        yield ledger.open_snapshot(), ledger.auth.knowledge_base.ids.encode("entity", parts[7].id)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT object FROM facts WHERE subject_id = '{id}'", [["O'Part 6"]]),
        ("SELECT subject FROM facts f WHERE (predicate = 'uses' AND f.object_id IN ('{id}', 'x'))", [["O'Part 8"]]),
        ("SELECT count(*) FROM facts WHERE 'O''Part 7' = subject", [[2]]),
        ("SELECT name FROM entities WHERE id = '{id}'", [["O'Part 7"]]),
    ],
)
def test_entity_filter_reads_only_matching_rows(chain, sql, expected):
    snapshot, entity_id = chain
    query = validate_sql(build_indexed_query(snapshot, sql.format(id=entity_id)))
    assert execute_query(snapshot, query, use_nested_loops=True).rows == expected
    plan = str(execute_query(snapshot, f"EXPLAIN ANALYZE {query}", use_nested_loops=True).rows)
    assert max(map(int, re.findall(r"(?:actual \S+ rows=|Removed by [A-Za-z ]+: )(\d+)", plan))) < 10, plan


@pytest.mark.parametrize(
    "condition", ["subject_id = '{id}' OR object_id = '{id}'", "NOT subject_id = '{id}'", "subject_id = object_id"]
)
def test_other_conditions_are_not_rewritten(chain, condition):
    snapshot, entity_id = chain
    assert build_indexed_query(snapshot, f"SELECT * FROM facts WHERE {condition.format(id=entity_id)}") is None
