import pytest

from extract.imports.options import ImportOptions
from extract.services.fact_import import import_facts
from graph.documents import versions
from graph.ledger import blocking_index, entities, merges
from graph.ledger.distinct_pairs import mark_distinct
from graph.query import duplicates
from graph.review import entity_linking
from graph.review.proposals import EntityReference
from graph.services import erasure


def list_suggested_pairs(ledger, **times):
    return [
        (suggestion.first.name, suggestion.second.name)
        for suggestion in duplicates.list_duplicate_suggestions(ledger.open_snapshot(**times))
    ]


def create_entities(ledger, *names, class_key=None, id_source=None):
    with ledger.write_transaction() as tx:
        new_entities = [entities.allocate_entity(tx, name, class_key) for name in names]
        entities.create_entities(tx, new_entities)
        if id_source is not None:
            entities.add_names(tx, [(entity.id, f"E{entity.id}") for entity in new_entities], id_source)
    return [entity.id for entity in new_entities]


def test_similar_names_are_suggested_best_first_and_respect_as_of(ledger):
    create_entities(ledger, "Northern Water Board", "Corvane", "Room 101", "2023 Budget")
    earlier_time = ledger.last_transaction_time
    create_entities(ledger, "Corvane, Inc.", "NWB", "Room 102", "2024 Budget")
    assert list_suggested_pairs(ledger) == [("Corvane", "Corvane, Inc."), ("Northern Water Board", "NWB")]
    assert list_suggested_pairs(ledger, as_of=earlier_time) == []
    assert duplicates.list_duplicate_suggestions(ledger.open_snapshot(), offset=1)[0].reasons == ["an acronym"]


def test_partial_name_match_requires_shared_neighbor(ledger):
    ledger.import_rows(("Ilse Marsh", "works_at", "Corvane"), ("Ilse", "works_at", "Tallow"))
    assert list_suggested_pairs(ledger) == []
    ledger.assert_fact("Ilse", "works_at", "Corvane")
    [suggestion] = duplicates.list_duplicate_suggestions(ledger.open_snapshot())
    assert suggestion.reasons == ["part of the name", "1 shared neighbour"]


def test_find_entity_duplicates_considers_two_hop_neighbors(ledger):
    ledger.import_rows(*((name, "works_at", "Corvane") for name in ("Ilse Marsh", "Marsh", "Bram Okafor")))
    assert [
        suggestion.second.name
        for suggestion in duplicates.find_entity_duplicates(ledger.open_snapshot(), ledger.get_entity("Ilse Marsh"))
    ] == ["Marsh"]


def test_incompatible_classes_and_linked_entities_are_not_suggested(ledger):
    create_entities(ledger, "Jordan", class_key="person")
    create_entities(ledger, "Jordan", class_key="place")
    ledger.assert_fact("Corvane Ltd", "subsidiary_of", "Corvane")
    assert list_suggested_pairs(ledger) == []


def test_distinct_external_ids_from_one_source_block_suggestion_after_merge(ledger):
    first, _ = create_entities(ledger, "Ilse Marsh", "Ilse Marsh", id_source="payroll")
    assert list_suggested_pairs(ledger) == []
    [third] = create_entities(ledger, "Marsh, Ilse", id_source="badges")
    assert len(list_suggested_pairs(ledger)) == 2
    with ledger.write_transaction() as tx:
        merges.merge_entities(tx, first, third)
    assert list_suggested_pairs(ledger) == []


def test_distinct_pair_persists_after_merge(ledger):
    first, second, third = create_entities(ledger, "Corvane", "Corvane Inc", "Corvane Corp.")
    earlier_time = ledger.last_transaction_time
    for _ in range(2):
        with ledger.write_transaction() as tx:
            mark_distinct(tx, second, first)
    assert ("Corvane", "Corvane Inc") in set(list_suggested_pairs(ledger, as_of=earlier_time)) - set(
        list_suggested_pairs(ledger)
    )
    with ledger.write_transaction() as tx:
        merges.merge_entities(tx, first, third)
    assert list_suggested_pairs(ledger) == []


def test_unmerged_pair_is_not_suggested_again(ledger):
    first, second = create_entities(ledger, "Corvane", "Corvane Inc")
    with ledger.write_transaction() as tx:
        merges.merge_entities(tx, first, second)
    with ledger.write_transaction() as tx:
        merges.unmerge_entity(tx, first)
    assert list_suggested_pairs(ledger) == []


