"""Matching proposals to the facts that they repeat, end or correct, across sequences of review decisions."""

from dataclasses import replace

import pytest

from extract.extractors import agent_facts
from extract.extractors.agent_facts import AgentFact
from extract.services.notes import add_note
from graph.documents import versions
from graph.errors import InvalidInputError, InvalidStateError, NotFoundError
from graph.ledger import merges, ontology
from graph.ledger.decisions import end_fact
from graph.model.ontology import Predicate
from graph.model.starter_ontology import STARTER_ONTOLOGY
from graph.model.time_values import parse_end_time
from graph.review import decisions
from graph.review.queries import list_unreviewed_evidence
from graph.services import erasure
from graph.services.consistency import find_violations
from tests.graph.review.test_decisions import PRIYA_CFO_FACT, apply_decision, list_pending, propose_facts

EMPLOYMENT_FACT = AgentFact("Tom", "works_at", object="Northwind")
EMPLOYMENT_ENDING = replace(EMPLOYMENT_FACT, action="end")


def propose_and_confirm(ledger, *facts, **options):
    apply_decision(ledger, decisions.confirm_proposals, *propose_facts(ledger, *facts, **options))
    assert list(find_violations(ledger.conn, ledger.auth)) == []


def test_second_interval_can_be_ended_like_first(ledger):
    for year, fact in enumerate((EMPLOYMENT_FACT, EMPLOYMENT_ENDING, EMPLOYMENT_FACT, EMPLOYMENT_ENDING), 2020):
        [enqueued] = propose_facts(ledger, fact, occurred_at=str(year))
        assert enqueued.outcome == "queued"
        apply_decision(ledger, decisions.confirm_proposals, enqueued)
    assert [fact.valid_to for fact in ledger.list_facts("Tom")] == ["unknown"] * 2
    assert [result.outcome for result in propose_facts(ledger, EMPLOYMENT_ENDING, occurred_at="2025")] == [
        "already_known"
    ]


def test_earlier_ended_fact_does_not_deduplicate_subproperty_ending(ledger):
    ledger.assert_fact("Tom", "works_at", "Northwind", "2010", "2012")
    ledger.assert_fact("Tom", "cfo_of", "Northwind", "2015")
    assert [result.outcome for result in propose_facts(ledger, EMPLOYMENT_ENDING)] == ["queued"]


def test_ending_does_not_affect_later_subproperty_fact(ledger):
    ledger.assert_fact("Tom", "ceo_of", "Northwind", "2022")
    propose_and_confirm(ledger, replace(EMPLOYMENT_ENDING, valid_to="2019"))
    assert ledger.describe_facts("Tom") == ["Tom CEO of Northwind (since 2022)", "Tom works at Northwind (until 2019)"]


def test_ending_closes_subproperty_fact_before_its_successor(ledger):
    ledger.assert_fact("Tom", "cfo_of", "Northwind", "2015")
    ledger.assert_fact("Priya", "cfo_of", "Northwind", "2024-03")
    propose_and_confirm(ledger, replace(EMPLOYMENT_ENDING, valid_to="2022"))
    assert ledger.describe_facts("Tom") == ["Tom CFO of Northwind (2015 to 2022)"]


@pytest.mark.parametrize("order", [1, -1])
def test_subproperty_fact_and_ending_can_be_confirmed_together(ledger, order):
    propose_and_confirm(
        ledger, *[replace(PRIYA_CFO_FACT, subject="Tom"), replace(EMPLOYMENT_ENDING, valid_to="2025")][::order]
    )
    assert ledger.describe_facts("Tom") == ["Tom CFO of Northwind (2024-03 to 2025)"]


