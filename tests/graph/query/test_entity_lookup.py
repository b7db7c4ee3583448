import pytest

from graph.errors import NotFoundError
from graph.query import entity_lookup


@pytest.fixture
def search_names(ledger):
    ledger.import_rows(
        ("Zoë Müller", "works_at", "Acme"),
        ("Priya Natarajan", "works_at", "Northwind Labs"),
        ("Northwind Labs", "subsidiary_of", "Northwind"),
        ("100%_done", "uses", "Old Northwind Mill"),
    )
    return lambda query: [match.entity.name for match in entity_lookup.search_entities(ledger.open_snapshot(), query)]


@pytest.mark.parametrize(
    ("query", "expected_name"),
    [
        ("zoe muller", "Zoë Müller"),
        ("NATARAJAN", "Priya Natarajan"),
        ("Natarajan Priya", "Priya Natarajan"),
        ("Priya Natarjan", "Priya Natarajan"),
        ("Nortwind Labs", "Northwind Labs"),
        ("Pryia Natarjan", "Priya Natarajan"),
        ("Amce", "Acme"),
        ("Pirya", "Priya Natarajan"),
    ],
)
def test_search_entities_tolerates_case_accents_word_order_and_typo(search_names, query, expected_name):
    assert search_names(query)[0] == expected_name


def test_exact_match_ranks_before_substring_matches(search_names):
    assert search_names("northwind") == ["Northwind", "Northwind Labs", "Old Northwind Mill"]


def test_multi_word_query_prefers_complete_words_over_substrings(search_names, ledger):
    ledger.import_rows(("Labs of Northwind", "uses", "The Northwind Millworks"))
    assert search_names("northwind labs") == ["Northwind Labs", "Labs of Northwind"]
    assert set(search_names("mil northw")) == {"Old Northwind Mill", "The Northwind Millworks"}


def test_like_wildcards_are_matched_literally(search_names):
    assert (search_names("%"), search_names("_"), search_names("\\")) == (["100%_done"], ["100%_done"], [])


def test_unknown_name_error_suggests_similar_names(search_names, ledger):
    with pytest.raises(NotFoundError, match=r"Near names: Priya Natarajan \(person, "):
        ledger.get_entity("Priya")


def test_id_from_other_knowledge_base_is_reported_as_unknown(ledger, ledger_factory):
    other_ledger = ledger_factory()
    for current_ledger in (ledger, other_ledger):
        current_ledger.assert_fact("Ann", "uses", "Tallow")
    foreign_id = other_ledger.auth.knowledge_base.ids.encode("entity", other_ledger.get_entity("Ann").id)
    for reference in (foreign_id, "7c9e6679-7425-40de-944b-e07fc1f90ae7"):
        with pytest.raises(NotFoundError, match=r"^No entity with that id in this knowledge base\.$"):
            ledger.get_entity(reference)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Кузнецав", "Александр Кузнецов"),
        ("Газпромбонк", "Газпромбанк"),
        ("промбанк", "Газпромбанк"),
        ("Παπαδόπολος", "Δημήτρης Παπαδόπουλος"),
        ("Ымск", "Омск"),
        ("გიორგაზე", "ნინო გიორგაძე"),
        ("Strauß Grüppe", "Strauss Gruppe"),
    ],
)
def test_search_finds_misspelled_name_in_any_alphabet(ledger, query, expected):
    ledger.import_rows(
        ("Александр Кузнецов", "works_at", "Газпромбанк"),
        ("Δημήτρης Παπαδόπουλος", "lives_in", "Омск"),
        ("ნინო გიორგაძე", "works_at", "Strauss Gruppe"),
    )
    assert [match.entity.name for match in entity_lookup.search_entities(ledger.open_snapshot(), query)] == [expected]
