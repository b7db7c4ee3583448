"""Computing facts from observations with valid times."""

from itertools import permutations

import pytest

from graph.ledger import decisions
from graph.query.entity_facts import get_entity_facts

ANN, TOM, COMPANY = "Ann", "Tom", "Corvane"


def make_statement(subject, predicate, object, valid_from=None, valid_to=None, **options):
    return (subject, predicate, object, valid_from, valid_to), options


def make_job_statement(valid_from=None, valid_to=None, **options):
    return make_statement(ANN, "works_at", COMPANY, valid_from, valid_to, **options)


def make_cfo_statement(person, valid_from=None, valid_to=None, **options):
    return make_statement(person, "cfo_of", COMPANY, valid_from, valid_to, **options)


JOB, ANN_CFO, TOM_CFO = "Ann works at Corvane", "Ann CFO of Corvane", "Tom CFO of Corvane"
ACQUISITION = "Corvane acquired Tallow"

TIMELINE_CASES = {
    "an undated observation supports the dated one": (
        [make_job_statement(), make_job_statement("2019")],
        [f"{JOB} (since 2019)"],
    ),
    "an ending closes it": (
        [make_job_statement("2019"), make_job_statement(None, "2021-06")],
        [f"{JOB} (2019 to 2021-06)"],
    ),
    "overlapping ranges join": (
        [make_job_statement("2010", "2015"), make_job_statement("2013", "2018")],
        [f"{JOB} (2010 to 2018)"],
    ),
    "the more precise of two overlapping starts is used": (
        [make_job_statement("2019"), make_job_statement("2019-03")],
        [f"{JOB} (since 2019-03)"],
    ),
    "disjoint ranges are separate intervals": (
        [make_job_statement("2010", "2012"), make_job_statement("2014")],
        [f"{JOB} (2010 to 2012)", f"{JOB} (since 2014)"],
    ),
    "leaving and rejoining are two intervals": (
        [make_job_statement("2010"), make_job_statement(None, "2015"), make_job_statement("2020")],
        [f"{JOB} (2010 to 2015)", f"{JOB} (since 2020)"],
    ),
    "an ending in the year of the start closes it": (
        [make_job_statement("2019-03"), make_job_statement(None, "2019")],
        [f"{JOB} (2019-03 to 2019)"],
    ),
    "another role is another fact, and leaving ends both": (
        [
            make_job_statement("2019", role="engineer"),
            make_job_statement("2021", role="manager"),
            make_job_statement(None, "2023"),
        ],
        [f"{JOB} (role: engineer; 2019 to 2023)", f"{JOB} (role: manager; 2021 to 2023)"],
    ),
    "an ending with later evidence closes an earlier observation": (
        [make_job_statement(evidence_date="2025-01-10"), make_job_statement(None, "2023", evidence_date="2025-02-01")],
        [f"{JOB} (until 2023)"],
    ),
    "evidence after an ending starts a new interval": (
        [
            make_job_statement(evidence_date="2024-01-05"),
            make_job_statement(None, "unknown", evidence_date="2024-03-05"),
            make_job_statement(evidence_date="2024-06-05"),
        ],
        [JOB, f"{JOB} (ended (date unknown))"],
    ),
    "a successor ends an open row": (
        [make_cfo_statement(TOM, "2015"), make_cfo_statement(ANN, "2024-03")],
        [f"{ANN_CFO} (since 2024-03)", f"{TOM_CFO} (2015 to 2024-03)"],
    ),
    "a return after a successor is a new interval": (
        [make_cfo_statement(TOM, "2010"), make_cfo_statement(ANN, "2015"), make_cfo_statement(TOM, "2020")],
        [f"{ANN_CFO} (2015 to 2020)", f"{TOM_CFO} (2010 to 2015)", f"{TOM_CFO} (since 2020)"],
    ),
    "a conflicting value does not end a fact restated from the same date": (
        [make_cfo_statement(TOM, "2010"), make_cfo_statement(TOM, "2015"), make_cfo_statement(ANN, "2015")],
        [f"{ANN_CFO} (since 2015)", f"{TOM_CFO} (since 2010)"],
    ),
    "a stated end is never overwritten": (
        [make_cfo_statement(TOM, "2010", "2020"), make_cfo_statement(ANN, "2015")],
        [f"{ANN_CFO} (since 2015)", f"{TOM_CFO} (2010 to 2020)"],
    ),
    "a successor dates an end that was unknown": (
        [make_cfo_statement(TOM, "2010", "unknown", evidence_date="2026-01-01"), make_cfo_statement(ANN, "2024")],
        [f"{ANN_CFO} (since 2024)", f"{TOM_CFO} (2010 to 2024)"],
    ),
    "an event on another date is another fact": (
        [make_statement(COMPANY, "acquired", "Tallow", date) for date in ("2019", "2019-03-04", "2021")],
        [f"{ACQUISITION} (in 2021)", f"{ACQUISITION} (on 2019-03-04)"],
    ),
}


@pytest.mark.parametrize(("statements", "expected"), TIMELINE_CASES.values(), ids=TIMELINE_CASES)
def test_facts_are_independent_of_arrival_order(ledger_factory, statements, expected):
    for order in permutations(statements):
        ledger = ledger_factory()
        for statement, options in order:
            ledger.assert_fact(*statement, **options)
        assert ledger.describe_facts(COMPANY) == expected


