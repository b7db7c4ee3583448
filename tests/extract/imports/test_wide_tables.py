import pytest

from graph.errors import InvalidInputError, NotFoundError
from graph.query import entity_lookup

HEADER = "Name,Employer,Title,Hired,Pay,Boss\n"
MAPPING = [
    "Name=subject:person", "Hired=valid_from", "Employer=works_at", "Title=works_at.role", "Pay=salary",
    "Boss=reports_to",
]  # fmt: skip
STAFF = HEADER + "Ada,Corvane,Clerk,2019,50000,\nBo,Corvane,Clerk,2020,40000,\n"


@pytest.fixture
def sync_month(import_file):
    def sync_file(month, text, **options):
        return import_file(text, date=f"2024-{month:02}-01", source="hr", sync=True, **options)

    return sync_file


def test_changed_values_start_at_file_date_and_keep_that_start(ledger, sync_month):
    sync_month(1, STAFF, map=MAPPING)
    promoted = STAFF.replace("Clerk,2019,50000,", "Chief,2019,55000,Cy")
    sync_month(2, promoted)
    report = sync_month(3, promoted)
    assert (report.added, report.changed, report.removed) == (0, 0, 0)
    sync_month(4, promoted.replace("55000", "50000"))
    assert ledger.describe_facts("Ada") == [
        "Ada reports to Cy (since 2024-02-01)",
        "Ada salary 50000 (2019 to 2024-02-01)",
        "Ada salary 50000 (since 2024-04-01)",
        "Ada salary 55000 (2024-02-01 to 2024-04-01)",
        "Ada works at Corvane (role: Chief; since 2024-02-01)",
        "Ada works at Corvane (role: Clerk; 2019 to 2024-01-31)",
    ]


def test_changed_value_without_start_begins_at_file_date(ledger, sync_month):
    mapping = ["Name=subject", "Pay=salary", "Boss=reports_to"]
    for month, pay in enumerate((1, 2, 2, 1, 1), 1):
        report = sync_month(month, f"Name,Pay,Boss\nAda,{pay},Cy", map=mapping)
    assert (report.added, report.changed, report.conflicts) == (0, 0, 0)
    assert ledger.describe_facts("Ada") == [
        "Ada reports to Cy",
        "Ada salary 1 (since 2024-04-01)",
        "Ada salary 1 (until 2024-02-01)",
        "Ada salary 2 (2024-02-01 to 2024-04-01)",
    ]


def test_second_file_with_same_date_corrects_first(ledger, sync_month):
    sync_month(1, STAFF, map=MAPPING)
    sync_month(2, STAFF.replace("50000", "5500"))
    sync_month(2, STAFF.replace("50000", "55000"))
    assert ledger.describe_facts("Ada", predicate="salary") == [
        "Ada salary 50000 (2019 to 2024-02-01)",
        "Ada salary 55000 (since 2024-02-01)",
    ]
    sync_month(2, STAFF)
    assert ledger.describe_facts("Ada", predicate="salary") == ["Ada salary 50000 (since 2019)"]


def test_corrected_hire_date_and_rehire_keep_their_stated_start(ledger, sync_month):
    sync_month(1, STAFF, map=MAPPING)
    sync_month(2, HEADER + "Ada,Corvane,Clerk,2018,50000,")
    sync_month(4, HEADER + "Ada,Corvane,Clerk,2018,50000,\nBo,Corvane,Clerk,2024-03-15,45000,")
    assert ledger.describe_facts("Ada", predicate="salary") == ["Ada salary 50000 (since 2018)"]
    assert ledger.describe_facts("Bo", predicate="salary") == [
        "Bo salary 40000 (2020 to 2024-02-01)",
        "Bo salary 45000 (since 2024-03-15)",
    ]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (HEADER, {}, "has no rows"),
        (HEADER + "Ada,Corvane,Clerk,2019,,", {}, "'Pay', which is empty"),
        (HEADER.replace("\n", ",Wage\n") + "Ada,Corvane,Clerk,2019,,,5", {}, "may be in 'Wage'"),
        (STAFF.replace("Pay", "Wage"), {}, "mapped columns"),
        (STAFF, {"map": MAPPING[:-2]}, "'Pay', which is missing or not mapped"),
    ],
)
def test_sync_rejects_file_that_lost_rows_or_column(ledger, sync_month, text, options, cause):
    sync_month(1, STAFF, map=MAPPING)
    initial_time = ledger.last_transaction_time
    with pytest.raises(InvalidInputError, match=cause):
        sync_month(2, text, **options)
    assert ledger.last_transaction_time == initial_time