def test_pair_count_is_linear_in_block_size(ledger):
    create_entities(ledger, *["Ilse Marsh"] * 100)
    assert (
        100
        <= len(duplicates.list_duplicate_suggestions(ledger.open_snapshot(), limit=5_000))
        <= 100 * blocking_index.MAX_BLOCK_NEIGHBORS
    )


def test_pair_is_found_when_many_later_names_share_its_blocking_key(ledger):
    other_names = ("Millen", "Milne", "Milon", "Molina", "Moline", "Molino", "Mulan", "Mullen", "Mullin", "Mylan")
    create_entities(ledger, "Milan", "Milan Inc", *other_names)
    assert {"Milan", "Milan Inc"} in map(set, list_suggested_pairs(ledger))


def list_candidate_pairs(ledger):
    blocking_index.drain_queue(ledger.conn, ledger.auth.kb)
    return [
        tuple(row)
        for row in ledger.open_snapshot().fetch_rows(
            "SELECT earlier, later FROM duplicate_candidates WHERE kb = %(kb)s"
        )
    ]


def test_blocking_is_order_independent_and_includes_later_aliases(ledger):
    for name in ("NWB", "Northern Water Board", "Southern Gas Works", "SGW", "Tallow", "Corvane"):
        create_entities(ledger, name)
        list_suggested_pairs(ledger)
    with ledger.write_transaction() as tx:
        entities.add_alias(tx, ledger.get_entity("Tallow").id, "Corvane Ltd")
    assert list_suggested_pairs(ledger) == [
        ("Tallow", "Corvane"),
        ("Southern Gas Works", "SGW"),
        ("NWB", "Northern Water Board"),
    ]


def test_only_suggestible_candidate_pairs_are_stored(ledger):
    create_entities(ledger, "Ilse Marsh", "Ilse Marsh", id_source="payroll")
    create_entities(ledger, "Bada Kilo", "Budu Kale")
    create_entities(ledger, "Bram", *(f"Bram {letter * 3}son" for letter in "abcdefghijkl"))
    assert list_candidate_pairs(ledger) == []


def test_same_name_entities_become_candidates_after_external_id_source_is_deleted(ledger, tmp_path):
    path = tmp_path / "staff.csv"
    path.write_text("subject_id,subject,predicate,object\nE1,Ilse Marsh,uses,Tallow\nE2,Ilse Marsh,uses,Corvane\n")
    document_id = import_facts(ledger.conn, ledger.auth, path, ImportOptions(source="payroll")).document_id
    assert list_candidate_pairs(ledger) == []
    with ledger.write_transaction() as tx:
        versions.delete_document(tx, document_id)
    assert len(list_candidate_pairs(ledger)) == 1


def test_erasing_entity_deletes_its_candidate_pairs(ledger):
    first, middle, last = create_entities(ledger, "Corvane", "Corvane Inc", "Corvane Corp.")
    assert len(list_candidate_pairs(ledger)) == 3
    erasure.erase_entity(ledger.conn, ledger.auth, middle)
    assert list_candidate_pairs(ledger) == [(first, last)]


def test_entity_linking_returns_scored_candidates(ledger):
    create_entities(ledger, "Northern Water Board", "Room 102", "Ilse Marsh", "Ilse Okafor", "Ilse")

    def list_candidates(name):
        return [
            (c.entity.name, c.score, c.is_exact)
            for c in entity_linking.list_link_candidates(ledger.open_snapshot(), EntityReference(name))
        ]

    assert list_candidates("NWB") == [("Northern Water Board", 0.8, False)]
    assert list_candidates("Room 101") == []
    assert list_candidates("ilse marsh") == [("Ilse Marsh", 1.0, True), ("Ilse", 0.6, False)]


@pytest.mark.parametrize(
    "names",
    [
        ("Bank Mandiri", "PT Bank Mandiri"),
        ("Bank Mandiri", "PT. Bank Mandiri (Persero) Tbk"),
        ("Romashka", "OOO Romashka"),
        ("Ромашка", "ООО «Ромашка»"),
        ("Dupont", "SARL Dupont"),
        ("Dupont", "S.A.R.L. Dupont"),
        ("Lumen SAS", "SAS Lumen"),
        ("Александр Кузнецов", "Александр Кузнецав"),
    ],
)
def test_leading_legal_form_or_cyrillic_misspelling_is_suggested(ledger, names):
    create_entities(ledger, *names)
    assert list_suggested_pairs(ledger) == [names]


def test_initials_and_different_leading_forms_are_not_suggested(ledger):
    create_entities(ledger, "P. T. Barnum", "Barnum", "SARL Dupont", "SAS Dupont")
    assert list_suggested_pairs(ledger) == []
