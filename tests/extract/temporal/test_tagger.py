import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extract.temporal.tagger import annotate_times, find_time_expressions
from graph.model.time_values import parse_time_value

WEDNESDAY = parse_time_value("2023-05-24")


def get_bounds(text, document_date=WEDNESDAY):
    annotations = annotate_times(text, find_time_expressions(text, document_date), document_date)
    return [
        tuple(side and str(side.date()) for side in (annotation.start, annotation.end)) for annotation in annotations
    ]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("in 2023", "2023"),
        ("March 2024", "2024-03"),
        ("Sept. 4, 2021", "2021-09-04"),
        ("the 3rd of February 2025", "2025-02-03"),
        ("2024-06-03T09:30:00Z", "2024-06-03"),
        ("03.06.2024", "2024-06-03"),
        ("6/3/2024", "2024-06-03"),
        ("23/6/2024", "2024-06-23"),
        ("Q3 2025", "2025-Q3"),
        ("the second half of 2022", "2022-H2"),
        ("FY24", "2024"),
        ("early 2019", "2019"),
        ("summer 2020", "2020-summer"),
        ("nineteen ninety six", "1996"),
        ("yesterday", "2023-05-23"),
        ("last week", "2023-W20"),
        ("last month", "2023-04"),
        ("last quarter", "2023-Q1"),
        ("two years ago", "2021"),
        ("three months ago", "2023-02"),
        ("on Monday", "2023-05-22"),
        ("next Friday", "2023-06-02"),
        ("in November", "2022-11"),
        ("last May", "2022-05"),
        ("March last year", "2022-03"),
        ("the end of next month", "2023-06"),
        ("it will open in November", "2023-11"),
        ("Easter 2018", "2018-04-01"),
    ],
)
def test_time_expression_keeps_precision(words, expected):
    [expression] = find_time_expressions(words, WEDNESDAY)
    assert expression.first.time_value.text == expected


@pytest.mark.parametrize(
    ("words", "start", "end"),
    [
        ("from 2015 to 2019", "2015-01-01", "2020-01-01"),
        ("2014–17", "2014-01-01", "2018-01-01"),
        ("between March and June 2021", "2021-03-01", "2021-07-01"),
        ("November 18-19, 2020", "2020-11-18", "2020-11-20"),
        ("from 9 to 17 April", "2023-04-09", "2023-04-18"),
        ("Nov-Feb 2017", "2016-11-01", "2017-03-01"),
        ("since 2016", "2016-01-01", None),
        ("until March 2021", None, "2021-04-01"),
        ("before 2000", None, "2000-01-01"),
        ("after 2018", "2019-01-01", None),
    ],
)
def test_range_is_half_open_and_includes_last_unit(words, start, end):
    assert get_bounds(words)[0] == (start, end)


def test_range_annotation_is_followed_by_endpoints():
    assert get_bounds("from 2015 to 2019")[1:] == [("2015-01-01", "2016-01-01"), ("2019-01-01", "2020-01-01")]


@pytest.mark.parametrize(
    "text",
    [
        "The service listens on port 9077.",
        "We shipped 2019 units.",
        "Invoice 2019 is in room 1998.",
        "It costs $2019.",
        "Patched CVE-2024-3094.",
        "This may or may not work.",
        "April Jones called.",
        "Support is 24/7.",
        "Call 555-1999.",
        "Version 1.2.2020 is out.",
    ],
)
def test_non_temporal_text_is_not_tagged(text):
    assert get_bounds(text) == []


def test_relative_expression_is_unresolved_without_document_date():
    assert [expression.first for expression in find_time_expressions("last week, and in March", None)] == [None, None]


def test_relative_day_is_unresolved_with_year_precision_date():
    assert get_bounds("yesterday", parse_time_value("2023")) == []


@pytest.mark.parametrize(
    ("words", "start", "end"),
    [
        ("was 3 March", "2023-03-03", "2023-03-04"),
        ("the first Monday of July 2024", "2024-07-01", "2024-07-02"),
        ("the last Friday of the month", "2023-05-26", "2023-05-27"),
        ("the rest of the year", "2023-05-24", "2024-01-01"),
        ("two Sundays from now", "2023-06-04", "2023-06-05"),
        ("this coming weekend", "2023-05-27", "2023-05-29"),
        ("a year and a half ago", "2021-11-24", "2021-11-25"),
        ("before the end of the year", None, "2024-01-01"),
        ("from the 4th to the 22nd next month", "2023-06-04", "2023-06-23"),
        ("more than two weeks ago", None, "2023-05-10"),
        ("less than two weeks ago", "2023-05-10", "2023-05-24"),
        ("more than 3 days from now", "2023-05-27", None),
        ("the 2nd week of June 2023 on Friday", "2023-06-09", "2023-06-10"),
        (">= 2019", "2019-01-01", None),
    ],
)
def test_enclosing_expression_is_preferred_over_inner_date(words, start, end):
    assert get_bounds(words)[0] == (start, end)


def test_later_is_relative_to_previous_expression():
    assert (
        find_time_expressions("It opened in 2010 and closed two years later.", None)[1].first.time_value.text == "2012"
    )


TOKENS = [
    "31",
    "February",
    "9999",
    "0",
    "2024",
    "-",
    "/",
    "to",
    "last",
    "next",
    "years",
    "ago",
    "from",
    "since",
    "Q4",
    "week",
    "of",
    "the",
    "end",
    "99",
    "İ",
    "\n",
    ".",
    "in",
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=8), st.sampled_from(["0001", "2024-02-29", "9999-12-31"]))
def test_arbitrary_tokens_produce_valid_spans_and_ordered_bounds(tokens, date):
    text, document_date = " ".join(tokens), parse_time_value(date)
    for annotation in annotate_times(text, find_time_expressions(text, document_date), document_date):
        assert text[slice(*annotation.span)] == annotation.text
        assert not (annotation.start and annotation.end) or annotation.start <= annotation.end
