import pytest

from graph.errors import InvalidStateError, NotFoundError
from graph.ledger import entities, merges
from graph.query import entity_lookup

HEADER_WITH_IDS = "subject_id,subject,predicate,object,object_id\n"
HEADER_WITH_TYPES = "subject,subject_type,predicate,object\n"


def get_external_ids(ledger, name):
    snapshot = ledger.open_snapshot()
    return [
        (n.id_source, n.name)
        for n in entity_lookup.list_entity_names(snapshot, ledger.get_entity(name).id)
        if n.id_source is not None
    ]


def test_same_name_entities_with_different_ids_stay_distinct(ledger, import_file):
    import_file(HEADER_WITH_IDS + "e1,Ana Reis,lives_in,Ghent,\ne2,Ana Reis,lives_in,Porto,\n", source="hr")
    assert ledger.describe_facts("e2") == ["Ana Reis lives in Porto"]
    first, second = ledger.get_entity("e1"), ledger.get_entity("e2")
    with pytest.raises(InvalidStateError), ledger.write_transaction() as tx:
        merges.merge_entities(tx, first.id, second.id)


def test_ambiguous_name_is_invalid_regardless_of_row_order(ledger, import_file):
    file = HEADER_WITH_IDS + ",Ana Reis,uses,Tallow,\ne1,Ana Reis,lives_in,Ghent,\ne2,Ana Reis,lives_in,Porto,\n"
    assert import_file(file).invalid == [(2, "2 entities are called 'Ana Reis'. Give its id or its type.")]
    assert import_file(file, skip_invalid=True).new_entities == 4
    with pytest.raises(NotFoundError):
        ledger.get_entity("Tallow")


def test_new_id_is_assigned_to_only_entity_with_that_name(ledger, import_file):
    ledger.assert_fact("Ana Reis", "uses", "Tallow")
    import_file(HEADER_WITH_IDS + "7,Ana Reis,lives_in,Ghent,\n", source="hr")
    import_file(HEADER_WITH_IDS + "c9,ana  reis,uses,Wick,\n", source="crm")
    assert get_external_ids(ledger, "Ana Reis") == [("hr", "7"), ("crm", "c9")]
    assert len(ledger.describe_facts("Ana Reis")) == 3


def test_entity_without_id_is_not_matched_when_two_ids_share_its_name(ledger, import_file):
    ledger.assert_fact("Ana Reis", "uses", "Tallow")
    report = import_file(HEADER_WITH_IDS + "e1,Ana Reis,lives_in,Ghent,\ne2,Ana Reis,lives_in,Porto,\n", source="hr")
    assert [len(ledger.describe_facts(id)) for id in ("e1", "e2")] == [1, 1]
    assert "not linked" in report.notes[0]


def test_later_import_of_same_name_with_other_id_creates_entity(ledger, import_file):
    import_file(HEADER_WITH_IDS + "e1,Ana Reis,lives_in,Ghent,\n", source="hr")
    import_file(HEADER_WITH_IDS + "e2,Ana Reis,lives_in,Porto,\n", source="hr")
    assert ledger.get_entity("e1") != ledger.get_entity("e2")


def test_new_name_for_id_renames_entity_until_import_is_deleted(ledger, import_file, delete_import, restore_import):
    import_file(HEADER_WITH_IDS + "e1,Ana Reis,lives_in,Ghent,\n", source="hr")
    second = import_file(HEADER_WITH_IDS + "e1,Ana Holm,lives_in,Ghent,\n", source="hr")
    assert (second.renamed, second.new_entities, ledger.get_entity("Ana Reis").name) == (1, 0, "Ana Holm")
    delete_import(second)
    assert ledger.get_entity("e1").name == "Ana Reis"
    with pytest.raises(NotFoundError):
        ledger.get_entity("Ana Holm")
    restore_import(second)
    assert ledger.get_entity("Ana Holm") == ledger.get_entity("e1")
    import_file(HEADER_WITH_IDS + "e1,Ana Reis,lives_in,Ghent,\n", source="hr")
    assert ledger.get_entity("e1").name == "Ana Reis"


def test_import_does_not_override_user_rename(ledger, import_file):
    import_file(HEADER_WITH_IDS + "e1,A. Reis,lives_in,Ghent,\n", source="hr")
    entity = ledger.get_entity("e1")
    with ledger.write_transaction() as tx:
        entities.edit_entity(tx, entity.id, name="Ana Reis", class_key="person", disambiguator=None)
    import_file(HEADER_WITH_IDS + "e1,A. Reis,uses,Tallow,\n", source="hr")
    assert ledger.get_entity("e1").name == "Ana Reis"


