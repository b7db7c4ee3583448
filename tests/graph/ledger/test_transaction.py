"""Inserting and invalidating rows."""

import json
from datetime import UTC, datetime

import pytest

from graph.ledger import entities, reconcile
from graph.ledger.entities import Entity
from graph.model.facts import ALWAYS, UNDATED
from graph.model.time_values import EARLIEST, LATEST

EARLY_TIME, RECENT_TIME = datetime(1066, 10, 14, tzinfo=UTC), datetime(2024, 3, 15, 9, 30, 1, tzinfo=UTC)
RANGES = [ALWAYS, UNDATED, (EARLY_TIME, RECENT_TIME), (EARLIEST, EARLY_TIME), (RECENT_TIME, LATEST)]
SPECIAL_CHARACTERS = "tab\t, line\n, \\N, 'quote', %s, $1 and 🙂"


@pytest.mark.parametrize("batch_size", [1, 2, len(RANGES)])
def test_insert_rows_round_trips_values_at_any_batch_size(ledger, batch_size):
    qualifiers = json.dumps({"role": [SPECIAL_CHARACTERS, "text", None]})
    with ledger.write_transaction(preview=True) as tx:
        entity = entities.allocate_entity(tx, "Ilse")
        entities.create_entities(tx, [entity])
        expected = [
            (entity.id, "status", None, SPECIAL_CHARACTERS, "text", None, qualifiers, "", None, holds, 0.1)
            for holds in RANGES
        ]
        for offset in range(0, len(expected), batch_size):
            rows = [(tx.allocate_id(), "asserted", *row) for row in expected[offset : offset + batch_size]]
            tx.insert_rows("facts", f"id, opened_as, {reconcile.FACT_CONTENT_COLUMNS}", rows)
        stored_rows = tx.execute(f"SELECT {reconcile.FACT_CONTENT_COLUMNS} FROM facts WHERE kb = %(kb)s ORDER BY id")
    assert [reconcile.get_stored_content(row) for row in stored_rows] == expected


def test_invalidate_rows_affects_only_current_version(ledger):
    with ledger.write_transaction() as tx:
        ilse, joran = entities.allocate_entity(tx, "Ilse"), entities.allocate_entity(tx, "Joran")
        entities.create_entities(tx, [ilse, joran])
    transaction_times = []
    for name in ("Ilse B", "Ilse Brandt"):
        with ledger.write_transaction() as tx:
            entities.update_entities(tx, [Entity(ilse.id, name)])
        transaction_times.append(tx.transaction_time)
    query = "SELECT invalidated_at FROM entities WHERE kb = %s ORDER BY id, recorded_at"
    assert [row[0] for row in ledger.conn.execute(query, [ledger.auth.kb])] == [*transaction_times, None, None]
