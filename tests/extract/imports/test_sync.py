import pytest

from graph.errors import InvalidInputError, InvalidStateError
from graph.ledger import decisions, merges

HEADER = "subject,predicate,object,valid_from,valid_to,role\n"
CONSTANT_ROW = "Ilse,uses,Tallow,2001,,"
WEEKS = ("2024-03-01", "2024-03-08", "2024-03-15", "2024-03-22")


@pytest.fixture
def sync_weekly(import_file):
    """Return a function that syncs one file per week, each with the given rows."""

    def sync_files(*files, first=0, **options):
        texts = (HEADER + "\n".join([CONSTANT_ROW, rows]) for rows in files)
        return [
            import_file(t, date=d, source="hr", sync=True, **options)
            for t, d in zip(texts, WEEKS[first:], strict=False)
        ]

    return sync_files


def get_facts(ledger, **times):
    return [fact.removeprefix("Ilse ") for fact in ledger.describe_facts("Ilse", **times) if "Tallow" not in fact]


SYNC_SCENARIOS = {
    "an omitted past interval survives a new interval": (
        ["Ilse,uses,Wick,2018,2020,", "", "Ilse,uses,Wick,2024,,"],
        ["uses Wick (2018 to 2020)", "uses Wick (since 2024)"],
    ),
    "an omitted row ends at the file's date, once": (
        ["Ilse,uses,Wick,2020,,", "", ""],
        ["uses Wick (2020 to 2024-03-08)"],
    ),
    "an omitted undated row ends too": (
        ["Ilse,uses,Wick,,,", "Ilse,uses,Wick,,,", ""],
        ["uses Wick (until 2024-03-15)"],
    ),
    "a row that had ended stays as history": (["Ilse,uses,Wick,2020,2021,", ""], ["uses Wick (2020 to 2021)"]),
    "an end in the future is brought forward": (
        ["Ilse,uses,Wick,2020,2030,", "", ""],
        ["uses Wick (2020 to 2024-03-08)"],
    ),
    "a start in the future is cancelled": (["Ilse,uses,Wick,2030,,", ""], []),
    "an omitted event is retracted": (["Ilse,founded,Corvane,2020,,", "Ilse,founded,Corvane,2020,,", ""], []),
    "an eternal fact is replaced": (["Ilse,born_in,Ghent,,,", "Ilse,born_in,Porto,,,"], ["born in Porto"]),
    "edited dates replace the old": (["Ilse,uses,Wick,2018,,", "Ilse,uses,Wick,2020,,"], ["uses Wick (since 2020)"]),
    "a stated end is applied": (
        ["Ilse,uses,Wick,2018,,", "Ilse,uses,Wick,2018,2023,", ""],
        ["uses Wick (2018 to 2023)"],
    ),
    "an end that is removed reopens": (
        ["Ilse,uses,Wick,2018,2023,", "Ilse,uses,Wick,2018,,"],
        ["uses Wick (since 2018)"],
    ),
    "a dated row that returns holds again": (
        ["Ilse,uses,Wick,2020,,", "", "Ilse,uses,Wick,2020,,"],
        ["uses Wick (since 2020)"],
    ),
    "a row that returned can end again": (
        ["Ilse,uses,Wick,2020,,", "", "Ilse,uses,Wick,2020,,", ""],
        ["uses Wick (2020 to 2024-03-22)"],
    ),
    "a later interval leaves the first one ended": (
        ["Ilse,uses,Wick,2020,,", "", "Ilse,uses,Wick,2024-03-14,,"],
        ["uses Wick (2020 to 2024-03-08)", "uses Wick (since 2024-03-14)"],
    ),
    "an undated row that returns is a second interval": (
        ["Ilse,uses,Wick,,,", "", "Ilse,uses,Wick,,,", ""],
        ["uses Wick (until 2024-03-08)", "uses Wick (until 2024-03-22)"],
    ),
    "a successor's own start ends the old value": (
        ["Ilse,lives_in,Ghent,2020,,", "Ilse,lives_in,Porto,2024-02,,", "Ilse,lives_in,Porto,2024-02,,"],
        ["lives in Ghent (2020 to 2024-02)", "lives in Porto (since 2024-02)"],
    ),
    "another role from the same start begins at the file's date": (
        ["Ilse,works_at,Wick,2020,,Clerk", "Ilse,works_at,Wick,2020,,Chief", "Ilse,works_at,Wick,2020,,Chief"],
        ["works at Wick (role: Chief; since 2024-03-08)", "works at Wick (role: Clerk; 2020 to 2024-03-07)"],
    ),
    "another value from the same start is a correction": (
        ["Ilse,salary,2800,2020,,", "Ilse,salary,28000,2020,,"],
        ["salary 28000 (since 2020)"],
    ),
}