@pytest.mark.parametrize(("start", "span"), [("2015", "2015 to 2023"), ("2024", "since 2024")])
def test_previously_confirmed_ending_closes_subproperty_fact(ledger, start, span):
    [ending] = propose_facts(ledger, replace(EMPLOYMENT_ENDING, valid_to="2023"))
    apply_decision(ledger, decisions.confirm_proposals, ending)
    propose_and_confirm(ledger, replace(PRIYA_CFO_FACT, subject="Tom", valid_from=start))
    assert ledger.describe_facts("Tom", predicate="cfo_of") == [f"Tom CFO of Northwind ({span})"]
    apply_decision(ledger, decisions.reopen_proposals, ending)
    assert ledger.describe_facts("Tom") == [f"Tom CFO of Northwind (since {start})"]


def test_fact_and_corrections_can_be_confirmed_and_reopened_together(ledger):
    enqueued = propose_facts(
        ledger,
        PRIYA_CFO_FACT,
        *(replace(PRIYA_CFO_FACT, action="correct", valid_from=m) for m in ("2024-04", "2024-05")),
    )
    apply_decision(ledger, decisions.confirm_proposals, *reversed(enqueued))
    assert ledger.describe_facts("Priya") == ["Priya CFO of Northwind (since 2024-05)"]
    apply_decision(ledger, decisions.reopen_proposals, *enqueued)
    assert len(list_pending(ledger)) == 3
    assert list(find_violations(ledger.conn, ledger.auth)) == []


@pytest.mark.parametrize("key", ["acquired", "born_in"])
def test_end_proposal_requires_state_predicate(ledger, key):
    with pytest.raises(InvalidInputError, match=r"facts\[0\]: Only a state can end"):
        propose_facts(ledger, replace(EMPLOYMENT_ENDING, predicate=key))


def test_confirm_rejects_ending_after_predicate_becomes_event(ledger):
    [enqueued] = propose_facts(ledger, replace(EMPLOYMENT_ENDING, predicate="visits"))
    with ledger.write_transaction() as tx:
        ontology.save_terms(tx, [Predicate("visits", "visits", "event")])
    with pytest.raises(InvalidInputError, match="Only a state can end"):
        apply_decision(ledger, decisions.confirm_proposals, enqueued)


def test_correction_does_not_affect_other_periods(ledger):
    ledger.assert_fact("Northwind", "revenue", 5, "2022")
    propose_and_confirm(ledger, AgentFact("Northwind", "revenue", "correct", value="7", valid_from="2023"))
    propose_and_confirm(ledger, AgentFact("Northwind", "revenue", "correct", value="6", valid_from="2022"))
    propose_and_confirm(ledger, AgentFact("Northwind", "revenue", "correct", value="1", valid_from="2022-03"))
    figures = sorted((fact.valid_from, fact.value.text) for fact in ledger.list_facts("Northwind"))
    assert figures == [("2022", "6"), ("2022-03", "1"), ("2023", "7")]


def test_undated_correction_targets_current_value(ledger):
    ledger.assert_fact("Tom", "salary", 28, "2022")
    ledger.assert_fact("Tom", "salary", 32, "2024")
    propose_and_confirm(ledger, AgentFact("Tom", "salary", "correct", value="28"))
    assert ledger.describe_facts("Tom") == ["Tom salary 28 (since 2022)"]


def test_correction_matches_symmetric_fact_in_either_direction(ledger):
    ledger.assert_fact("Corvane", "partner_of", "Northwind", "2020")
    ledger.assert_fact("Northwind", "partner_of", "Tallow", "2018")
    propose_and_confirm(ledger, AgentFact("Northwind", "partner_of", "correct", "Corvane", valid_from="2021"))
    assert sorted(fact.valid_from for fact in ledger.list_facts("Northwind")) == ["2018", "2021"]


def test_correction_of_subject_preserves_its_other_facts(ledger):
    ledger.assert_fact("Tom", "cfo_of", "Northwind", "2024")
    ledger.assert_fact("Priya", "cfo_of", "Corvane", "2024")
    propose_and_confirm(ledger, AgentFact("Priya", "cfo_of", "correct", "Northwind"))
    assert ledger.describe_facts("Priya") == [
        "Priya CFO of Corvane (since 2024)",
        "Priya CFO of Northwind (since 2024)",
    ]


