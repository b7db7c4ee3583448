import pytest

from tests.extract.language.fact_strings import extract_fact_strings, extract_facts


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Room 101 is located in Ghent.", "Room 101"),
        ("Room 102 is located in Ghent.", "Room 102"),
        ("The 2023 Budget is part of Project Tern.", "2023 Budget"),
        ("The 2024 Budget is part of Project Tern.", "2024 Budget"),
        ("Maria Jordan works at Corvane.", "Maria Jordan"),
        ("Dr. Anneke de Groot works at Corvane.", "Anneke de Groot"),
        ("Yesterday Hyun-woo Baek joined Corvane.", "Hyun-woo Baek"),
        ("April Jones works at Corvane.", "April Jones"),
        ("Marrow & Finch, Inc. uses Tallow.", "Marrow & Finch, Inc."),
        ("The Bank of Corvane uses Tallow.", "Bank of Corvane"),
        ("`report builder` depends on Tallow.", "report builder"),
        ("- **Ilse Varga** works at Corvane", "Ilse Varga"),
    ],
)
def test_name_is_extracted_with_exact_boundaries(text, name):
    [fact] = extract_facts(text)
    assert fact.subject.name == name


def make_name_lookup(**names):
    names = {name.replace("_", " "): class_key for name, class_key in names.items()}
    return lambda requested_names: {name: names[name] for name in requested_names if name in names}


def test_known_name_does_not_match_inside_longer_name():
    assert extract_fact_strings(
        "Maria Jordan lives in Jordan.", get_known_classes=make_name_lookup(jordan="place")
    ) == ["Maria Jordan lives_in Jordan"]


def test_known_name_matches_case_insensitively_and_keeps_class():
    [fact] = extract_facts(
        "Ilse Varga joined blue sky in 2020.", get_known_classes=make_name_lookup(blue_sky="project")
    )
    assert (fact.predicate, fact.object.name, fact.object.class_key) == ("works_on", "blue sky", "project")


def test_known_names_are_looked_up_once_per_text():
    calls = []
    extract_facts(
        "Ilse works at Corvane. Tom works at Tallow.", get_known_classes=lambda names: calls.append(names) or {}
    )
    assert len(calls) == 1
    assert {"ilse", "tallow"} <= set(calls[0])


def test_nationality_links_to_known_country():
    assert extract_fact_strings(
        "Ilse Varga is a Dutch citizen.", get_known_classes=make_name_lookup(netherlands="place")
    ) == ["Ilse Varga citizen_of Netherlands"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I met Ilse Varga. She lives in Porto.", "Ilse Varga lives_in Porto"),
        ("I met Ilse Varga. Ilse lives in Porto.", "Ilse Varga lives_in Porto"),
        ("We visited Corvane Foods. The company has 40 employees.", "Corvane Foods headcount 40"),
        ("Project Tern started well. Its budget is $5,000.", "Project Tern budget 5000 USD"),
        ("Met Ilse Varga today. Works at Corvane.", "Ilse Varga works_at Corvane"),
    ],
)
def test_pronouns_and_short_names_resolve_within_a_note(text, expected):
    assert extract_fact_strings(text) == [expected]


def test_unresolved_pronoun_produces_no_facts():
    assert extract_fact_strings("She works at Corvane.") == []


def test_first_person_pronouns_resolve_to_speaker_and_own_entity():
    actual = extract_fact_strings("I live in Porto. We hired Tom Hale.", speaker="Ilse Varga", own_entity="Corvane")
    assert actual == ["Ilse Varga lives_in Porto", "Tom Hale works_at Corvane"]


def test_unnamed_we_is_an_argument_of_any_predicate():
    assert extract_fact_strings("We chose Postgres. We hired Tom Hale.") == [
        "Tom Hale works_at we",
        "we chose Postgres",
    ]


@pytest.mark.parametrize("name", ["PT Bank Mandiri", "OOO Romashka", "SARL Dupont", "SAS Lumen", "UAB Vilmara"])
def test_name_keeps_its_leading_legal_form(name):
    assert extract_fact_strings(f"Ada Lind joined {name} in 2020.") == [f"Ada Lind works_at {name} 2020.."]
