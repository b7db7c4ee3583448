from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graph.errors import InvalidInputError
from graph.model.literals import parse_value
from graph.model.time_values import format_valid_time, parse_time_value
from graph.query.snapshot import parse_exclusive_end, parse_inclusive_end, parse_start_instant, parse_valid_time_filter


@pytest.mark.parametrize(
    ("text", "expected_text", "precision"),
    [
        ("2023", "2023", "year"),
        (" 2024-02 ", "2024-02", "month"),
        ("2024-02-29", "2024-02-29", "day"),
        ("2024-03-01T01+02:00", "2024-02-29T23Z", "hour"),
        ("2024-03-01T10+05:30", "2024-03-01T04:30Z", "minute"),
        ("2024-03-01 10:20:30.5", "2024-03-01T10:20:30Z", "second"),
    ],
)
def test_parse_time_value_keeps_precision_and_converts_to_utc(text, expected_text, precision):
    time_value = parse_time_value(text)
    assert (time_value.text, time_value.precision) == (expected_text, precision)
    assert parse_time_value(expected_text) == time_value


@pytest.mark.parametrize("text", ["yesterday", "2023-02-29", "03/04/2024", "0000", "2024-13", "２０２４"])
def test_parse_time_value_error_names_the_parameter(text):
    with pytest.raises(InvalidInputError, match=r"^valid_from is"):
        parse_time_value(text, "valid_from")


@given(st.text() | st.from_regex(r"\A(0001|9999|\d{4})(-\d\d(-\d\d(T\d\d(:\d\d(:\d\d)?)?([+-]\d\d:\d\d)?)?)?)?\Z"))
def test_arbitrary_text_parses_or_raises_invalid_input_error(text):
    with suppress(InvalidInputError):
        assert parse_start_instant(text, "since") == parse_valid_time_filter(text).start
        assert (
            parse_start_instant(text, "since")
            <= parse_inclusive_end(text, "as_of")
            <= parse_exclusive_end(text, "until")
        )


def test_format_valid_time_keeps_precision_and_marks_unknown_end():
    assert format_valid_time("2023", None, "state") == "since 2023"
    assert format_valid_time("2023-05-04", None, "event") == "on 2023-05-04"
    assert format_valid_time("2023", "unknown", "state") == "from 2023, ended (date unknown)"
    assert format_valid_time(None, "2019", "state") == "until 2019"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1200.50", 1200.5), ("1e3", 1000), ("-0", 0), ("0.1234567890123456789012", "0.1234567890123456789012")],
)
def test_parse_value_keeps_numbers_exact(text, expected):
    assert parse_value(text, "number").raw == expected