def test_external_ids_are_deleted_and_restored_with_import(ledger, import_file, delete_import, restore_import):
    ledger.assert_fact("Ana Reis", "uses", "Tallow")
    incorrect_import = import_file(HEADER_WITH_IDS + "99,Ana Reis,lives_in,Ghent,\n", source="hr")
    delete_import(incorrect_import)
    assert get_external_ids(ledger, "Ana Reis") == []
    restore_import(incorrect_import)
    assert get_external_ids(ledger, "Ana Reis") == [("hr", "99")]
    delete_import(incorrect_import)
    import_file(HEADER_WITH_IDS + "1,Ana Reis,lives_in,Ghent,\n99,Joran,uses,Wick,\n", source="hr")
    assert (get_external_ids(ledger, "Ana Reis"), ledger.describe_facts("99")) == ([("hr", "1")], ["Joran uses Wick"])


def test_same_id_can_identify_entities_of_different_classes(ledger, import_file):
    import_file(HEADER_WITH_IDS + "1,Ana Reis,works_at,Corvane,1\n", source="hr")
    report = import_file(HEADER_WITH_IDS + "1,Ana Reis,works_at,Corvane Group,1\n", source="hr")
    assert (report.renamed, ledger.describe_facts("Ana Reis")) == (1, ["Ana Reis works at Corvane Group"])


def test_id_with_two_names_of_compatible_classes_is_rejected(import_file):
    report = import_file(HEADER_WITH_IDS + "1,Ana Reis,uses,Tallow,1\n2,Joran,uses,Wick,3\n")
    assert [row for row, _ in report.invalid] == [2]
    assert "The id 1 is both" in report.invalid[0].reason


def test_id_reused_across_files_requires_source(ledger, import_file):
    import_file(HEADER_WITH_IDS + "1,Ana Reis,lives_in,Ghent,\n")
    second_file = HEADER_WITH_IDS + "1,Joran Holm,lives_in,Porto,\n"
    assert "--source" in import_file(second_file).invalid[0].reason
    import_file(second_file, source="club")
    assert ledger.describe_facts("Ana Reis") == ["Ana Reis lives in Ghent"]


def test_id_without_name_resolves_to_entity_named_in_other_row(ledger, import_file):
    report = import_file(HEADER_WITH_IDS + "1,Zoë,reports_to,,2\n2,Ana,reports_to,,3\n")
    assert report.invalid == [(3, "No entity has the id 3, and the row does not give its name.")]
    import_file(HEADER_WITH_IDS + "1,Zoë,reports_to,,2\n2,Ana,uses,Wick,\n")
    assert ledger.describe_facts("Zoë") == ["Zoë reports to Ana"]


def test_conflicting_classes_separate_same_name_entities_but_custom_class_does_not(ledger, import_file):
    ledger.assert_fact("Ilse", "works_at", "Corvane")
    report = import_file(
        HEADER_WITH_TYPES + "Jordan,person,uses,Wick\nJordan,place,part_of,Asia\nCorvane,Company,uses,Wick\n"
    )
    assert (report.new_entities, len(ledger.describe_facts("Corvane"))) == (4, 2)
    import_file("subject,predicate,object\nIlse,lives_in,Jordan\n")
    assert ledger.list_facts("Ilse", predicate="lives_in")[0].object_id == ledger.list_facts("Asia")[0].subject_id


def test_names_that_differ_by_accent_are_not_linked(ledger, import_file):
    import_file("subject,predicate,object\nPeña,uses,Wick\nPena,uses,Tallow\nPEÑA,uses,Flint\n")
    assert ledger.describe_facts("Pena") == ["Pena uses Tallow"]
    assert len(ledger.describe_facts("Peña")) == 2


def test_unmerge_restores_imported_rows_to_original_entity(ledger, import_file):
    import_file("subject,predicate,object\nIBM,uses,Wick\nInternational Business Machines,uses,Flint\n")
    short, long = ledger.get_entity("IBM"), ledger.get_entity("International Business Machines")
    with ledger.write_transaction() as tx:
        merges.merge_entities(tx, short.id, long.id)
    import_file("subject,predicate,object\nIBM,uses,Tallow\n")
    with ledger.write_transaction() as tx:
        merges.unmerge_entity(tx, short.id)
    assert ledger.describe_facts("IBM") == ["IBM uses Tallow", "IBM uses Wick"]
