from datetime import UTC, datetime

import pytest

from extract.services.question_time import parse_question_time

NOW = datetime(2026, 9, 16, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("question", "expected_time", "expected_text"),
    [
        ("Who owned billing in March?", "2026-03-01 to 2026-03-31", "Who owned billing?"),
        ("What broke last week?", "2026-09-07 to 2026-09-13", "What broke?"),
        ("What was it before the move on 3 June?", "before 2026-06-03", "What was it before the move?"),
        ("Who joined since 2024?", "from 2024-01-01 on", "Who joined?"),
        ("What was the deadline as of 2 May?", "2026-05-02", "What was the deadline?"),
        ("Who left in the first week of April?", "2026-04-01 to 2026-04-07", "Who left?"),
        ("Who currently owns billing?", "now", None),
        ("Who owns billing today?", "now", None),
        ("Who originally owned billing?", "the earliest value", None),
        ("What did we use before Adyen?", "earlier values", None),
        ("What must I run before a deploy?", "now", None),
        ("What is the first step of a release?", "now", None),
        ("May I restart port 2024?", "now", None),
    ],
)
def test_question_time_is_parsed_and_removed(question, expected_time, expected_text):
    time, text = parse_question_time(question, NOW, None)
    assert (str(time), text) == (expected_time, expected_text or question)


def test_month_without_year_is_its_last_occurrence_in_the_documents():
    time, _ = parse_question_time("Who joined in June?", NOW, datetime(2023, 10, 1, tzinfo=UTC))
    assert str(time) == "2023-06-01 to 2023-06-30"