def test_sync_rejects_renamed_optional_column_until_allowed(ledger, sync_month):
    text = "subject,predicate,object,valid_from\nAda,works_at,Corvane,2020"
    sync_month(1, text)
    assert sync_month(2, text.replace("valid_from", "start")).unchanged == 1
    with pytest.raises(InvalidInputError, match=r"'start', which is missing.*'Hired'"):
        sync_month(3, text.replace("valid_from", "Hired"))
    assert sync_month(3, text.replace("valid_from", "Hired"), allow_missing_columns=True).document_id


def test_source_with_saved_mapping_accepts_standard_columns(ledger, import_file):
    import_file(STAFF, source="hr", map=MAPPING)
    assert import_file("subject,predicate,object\nAda,uses,Wick", source="hr").added == 1


def test_skip_invalid_imports_nothing_from_invalid_row(ledger, import_file):
    report = import_file(STAFF.replace("Corvane,Clerk,2019,50000", "Halden,,,lots"), map=MAPPING, skip_invalid=True)
    assert ([row for row, _ in report.invalid], report.added, report.new_entities) == ([2], 2, 2)
    with pytest.raises(NotFoundError):
        ledger.get_entity("Ada")


def test_placeholders_state_nothing(ledger, import_file):
    rows = "Ada,Corvane,tbd,,T.B.C.,TBC\nBo,Corvane,,,unknown,(vacant)\nVACANT,Corvane,Clerk,,1,Ada\nVacant,Halden,,,2,"
    assert import_file(HEADER + rows, map=MAPPING).new_entities == 3
    assert ledger.describe_facts("Corvane") == ["Ada works at Corvane", "Bo works at Corvane"]
    report = import_file("subject,predicate,object\nAda,reports_to,Tbc\nFlat 2,status,Vacant")
    assert (report.added, report.notes) == (1, ["Row 2 was skipped, because 'Tbc' is a placeholder."])


SAME_NAME_ROWS = "Name,Born,Employer\nJohn Smith,1970-01-02,Corvane\njohn smith,1991-05-06,Halden\n"
SAME_NAME_MAPPING = ["Name=subject:person", "Born=birth_date", "Employer=works_at"]


def test_same_name_rows_are_rejected_until_column_tells_them_apart(ledger, sync_month):
    report = sync_month(1, SAME_NAME_ROWS, map=SAME_NAME_MAPPING)
    assert report.refused and report.same_name_groups == [("John Smith", [2, 3], ["Born", "Employer"], "")]
    assert "Rows 2 and 3" in report.invalid[0].reason and "id column" in report.invalid[0].reason
    sync_month(1, SAME_NAME_ROWS, map=SAME_NAME_MAPPING, same_name_decisions=["John Smith=Born"])
    assert len(entity_lookup.search_entities(ledger.open_snapshot(), "John Smith")) == 2
    report = sync_month(2, SAME_NAME_ROWS.replace("John Smith,1970-01-02,Corvane\n", ""))
    assert (report.added, report.new_entities, report.unchanged) == (0, 0, 2)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (SAME_NAME_ROWS, {"map": SAME_NAME_MAPPING, "same_name_decisions": ["*=same"]}),
        (SAME_NAME_ROWS, {"map": ["Name=subject", "Employer=works_at"]}),
        (
            "Name,Employer,Pay,From,To\nJohn Smith,Corvane,1,2010,2012\nJohn Smith,Halden,2,2013,",
            {"map": ["Name=subject", "Employer=works_at", "Pay=salary", "From=valid_from", "To=valid_to"]},
        ),
    ],
    ids=["decided", "list", "history"],
)
def test_repeated_name_is_one_entity(ledger, import_file, text, options):
    assert import_file(text, **options).new_entities == 3


def test_zero_padded_id_matches_stored_id_with_same_name(ledger, sync_month):
    sync_month(1, "No,Name,Boss\n1,Ada,\n2,Bo,1", map=["No=subject_id", "Name=subject", "Boss=reports_to.object_id"])
    report = sync_month(2, "No,Name,Boss\n001,Ada,\n002,Bo,001\n0002,Cy,001")
    assert (report.added, report.changed, report.new_entities) == (1, 0, 1)


def test_organization_chart_names_its_root_and_skips_totals(ledger, import_file):
    mapping = ["No=subject_id", "Name=subject:person", "Boss=reports_to.object_id", "Pay=salary"]
    report = import_file("No,Name,Boss,Pay\n2,Bo,1,5\n1,Ada,,\n3,Cy,,\n,Total,,5\nSum,,,5", map=mapping)
    assert (report.added, report.new_entities) == (2, 2)
    assert ledger.describe_facts("Ada") == ["Bo reports to Ada"]
