import pytest

from extract.sample import create_sample, data
from graph.db.connection import connect
from graph.query import changes, conflicts, derived
from graph.review import queries
from tests.conftest import make_unique_name
from tests.support.ledger_client import LedgerClient


@pytest.fixture(scope="module")
def sample_ledger(dsn, owner):
    with connect(dsn) as conn:
        yield LedgerClient(conn, create_sample(conn, make_unique_name("sample"), owner))


def test_sample_has_succession_and_correction(sample_ledger):
    def get_cfo_names(**times):
        return [
            fact.subject_name
            for fact in sample_ledger.list_facts(data.GROUP, predicate="cfo_of", at="2022-02", **times)
        ]

    assert (get_cfo_names(as_of="2022-06"), get_cfo_names()) == (["Noor Castellane"], ["Tomas Reyk"])


def test_sample_has_data_for_every_queue_and_tool(sample_ledger):
    snapshot = sample_ledger.open_snapshot()
    events = changes.list_changes(
        changes.open_change_window(sample_ledger.conn, sample_ledger.auth, "2016"), limit=1_000
    )
    assert {event.kind for event in events} == {"asserted", "corrected", "merged"}
    assert conflicts.count_open_conflicts(snapshot) == 1
    assert len(
        {proposal.quotes[0].sentence for proposal in queries.list_proposals(snapshot, queries.ProposalFilter())}
    ) == len(data.NOTES)
    assert {"business", "transitive"} <= {
        d.rule_kind
        for d in derived.list_entity_derivations(snapshot, sample_ledger.get_entity(data.GROUP).id).derived_facts
    }


def test_writes_after_sample_creation_use_current_time(sample_ledger):
    assert sample_ledger.assert_fact("Ann", "uses", "Tallow").year > 2025
