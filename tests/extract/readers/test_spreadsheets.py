import io
import zipfile
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
from openpyxl.comments import Comment

from extract.readers.spreadsheet_formats.cells import make_cell
from extract.readers.spreadsheets import open_workbook
from graph.errors import InvalidInputError

HEADER = ["Name", "Hired", "Pay", "Bonus", "Postcode"]


def make_xlsx():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Staff"
    for row in (["Staff list"], HEADER, ["Zoë", date(2021, 9, 1), 1200.004, 0.15, 2134], ["Bo", None, 900]):
        sheet.append(row)
    euros = "[$€-2]#,##0.00"
    for reference, number_format in {"B3": "mmm yyyy", "C3": euros, "C4": euros, "D3": "0%", "E3": "00000"}.items():
        sheet[reference].number_format = number_format
    sheet.merge_cells("A1:E1")
    sheet.merge_cells("B3:B4")
    sheet["A4"].comment = Comment("On leave", "Ada")
    book.save(content := io.BytesIO())
    return content.getvalue()


def make_ods():
    def make_element(text, attributes="", annotation=""):
        return f"<table:table-cell {attributes}>{annotation}<text:p>{text}</text:p></table:table-cell>"

    euros = 'office:value-type="currency" office:currency="EUR" office:value='
    rows = [
        make_element("Staff<text:s/>list", 'table:number-columns-spanned="5"'),
        "".join(map(make_element, HEADER)),
        make_element("Zoë")
        + make_element(
            "Sep 21", 'office:value-type="date" office:date-value="2021-09-01" table:number-rows-spanned="2"'
        )
        + make_element("€1,200.00", f'{euros}"1200.004"')
        + make_element("15%", 'office:value-type="percentage" office:value="0.15"')
        + make_element("02134", 'office:value-type="float" office:value="2134"'),
        make_element("Bo", annotation="<office:annotation><text:p>On leave</text:p></office:annotation>")
        + "<table:covered-table-cell/>"
        + make_element("€900.00", f'{euros}"900"'),
    ]
    namespaces = (f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as package:
        package.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        package.writestr(
            "content.xml",
            f"""<office:document-content {" ".join(namespaces)}><table:table table:name="Staff">
            {"".join(f"<table:table-row>{row}</table:table-row>" for row in rows)}
            <table:table-row table:number-rows-repeated="1048572">
            <table:table-cell table:number-columns-repeated="16384"/></table:table-row>
            </table:table></office:document-content>""",
        )
    return content.getvalue()


WORKBOOKS = {"xlsx": make_xlsx(), "ods": make_ods(), "xls": (Path(__file__).parent / "fixtures/staff.xls").read_bytes()}


@pytest.mark.parametrize("file_format", WORKBOOKS)
def test_workbook_yields_cells_as_displayed(file_format):
    with open_workbook(io.BytesIO(WORKBOOKS[file_format])) as book:
        rows = {number: [cell.text for cell in cells if cell.text] for number, cells in book.iter_rows("Staff")}
        assert book.list_comments("Staff") == ({} if file_format == "xls" else {(4, 0): "On leave"})
    assert rows == {
        1: ["Staff list"], 2: HEADER, 3: ["Zoë", "2021-09", "€1,200.00", "15%", "02134"],
        4: ["Bo", "2021-09", "€900.00"],
    }  # fmt: skip


@pytest.mark.parametrize("file_format", WORKBOOKS)
def test_import_stores_units_codes_and_merged_cells(ledger, import_file, file_format):
    mapping = ["Name=subject", "Hired=salary.valid_from", "Pay=salary", "Bonus=bonus", "Postcode=area"]
    import_file(WORKBOOKS[file_format], map=mapping)
    assert ledger.describe_facts("Zoë") + ledger.describe_facts("Bo") == [
        "Zoë area 02134", "Zoë bonus 15 %", "Zoë salary 1200.004 EUR (since 2021-09)",
        "Bo salary 900 EUR (since 2021-09)",
    ]  # fmt: skip


@pytest.mark.parametrize("file_format", WORKBOOKS)
def test_import_rejects_truncated_workbook(import_file, file_format):
    with pytest.raises(InvalidInputError, match=r"cannot be read|damaged"):
        import_file(WORKBOOKS[file_format][:700])


@pytest.mark.parametrize(
    ("value", "number_format", "text", "number", "unit"),
    [
        (0.1 + 0.2, "General", "0.3", "0.3", ""),
        (1e20, "General", "100000000000000000000", "1e20", ""),
        (0.125, "0.0%", "12.5%", "12.5", "%"),
        (3.1, "0.00", "3.10", "3.1", ""),
        (2.5, "0", "3", "2.5", ""),
        (-1200, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_)', "$(1,200.00)", "-1200", "$"),
        (-5, "0;[Red]0", "-5", "-5", ""),
        (1200, "#,##0.00\\ [$€-407]", "1,200.00 €", "1200", "€"),
        (5, "[$$-1009]0", "$5", "5", "CAD"),
        (5, '0.0 "kg"', "5.0 kg", "5", "kg"),
        (1_250_000, '0.0,,"M"', "1.3M", "1250000", ""),
        (12345, "0.00E+00", "1.23E+04", "12345", ""),
        (6175550100, "[<=9999999]###-####;(###) ###-####", "(617) 555-0100", None, ""),
        (42, '"E-"0000', "E-0042", None, ""),
        (4242, '"E-"0000', "E-4242", None, ""),
        (42134, "00000", "42134", None, ""),
        (date(2024, 3, 15), "[$-409]yyyy", "2024", None, ""),
        (time(9, 30), "h:mm", "09:30", None, ""),
        (timedelta(hours=37.5), "[h]:mm", "37:30", None, ""),
    ],
)
def test_make_cell_applies_number_format(value, number_format, text, number, unit):
    assert make_cell(value, number_format)[:3] == (text, number and Decimal(number), unit)
