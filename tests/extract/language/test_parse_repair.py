import pytest

from tests.extract.language.fact_strings import extract_fact_strings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Billing runs on Heroku and search runs on AWS.", ["Billing runs_on Heroku", "search runs_on AWS"]),
        ("For logging we settled on structlog.", ["we chose structlog"]),
        ("We decided to use connection pooling in the api.", ["we chose connection pooling"]),
        ("We use ansible to configure servers.", ["we uses ansible"]),
        ("Corvane Foods let its CFO, Tom Hale, go in May.", ["end Tom Hale cfo_of Corvane Foods ..2025-05"]),
        ("Ilse Varga is married to a teacher, Tom Hale.", ["Ilse Varga spouse_of Tom Hale"]),
        (
            "The CFO of Corvane Foods, Ilse Varga, is based in Porto.",
            ["Ilse Varga cfo_of Corvane Foods", "Ilse Varga lives_in Porto"],
        ),
        (
            "Project Tern team: Ilse Varga, Tom Hale, Maria Silva.",
            [f"{name} works_on Project Tern" for name in ("Ilse Varga", "Maria Silva", "Tom Hale")],
        ),
        (
            "Corvane Foods - HQ Ghent, owned by Tallow Holdings.",
            ["Corvane Foods headquartered_in Ghent", "Tallow Holdings owns Corvane Foods"],
        ),
    ],
)
def test_parse_repair_recovers_facts_from_misparsed_sentence(text, expected):
    assert extract_fact_strings(text) == expected
