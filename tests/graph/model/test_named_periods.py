from datetime import UTC, datetime, timedelta

import pytest

from extract.readers.lenient_parsing import parse_lenient_end, parse_lenient_time
from graph.errors import InvalidInputError
from graph.model.time_values import make_time_value, parse_time_value


@pytest.mark.parametrize(
    ("spellings", "text", "start", "end"),
    [
        ("Q1 2024|2024q1|1Q 2024|first quarter of 2024|1st quarter, 2024", "2024-Q1", "2024-01-01", "2024-04-01"),
        ("H2 2024|2H2024|the second half of 2024", "2024-H2", "2024-07-01", "2025-01-01"),
        ("2025W01|week 1, 2025|KW 1/2025", "2025-W01", "2024-12-30", "2025-01-06"),
        ("week 53 of 2020", "2020-W53", "2020-12-28", "2021-01-04"),
        ("Fall 2024|autumn of 2024", "2024-autumn", "2024-09-01", "2024-12-01"),
        ("winter 2023/24|Winter 2023-2024", "2023-winter", "2023-12-01", "2024-03-01"),
    ],
)
def test_named_period_keeps_its_bounds(spellings, text, start, end):
    period = parse_time_value(text)
    assert (period.text, str(period.start.date()), str(period.end.date())) == (text, start, end)
    for spelling in spellings.split("|"):
        assert parse_lenient_time(spelling) == parse_lenient_end(spelling) == period


@pytest.mark.parametrize("text", ["2024-Q5", "H3 2024", "2024-W53", "2024-W00", "0000-Q1", "winter 2023/25"])
def test_nonexistent_period_is_rejected(text):
    with pytest.raises(InvalidInputError, match="valid_from"):
        parse_lenient_time(text, "valid_from")


def test_time_prefix_in_sql_equals_to_iso_prefix(conn):
    instants = [datetime(2019, 12, 1, tzinfo=UTC) + timedelta(weeks=count) for count in range(120)]
    precisions = ("year", "half", "season", "quarter", "month", "week", "day", "hour")
    periods = list({make_time_value(instant, precision) for instant in instants for precision in precisions})
    rows = conn.execute(
        "SELECT time_prefix(stored, false) AS first, time_prefix(stored, true) AS last FROM unnest(%s::text[]) stored",
        [[*(period.text for period in periods), "unknown", None]],
    )
    expected = [(period.to_iso_prefix().text, period.to_iso_prefix(is_end=True).text) for period in periods]
    assert list(map(tuple, rows)) == [*expected, ("unknown", "unknown"), (None, None)]
