import pytest

from graph.model.ontology import Class, Ontology, Predicate
from graph.model.starter_ontology import STARTER_ONTOLOGY
from tests.extract.language.fact_strings import extract_fact_strings

PERSON = ("person",)


def extend_starter_ontology(*terms):
    return Ontology.from_terms([*STARTER_ONTOLOGY.classes.values(), *STARTER_ONTOLOGY.predicates.values(), *terms])


EXTENDED_ONTOLOGY = extend_starter_ontology(
    Predicate("mentors", "mentors", domain=PERSON, range=PERSON),
    Predicate("on_call_for", "on call for", phrases=("is on call for",)),
    Predicate("certified_under", "certified under"),
    Predicate("account_manager", "account manager", domain=("organization",), range=PERSON),
    Predicate("audits", "audits"),
    Predicate("capacity", "capacity", datatype="number"),
    Predicate("codename", "codename", datatype="text"),
    Predicate("renewal_date", "renewal date", datatype="date"),
    Predicate("toils_at", "toils at", accepted=False, mapped_to="works_at"),
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ilse Varga mentors Tom Hale.", "Ilse Varga mentors Tom Hale"),
        ("Tom Hale is mentored by Ilse Varga.", "Ilse Varga mentors Tom Hale"),
        ("Ilse Varga is Tom Hale's mentor.", "Ilse Varga mentors Tom Hale"),
        ("Ilse Varga coaches Tom Hale.", "Ilse Varga mentors Tom Hale"),
        ("Ilse Varga no longer mentors Tom Hale.", "end Ilse Varga mentors Tom Hale ..unknown"),
        ("Ilse Varga is on call for the billing service.", "Ilse Varga on_call_for billing service"),
        ("Tallowkit is certified under ISO 27001.", "Tallowkit certified_under ISO 27001"),
        ("Corvane's account manager is Ilse Varga.", "Corvane account_manager Ilse Varga"),
        ("Ilse Varga audits Tallowkit.", "Ilse Varga audits Tallowkit"),
        ("Room 101 has a capacity of 40 seats.", "Room 101 capacity 40 seats"),
        ("Project Tern's codename is Bluebird.", "Project Tern codename Bluebird"),
        ("The renewal date for Corvane is 1 March 2026.", "Corvane renewal_date 2026-03-01"),
        ("Ilse Varga toils at Corvane.", "Ilse Varga works_at Corvane"),
    ],
)
def test_user_defined_predicate_is_extracted(text, expected):
    assert extract_fact_strings(text, ontology=EXTENDED_ONTOLOGY) == [expected]


def test_ontology_without_starter_terms_produces_no_starter_predicates():
    films = Ontology.from_terms([Class("human", "Human"), Predicate("director", "director", range=("human",))])
    actual = extract_fact_strings(
        "Nightfall Harbor was directed by Ilse Varga. Tom Hale was born in Ghent.", ontology=films
    )
    assert actual == ["Nightfall Harbor director Ilse Varga"]


@pytest.mark.parametrize("label", ["", "of", "the", "is", "???", "has", "has a", "是", "by", "to to", "is by"])
def test_any_label_or_phrase_compiles(label):
    ontology = extend_starter_ontology(Predicate("odd", label), Predicate("odder", "odder", phrases=(label,)))
    assert "Ilse Varga works_at Corvane" in extract_fact_strings("Ilse Varga works at Corvane.", ontology=ontology)