@pytest.mark.parametrize(
    ("statement", "times_inside", "times_outside"),
    [
        (
            make_job_statement("2001", "2006"),
            ["2001-01-01", "2006-06", "2006-12-31T23:59:59.999999Z"],
            ["2000", "2007"],
        ),
        (
            make_job_statement("2024-03-05T09:00Z", "2024-03-05T17:00+02:00"),
            ["2024-03-05T14:59Z"],
            ["2024-03-05T15:00Z"],
        ),
        (make_job_statement(evidence_date="2024-05-01"), ["2024-05-01", "2030"], ["2023", "2024-04-30"]),
        (make_job_statement(), ["0001", "9999"], []),
        (make_job_statement(None, "2019", evidence_date="2024-05-01"), ["2019-01-01", "2019-12-31"], ["2018", "2020"]),
        (make_job_statement("2010", "unknown", evidence_date="2024-05-01"), ["2024-04-30"], ["2024-05-01"]),
        (make_job_statement("2010", "unknown"), [], ["2010", "2024"]),
        (make_statement(COMPANY, "acquired", "Tallow", "2020-02-29"), ["2020", "2020-02-29T12:00Z"], ["2020-03-01"]),
        (make_statement(COMPANY, "acquired", "Tallow"), [], ["2020"]),
        (make_statement(COMPANY, "founding_date", "1999"), ["1066", "2999"], []),
    ],
)
def test_holds_range_follows_stated_times(ledger, statement, times_inside, times_outside):
    ledger.assert_fact(*statement[0], **statement[1])
    assert [at for at in times_inside + times_outside if ledger.describe_facts(COMPANY, at=at)] == times_inside


def test_successor_within_end_period_truncates_predecessor(ledger):
    ledger.assert_fact(TOM, "cfo_of", COMPANY, "2015", "2024")
    ledger.assert_fact(ANN, "cfo_of", COMPANY, "2024-03")
    assert ledger.describe_facts(COMPANY, at="2024-02") == [f"{TOM_CFO} (2015 to 2024)"]
    assert ledger.describe_facts(COMPANY, at="2024-03") == [f"{ANN_CFO} (since 2024-03)"]
    assert not any(fact.conflicting_fact_ids for fact in ledger.list_facts(COMPANY))


def test_undated_fact_is_counted_but_not_returned_before_its_evidence_date(ledger):
    ledger.assert_fact(ANN, "works_at", COMPANY, evidence_date="2024-05-01")
    result = get_entity_facts(ledger.open_snapshot(at="2023"), ledger.get_entity(ANN))
    assert (result.facts, result.total_count, result.matched_count, result.undated_count) == ([], 1, 0, 1)


def test_out_of_order_amendments_give_one_deadline_at_each_time(ledger):
    for deadline, evidence_date in (("2025-09", "2025-03-01"), ("2025-06", "2025-01-01"), ("2025-07", "2025-02-01")):
        ledger.assert_fact("Atlas", "deadline", deadline, evidence_date=evidence_date)
    deadlines = [
        [f.value.text for f in ledger.list_facts("Atlas", at=at)] for at in ("2025-01-15", "2025-02-15", "2026")
    ]
    assert deadlines == [["2025-06"], ["2025-07"], ["2025-09"]]


def test_retracting_successor_reopens_previous_value(ledger):
    ledger.assert_fact(ANN, "salary", 28000, "2022")
    raise_recorded_at = ledger.assert_fact(ANN, "salary", 32000, "2024")
    assert ledger.describe_facts(ANN) == ["Ann salary 28000 (2022 to 2024)", "Ann salary 32000 (since 2024)"]
    with ledger.write_transaction("fact.retract") as tx:
        decisions.retract_fact(tx, ledger.list_facts(ANN, at="2025")[0].id)
    assert ledger.describe_facts(ANN) == ["Ann salary 28000 (since 2022)"]
    assert len(ledger.describe_facts(ANN, as_of=raise_recorded_at)) == 2


@pytest.mark.parametrize(
    "statements",
    [
        [make_cfo_statement(TOM, "2020"), make_cfo_statement(ANN, "2020")],
        [make_cfo_statement(TOM), make_cfo_statement(ANN)],
        [make_cfo_statement(TOM, "2010", "2020"), make_cfo_statement(ANN, "2015", "2022")],
        [make_statement(COMPANY, "revenue", 5, "2023"), make_statement(COMPANY, "revenue", 6, "2023")],
    ],
    ids=["same start", "no dates", "overlapping ranges", "two figures for one period"],
)
def test_unorderable_facts_conflict_until_both_are_kept(ledger, statements):
    for statement, options in statements:
        ledger.assert_fact(*statement, **options)
    first, second = ledger.list_facts(COMPANY)
    assert (first.conflicting_fact_ids, second.conflicting_fact_ids) == ([second.id], [first.id])
    before_resolution = ledger.last_transaction_time
    with ledger.write_transaction("conflict.keep") as tx:
        decisions.keep_both_facts(tx, first.id, second.id)
    assert [(fact.id, fact.conflicting_fact_ids) for fact in ledger.list_facts(COMPANY)] == [
        (first.id, ()),
        (second.id, ()),
    ]
    assert all(fact.conflicting_fact_ids for fact in ledger.list_facts(COMPANY, as_of=before_resolution))


def test_symmetric_fact_stated_in_both_directions_is_one_fact(ledger):
    ledger.assert_fact(ANN, "spouse_of", TOM, "2010")
    ledger.assert_fact(TOM, "spouse_of", ANN, None, "2020")
    assert ledger.describe_facts(ANN) == ["Ann spouse of Tom (2010 to 2020)"]
