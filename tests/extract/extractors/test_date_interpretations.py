import pytest

from extract.extractors.agent_facts import AgentFact, convert_agent_fact, merge_agent_facts
from extract.extractors.protocol import TextWithDate
from extract.extractors.registry import get_extractor
from graph.model.extraction import ExtractionContext
from graph.model.locale import Locale
from graph.model.time_values import parse_time_value
from graph.review.proposals import Statement


def extract_statement(text, document_date="2026-09-10", **locale):
    texts = [TextWithDate(text, parse_time_value(document_date))]
    [result] = get_extractor().extract_facts(texts, ExtractionContext(locale=Locale(**locale)))
    return Statement.from_extracted_fact(result.facts[0])


@pytest.mark.parametrize(
    ("words", "date_order", "expected"),
    [
        ("on 6/3/2024", None, "since 2024-03-06 or since 2024-06-03"),
        ("on 6/3/2024", "dmy", "since 2024-03-06"),
        ("on 6/3/2024", "mdy", "since 2024-06-03"),
        ("on 6/6/2024", None, "since 2024-06-06"),
        ("on 6.3.2024", None, "since 2024-03-06"),
        ("on 3/25/2024", "dmy", "since 2024-03-25"),
        ("on 03/04/2026 (UK format)", None, "since 2026-04-03"),
        ("on 03/04/2026 (MM/DD/YYYY)", "dmy", "since 2026-03-04"),
        ("on Wednesday 6/3/2024", None, "since 2024-03-06"),
        ("on 6/3/2024. The review is on 25/3/2024", "mdy", "since 2024-03-06"),
        ("in Q3 2024", None, "since 2024-Q3"),
        ("in the second half of 2024", None, "since 2024-H2"),
        ("last week", None, "since 2026-W36"),
        ("in the summer of 2024", None, "since 2024-summer"),
        ("in winter 2023/24", None, "since 2023-winter"),
    ],
)
def test_start_follows_text_then_date_order(words, date_order, expected):
    statement = extract_statement(f"Ada Lind joined Corvane {words}.", date_order=date_order)
    assert statement.format_valid_time("state") == expected


def test_range_that_is_valid_in_one_order_is_not_ambiguous():
    statement = extract_statement("Ada Lind worked at Corvane from 6/3/2024 to 4/5/2024.")
    assert statement.format_valid_time("state") == "2024-03-06 to 2024-05-04"


def test_date_value_has_both_interpretations():
    interpretations = extract_statement("Ada Lind was born on 6/3/1990.").date_interpretations
    assert [interpretation.object.value.text for interpretation in interpretations.values()] == [
        "1990-03-06",
        "1990-06-03",
    ]


def test_agent_action_applies_to_both_interpretations():
    text, context = "Ada Lind joined Corvane on 6/3/2024.", ExtractionContext()
    [result] = get_extractor().extract_facts([TextWithDate(text)], context)
    fact = convert_agent_fact(AgentFact("Ada Lind", "works_at", "correct", object="Corvane"), text, context.ontology)
    interpretations = Statement.from_extracted_fact(merge_agent_facts([fact], result.facts)[0]).date_interpretations
    assert [interpretation.action for interpretation in interpretations.values()] == ["correct", "correct"]


def test_event_in_sequence_of_months_covers_all_of_them():
    statement = extract_statement("Corvane had revenue of $4M in the first nine months of 2024.")
    assert statement.format_valid_time("event") == "2024-01 to 2024-09"


@pytest.mark.parametrize(
    ("word", "document_date", "time_zone", "expected"),
    [
        ("today", "2024-03-15T21:30:00-08:00", "UTC", "2024-03-15"),
        ("yesterday", "2024-03-15T07:00:00+09:00", "America/Los_Angeles", "2024-03-14"),
        ("this year", "2024-12-31T21:30:00-08:00", "UTC", "2024"),
        ("today", "2024-03-16T05:30:00Z", "America/Los_Angeles", "2024-03-15"),
        ("today", "2024-03-16T05:30:00", "America/Los_Angeles", "2024-03-16"),
        ("today", "2024-03-16T00:00:00Z", "America/Los_Angeles", "2024-03-16"),
        ("today", "2024-03-16", "America/Los_Angeles", "2024-03-16"),
    ],
)
def test_relative_date_counts_from_local_day(word, document_date, time_zone, expected):
    statement = extract_statement(f"Ada Lind joined Corvane {word}.", document_date, time_zone=time_zone)
    assert statement.valid_from.text == expected


@pytest.mark.parametrize(("amount", "unit"), [("$4M", "CAD"), ("US$4M", "USD"), ("$4M USD", "USD"), ("€4M", "EUR")])
def test_bare_dollar_uses_locale_currency(amount, unit):
    statement = extract_statement(f"Corvane had revenue of {amount} in 2024.", dollar_currency="CAD")
    assert statement.object.value.unit == unit
