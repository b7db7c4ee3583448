"""Corrections, merges, deletion and restoration of sources, and ontology changes."""

from dataclasses import replace

import pytest

from graph.documents import versions
from graph.errors import InvalidInputError, InvalidStateError, NotFoundError
from graph.ledger import decisions, entities, merges, ontology
from graph.model.ontology import Predicate
from graph.model.time_values import parse_time_value
from graph.query import changes, entity_lookup
from graph.query.write_effects import get_write_effects


def run_operation(ledger, operation, *arguments, action="test", **options):
    with ledger.write_transaction(action) as tx:
        operation(tx, *arguments, **options)
    return tx.transaction_time


def get_change_kinds(ledger, transaction_time):
    window = changes.open_change_window(ledger.conn, ledger.auth, transaction_time.isoformat(), as_of=transaction_time)
    return sorted(event.kind for event in changes.list_changes(window))


def test_multi_valued_predicate_does_not_end_earlier_fact(ledger):
    ledger.assert_fact("Ann", "works_at", "Corvane", "2019", role="analyst")
    ledger.assert_fact("Ann", "works_at", "Corvane", "2021", role="administrator of the wiki")
    assert len(ledger.describe_facts("Ann", at="2022")) == 2


def test_assert_rejects_end_before_start(ledger):
    with pytest.raises(InvalidInputError, match=r"ends \(2019\) before it starts \(2020\)"):
        ledger.assert_fact("Ann", "works_at", "Corvane", "2020", "2019")


def test_end_and_retract_have_distinct_change_kinds_and_can_be_undone(ledger):
    ledger.assert_fact("Ann", "works_at", "Corvane", "2019")
    ended_at = run_operation(
        ledger, decisions.end_fact, ledger.list_facts("Ann")[0].id, parse_time_value("2022"), action="fact.end"
    )
    assert (ledger.describe_facts("Ann"), get_change_kinds(ledger, ended_at)) == (
        ["Ann works at Corvane (2019 to 2022)"],
        ["corrected"],
    )
    retracted_at = run_operation(ledger, decisions.retract_fact, ledger.list_facts("Ann")[0].id, action="fact.retract")
    assert (ledger.describe_facts("Ann"), get_change_kinds(ledger, retracted_at)) == ([], ["rejected"])
    run_operation(ledger, decisions.undo_transaction, retracted_at)
    run_operation(ledger, decisions.undo_transaction, ended_at)
    assert ledger.describe_facts("Ann") == ["Ann works at Corvane (since 2019)"]
    with pytest.raises(InvalidStateError, match="already been undone"):
        run_operation(ledger, decisions.undo_transaction, ended_at)


def test_retract_does_not_reopen_other_role_with_shared_ending(ledger):
    ledger.assert_fact("Ann", "works_at", "Corvane", "2019", role="analyst")
    ledger.assert_fact("Ann", "works_at", "Corvane", "2021", role="chef")
    ledger.assert_fact("Ann", "works_at", "Corvane", None, "2023")
    run_operation(ledger, decisions.retract_fact, ledger.list_facts("Ann", at="2019")[0].id)
    assert ledger.describe_facts("Ann") == ["Ann works at Corvane (role: chef; 2021 to 2023)"]


def test_retracted_fact_is_not_reimported_but_can_be_asserted(ledger):
    row = ("Ann", "works_at", "Corvane", "2019")
    ledger.import_rows(row)
    run_operation(ledger, decisions.retract_fact, ledger.list_facts("Ann")[0].id)
    ledger.import_rows(row)
    assert ledger.describe_facts("Ann") == []
    ledger.assert_fact(*row)
    assert len(ledger.describe_facts("Ann")) == 1


def test_restoring_one_of_two_deleted_sources_restores_shared_fact(ledger):
    first, second = (ledger.import_rows(("Ann", "works_at", "Corvane")) for _ in range(2))
    run_operation(ledger, versions.delete_document, first)
    assert [fact.document_ids for fact in ledger.list_facts("Ann")] == [[second]]
    run_operation(ledger, versions.delete_document, second)
    with pytest.raises(NotFoundError):
        ledger.get_entity("Ann")
    run_operation(ledger, versions.restore_document, first)
    assert [fact.document_ids for fact in ledger.list_facts("Ann")] == [[first]]


def test_entities_keep_separate_facts_before_merge_and_after_unmerge(ledger):
    ledger.assert_fact("A. Lee", "lives_in", "Ghent", "2015")
    ledger.assert_fact("Ann Lee", "lives_in", "Porto", "2020")
    before_merge = ledger.assert_fact("Ann Lee", "reports_to", "A. Lee")
    short_name_entity, full_name_entity = ledger.get_entity("A. Lee"), ledger.get_entity("Ann Lee")
    original_facts = ledger.describe_facts("A. Lee"), ledger.describe_facts("Ann Lee")

    merged_at = run_operation(ledger, merges.merge_entities, short_name_entity.id, full_name_entity.id)
    assert (
        ledger.get_entity("A. Lee")
        == entity_lookup.get_entity(ledger.open_snapshot(), short_name_entity.id)
        == full_name_entity
    )
    assert ledger.describe_facts("Ann Lee") == [
        "Ann Lee lives in Ghent (2015 to 2020)",
        "Ann Lee lives in Porto (since 2020)",
    ]
    assert get_change_kinds(ledger, merged_at) == ["merged", "merged"]
    assert (
        ledger.describe_facts("A. Lee", as_of=before_merge),
        ledger.describe_facts("Ann Lee", as_of=before_merge),
    ) == original_facts

    run_operation(ledger, merges.unmerge_entity, short_name_entity.id)
    assert (ledger.describe_facts("A. Lee"), ledger.describe_facts("Ann Lee")) == original_facts


