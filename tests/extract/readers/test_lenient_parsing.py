from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extract.readers.lenient_parsing import parse_lenient_end, parse_lenient_time, parse_lenient_value
from graph.errors import InvalidInputError

DATES = {
    "2024": ["2024", "2024.0", " 2024 "],
    "2024-03": ["2024-03", "March 2024", "mar. 2024", "3/2024", "2024/3", "Mar-2024"],
    "2024-Q2": ["Q2 2024", "2024-Q2"],
    "2024-03-15": [
        "15 March 2024", "March 15th, 2024", "15-Mar-2024", "15/3/2024", "3/15/2024", "15.03.2024", "2024/03/15",
        "20240315", "45366", "2024-03-15 00:00:00", "Friday, March 15, 2024", "the 15th of March 2024",
    ],
    "2024-03-03": ["03/03/2024"],
    "0116": ["0116"],
    "2024-03-15T14:30Z": ["3/15/2024 2:30 PM", "2024-03-15 14:30", "2024-03-15T15:30+01:00", "15 Mar 2024 14:30 UTC"],
    "2024-03-15T00:00:00Z": ["2024-03-15T00:00:00Z", "2024-03-15T00:00:00.000+00:00"],
    "2024-03-15T09Z": ["2024-03-15T09Z"],
}  # fmt: skip
NUMBERS = {
    "1200.5": ["1200.50", "1,200.50", "1.200,50", "1 200,5", "1’200.50", "1\u202f200,50", "1.2005E+3", "1200,5"],
    "-1200.5": ["-1200.5", "−1200.5", "(1,200.50)"],
    "1234567": ["1,234,567", "1.234.567", "12,34,567"],
    "0.125": ["0,125", ".125", "０.１２５"],
    "40000000 USD": ["$40M", "40 million USD", "USD 40,000,000", "$40,000,000.00"],
    "12.5 EUR": ["12,50 €", "€12.50"],
    "15 %": ["15%"],
    "5 km": ["5 km", "5km"],
    "300 K": ["300 K"],
    "60000": ["60K", "60 k"],
    "70000 EUR": ["70.000 €", "€70,000", "EUR 70.000", "70 K €"],
    "40000 GBP": ["£40,000"],
    "5 CAD": ["C$5", "$5 CAD"],
    "1200 PLN": ["1.200 zł"],
}


@pytest.mark.parametrize(("text", "expected"), [(text, iso) for iso, texts in DATES.items() for text in texts])
def test_parse_lenient_time_keeps_precision(text, expected):
    assert parse_lenient_time(text).text == expected


def test_parse_lenient_end_accepts_open_and_unknown():
    assert [parse_lenient_end(text) for text in ("", "Present", "n/a", "9999-12-31", "Unknown")] == [None] * 4 + [
        "unknown"
    ]
    assert parse_lenient_end("Q2 2024").text == "2024-Q2"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/04/2024", "day first or month first"), ("15/03/24", "four digits"), ("Mar-24", "four digits"),
        ("31/02/2024", "not a time"), ("soon", "not a time"), ("2019-2020", "not a time"), ("present", "not a time"),
        ("2024-03-15 25:00 pm", "25:00 pm"), ("2024-03-15 13:00 am", "13:00 am"), ("2024-03-15 0:10 pm", "0:10 pm"),
        ("2024-03-15 25:00", "25:00"), ("2024-03-15 9:61", "9:61"),
    ],
)  # fmt: skip
def test_parse_lenient_time_rejects_ambiguous_or_invalid_date(text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_lenient_time(text)


@pytest.mark.parametrize(("text", "expected"), [(text, plain) for plain, texts in NUMBERS.items() for text in texts])
def test_parse_lenient_value_parses_number_formats_exactly(text, expected):
    assert str(parse_lenient_value(text, "number", default_decimal_mark=None)) == expected


@pytest.mark.parametrize("text", ["1,2,3", "12 34", "$5m", "ten", "10-20", "1.234", "1.234 KWD", "$1.234M", "€5 USD"])
def test_parse_lenient_value_rejects_ambiguous_or_invalid_number(text):
    with pytest.raises(InvalidInputError):
        parse_lenient_value(text, "number", default_decimal_mark=None)


@pytest.mark.parametrize(
    ("text", "unit", "written_unit"), [("€5", "USD", "EUR"), ("$60,000", "EUR", r"\$"), ("US$5", "CAD", "USD")]
)
def test_parse_lenient_value_rejects_currency_that_differs_from_unit(text, unit, written_unit):
    with pytest.raises(InvalidInputError, match=f"written in {written_unit}, and its unit is {unit}"):
        parse_lenient_value(text, "number", unit)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("$5", {"unit": "CAD"}, "5 CAD"),
        ("¥5", {"unit": "JPY"}, "5 JPY"),
        ("$5", {"default_unit": "CAD"}, "5 CAD"),
        ("$5", {"default_unit": "EUR"}, "5 USD"),
        ("70.000", {"unit": "EUR"}, "70000 EUR"),
        ("€1.859", {"decimal_mark": "."}, "1.859 EUR"),
        ("300K", {"default_unit": "K"}, "300 K"),
        ("60 K", {"default_unit": "EUR"}, "60000 EUR"),
    ],
)
def test_parse_lenient_value_uses_declared_unit_and_decimal_mark(text, options, expected):
    assert str(parse_lenient_value(text, "number", **options)) == expected


@given(st.text("0123456789/-.,: TZeqQ+%$marpm²٣", max_size=20) | st.text(max_size=20))
def test_parsers_accept_or_reject_arbitrary_text(text):
    for parse in (parse_lenient_time, parse_lenient_end, lambda text: parse_lenient_value(text, "number")):
        with suppress(InvalidInputError):
            assert parse(text) == parse(f" {text} ")
