import pytest

from extract.services.import_setup import propose_import_setup


@pytest.fixture
def propose_setup(ledger, tmp_path):
    def propose_for_text(text, name="staff.csv", **choices):
        (tmp_path / name).write_text(text)
        return propose_import_setup(ledger.conn, ledger.auth, tmp_path / name, name, **choices)

    return propose_for_text


@pytest.mark.parametrize(
    ("text", "targets", "expected"),
    [
        (
            "Staff, March\n\n#;Surname;First name;Title;Started;Boss\n1;Reis;Ana;Chief;2019;\n2;Lind;Bo;Clerk;2020;1",
            ["subject_id", "subject.last_name", "subject.first_name:person", "title", "valid_from",
             "reports_to.object_id"],
            ["Bo Lind reports to Ana Reis (since 2020)", "Bo Lind title Clerk (since 2020)"],
        ),
        (
            "Who,Employer,Salary,Currency,Bonus,Bonus %,Start\nBo Lind,Corvane,5,SEK,7,8%,late",
            ["subject:person", "works_at", "salary", "salary.unit", "bonus", "bonus_2", "start"],
            ["Bo Lind bonus 2 8 %", "Bo Lind bonus 7", "Bo Lind salary 5 SEK", "Bo Lind start late",
             "Bo Lind works at Corvane"],
        ),
        (
            '{"Year": 1999, "Project": "Bo Lind", "Depends on": "Atlas"}',
            ["year", "subject:project", "depends_on"],
            ["Bo Lind depends on Atlas", "Bo Lind year 1999"],
        ),
    ],
)  # fmt: skip
def test_suggested_mapping_imports_expected_facts(ledger, propose_setup, import_file, text, targets, expected):
    mapping = propose_setup(text).options.mapping
    assert list(mapping.values()) == targets
    import_file(text, map=[f"{name}={target}" for name, target in mapping.items()])
    assert ledger.describe_facts("Bo Lind") == expected


def test_setup_selects_source_by_columns_and_maps_renamed_column(propose_setup, import_file):
    text = "Name,Firm,Desk,Pay\nBo,Corvane,7,5"
    mapping = ["Name=subject", "Firm=member_of", "Desk=desk", "Pay=salary"]
    import_file(text, source="Staff", sync=True, map=mapping, decimal=",")
    options = propose_setup("Name,Firm,Desk,Wage,Shoe size\nBo,Corvane,7,5,44", "x_20240308.csv").options
    assert (options.source, options.sync, options.decimal, str(options.document_date)) == (
        "Staff", True, ",", "2024-03-08",
    )  # fmt: skip
    assert list(options.mapping.values()) == ["subject", "member_of", "desk", "salary", ""]
    assert propose_setup("Name,Color\nBo,red").options.source == "staff 2"
    assert propose_setup(text, source="").options.source is None
    assert propose_setup("subject,predicate,object\nBo,uses,Wick").options.mapping == {}