def test_correction_does_not_reopen_single_period_fact(ledger):
    ledger.assert_fact("Tom", "works_at", "Northwind", "2020", "2020")
    propose_and_confirm(ledger, replace(EMPLOYMENT_FACT, action="correct", object="Corvane"))
    assert ledger.describe_facts("Tom") == ["Tom works at Corvane (in 2020)"]


def test_correction_equal_to_existing_fact_retracts_nothing(ledger):
    ledger.import_rows(("Priya", "cfo_of", "Northwind", "2024-03"))
    propose_and_confirm(ledger, replace(PRIYA_CFO_FACT, action="correct"))
    assert [len(fact.document_ids) for fact in ledger.list_facts("Priya")] == [2]


def test_correction_follows_deletion_and_restoration_of_its_note(ledger):
    ledger.import_rows(("Priya", "cfo_of", "Northwind", "2024-05"))
    note_result = add_note(
        ledger.conn, ledger.create_token_auth(), "Noted.", facts=[replace(PRIYA_CFO_FACT, action="correct")]
    )
    apply_decision(ledger, decisions.confirm_proposals, *note_result.proposal_results)
    for operation, start in ((versions.delete_document, "2024-05"), (versions.restore_document, "2024-03")):
        with ledger.write_transaction() as tx:
            operation(tx, note_result.note.id)
        assert [fact.valid_from for fact in ledger.list_facts("Priya")] == [start]
    erasure.erase_document(ledger.conn, ledger.auth, note_result.note.id)
    assert [fact.valid_from for fact in ledger.list_facts("Priya")] == ["2024-05"]
    assert list(find_violations(ledger.conn, ledger.auth)) == []


@pytest.mark.parametrize("end", ["2019", "unknown"])
def test_ending_earlier_interval_preserves_later_interval(ledger, end):
    for city, evidence_date in (("Ghent", "2018"), ("Porto", "2020"), ("Ghent", "2023")):
        ledger.assert_fact("Tom", "lives_in", city, evidence_date=evidence_date)
    [first] = ledger.list_facts("Tom", at="2018")
    with ledger.write_transaction("fact.end") as tx:
        end_fact(tx, first.id, parse_end_time(end))
    assert ledger.describe_facts("Tom", at="2024") == ["Tom lives in Ghent"]
    assert [fact.valid_to for fact in ledger.list_facts("Tom", at="2018")] == [end]


def test_support_is_requeued_although_earlier_interval_remains(ledger):
    ledger.assert_fact("Tom", "works_at", "Northwind", "2010", "2012")
    document_id = ledger.import_rows(("Tom", "works_at", "Northwind", "2020"))
    assert [result.outcome for result in propose_facts(ledger, EMPLOYMENT_FACT)] == ["already_known"]
    with ledger.write_transaction() as tx:
        versions.delete_document(tx, document_id)
    assert len(list_pending(ledger)) == 1


def test_support_is_requeued_when_fact_and_entities_are_erased(ledger):
    document_id = ledger.import_rows(("Tom", "works_at", "Northwind", "2020"))
    [duplicate] = propose_facts(ledger, EMPLOYMENT_FACT)
    erasure.erase_document(ledger.conn, ledger.auth, document_id)
    assert [proposal.id for proposal in list_pending(ledger)] == [duplicate.proposal.id]


def test_support_keeps_status_when_predicate_is_mapped(ledger):
    unmapped_fact = replace(EMPLOYMENT_FACT, predicate="toils_at")
    propose_and_confirm(ledger, unmapped_fact)
    propose_facts(ledger, unmapped_fact)
    document_id = ledger.import_rows(("Tom", "works_at", "Corvane"))
    with ledger.write_transaction() as tx:
        ontology.accept_predicate(tx, "toils_at", mapped_to="works_at")
    with ledger.write_transaction() as tx:
        versions.delete_document(tx, document_id)
    assert list_pending(ledger) == []
    assert len(list_unreviewed_evidence(ledger.open_snapshot(), ledger.list_facts("Tom")[0])) == 1