@pytest.mark.parametrize(("files", "expected"), SYNC_SCENARIOS.values(), ids=SYNC_SCENARIOS)
def test_sync_produces_expected_facts_and_each_sync_is_reversible(ledger, sync_weekly, delete_import, files, expected):
    reports, states = [], []
    for week, rows in enumerate(files):
        reports += sync_weekly(rows, first=week)
        states.append(get_facts(ledger))
    assert states.pop() == expected
    assert not any(report.conflicts for report in reports)
    for report, state in zip(reversed(reports), reversed(states), strict=False):
        delete_import(report)
        assert get_facts(ledger) == state


def test_sync_replaces_edited_value_at_document_date(ledger, sync_weekly):
    reports = sync_weekly("Ilse,salary,28000,,,", "Ilse,salary,32000,,,", "Ilse,salary,28000,,,")
    values = [
        [f.value.text for f in ledger.list_facts("Ilse", predicate="salary", at=day)] for day in (*WEEKS, "2024-03-07")
    ]
    assert values == [["28000"], ["32000"], ["28000"], ["28000"], ["28000"]]
    assert not any(report.conflicts for report in reports)


def test_sync_ends_previous_role_when_role_changes(ledger, sync_weekly):
    sync_weekly("Ilse,works_at,Corvane,,,Engineer", "Ilse,works_at,Corvane,,,Manager")
    roles = [
        [f.qualifiers["role"].text for f in ledger.list_facts("Corvane", at=day)] for day in ("2024-03-07", WEEKS[1])
    ]
    assert roles == [["Engineer"], ["Manager"]]


def test_undated_sync_uses_transaction_time(ledger, import_file):
    with_row, without_row = HEADER + f"{CONSTANT_ROW}\nIlse,uses,Wick,,,", HEADER + CONSTANT_ROW
    for text, expected_count in ((with_row, 1), (without_row, 0), (with_row, 1), (without_row, 0)):
        import_file(text, source="hr", sync=True)
        assert (len(get_facts(ledger, at="2020")), len(get_facts(ledger, at="2999"))) == (1, expected_count)
    assert import_file(without_row, source="hr", sync=True).document_id is None


def test_sync_ends_only_rows_of_its_source(ledger, sync_weekly, import_file):
    import_file(HEADER + "Ilse,uses,Flint,2020,,", source="crm")
    ledger.assert_fact("Ilse", "uses", "Wick", "2020")
    sync_weekly("", "Ilse,uses,Ember,,,")
    assert len(get_facts(ledger, at="2025")) == 3


def test_sync_matches_rows_across_merged_entities(ledger, sync_weekly):
    sync_weekly("Ilse,works_at,IBM,2020,,\nIlse,spouse_of,Joran,2020,,\nJoran,works_at,Big Blue,,,")
    short, long = ledger.get_entity("IBM"), ledger.get_entity("Big Blue")
    with ledger.write_transaction() as tx:
        merges.merge_entities(tx, short.id, long.id)
    (report,) = sync_weekly(
        "Ilse,works_at,Big Blue,2020,,\nJoran,spouse_of,Ilse,2020,,\nJoran,works_at,IBM,,,", first=1
    )
    assert (report.unchanged, len(get_facts(ledger, at="2025"))) == (4, 2)


