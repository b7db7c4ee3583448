"""Corrections and endings made during a merge follow their facts in an unmerge."""

import pytest

from graph.model.time_values import parse_time_value
from graph.review.proposals import EntityReference, Statement
from graph.services import entities, facts
from tests.support.rdf import add_note, make_agent_fact


def merge_by_name(ledger, source, target):
    source_id = ledger.get_entity(source).id
    entities.merge_entities(ledger.conn, ledger.auth, source_id, ledger.get_entity(target).id)
    return source_id


def correct_manually(ledger):
    [fact] = ledger.list_facts("Ada Lind", predicate="works_at")
    statement = Statement(
        action="add", subject=EntityReference("Ada Lind"), predicate="works_at", object=EntityReference("Corvane"),
        valid_from=parse_time_value("2020"),
    )  # fmt: skip
    facts.correct_fact(ledger.conn, ledger.auth, fact.id, statement)


def correct_by_proposal(ledger):
    correction = make_agent_fact("Ada Lind", "works_at", "Corvane", "2020", action="correct")
    add_note(ledger, "Ada Lind joined Corvane in 2020.", correction)


@pytest.mark.parametrize("correct", [correct_manually, correct_by_proposal])
def test_correction_follows_subject_and_object(ledger, correct):
    ledger.import_rows(("A. Lind", "works_at", "Corvane Ltd", "2019"), ("Ada Lind", "owns", "Corvane", "2010"))
    source_ids = merge_by_name(ledger, "A. Lind", "Ada Lind"), merge_by_name(ledger, "Corvane Ltd", "Corvane")
    correct(ledger)
    assert ledger.describe_facts("Ada Lind", predicate="works_at") == ["Ada Lind works at Corvane (since 2020)"]
    for source_id in source_ids:
        entities.unmerge_entity(ledger.conn, ledger.auth, source_id)
    assert ledger.describe_facts("A. Lind") == ["A. Lind works at Corvane Ltd (since 2020)"]
    assert ledger.describe_facts("Ada Lind", predicate="works_at") == []


def end_manually(ledger):
    [fact] = ledger.list_facts("Ada Lind")
    facts.end_fact(ledger.conn, ledger.auth, fact.id, parse_time_value("2023"))


@pytest.mark.parametrize(
    ("change", "expected"),
    [(correct_manually, ["since 2020", "since 2020"]), (end_manually, ["2019 to 2023", "2021 to 2023"])],
)
def test_change_to_fact_of_both_entities_applies_to_both(ledger, change, expected):
    ledger.import_rows(("A. Lind", "works_at", "Corvane", "2019"), ("Ada Lind", "works_at", "Corvane", "2021"))
    source_id = merge_by_name(ledger, "A. Lind", "Ada Lind")
    change(ledger)
    entities.unmerge_entity(ledger.conn, ledger.auth, source_id)
    assert ledger.describe_facts("Corvane") == [
        f"{name} works at Corvane ({times})" for name, times in zip(("A. Lind", "Ada Lind"), expected, strict=True)
    ]