def test_duplicate_ending_is_requeued_when_fact_reopens(ledger):
    ledger.assert_fact("Tom", "works_at", "Northwind", "2010")
    propose_facts(ledger, EMPLOYMENT_FACT, occurred_at="2020")
    [first] = propose_facts(ledger, replace(EMPLOYMENT_ENDING, valid_to="2019-05"))
    apply_decision(ledger, decisions.confirm_proposals, first)
    assert list_pending(ledger) == []
    [duplicate] = propose_facts(ledger, replace(EMPLOYMENT_ENDING, valid_to="2019"))
    apply_decision(ledger, decisions.reopen_proposals, first)
    assert [proposal.id for proposal in list_pending(ledger)] == [first.proposal.id, duplicate.proposal.id]


def test_unmerge_restores_facts_confirmed_under_merged_name(ledger):
    ledger.assert_fact("Thomas", "lives_in", "Ghent")
    ledger.assert_fact("Tom", "citizen_of", "Belgium")
    [duplicate] = propose_facts(ledger, AgentFact("Tom", "citizen_of", object="Belgium"))
    tom, thomas = ledger.get_entity("Tom"), ledger.get_entity("Thomas")
    with ledger.write_transaction() as tx:
        merges.merge_entities(tx, tom.id, thomas.id)
    propose_and_confirm(ledger, EMPLOYMENT_FACT)
    apply_decision(ledger, decisions.confirm_proposals, duplicate)
    with ledger.write_transaction() as tx:
        merges.unmerge_entity(tx, tom.id)
    assert ledger.describe_facts("Tom") == ["Tom citizen of Belgium", "Tom works at Northwind"]
    assert ledger.describe_facts("Thomas") == ["Thomas lives in Ghent"]


def test_reopen_withdraws_proposal_whose_note_is_deleted(ledger):
    note_result = add_note(ledger.conn, ledger.create_token_auth(), "Noted.", facts=[PRIYA_CFO_FACT])
    apply_decision(ledger, decisions.confirm_proposals, *note_result.proposal_results)
    with ledger.write_transaction() as tx:
        versions.delete_document(tx, note_result.note.id)
    apply_decision(ledger, decisions.reopen_proposals, *note_result.proposal_results)
    assert list_pending(ledger) == []
    with pytest.raises(NotFoundError):
        propose_facts(ledger, replaces=ledger.auth.knowledge_base.ids.encode("document", note_result.note.id))
    with ledger.write_transaction() as tx:
        versions.restore_document(tx, note_result.note.id)
    assert len(list_pending(ledger)) == 1


def test_datatype_change_is_rejected_when_mapped_facts_differ(ledger):
    propose_and_confirm(ledger, AgentFact("Tom", "wage", value="5"))
    with ledger.write_transaction() as tx:
        ontology.accept_predicate(tx, "wage", mapped_to="salary")
    with pytest.raises(InvalidStateError, match="another datatype"), ledger.write_transaction() as tx:
        ontology.save_terms(tx, [replace(tx.ontology.predicates["salary"], datatype="date")])


def convert_agent_facts(*facts):
    return agent_facts.convert_agent_facts(facts, "Noted.", STARTER_ONTOLOGY)


def test_untyped_value_keeps_trailing_zeros():
    [extracted_fact] = convert_agent_facts(AgentFact("Tallow", "version", value="3.10", qualifiers={"note": " "}))
    assert (extracted_fact.object.value.raw, extracted_fact.qualifiers) == ("3.10", {})


def test_agent_action_class_and_unit_override_extracted_values():
    agent_fact = AgentFact("Atlas", "budget", "correct", value="5", unit="CAD", subject_type="project")
    [extracted_fact] = agent_facts.merge_agent_facts(
        convert_agent_facts(agent_fact),
        convert_agent_facts(replace(agent_fact, action="add", unit="USD", subject_type="place")),
    )
    assert (extracted_fact.action, extracted_fact.subject.class_key, extracted_fact.object.value.unit) == (
        "correct",
        "project",
        "CAD",
    )
