"""Scalability tests. Work is measured in index entries read, which is machine-independent."""

import pytest

from graph.auth import users
from graph.db.connection import connect
from graph.db.migrate import apply_migrations
from graph.ledger import decisions, entities, observations, qualifier_index
from graph.ledger.conflicts import ConflictPolicy
from graph.ledger.observations import Observation
from graph.ledger.reconcile import reconcile_triples
from graph.ledger.state_intervals import compute_state_intervals
from graph.model.facts import ResolvedObservation, Triple
from graph.model.literals import Value
from graph.model.ontology import Predicate
from graph.model.time_values import parse_end_time, parse_optional_time
from graph.query import changes, subgraph
from graph.query.snapshot import get_transaction_snapshot
from graph.rules import inference, repository
from graph.services.knowledge_bases import create_knowledge_base
from tests.support.ledger_client import PASSWORD, LedgerClient

ENTITY_COUNT = 600
INDEX_ENTRIES_READ_SQL = "SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_stat_user_indexes"


@pytest.mark.parametrize("statistics", ["none", "of empty tables"])
def test_first_large_write_does_not_reuse_small_table_plans(database_factory, statistics):
    with connect(database_factory()) as conn:
        apply_migrations(conn)
        ledger = LedgerClient(
            conn,
            create_knowledge_base(conn, "New", users.create_user(conn, "owner@example.org", PASSWORD)),
        )
        if statistics != "none":
            conn.execute("ANALYZE")
        ledger.import_rows(("Valve", "part_of", "Pump"), ("Pump", "part_of", "Plant"))
        with ledger.write_transaction() as tx:
            initial_read_count = tx.execute(INDEX_ENTRIES_READ_SQL)[0].sum
            parts = [entities.allocate_entity(tx, f"Part {number}") for number in range(ENTITY_COUNT)]
            entities.create_entities(tx, parts)
            pump_id = ledger.get_entity("Pump").id
            new_observations = [Observation(Triple(part.id, "part_of", pump_id)) for part in parts]
            observations.record_observations(tx, new_observations)
            reconcile_triples(tx, [observation.triple for observation in new_observations])
            tx.apply_rules()
            assert tx.execute("SELECT FROM derivations WHERE kb = %(kb)s") == [()] * (ENTITY_COUNT + 1)
            assert tx.execute(INDEX_ENTRIES_READ_SQL)[0].sum - initial_read_count < 50 * ENTITY_COUNT


def test_small_write_and_recent_reads_avoid_full_scans(database_factory):
    with connect(database_factory()) as conn:
        apply_migrations(conn)
        ledger = LedgerClient(
            conn,
            create_knowledge_base(conn, "Large", users.create_user(conn, "owner@example.org", PASSWORD)),
        )
        with ledger.write_transaction() as tx:
            new_entities = [entities.allocate_entity(tx, f"Part {number}") for number in range(100)]
            entities.create_entities(tx, new_entities)
            new_observations = [
                Observation(Triple(subject.id, "uses", target.id))
                for subject in new_entities
                for target in new_entities
            ]
            observations.record_observations(tx, new_observations)
            reconcile_triples(tx, [observation.triple for observation in new_observations])
        conn.execute("ANALYZE")
        with ledger.write_transaction() as tx:
            initial_read_count = tx.execute(INDEX_ENTRIES_READ_SQL)[0].sum
            decisions.assert_fact(tx, ledger.make_observation(tx, "Valve", "part_of", "Pump"))
            tx.apply_rules()
            assert len(changes.list_changes(changes.open_change_window(conn, ledger.auth, "2000"))) == 40
            assert subgraph.find_default_entity(get_transaction_snapshot(tx))
            assert tx.execute(INDEX_ENTRIES_READ_SQL)[0].sum - initial_read_count < len(new_observations) / 2


def test_default_limit_grows_with_facts(rule_client, monkeypatch):
    for module in (inference, repository):
        monkeypatch.setattr(module, "DEFAULT_MAX_CONCLUSIONS", 100)
    rule_client.declare_predicate("within", transitive=True)
    rule_client.import_rows(*((f"Unit {n}", "within", f"Unit {(n - 1) // 4}") for n in range(1, 100)))
    assert rule_client.describe_derivations("Unit 99") == [f"Unit 99 within Unit {n}" for n in (0, 1, 5)]
    rule_client.import_rows(*((f"Link {n}", "within", f"Link {n + 1}") for n in range(130)))
    assert rule_client.get_stop_reasons() == {"within is transitive": "It would exceed its limit of 7,328 conclusions."}


def test_roles_of_one_person_need_linear_comparisons(monkeypatch):
    comparisons = []
    monkeypatch.setattr(qualifier_index, "are_qualifiers_compatible", lambda *pair: not comparisons.append(pair))
    times = [("2010", None), (None, "2020"), (None, "unknown"), (None, None)]
    roles = [
        ResolvedObservation(
            0, Triple(1, "p", 2), {"role": Value(f"Role {n}")}, parse_optional_time(start), parse_end_time(end),
            parse_optional_time("2021"),
        )
        for n in range(2_000)
        for start, end in times
    ]  # fmt: skip
    facts = compute_state_intervals(roles, ConflictPolicy(Predicate("p", "p")))
    assert [str(fact.valid_to) for fact in facts] == ["2020"] * 2_000
    assert len(comparisons) < 5 * len(roles)
