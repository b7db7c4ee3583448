import io
from datetime import date

import openpyxl
from playwright.sync_api import expect

HEADER = ["Employee No", "Name", "Company", "Job title", "Hire date", "Salary", "Manager", "Team", "Notes"]
ANA = [1, "Ana Reis", "Corvane", "Director", date(2018, 3, 1), 61000, "Vacant", "Board", "x"]
BO = [2, "Bo Lind", "Corvane", "Analyst", date(2020, 9, 1), 42000, "Ana Reis", "Data", None]
CY = [3, "Cy Holm", "Corvane", "Clerk", date(2021, 1, 4), 30000, "Ana Reis", "Data", None]
DI = [4, "Di Voss", "Corvane", "Lead", date(2024, 3, 4), 52000, "Ana Reis", "Data", None]


def upload_sheet(page, filename, *rows):
    book = openpyxl.Workbook()
    for row in (["Corvane staff"], [], HEADER, *rows):
        book.active.append(row)
    for cell in book.active["F"]:
        cell.number_format = "[$€-2]#,##0.00"
    book.save(content := io.BytesIO())
    file = {"name": filename, "mimeType": "application/octet-stream", "buffer": content.getvalue()}
    page.get_by_label("Fact file").set_input_files(file)


def test_weekly_staff_sheet_is_mapped_once_and_keeps_history(page, open_page, ledger):
    open_page("import")
    upload_sheet(page, "staff-2024-03-01.xlsx", ANA, BO, CY)
    expect(page.get_by_role("region", name="The first rows")).to_contain_text("€61,000.00")
    expect(page.get_by_label("Manager", exact=True)).to_have_value("reports_to")
    page.get_by_label("Team", exact=True).select_option("team:organization")
    expect(page.get_by_role("button", name="Import", exact=True)).to_be_hidden()
    page.get_by_role("button", name="Update the preview").click()
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.locator("#toast")).to_contain_text("11 new facts")

    open_page("import")
    changed_row = [*BO[:5], 45000, "Di Voss", *BO[7:]]
    upload_sheet(page, "export 2024-03-08.xlsx", ANA, changed_row, DI, [5, "Ed Moss", "Corvane", None, "soon"])
    expect(page.locator("[name=source_choice]")).to_have_value("source:staff")
    report = page.locator("#fact-setup [data-report]")
    expect(report).to_contain_text("Row 7")
    expect(report.locator("details", has_text="Endings and changes")).to_contain_text("Cy Holm")
    page.get_by_role("button", name="Import all but the bad rows").click()
    expect(page.locator("#toast")).to_contain_text("6 ended or revised")

    assert ledger.describe_facts("Bo Lind") == [
        "Bo Lind reports to Ana Reis (until 2024-03-08)",
        "Bo Lind reports to Di Voss (since 2024-03-08)",
        "Bo Lind salary 42000 EUR (until 2024-03-08)",
        "Bo Lind salary 45000 EUR (since 2024-03-08)",
        "Bo Lind team Data",
        "Bo Lind works at Corvane (role: Analyst; since 2020-09-01)",
    ]
    assert "Di Voss works at Corvane (role: Lead; since 2024-03-04)" in ledger.describe_facts("Di Voss")
    assert "Cy Holm works at Corvane (role: Clerk; 2021-01-04 to 2024-03-08)" in ledger.describe_facts("Cy Holm")
    assert ledger.describe_facts("Cy Holm", at="2024-03-09") == []
    assert ledger.get_entity("Data").class_key == "organization"


def test_same_name_rows_and_date_order_are_prompted_for_and_saved(page, open_page, ledger):
    text = "Name;Born;Pay\nJohn Smith;01/02/1970;100\nJohn Smith;05/06/1991;200\n"
    open_page("import")
    page.get_by_label("Fact file").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": text.encode()})
    page.get_by_label("John Smith is in rows 2, 3").select_option(label="No, Born tells them apart")
    page.get_by_role("button", name="Update the preview").click()
    expect(page.locator("#fact-setup [data-report]")).to_contain_text("Choose the date order above")
    page.get_by_label("Dates such as").select_option("mdy")
    page.get_by_role("button", name="Update the preview").click()
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.locator("#toast")).to_contain_text("4 new facts")

    open_page("import")
    content = text.replace("200", "300").encode()
    page.get_by_label("Fact file").set_input_files({"name": "b.csv", "mimeType": "text/csv", "buffer": content})
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.locator("#toast")).to_contain_text("1 new fact, 3 unchanged, 1 ended or revised")
    assert ledger.describe_facts("john smith (05/06/1991)", predicate="birth_date") == [
        "John Smith birth date 1991-05-06"
    ]
