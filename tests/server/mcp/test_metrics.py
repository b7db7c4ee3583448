"""Tests of the `metrics` tool."""

from dataclasses import replace

import pytest

from graph.ledger import decisions
from graph.model.literals import Value


@pytest.fixture
def headcount_ledger(ledger):
    ledger.import_rows(
        ("Corvane", "headcount", 100, "2020"),
        ("Corvane", "headcount", 150, "2022-02"),
        ("Corvane", "headcount", 120, "2022-09"),
        ("Tallow", "headcount", 7, "2021", "2022"),
    )
    return ledger


def get_groups(mcp_client, predicate, *keys, **arguments):
    results = mcp_client.call_tool("metrics", mode="grouped", predicates=[predicate], **arguments)["groups"]
    return [tuple(group[key] for key in keys) for group in results]


def test_points_are_ordered_by_valid_time(mcp_client, headcount_ledger):
    points = mcp_client.call_tool("metrics", mode="points", entities=["Corvane"], since="2022-06")["points"]
    assert [(point["value"], point["valid_from"]) for point in points] == [(150, "2022-02"), (120, "2022-09")]


def test_downsampled_series_keeps_endpoints_and_extremes(mcp_client, ledger):
    values = [50 + year % 7 for year in range(30)]
    values[11], values[12] = 999, 1
    ledger.import_rows(*(("Corvane", "headcount", value, str(1990 + year)) for year, value in enumerate(values)))
    [series] = mcp_client.call_tool("metrics", mode="series", entities=["Corvane"], max_points=4)["series"]
    assert [point["value"] for point in series["points"]] == [values[0], 999, 1, values[-1]]
    assert series["total_points"] == 30


def test_state_counts_once_in_each_overlapping_period(mcp_client, headcount_ledger):
    assert get_groups(mcp_client, "headcount", "year", "value", by=["year"], until="2023") == [
        ("2020", 100),
        ("2021", 107),
        ("2022", 127),
        ("2023", 120),
    ]
    assert get_groups(mcp_client, "headcount", "entity", "value", by=["entity"], at="2022-03") == [
        ("Corvane", 150),
        ("Tallow", 7),
    ]
    assert get_groups(mcp_client, "headcount", "quarter", "value", by=["quarter"], at="2022-08-01") == [
        ("2022-Q3", 157)
    ]


def test_total_without_time_excludes_ended_states(mcp_client, headcount_ledger):
    assert get_groups(mcp_client, "headcount", "value") == [(120,)]
    assert get_groups(mcp_client, "headcount", "value", agg="max") == [(150,)]


def test_sum_excludes_nested_periods_and_conflicting_values(mcp_client, ledger):
    ledger.import_rows(
        ("Corvane", "revenue", 40, "2023"),
        ("Corvane", "revenue", 10, "2023-01", "2023-03"),
        ("Corvane", "revenue", 50, "2024"),
        ("Tallow", "revenue", 3),
    )
    ledger.assert_fact("Corvane", "revenue", 55, "2024")
    assert get_groups(mcp_client, "revenue", "year", "value", "disputed", by=["year"]) == [
        ("2023", 40, 0),
        ("2024", 55, 1),
    ]
    assert mcp_client.call_tool("metrics", mode="grouped", predicates=["revenue"], by=["year"])["undated_facts"] == 1


def test_sums_are_exact_and_grouped_by_unit(mcp_client, ledger):
    with ledger.write_transaction() as tx:
        for year, (text, unit) in enumerate([("0.1", "EUR"), ("0.2", "EUR"), ("1" + "0" * 30, "USD"), ("1", "USD")]):
            observation = ledger.make_observation(tx, "Corvane", "raised", 0, str(2020 + year))
            decisions.assert_fact(
                tx, replace(observation, triple=observation.triple._replace(object=Value(text, "number", unit)))
            )
    assert get_groups(mcp_client, "raised", "value", "unit") == [(0.3, "EUR"), ("1" + "0" * 29 + "1", "USD")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mode": "points", "entities": ["Corvane"], "by": ["year"]}, "mode points does not accept by"),
        ({"mode": "series", "predicates": ["headcount"]}, "requires entities"),
        ({"mode": "grouped", "predicates": ["owns"]}, "not a numeric attribute"),
        ({"mode": "grouped", "predicates": ["headcount"], "by": ["year", "month"]}, "at most one period"),
        ({"predicates": ["headcount"]}, "mode is required"),
    ],
)
def test_metrics_rejects_invalid_arguments(mcp_client, headcount_ledger, arguments, message):
    assert message in mcp_client.get_error("metrics", **arguments)
