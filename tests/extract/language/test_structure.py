import pytest

from extract.extractors.local import extract_from_texts
from extract.extractors.protocol import TextWithDate
from graph.model.extraction import ExtractionContext
from graph.model.ontology import Ontology, Predicate
from graph.model.starter_ontology import STARTER_ONTOLOGY
from tests.extract.language.fact_strings import extract_fact_strings, extract_facts, format_fact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# pay-api\n\n## Contacts\n\nOwner: Ilse Varga", ["Ilse Varga responsible_for pay-api"]),
        ("## pay-api\n\n- **Version:** 3.10\n- **License:** MIT", ["pay-api license MIT", "pay-api version 3.10"]),
        ("---\nname: pay-api\nowner: Tom Hale\n---\n", ["Tom Hale responsible_for pay-api"]),
        (
            "| Service | Owner |\n|---|---|\n| pay-api | Ilse Varga |\n| mail-sync | TBD |",
            ["Ilse Varga responsible_for pay-api"],
        ),
        ("```\nIlse Varga works at Corvane.\n```", []),
        ("<!-- Ilse Varga works at Corvane. -->", []),
        ("- [ ] Ilse Varga joins Corvane", []),
    ],
)
def test_structure_states_facts_and_code_does_not(text, expected):
    assert extract_fact_strings(text) == expected


def test_considered_option_is_not_chosen():
    text = "## Considered options\n\n- Redis\n- Memcached\n\n## Decision\n\nWe chose Memcached."
    assert [fact for fact in extract_fact_strings(text) if "rejected" not in fact] == ["we chose Memcached"]


def test_title_yields_a_subject_and_no_fact_of_its_own():
    texts = [TextWithDate("Owner: Ilse Varga", title="pay-api"), TextWithDate("Hello.", title="Tom Hale joins Corvane")]
    [owner], nothing = (result.facts for result in extract_from_texts(texts, ExtractionContext()))
    assert (format_fact(owner), owner.object.span, nothing) == ("Ilse Varga responsible_for pay-api", None, [])


def test_key_names_a_predicate_that_a_user_added():
    ontology = Ontology.from_terms([*STARTER_ONTOLOGY.terms, Predicate("tier", "tier", datatype="text")])
    assert extract_fact_strings("# pay-api\n\nTier: gold", ontology=ontology) == ["pay-api tier gold"]


def test_spans_are_offsets_into_the_markdown():
    text = "# News\n\n- [Ilse Varga](https://example.org/ilse) joined **Corvane Foods** in _March 2024_.\n"
    [fact] = extract_facts(text)
    spans = fact.subject.span, fact.object.span, *fact.time_spans
    assert [text[slice(*span)] for span in spans] == ["Ilse Varga", "Corvane Foods", "March 2024"]
    assert fact.sentence == (text.index("Ilse"), len(text) - 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Tom Hale maintains fastqueue.", ["Tom Hale maintains fastqueue"]),
        ("pay-api runs on Cloud Run.", ["pay-api runs_on Cloud Run"]),
        ("pay-api was renamed to checkout-api.", ["pay-api renamed_to checkout-api"]),
        ("pay-api is on version 3.10.", ["pay-api version 3.10"]),
        ("# INC-512\n\nRoot cause: full disk", ["INC-512 caused_by full disk"]),
        ("INC-512 affected pay-api.", ["INC-512 affected pay-api"]),
        (
            "Ilse Varga took over pay-api from Tom Hale.",
            ["Ilse Varga responsible_for pay-api", "end Tom Hale responsible_for pay-api ..unknown"],
        ),
    ],
)
def test_engineering_vocabulary_is_extracted(text, expected):
    assert extract_fact_strings(text) == expected
