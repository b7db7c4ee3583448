import pytest

from extract.extractors.agent_facts import AgentFact
from graph.query.snapshot import open_snapshot
from graph.review import failed_lookups, priority, queries
from graph.review.priority import Priority
from graph.services import erasure, review
from tests.graph.review.test_decisions import propose_facts
from tests.support.web_client import create_proposals


def rank_items(ledger, **filters):
    return priority.rank_proposals(ledger.open_snapshot(), queries.ProposalFilter(**filters)).items


def list_ranked_subjects(ledger, **filters):
    return [item.proposal.statement.subject.name for item in rank_items(ledger, **filters)]


def record_lookup(ledger, name):
    failed_lookups.record_failed_lookup(open_snapshot(ledger.conn, ledger.create_token_auth()), name)


def test_order_is_contradictions_then_failed_lookups_then_confidence(ledger):
    ledger.assert_fact("Ilse", "ceo_of", "Corvane", "2019")
    create_proposals(ledger, ("Ada", "works_at", "Tallow"), confidence=0.7)
    create_proposals(ledger, ("Bo", "works_at", "Tallow"), confidence=0.95)
    create_proposals(ledger, ("Cy Marsh", "works_at", "Tallow"), ("Rui", "ceo_of", "Corvane", "2024"), confidence=0.5)
    record_lookup(ledger, "CY")
    assert list_ranked_subjects(ledger) == ["Rui", "Cy Marsh", "Bo", "Ada"]
    assert list_ranked_subjects(ledger, entity_name="corvane") == ["Rui"]


@pytest.mark.parametrize(
    ("fact", "expected"),
    [
        (AgentFact("Ilse", "works_at", "end", object="Corvane"), Priority.CHANGES_FACT),
        (AgentFact("Ilse", "works_at", "end", object="Tallow"), Priority.NORMAL),
        (AgentFact("Corvane", "headquartered_in", object="Porto"), Priority.CHANGES_FACT),
        (AgentFact("Rui", "ceo_of", object="Corvane", valid_from="2010", valid_to="2015"), Priority.NORMAL),
        (AgentFact("Corvane", "headquartered_in", "correct", object="Porto"), Priority.CHANGES_FACT),
        (AgentFact("Tallow", "headquartered_in", "correct", object="Porto"), Priority.UNMATCHED_CORRECTION),
    ],
)
def test_priority_depends_on_current_facts(ledger, fact, expected):
    ledger.import_rows(("Ilse", "ceo_of", "Corvane", "2019"), ("Corvane", "headquartered_in", "Ghent", "2019"))
    propose_facts(ledger, fact)
    ranking = priority.rank_proposals(ledger.open_snapshot(), queries.ProposalFilter())
    assert list(ranking.priorities.values()) == [expected]


def test_less_detailed_repeats_fold_and_confirm_as_one_fact(ledger):
    statement = ("Ada", "works_at", "Tallow")
    create_proposals(ledger, statement, (*statement, "2020"), (*statement, "2020-03"), (*statement, "2023"))
    folded, separate = rank_items(ledger)
    assert (folded.proposal.statement.valid_from.text, len(folded.repeats), separate.repeats) == ("2020-03", 2, [])
    review.confirm_proposals(ledger.conn, ledger.auth, [proposal.id for proposal in folded.proposals])
    assert ledger.describe_facts("Ada") == ["Ada works at Tallow (since 2020-03)"]


def test_failed_lookups_are_bounded_and_deleted_by_erasure(ledger, monkeypatch):
    monkeypatch.setattr(failed_lookups, "MAX_FAILED_LOOKUPS", 2)
    for name in ("Ada", "Bo", "Ilsa"):
        record_lookup(ledger, name)
    assert sorted(failed_lookups.list_failed_lookups(ledger.open_snapshot())) == ["bo", "ilsa"]
    ledger.assert_fact("Ilse", "works_at", "Corvane")
    erasure.erase_entity(ledger.conn, ledger.auth, ledger.get_entity("Ilse").id)
    assert failed_lookups.list_failed_lookups(ledger.open_snapshot()) == []