def test_merge_preview_reports_conflicts_and_type_violations(ledger):
    ledger.assert_fact("Jordan", "located_in", "Asia")
    ledger.assert_fact("Amman", "located_in", "Jordan")
    ledger.assert_fact("J. Lee", "status", "away", "2020")
    ledger.assert_fact("Jordan", "status", "hot", "2020")
    ledger.assert_fact("Jordan Lee", "works_at", "Corvane")
    ledger.assert_fact("Jordan Lee", "status", "busy", "2020")
    with ledger.write_transaction(preview=True) as tx:
        merges.merge_entities(tx, ledger.get_entity("Jordan").id, ledger.get_entity("Jordan Lee").id)
        preview = get_write_effects(tx)
    assert preview.type_violations == ["located in expects place, and Jordan Lee is of the class person"]
    assert [{fact.object_text for fact in pair} for pair in preview.conflicts] == [{"busy", "hot"}]


def test_merge_rejects_different_external_ids_from_same_source(ledger):
    ledger.assert_fact("Ann Lee", "reports_to", "Anne Lee")
    ids = [ledger.get_entity(name).id for name in ("Ann Lee", "Anne Lee")]
    run_operation(ledger, entities.add_names, list(zip(ids, ("E1", "E2"), strict=True)), "staff")
    with pytest.raises(InvalidStateError, match="E1 and E2"):
        run_operation(ledger, merges.merge_entities, *ids)


def test_split_moves_selected_facts_to_new_entity_and_can_be_undone(ledger):
    ledger.import_rows(("Ann Lee", "works_at", "Corvane"), ("Ann Lee", "born_in", "Porto"))
    ann, original_facts = ledger.get_entity("Ann Lee"), ledger.describe_facts("Ann Lee")
    split_at = run_operation(
        ledger, merges.split_entity, ann.id, [ledger.list_facts("Porto")[0].id], "the cellist", action="entity.split"
    )
    with pytest.raises(InvalidInputError, match=r"2 entities are called 'Ann Lee'.*the cellist"):
        ledger.get_entity("Ann Lee")
    assert ledger.list_facts("Porto")[0].subject_id != ledger.list_facts("Corvane")[0].subject_id == ann.id
    run_operation(ledger, decisions.undo_transaction, split_at)
    assert ledger.describe_facts("Ann Lee") == original_facts


def test_rename_keeps_old_name_as_alias_and_in_earlier_snapshots(ledger):
    before_rename = ledger.assert_fact("Corvane", "uses", "Tallow")
    run_operation(
        ledger, entities.edit_entity, ledger.get_entity("Corvane").id, name="Corvex", class_key=None, disambiguator=None
    )
    assert ledger.describe_facts("Corvane") == ["Corvex uses Tallow"]
    assert ledger.describe_facts("Corvane", as_of=before_rename) == ["Corvane uses Tallow"]
    with pytest.raises(NotFoundError):
        ledger.get_entity("Corvex", as_of=before_rename)


def test_making_predicate_functional_previews_and_reconciles_existing_facts(ledger):
    ledger.import_rows(("Corvane", "uses", "Tallow", "2019"), ("Corvane", "uses", "Wick", "2022"))
    functional_terms = [replace(ledger.open_snapshot().ontology.predicates["uses"], functional=True)]
    with ledger.write_transaction(preview=True) as tx:
        ontology.save_terms(tx, functional_terms)
        assert [new_fact.valid_time_text for _, new_fact in get_write_effects(tx).revised] == ["2019 to 2022"]
    assert len(ledger.describe_facts("Corvane", at="2023")) == 2
    run_operation(ledger, ontology.save_terms, functional_terms)
    assert ledger.describe_facts("Corvane", at="2023") == ["Corvane uses Wick (since 2022)"]


def test_mapping_unaccepted_predicate_moves_its_facts(ledger):
    run_operation(ledger, ontology.save_terms, [Predicate("toils_at", "toils at", accepted=False)])
    ledger.assert_fact("Ann", "toils_at", "Corvane", "2019")
    before_mapping = ledger.assert_fact("Ann", "works_at", "Corvane", None, "2023")
    run_operation(ledger, ontology.accept_predicate, "toils_at", mapped_to="works_at")
    assert ledger.describe_facts("Ann") == ["Ann works at Corvane (2019 to 2023)"]
    assert "Ann toils at Corvane (since 2019)" in ledger.describe_facts("Ann", as_of=before_mapping)
