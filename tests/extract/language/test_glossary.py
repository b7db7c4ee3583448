import pytest

from graph.model.ontology import Ontology, Predicate
from graph.model.starter_ontology import STARTER_ONTOLOGY
from tests.extract.language.fact_strings import extract_fact_strings

IMPORTED_ONTOLOGY = Ontology.from_terms(
    [
        Predicate("birth_place", "birthPlace", "eternal"),
        Predicate("employer", "employer"),
        Predicate("founded_by", "founded by", "eternal"),
        Predicate("author", "author", "eternal"),
        Predicate("publication_date", "publication date", "eternal", datatype="date"),
    ]
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ilse Varga was born in Ghent.", ["Ilse Varga birth_place Ghent"]),
        ("Ilse Varga joined Corvane Foods in 2021.", ["Ilse Varga employer Corvane Foods 2021.."]),
        ("Ilse Varga left Corvane Foods in 2023.", ["end Ilse Varga employer Corvane Foods ..2023"]),
        ("Ilse Varga is the founder of Corvane Foods.", ["Corvane Foods founded_by Ilse Varga"]),
        (
            "Lights of the Harbor is a 2009 novel by Ilse Varga.",
            ["Lights of the Harbor author Ilse Varga", "Lights of the Harbor publication_date 2009"],
        ),
    ],
)
def test_well_known_label_matches_equivalent_phrases(text, expected):
    assert extract_fact_strings(text, ontology=IMPORTED_ONTOLOGY) == expected


def test_label_does_not_take_phrases_of_existing_predicate():
    combined_ontology = Ontology.from_terms(
        [*STARTER_ONTOLOGY.terms, Predicate("birth_place", "birthPlace", "eternal")]
    )
    assert extract_fact_strings("Ilse Varga was born in Ghent.", ontology=combined_ontology) == [
        "Ilse Varga born_in Ghent"
    ]
