import io
import re
import zipfile

import openpyxl
import pptx
import pytest
from openpyxl.comments import Comment
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from extract.readers.documents import formats
from graph.documents.chunking import split_into_chunks
from graph.documents.queries import list_reader_warnings
from graph.errors import InvalidInputError
from graph.review.document_changes import list_pending_changes
from graph.services.documents import approve_document_change
from tests.support.document_client import serialize_office_document
from tests.support.file_builders import build_strict_docx, build_zip

LONG_TABLE_ROWS = [f"Pump {number},Hall {number % 7}" for number in range(200)]


def read_text(path, data):
    return formats.read_document(path, data.encode() if isinstance(data, str) else data).text


def build_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def build_cell(text, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr><w:p>{build_run(text)}</w:p></w:tc>"


def convert_to_strict(data):
    namespace = re.compile(rb"http://schemas.openxmlformats.org/(officeDocument|\w+ml)/2006/")
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        members = {name: package.read(name) for name in package.namelist()}
    return build_zip({name: namespace.sub(rb"http://purl.oclc.org/ooxml/\1/", xml) for name, xml in members.items()})


def test_docx_marks_struck_text_superscripts_equations_and_footnotes():
    fraction = "<m:f><m:num><m:r><m:t>a+b</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
    runs = [
        build_run("old ", '<w:rStyle w:val="Gone"/>'),
        build_run("10", '<w:strike w:val="0"/>'),
        build_run("6", '<w:vertAlign w:val="superscript"/>'),
        "<w:del><w:r><w:noBreakHyphen/></w:r></w:del>",
        build_run(" is "),
        f'<m:oMath>{fraction}</m:oMath><w:r><w:footnoteReference w:id="7"/></w:r>',
        build_run("draft", "<w:vanish/>"),
    ]
    data = build_strict_docx(
        f"<w:p>{''.join(runs)}</w:p>",
        styles='<w:style w:styleId="Gone"><w:rPr><w:dstrike/></w:rPr></w:style>',
        footnotes=f'<w:footnote w:id="7"><w:p>{build_run("Rounded.")}</w:p></w:footnote>',
    )
    parsed = formats.read_document("a.docx", data)
    assert parsed.text == "~~old~~ 10⁶ is (a+b)/2[^1]\n\n[^1]: Rounded."
    assert parsed.warnings == ["Text that is formatted as hidden was not read."]


def test_docx_numbers_nested_and_restarted_lists():
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:numFmt w:val="{style}"/><w:lvlText w:val="{label}"/></w:lvl>'
        for depth, (style, label) in enumerate([("decimal", "%1."), ("lowerRoman", "%1(%2)")])
    )
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{key}"><w:abstractNumId w:val="0"/>{extra}</w:num>' for key, extra in ((1, ""), (2, restart))
    )
    body = "".join(
        f'<w:p><w:pPr><w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{key}"/></w:numPr></w:pPr>'
        f"{build_run('x')}</w:p>"
        for key, depth in ((1, 0), (1, 1), (1, 1), (1, 0), (1, 1), (2, 0))
    )
    items = read_text("a.docx", build_strict_docx(body, numbering=numbering)).split("\n\n")
    assert items == ["1. x", "   - 1(i) x", "   - 1(ii) x", "2. x", "   - 2(i) x", "7. x"]


def test_docx_table_repeats_merged_cell_and_omits_deleted_row():
    rows = [
        build_cell("Site") + build_cell("Item"),
        build_cell("Ghent", '<w:vMerge w:val="restart"/>') + build_cell("Rope"),
        build_cell("", "<w:vMerge/>") + build_cell("Tar"),
        "<w:trPr><w:del/></w:trPr>" + build_cell("Porto") + build_cell("Cork"),
    ]
    data = build_strict_docx(f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>")
    assert read_text("a.docx", data) == "| Site | Item |\n|-|-|\n| Ghent | Rope |\n| Ghent | Tar |"


@pytest.mark.parametrize("convert", [bytes, convert_to_strict])
def test_pptx_has_chart_data_bullets_and_struck_text(convert):
    deck, chart_data = pptx.Presentation(), CategoryChartData(number_format="0%")
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Sales", "Cancelled"
    slide.placeholders[1].text_frame.paragraphs[0].runs[0].font._rPr.set("strike", "sngStrike")
    chart_data.categories = ["North", "South"]
    chart_data.add_series("Share", [0.35, 0.65])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 5_000_000, 99, 99, chart_data)
    assert read_text("a.pptx", convert(serialize_office_document(deck))) == (
        "# Sales\n\n- ~~Cancelled~~\n\n| Category | Share |\n|-|-|\n| North | 35% |\n| South | 65% |"
    )


