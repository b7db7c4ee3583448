"""The transaction-time clock, and the constraints that the database enforces."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from psycopg import errors

from graph.db import clock
from graph.db.connection import connect
from graph.errors import InvalidStateError
from graph.ledger import entities, observations
from graph.ledger.entities import Entity
from graph.ledger.observations import Observation
from graph.model.facts import Triple
from graph.query import changes

APPEND_ONLY_TABLES = ("facts", "evidence", "observations", "entities", "names", "terms")


@pytest.mark.parametrize(
    "statement",
    [
        *(f"DELETE FROM {table} WHERE kb = %(kb)s" for table in APPEND_ONLY_TABLES),
        *(f"UPDATE {table} SET recorded_at = now() WHERE kb = %(kb)s" for table in APPEND_ONLY_TABLES),
        "UPDATE facts SET valid_to = '2030' WHERE kb = %(kb)s",
        "UPDATE facts SET invalidated_at = NULL WHERE kb = %(kb)s AND invalidated_at IS NOT NULL",
        "UPDATE facts SET invalidated_at = %(transaction_time)s WHERE kb = %(kb)s AND invalidated_at IS NOT NULL",
        "UPDATE facts SET invalidated_at = recorded_at + '1 us' WHERE kb = %(kb)s AND invalidated_at IS NULL",
        "INSERT INTO entities (kb, id, name, recorded_at) VALUES (%(kb)s, 999, 'Backdated', '2001-01-01')",
    ],
)
def test_database_rejects_changes_to_history(ledger, statement):
    ledger.assert_fact("Tom", "cfo_of", "Corvane", "2015")
    ledger.assert_fact("Ann", "cfo_of", "Corvane", "2020")
    with pytest.raises(errors.IntegrityError), ledger.write_transaction() as tx:
        tx.execute(statement)


def test_database_rejects_references_across_knowledge_bases(ledger, ledger_factory):
    other_ledger = ledger_factory()
    other_ledger.assert_fact("Ann", "uses", "Tallow")
    triple = Triple(other_ledger.get_entity("Ann").id, "uses", other_ledger.get_entity("Tallow").id)
    with pytest.raises(errors.ForeignKeyViolation), ledger.write_transaction() as tx:
        observations.record_observations(tx, [Observation(triple)])


@pytest.mark.parametrize("gap", [1, 1_000], ids=["a run of ids", "ids far apart"])
def test_database_detects_one_missing_reference_in_bulk_insert(ledger, gap):
    with ledger.write_transaction() as tx:
        ids = [tx.last_id + gap * step for step in range(1, 6)]
        tx.last_id = ids[-1]
        entities.create_entities(tx, [Entity(id, f"Part {id}") for id in ids if id != ids[2]])
    with ledger.write_transaction() as tx:
        entities.update_entities(tx, [Entity(ids[0], "A second version")])
    with pytest.raises(errors.ForeignKeyViolation), ledger.write_transaction() as tx:
        entities.add_names(tx, [(id, "Alias") for id in ids])


def test_database_rejects_statement_spanning_two_knowledge_bases(ledger, ledger_factory):
    other_ledger = ledger_factory()
    query = """
        INSERT INTO entities (kb, id, name, recorded_at)
        SELECT kb, 999, 'Stray', %(transaction_time)s FROM unnest(ARRAY[%(kb)s, %(other)s]) kb"""
    with pytest.raises(errors.IntegrityError), ledger.write_transaction() as tx:
        tx.execute(query, other=other_ledger.auth.kb)


def test_backdate_clock_is_rejected_after_creation(ledger):
    with pytest.raises(InvalidStateError):
        clock.backdate_clock(ledger.conn, ledger.auth.kb, datetime(2001, 1, 1, tzinfo=UTC))


def test_current_read_does_not_block_but_future_read_waits_for_writer(ledger, dsn):
    committed_at = ledger.assert_fact("Ann", "uses", "Tallow")
    with connect(dsn) as conn, ThreadPoolExecutor(1) as executor:
        reader = replace(ledger, conn=conn)
        with ledger.write_transaction() as tx:
            assert reader.last_transaction_time == committed_at
            future = executor.submit(reader.open_snapshot, as_of="2999")
            with pytest.raises(TimeoutError):
                future.result(0.2)
        assert tx.transaction_time <= future.result().as_of <= datetime.now(UTC)


def test_transaction_times_increase_when_wall_clock_steps_back(ledger):
    read_watermark = datetime.now(UTC) + timedelta(hours=1)
    ledger.conn.execute("UPDATE clocks SET floor = %s WHERE kb = %s", [read_watermark, ledger.auth.kb])
    assert read_watermark < ledger.assert_fact("Ann", "uses", "Tallow") < ledger.assert_fact("Ann", "uses", "Wick")


def test_polling_changes_with_eight_writers_returns_each_event_once(ledger, dsn):
    ledger.assert_fact("Someone", "cfo_of", "Corvane", "1900")
    writers_done = threading.Event()

    def write_facts(writer):
        with connect(dsn) as conn:
            for iteration in range(10):
                replace(ledger, conn=conn).assert_fact(
                    f"CFO {writer}.{iteration}", "cfo_of", "Corvane", str(1901 + iteration * 8 + writer)
                )

    def list_events(window):
        return [(event.at, event.kind, event.fact.id) for event in changes.list_changes(window, limit=10_000)]

    received_events, facts_by_time, since = [], {}, "2000"
    with ThreadPoolExecutor(9) as executor:
        writers = [executor.submit(write_facts, writer) for writer in range(8)]
        executor.submit(lambda: [writer.exception() for writer in writers]).add_done_callback(
            lambda _: writers_done.set()
        )
        is_finished = False
        while not is_finished:
            is_finished = writers_done.is_set()
            until = datetime.now(UTC).isoformat() if len(facts_by_time) % 2 else None
            window = changes.open_change_window(ledger.conn, ledger.auth, since, until)
            received_events += list_events(window)
            since = window.until.isoformat()
            facts_by_time[window.snapshot.as_of] = ledger.describe_facts("Corvane", as_of=window.snapshot.as_of)
    assert [writer.result() for writer in writers] == [None] * 8
    assert sorted(received_events) == sorted(list_events(changes.open_change_window(ledger.conn, ledger.auth, "2000")))
    assert sum(kind == "asserted" for _, kind, _ in received_events) == 81
    assert facts_by_time == {as_of: ledger.describe_facts("Corvane", as_of=as_of) for as_of in facts_by_time}