def test_sync_does_not_end_fact_of_skipped_invalid_row(ledger, sync_weekly):
    sync_weekly("Joran,uses,Wick,2020,,", "Joran,uses,Wick,20x0,,", skip_invalid=True)
    assert ledger.describe_facts("Joran") == ["Joran uses Wick (since 2020)"]
    sync_weekly("", first=2)
    assert ledger.describe_facts("Joran") == ["Joran uses Wick (2020 to 2024-03-15)"]


def test_sync_ending_does_not_restore_retracted_fact(ledger, sync_weekly):
    sync_weekly("Ilse,uses,Wick,2020,,")
    (incorrect_fact,) = ledger.list_facts("Wick")
    with ledger.write_transaction("fact.retract") as tx:
        decisions.retract_fact(tx, incorrect_fact.id)
    sync_weekly("Ilse,uses,Wick,2020,,", "", first=1)
    assert get_facts(ledger) == []


def test_deleting_original_import_removes_its_ending(ledger, sync_weekly, delete_import):
    delete_import(sync_weekly("Ilse,uses,Wick,2020,,", "")[0])
    assert ledger.describe_facts("Ilse") == ["Ilse uses Tallow (since 2001)"]


def test_sync_rejects_missing_source_and_earlier_date(sync_weekly, import_file):
    with pytest.raises(InvalidInputError, match="--source"):
        import_file(HEADER, sync=True)
    sync_weekly("", first=2)
    with pytest.raises(InvalidStateError, match="already has one dated 2024-03-15"):
        sync_weekly("Ilse,uses,Wick,,,")


WIDE_MAPPING = [
    "No=subject_id",
    "Name=subject:person",
    "Employer=works_at",
    "Title=works_at.role",
    "Hired=works_at.valid_from",
]


def test_wide_format_import_uses_column_mapping(ledger, import_file):
    header = "No;Name;Employer;Title;Hired;Pay;Currency;Team;Boss;Start\n"
    mapping = [*WIDE_MAPPING, "Pay=salary,Currency=salary.unit", "Team=team:project", "Boss=reports_to.object_id"]
    rows = "1;Ilse;Corvane;Chief;15.03.2020;28.000,50;EUR;;;x\n2;Joran;;;;;;Atlas;1;\n"
    report = import_file(header + rows, map=mapping, source="hr", sync=True, date=WEEKS[0])
    assert (report.new_predicates, report.ignored_columns) == (["team"], ["Start"])
    assert ledger.describe_facts("Joran") == ["Joran reports to Ilse", "Joran team Atlas"]
    assert ledger.describe_facts("Ilse", predicate="salary") == ["Ilse salary 28000.5 EUR"]
    (job,) = ledger.list_facts("Corvane")
    assert (str(job.valid_from), job.qualifiers["role"].text) == ("2020-03-15", "Chief")
    import_file(header + rows.replace("Atlas", ""), map=mapping, source="hr", sync=True, date=WEEKS[1])
    assert ledger.describe_facts("Joran", at="2025") == ["Joran reports to Ilse"]


def test_source_name_ignores_letter_case(ledger, sync_weekly, import_file):
    sync_weekly("Ilse,uses,Wick,2020,,")
    import_file(HEADER + CONSTANT_ROW, source=" HR", sync=True, date=WEEKS[1])
    assert get_facts(ledger) == ["uses Wick (2020 to 2024-03-08)"]


def test_fact_lists_only_first_and_latest_file_of_each_source(ledger, sync_weekly, import_file):
    other_ids = [import_file(f"{HEADER}{CONSTANT_ROW}\n{name},uses,Wick").document_id for name in ("Bo", "Cy", "Di")]
    reports = sync_weekly("", "", "", "")
    (fact,) = ledger.list_facts("Ilse")
    assert fact.document_ids == [*other_ids, reports[0].document_id, reports[-1].document_id]


def test_unchanged_row_is_evidence_against_older_statement_that_arrives_later(ledger, sync_weekly, import_file):
    sync_weekly(*["Ilse,salary,28000,,,"] * 3)
    import_file(HEADER + "Ilse,salary,30000,,,", date="2024-03-04")
    assert [fact.value.text for fact in ledger.list_facts("Ilse", predicate="salary", at="2025")] == ["28000"]
