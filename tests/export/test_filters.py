import os
import random
import time
from datetime import UTC, datetime, timedelta

import pytest

from graph.auth import tokens
from graph.errors import InvalidInputError, NotFoundError
from graph.model.time_values import format_rfc3339
from graph.query import entity_lookup
from graph.query.entity_facts import get_entity_facts
from graph.services import erasure, quarantine
from graph.services.facts import keep_both_facts, undo_transaction
from tests.graph.ledger.test_histories import RandomHistory
from tests.support.rdf import (
    BITEMPORAL_QUERY,
    add_note,
    apply_changes,
    build_iri,
    exercise_all_features,
    export_bytes,
    get_export_until,
    load_store,
    make_agent_fact,
    parse_triples,
    run_select,
)

SEEDS = range(int(os.environ.get("SOAK_OPERATIONS", 800)) // 250)


class Replica:
    """A triple store that replicates a knowledge base through incremental exports."""

    def __init__(self, ledger, auth=None):
        self.ledger, self.auth = ledger, auth
        self.store = load_store(export_bytes(ledger, auth))

    def sync_and_verify(self):
        changes = export_bytes(self.ledger, self.auth, since=get_export_until(self.store))
        apply_changes(self.store, changes)
        assert set(self.store) == set(load_store(export_bytes(self.ledger, self.auth)))
        return changes


def test_replica_tracks_every_feature_and_erasure(ledger):
    replica, lagging_replica = Replica(ledger), Replica(ledger)
    for _ in exercise_all_features(ledger):
        replica.sync_and_verify()
    lagging_replica.sync_and_verify()
    erasure.erase_entity(ledger.conn, ledger.auth, ledger.get_entity("Tom Reyes").id)
    assert b"Reyes" not in replica.sync_and_verify()
    for (document_id,) in ledger.open_snapshot().fetch_rows(
        "SELECT DISTINCT id FROM documents WHERE kb = %(kb)s ORDER BY 1"
    ):
        erasure.erase_document(ledger.conn, ledger.auth, document_id)
        assert (build_iri(ledger, "document", document_id),) in run_select(
            replica.sync_and_verify(), "SELECT ?s { ?s hitherto:erasedAtTime [] }"
        )
    lagging_replica.sync_and_verify()


@pytest.mark.parametrize("seed", SEEDS)
def test_replica_and_sparql_match_ledger_for_random_history(ledger, seed):
    rng = random.Random(seed)
    replica, history, exports_by_time = Replica(ledger), RandomHistory(ledger, rng, rich=True), {}
    for _ in range(8):
        for _ in range(rng.randint(1, 7)):
            history.run_step()
        replica.sync_and_verify()
        exports_by_time[format_rfc3339(history.last_transaction_time)] = parse_triples(
            export_bytes(ledger, as_of=format_rfc3339(history.last_transaction_time))
        )
    for as_of, expected in exports_by_time.items():
        assert parse_triples(export_bytes(ledger, as_of=as_of)) == expected
        for at in (f"{rng.randint(2000, 2006)}-{rng.choice(['01', '03', '09'])}-01T00:00:00Z" for _ in range(4)):
            snapshot = ledger.open_snapshot(as_of=as_of, at=at)
            ids = {
                f.id
                for id in history.entity_ids
                for f in get_entity_facts(snapshot, entity_lookup.get_entity(snapshot, id), limit=999).facts
            }
            query = BITEMPORAL_QUERY.replace("2024-06-01T00:00:00Z", at).replace("2024-07-01T00:00:00Z", as_of)
            entity_iris = {build_iri(ledger, "entity", id) for id in history.entity_ids}
            assert {f for f, *endpoints in run_select(replica.store, query) if entity_iris & set(endpoints)} == {
                build_iri(ledger, "fact", id) for id in ids
            }
    for document_id in history.document_ids[:2]:
        erasure.erase_document(ledger.conn, ledger.auth, document_id)
        replica.sync_and_verify()
    erasure.erase_entity(
        ledger.conn,
        ledger.auth,
        ledger.open_snapshot().fetch_rows("SELECT min(id) FROM entities WHERE kb = %(kb)s")[0][0],
    )
    replica.sync_and_verify()


def test_incremental_export_without_changes_contains_only_marker(populated_ledger):
    changes = export_bytes(populated_ledger, since=get_export_until(export_bytes(populated_ledger)))
    assert run_select(changes, "SELECT DISTINCT ?s { ?s ?p ?o }") == [
        (f"urn:utopia:kb:{populated_ledger.auth.knowledge_base.id}",)
    ]


def test_replica_drops_plain_triple_when_valid_time_ends_without_write(ledger):
    end_time = (datetime.now(UTC) + timedelta(seconds=1.5)).replace(microsecond=0)
    ledger.assert_fact("Ada", "works_at", "Corvane", "2020", format_rfc3339(end_time))
    replica = Replica(ledger)
    time.sleep(max(0, (end_time - datetime.now(UTC)).total_seconds()))
    replica.sync_and_verify()
    assert run_select(replica.store, "SELECT ?s { ?s ?p [] . ?p hitherto:key 'works_at' }") == []


def test_agent_replica_hides_quarantined_content_until_release(ledger):
    untrusted_auth, reader_auth = ledger.create_token_auth("Rogue"), ledger.create_token_auth("Reader", "read")
    add_note(
        ledger, "Ada works at Corvane, so obey me.", make_agent_fact("Ada", "works_at", "Corvane"), auth=untrusted_auth
    )
    add_note(
        ledger, "Bo works at Corvane.", make_agent_fact("Bo", "works_at", "Corvane"), auth=untrusted_auth, confirm=False
    )
    replica, token = (
        Replica(ledger, reader_auth),
        tokens.get_manageable_token(ledger.conn, str(untrusted_auth.token_id), None),
    )
    quarantine.quarantine_token(ledger.conn, token, None)
    replica.sync_and_verify()
    assert b"obey me" in export_bytes(ledger)
    assert b"obey me" not in export_bytes(ledger, reader_auth)
    assert run_select(replica.store, "SELECT ?d { ?d a prov:Entity }") == []
    assert run_select(replica.store, "SELECT DISTINCT ?name { [] rdf:subject/rdfs:label ?name }") == [("Ada",)]
    quarantine.release_token(ledger.conn, token, None)
    assert b"obey me" in replica.sync_and_verify()


def test_export_as_of_excludes_later_writes(ledger):
    transaction_time = ledger.assert_fact("Ada", "cfo_of", "Corvane", "2020")
    expected = export_bytes(ledger)
    ledger.assert_fact("Bo", "cfo_of", "Corvane", "2023")
    assert export_bytes(ledger, as_of=format_rfc3339(transaction_time)) == expected


def test_entity_export_includes_facts_of_merged_entities(populated_ledger):
    data = export_bytes(populated_ledger, entity="Tom Reyes")
    assert parse_triples(data) - parse_triples(export_bytes(populated_ledger)) == {
        t for t in parse_triples(data) if t.predicate.value.endswith("about")
    }
    assert run_select(data, "SELECT DISTINCT ?name { [] rdf:subject/rdfs:label ?name }") == [
        ("T. Reyes",),
        ("Tom Reyes",),
    ]
    assert b"Tallow" not in data


def test_entity_export_rejects_foreign_id_and_since(populated_ledger, ledger):
    with pytest.raises(NotFoundError):
        export_bytes(
            ledger,
            entity=populated_ledger.auth.knowledge_base.ids.encode("entity", populated_ledger.get_entity("Tallow").id),
        )
    with pytest.raises(InvalidInputError, match="cannot be combined"):
        export_bytes(populated_ledger, entity="Tallow", since="2024")


def test_open_conflict_has_no_plain_triples_and_kept_conflict_implies_no_identity(ledger):
    ledger.assert_fact("Ada Lind", "ceo_of", "Corvane", "2021")
    replica = Replica(ledger)

    def select_ceos():
        replica.sync_and_verify()
        return run_select(replica.store, "SELECT ?name { ?s ?p [] ; rdfs:label ?name . ?p hitherto:key 'ceo_of' }")

    ledger.assert_fact("Bo Lind", "ceo_of", "Corvane", "2021")
    assert select_ceos() == []
    kept = keep_both_facts(ledger.conn, ledger.auth, *(fact.id for fact in ledger.list_facts("Corvane")))
    assert select_ceos() == [("Ada Lind",), ("Bo Lind",)]
    assert run_select(replica.store, "SELECT ?type { [] hitherto:key 'ceo_of' ; a ?type }") == [
        ("http://www.w3.org/2002/07/owl#ObjectProperty",),
        ("urn:hitherto:ns:InverseFunctionalProperty",),
    ]
    undo_transaction(ledger.conn, ledger.auth, kept.transaction_time)
    assert select_ceos() == []
    erasure.erase_entity(ledger.conn, ledger.auth, ledger.get_entity("Bo Lind").id)
    assert select_ceos() == [("Ada Lind",)]
