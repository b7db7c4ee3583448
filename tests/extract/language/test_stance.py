import pytest

from extract.training.labels import read_notes
from tests.evaluation import EVALUATION_NOTES_DIRECTORY
from tests.extract.language.fact_strings import extract_fact_strings


@pytest.mark.parametrize(
    "text",
    [
        "Ilse Varga does not work at Corvane.",
        "Ilse Varga is not the CFO of Corvane.",
        "Neither Corvane nor Tallow Labs uses Salesforce.",
        "We decided not to use MongoDB.",
        "Does Ilse Varga work at Corvane?",
        "does Ilse Varga work at Corvane",
        "If Corvane acquires Tallow Labs, Tom Hale becomes CEO of Corvane.",
        "Ilse Varga might join Corvane.",
        "Ilse Varga wants to work at Corvane.",
        "Corvane plans to acquire Tallow Labs.",
        "I wish we had chosen Postgres.",
        "Rumour has it that Corvane bought Tallow Labs.",
        "Corvane bought Tallow Labs, or so I heard.",
        "Corvane denied that it acquired Tallow Labs.",
        "Corvane was going to buy Tallow Labs.",
        "Ilse Varga is said to work at Corvane.",
        "Corvane expects revenue of $5M in 2026.",
        "Nobody at Corvane knows who owns Tallow Labs.",
        "Ilse Varga is in Berlin this week.",
        "Ilse Varga joked that she owns Corvane.",
        "Ilse Varga is neither the CEO nor the CTO of Corvane.",
        "Subject to approval, Corvane will acquire Tallow Labs.",
        "Corvane came close to buying Tallow Labs.",
        "Corvane postponed its acquisition of Tallow Labs.",
        "Ilse Varga went to Corvane for a meeting.",
        "The plan is to rewrite the parser in rust.",
        "Switching to rust would take a year.",
        "Corvane no longer sponsors Tallow Labs.",
        "Ilse Varga called Corvane about a refund.",
        "We dropped the ball.",
        "Use Redis for the rate limiter.",
        "Check whether billing depends on Redis.",
        "The service listens on port 9077.",
        "We shipped 2019 units.",
        "Ilse Varga met Tom Hale in Porto.",
    ],
)
def test_non_asserted_statement_produces_no_facts(text):
    assert extract_fact_strings(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "Ilse Varga works at Corvane, but might leave.",
        "Tom Hale confirmed that Ilse Varga works at Corvane.",
        "Remember that Ilse Varga works at Corvane.",
        "Ilse Varga works at Corvane. Does she like it?",
    ],
)
def test_asserted_fact_next_to_hedge_is_extracted(text):
    assert extract_fact_strings(text) == ["Ilse Varga works_at Corvane"]


def test_labelled_non_facts_produce_no_facts():
    extracted = [
        fact
        for note in read_notes(EVALUATION_NOTES_DIRECTORY / "non-facts.txt")
        for fact in extract_fact_strings(note.text)
    ]
    assert [fact for fact in extracted if not fact.startswith("end ")] == []
