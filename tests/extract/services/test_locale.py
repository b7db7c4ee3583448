"""Documents and fact files under a knowledge base's locale."""

import pytest

from extract.imports.options import ImportOptions
from extract.services.fact_import import import_facts
from graph.auth import locales
from graph.model.locale import Locale
from graph.review import queries
from tests.support.servers import run_cli, run_cli_json

SENTENCE = "Ada Lind joined Corvane today."


@pytest.fixture(autouse=True)
def set_locale(conn, auth):
    locales.update_locale(conn, auth, Locale("Australia/Sydney", "dmy", "AUD"))


@pytest.mark.parametrize(
    ("path", "header", "date", "expected"),
    [
        ("memo.eml", "From: bo@example.org\nDate: Fri, 15 Mar 2024 21:30:00 -0800", None, "2024-03-15"),
        ("memo.md", "---\ndate: 2024-03-15T21:30:00-08:00\n---", None, "2024-03-15"),
        ("memo.txt", "Memo.", "2024-03-15T21:30:00-08:00", "2024-03-15"),
        ("memo.txt", "Memo.", "2024-03-15T21:30:00Z", "2024-03-16"),
        ("memo.txt", "Date: 06/03/2024", None, "2024-03-06"),
    ],
)
def test_background_extraction_counts_from_local_day(document_client, ledger, path, header, date, expected):
    for _ in range(2):
        document_client.upload_files({path: f"{header}\n\n{SENTENCE}".encode()}, date=date, extract=True)
    document_client.run_jobs()
    [proposal] = queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())
    assert (proposal.statement.valid_from.text, proposal.quotes[0].version) == (expected, 1)


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (["6/3/2024"], "2024-03-06"),
        (["6/3/2024", "12/25/2024"], "2024-06-03"),
        (["2024-03-15 09:30"], "2024-03-14T22:30Z"),
        (["2024-03-15 09:30 UTC"], "2024-03-15T09:30Z"),
        (["Q2 2024"], "2024-Q2"),
    ],
)
def test_import_uses_locale_where_file_determines_nothing(ledger, conn, auth, tmp_path, dates, expected):
    rows = [f"Person {index},salary,$500,{date}" for index, date in enumerate(dates)]
    path = tmp_path / "pay.csv"
    path.write_text("\n".join(["subject,predicate,value,valid_from", *rows]))
    import_facts(conn, auth, path, ImportOptions())
    [fact] = ledger.list_facts("Person 0")
    assert (fact.valid_from, str(fact.value)) == (expected, "500 AUD")


def test_locale_command_changes_only_given_settings(auth, dsn):
    kb = auth.knowledge_base.id
    assert run_cli_json("kb", "locale", kb, "--date-order", "none", "--currency", "nzd", database_url=dsn) == {
        "time_zone": "Australia/Sydney", "date_order": None, "dollar_currency": "NZD",
    }  # fmt: skip
    process = run_cli("kb", "locale", kb, "--time-zone", "Sydney", database_url=dsn)
    assert (process.returncode, "The time zone is 'Sydney'" in process.stderr) == (1, True)
