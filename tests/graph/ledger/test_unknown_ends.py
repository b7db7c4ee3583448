"""Intervals that start after an end of unknown date."""

from itertools import permutations

import pytest

from graph.ledger import decisions
from graph.model.facts import ResolvedObservation, Triple
from graph.model.ontology import Predicate
from graph.model.time_values import EARLIEST, LATEST, UNKNOWN, parse_end_time, parse_optional_time
from tests.graph.ledger.reference_model import compute_with_implementation

JOINED, ENDED_RANGE = ("2015", None, "2020"), ("2015", UNKNOWN, "2024-06-01")
NO_LONGER, REJOINED = (None, UNKNOWN, "2023-05-01"), ("2023", None, "2023-11-01")
FIRST_UNTIL_2022, SINCE_2022 = ("2015", UNKNOWN, "2022-01-01"), ("2022", None, None)
SINCE_2023 = ("2023", None, None)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ([ENDED_RANGE, ("2022", None, "2024-07-01")], {FIRST_UNTIL_2022, SINCE_2022}),
        ([ENDED_RANGE, ("2022", None, "2024-06-01")], {FIRST_UNTIL_2022, SINCE_2022}),
        ([ENDED_RANGE, ("2022", None, None)], {FIRST_UNTIL_2022, SINCE_2022}),
        ([ENDED_RANGE, ("2022", None, "2022-05"), ("2022", None, "2024-07-01")], {FIRST_UNTIL_2022, SINCE_2022}),
        ([ENDED_RANGE, ("2022", "2025", None)], {FIRST_UNTIL_2022, ("2022", "2025", "2026-01-01")}),
        ([ENDED_RANGE, ("2022", None, "2022-05")], {("2015", UNKNOWN, "2024-06-01")}),
        ([ENDED_RANGE, ("2015-03", None, "2025")], {("2015-03", UNKNOWN, "2024-06-01")}),
        ([JOINED, NO_LONGER, REJOINED], {("2015", UNKNOWN, "2023-01-01"), SINCE_2023}),
        ([JOINED, NO_LONGER, (None, UNKNOWN, "2023-06-01"), REJOINED], {("2015", UNKNOWN, "2023-01-01"), SINCE_2023}),
        ([("2015", "2020", None), NO_LONGER, REJOINED], {("2015", "2020", "2021-01-01"), SINCE_2023}),
        ([JOINED, NO_LONGER, ("2018", None, "2023-11-01")], {("2015", UNKNOWN, "2023-05-01")}),
        ([("2023-02", None, "2023-02"), NO_LONGER, REJOINED], {("2023-02", UNKNOWN, "2023-05-01")}),
        ([NO_LONGER, REJOINED], {("2023", UNKNOWN, "2023-05-01")}),
    ],
)
def test_later_start_after_unknown_end_in_any_order(statements, expected):
    for ordered_statements in permutations(statements):
        observations = [
            ResolvedObservation(
                id, Triple(1, "p", 2), {}, parse_optional_time(start), parse_end_time(end), parse_optional_time(date)
            )
            for id, (start, end, date) in enumerate(ordered_statements)
        ]
        facts = [fact for fact, _ in compute_with_implementation(observations, Predicate("p", "p"), set())]
        assert all(fact.holds[0] > EARLIEST for fact in facts)
        assert {
            (fact.valid_from, fact.valid_to, f"{fact.holds[1]:%F}" if fact.holds[1] < LATEST else None)
            for fact in facts
        } == expected


def test_imported_rehire_holds_now(ledger):
    ledger.import_rows(("Bo Lind", "works_at", "Corvane", "2015", UNKNOWN), evidence_date="2024-06-01")
    ledger.import_rows(("Bo Lind", "works_at", "Corvane", "2022"), evidence_date="2024-07-01")
    assert ledger.describe_facts("Bo Lind", at="2026-01-01") == ["Bo Lind works at Corvane (since 2022)"]


def test_manual_unknown_end_closes_all_joined_observations(ledger):
    ledger.import_rows(("Bo Lind", "works_at", "Corvane", "2015"), ("Bo Lind", "works_at", "Corvane", "2016"))
    [fact] = ledger.list_facts("Bo Lind")
    with ledger.write_transaction() as tx:
        decisions.end_fact(tx, fact.id, UNKNOWN)
    assert ledger.describe_facts("Bo Lind") == ["Bo Lind works at Corvane (from 2015, ended (date unknown))"]