@pytest.mark.parametrize("convert", [bytes, convert_to_strict])
def test_workbook_has_displayed_values_comments_and_unsaved_formulas(convert):
    book = openpyxl.Workbook()
    for row in (["Site", "Rate"], ["Ghent", 0.15], [None, "=B2*2"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active["B2"].number_format, book.active["B2"].comment = "0%", Comment("Provisional", "Ada")
    parsed = formats.read_document("a.xlsx", convert(serialize_office_document(book)))
    assert parsed.text == (
        "# Sheet\n\n| Site | Rate |\n|-|-|\n| Ghent | 15% |\n| Ghent | =B2*2 |\n\nComment on B2 (15%): Provisional"
    )
    assert "(1, the first in B3)" in parsed.warnings[0]


def test_odt_has_headings_lists_tables_and_accepted_changes():
    content = """<document xmlns="urn:x"><style name="T"><text-properties text-line-through-style="solid"/></style>
        <list-style name="L"><list-level-style-number level="1" num-format="a" num-suffix=")"/></list-style>
        <body><text><tracked-changes><p>Deleted</p></tracked-changes><h outline-level="2">Rules</h>
        <p>At<s/><span style-name="T">six</span> ten</p>
        <list style-name="L"><list-item><p>Sing</p></list-item><list-item><p>Leave</p></list-item></list>
        <table><table-row><table-cell><p>A</p></table-cell><table-cell><p>B</p></table-cell></table-row></table>
        </text></body></document>"""
    assert read_text("a.odt", build_zip({"content.xml": content})) == (
        "## Rules\n\nAt ~~six~~ ten\n\n- a) Sing\n\n- b) Leave\n\n| A | B |"
    )


def test_html_has_lists_quotes_merged_cells_and_struck_text():
    page = """<style>.old { text-decoration: line-through }</style><p><s>a <b>b</b></s> <i class=old>c</i> m<sup>2</sup>
        re&shy;ceipt<ol start=3><li>One<ul><li>Two</ul></ol><blockquote>Said</blockquote>
        <table><tr><th>K<th>V<tr><td rowspan=2>x<td>1|2<tr><td><del>3</del></table>"""
    assert read_text("a.html", page) == (
        "~~a b~~ ~~c~~ m² receipt\n\n3. One\n\n   - Two\n\n> Said\n\n| K | V |\n|-|-|\n| x | 1\\|2 |\n| x | ~~3~~ |"
    )


@pytest.mark.parametrize(
    ("path", "text", "attribute"),
    [
        ("a.csv", "\n".join(["Asset,Location", *LONG_TABLE_ROWS]), "text"),
        (
            "a.md",
            "\n".join(f"|{row.replace(',', '|')}|" for row in ["Asset,Location", "-,-", *LONG_TABLE_ROWS]),
            "indexed_text",
        ),
    ],
    ids=["csv", "markdown"],
)
def test_each_passage_of_long_table_has_header(path, text, attribute):
    parsed = formats.read_document(path, text.encode())
    chunks = split_into_chunks(parsed.text, parsed.sections, lambda chunk: True)
    assert len(chunks) > 3
    assert all("Location" in getattr(chunk, attribute) and chunk.text.endswith("|") for chunk in chunks)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Zażółć gęślą jaźń, powiedziała Małgorzata w Łodzi.", "cp1250"),
        ("Поставка задерживается до пятницы.", "cp1251"),
        ("Поставка задерживается до пятницы.", "koi8-r"),
        ("会議は明日の午前に始まります。", "shift_jis"),
        ("数据库每天晚上备份，请勿关机", "gbk"),
        ("Søren Åberg, Malmö", "cp1252"),
        ("£5 – Müller", "cp1252"),
        ("No byte-order mark", "utf-16-le"),
    ],
)
def test_legacy_encoding_is_detected(text, encoding):
    assert read_text("a.txt", text.encode(encoding)) == text


def test_declared_charset_is_used_and_undetermined_encoding_is_rejected():
    assert read_text("a.html", "<meta charset=iso-8859-2>Plzeň".encode("iso-8859-2")) == "Plzeň"
    with pytest.raises(InvalidInputError, match="Save it as UTF-8"):
        read_text("a.txt", b"id 1 \xf9\xfa\xfb\xfc\xd7\xfe\xdf\xd9\xda\xdb")


def test_warnings_are_stored_with_version_and_survive_approval(document_client, ledger):
    [outcome] = document_client.upload_files({"a.txt": "One \ufffd".encode()})
    document_client.upload_files({"a.txt": "Two \ufffd\ufffd".encode()}, auth=ledger.create_token_auth())
    approve_document_change(ledger.conn, ledger.auth, list_pending_changes(ledger.open_snapshot())[0].id)
    first, second = (list_reader_warnings(ledger.open_snapshot(), outcome.document_id, version) for version in (1, 2))
    assert (first, second[0][-2:]) == (list(outcome.warnings), "2.")
