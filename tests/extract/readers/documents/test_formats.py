import io
import json
import zipfile
from datetime import date
from email.message import EmailMessage

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from extract.readers import office_package
from extract.readers.documents import formats
from extract.readers.documents.isolated_reader import IsolatedReader
from graph.errors import InvalidInputError
from tests.support.document_client import build_pdf, serialize_office_document


def read_text(path, data):
    return formats.read_document(path, data.encode() if isinstance(data, str) else data).text


def get_outline(parsed):
    return [(parsed.text[start:].split("\n")[0], heading, page) for start, heading, page in parsed.sections]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("path", ["a.txt", "a.MD", "a.py", "a.csv", "a.html"])
def test_text_formats_decode_each_encoding(path, encoding):
    assert read_text(path, "Zoë’s café costs €5\r\n".encode(encoding)).strip() == "Zoë’s café costs €5"


def test_utf_8_is_not_misdetected():
    text = "# Café plan\n\nDate: 2024-03-05\n\nZoë ships on Tuesday.\n\n## Costs\n\nAbout €5.\n"
    assert read_text("a.md", text) == text


def test_nul_and_lone_surrogate_are_stored_and_searchable(document_client):
    document_client.upload_files(
        {"a.txt": b"heron\x00 <|endoftext|>", "b.json": b'{"bird": "plover \\ud800"}', "c.md": b"# A\x00\nowl"}
    )
    document_client.upload_files({"d.html": b"<h1>Wren &#xD800;\x00</h1>", "e.txt": b"kite \xed\xa0\x80"})
    document_client.run_jobs()
    assert len(set(document_client.search_paths_by_keyword("heron plover owl wren kite"))) == 5


def test_pdf_reader_keeps_page_numbers():
    assert get_outline(formats.read_document("a.pdf", build_pdf("One", "", "Three"))) == [
        ("One", None, 1),
        ("Three", None, 3),
    ]


def test_pdf_reader_rejects_scanned_or_encrypted_file():
    key = f"<{'ab' * 32}>"
    encrypted_pdf = build_pdf(
        "Secret", trailer=f"/ID [<01> <01>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O {key} /U {key} >>"
    )
    for data, cause in ((build_pdf("", ""), "scanned"), (encrypted_pdf, "encrypted")):
        with pytest.raises(InvalidInputError, match=cause):
            formats.read_document("a.pdf", data)


def test_docx_reader_keeps_ampersands_headings_cell_lines_and_insertions():
    document = docx.Document()
    document.add_heading("R&D", 1)
    insertion = f"<w:ins {nsdecls('w')}><w:r><w:t>new</w:t></w:r></w:ins>"
    deletion = f"<w:del {nsdecls('w')}><w:r><w:delText>old</w:delText></w:r></w:del>"
    document.add_paragraph("The plan is ")._p.extend([parse_xml(deletion), parse_xml(insertion)])
    cells = document.add_table(1, 3).rows[0].cells
    cells[0].merge(cells[1]).text = "Ghent\nPorto"
    cells[2].text = "One"
    cells[2].add_paragraph("Two")
    document.add_heading("Costs", 2)
    document.sections[0].footer.paragraphs[0].text = "Draft"
    parsed = formats.read_document("a.docx", serialize_office_document(document))
    assert (
        parsed.text
        == "## R&D\n\nThe plan is new\n\n| Ghent / Porto | Ghent / Porto | One / Two |\n\n### Costs\n\nDraft"
    )
    assert ([section.heading for section in parsed.sections], parsed.document_date) == (["R&D", "R&D > Costs"], None)


def test_pptx_reader_keeps_display_order_tables_groups_and_notes():
    deck = pptx.Presentation()
    first_slide, second_slide = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    first_slide.shapes.title.text, second_slide.shapes.title.text = "Last", "R&D"
    first_slide.shapes.add_table(1, 1, 0, 0, 99, 99).table.cell(0, 0).text = "Ghent\nPorto"
    second_slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    second_slide.notes_slide.notes_text_frame.text = "Say hello"
    order = deck.slides._sldIdLst
    order.append(order[0])
    parsed = formats.read_document("a.pptx", serialize_office_document(deck))
    assert parsed.text == "# R&D\n\nGrouped\n\nSay hello\n\n# Last\n\nGhent / Porto"
    assert get_outline(parsed) == [("# R&D", "R&D", 1), ("# Last", "Last", 2)]


def test_xlsx_reader_formats_dates_and_numbers_of_each_sheet():
    book = openpyxl.Workbook()
    book.active.title = "Costs"
    book.active.append(["Ghent\nPorto", 0.1 + 0.2, date(2024, 3, 5), None, 0])
    book.create_sheet("More").append(["x"])
    assert (
        read_text("a.xlsx", serialize_office_document(book))
        == "# Costs\n\n| Ghent / Porto | 0.3 | 2024-03-05 |  | 0 |\n\n# More\n\nx"
    )


@pytest.mark.parametrize(
    "data", ['a,b\n"x\ny","1,5"', 'a;b\n"x\ny";1,5', 'a\tb\r\n\r\n"x\ny"\t1,5', 'sep=;\na;b;\n"x\ny";1,5;']
)
def test_delimited_reader_detects_each_delimiter(data):
    assert read_text("a.csv", data) == "| a | b |\n|-|-|\n| x / y | 1,5 |"


def test_html_reader_returns_visible_text():
    parsed = formats.read_document(
        "a.html",
        b"""<meta property="article:published_time" content="2024-03-05"><style>p{}</style><nav>Menu</nav>
        <h1>R&amp;D</h1><div>Un<b>broken</b>\n line<!-- no --><p>Next<br>line</p>tail</div><h2>Sites</h2>
        <table><tr><td>Ghent<br>Porto<td><p>One<p>Two</table><pre>a\n  b</pre>""",
    )
    assert (
        parsed.text
        == "# R&D\n\nUnbroken line\n\nNext\nline\n\ntail\n\n## Sites\n\n| Ghent / Porto | One / Two |\n\na\n  b"
    )
    assert (parsed.sections[1].heading, parsed.document_date) == ("R&D > Sites", "2024-03-05")
    assert read_text("deep.html", "<span>" * 5_000 + "Deep") == "Deep"


@pytest.mark.parametrize("subtype", ["plain", "html"])
def test_eml_reader_returns_headers_body_and_date(subtype):
    message = EmailMessage()
    message["Subject"], message["From"], message["Date"] = "Café", "a@example.org", "Tue, 05 Mar 2024 10:00:00 +0100"
    message.set_content("Zoë is in.", subtype=subtype, charset="iso-8859-1", cte="base64")
    message.add_attachment(b"\0", "application", "pdf", filename="plan.pdf")
    parsed = formats.read_document("a.eml", message.as_bytes())
    assert parsed.text.startswith("# Café\n\nFrom: a@example.org\n")
    assert (parsed.text.endswith("Zoë is in.\n\nAttachment: plan.pdf"), parsed.document_date) == (
        True,
        "2024-03-05T10:00:00+01:00",
    )


def test_json_reader_prefixes_values_with_keys():
    data = '[{"who": {"name": "Zo\\u00eb"}, "pay": 1.10, "tags": ["a", true]}]\n{"b": null}'
    assert read_text("a.json", data) == "who / name: Zoë\npay: 1.10\ntags: a\ntags: true\n\nb: null"
    assert read_text("a.json", '{"a": 1,} // lenient') == '{"a": 1,} // lenient'


def test_notebook_reader_returns_cells_and_text_output_without_images():
    outputs = [{"text": ["2\n"]}, {"data": {"image/png": "AAAA", "text/plain": "<Figure>"}}]
    cells = [
        {"cell_type": "markdown", "source": ["# Sums\n", "Adding."]},
        {"cell_type": "code", "source": "# a comment\nprint(2)", "outputs": outputs},
    ]
    parsed = formats.read_document("a.ipynb", json.dumps({"cells": cells}).encode())
    assert (parsed.text, len(parsed.sections)) == ("# Sums\n\nAdding.\n\n# a comment\nprint(2)\n\n2\n\n<Figure>", 1)


@pytest.mark.parametrize(
    ("opening", "expected_date"),
    [
        ("---\ntitle: A\ndate: '2024-03-05'\n---", "2024-03-05"),
        ("**Date:** March 5th, 2024", "2024-03-05"),
        ("Published: March 2024", "2024-03"),
        ("Date: Mar 2024", "2024-03"),
        ("Date: Tuesday, 5 March 2024", "2024-03-05"),
        ("Date: 25/03/2024", "2024-03-25"),
        ("Date: 45356", None),
        ("Date: unknown", None),
        ("Date: 01/02/2024", None),
        ("We met on 2024-03-05.", None),
    ],
)
def test_document_date_is_read_only_when_unambiguous(opening, expected_date):
    parsed = formats.read_document("a.md", f"{opening}\nText".encode())
    assert (parsed.document_date, parsed.sections) == (expected_date, [])


@pytest.mark.parametrize("path", ["a.pdf", "a.docx", "a.pptx", "a.xlsx", "a.ipynb"])
def test_corrupt_file_error_names_format(path):
    with pytest.raises(InvalidInputError, match=f"damaged, or is not a {path[1:]} file"):
        formats.read_document(path, b"PK\x03\x04 cut short")


def test_size_limit_errors_state_limit(monkeypatch):
    with pytest.raises(InvalidInputError, match="larger than 100 MB"):
        formats.validate_file("a.pdf", formats.MAX_FILE_BYTES + 1)
    with pytest.raises(InvalidInputError, match="more than 10,000,000 characters"):
        formats.parse_text_document("a.md", "x" * 10_000_001)
    monkeypatch.setattr(formats, "MAX_SECTIONS", 2)
    with pytest.raises(InvalidInputError, match="more than 2 headings"):
        formats.parse_text_document("a.md", "# A\n" * 3)
    monkeypatch.setattr(office_package, "MAX_UNCOMPRESSED_BYTES", 2_000_000)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("word/document.xml", bytes(3_000_000))
    with pytest.raises(InvalidInputError, match="unpacks to 3 MB; the limit is 2 MB"):
        formats.read_document("a.docx", file.getvalue())


def test_isolated_reader_timeout_or_crash_fails_only_that_file():
    with IsolatedReader() as reader:
        assert reader.read_document("a.pdf", build_pdf("One")).text == "One"
        reader.timeout = 0.05
        with pytest.raises(InvalidInputError, match=r"more than 0\.05 seconds"):
            reader.read_document("slow.html", b"<div>" * 400_000)
        reader.timeout = 60
        assert reader.read_document("b.html", b"Two").text == "Two"
        reader.child[0].kill()
        with pytest.raises(InvalidInputError, match="crashed"):
            reader.read_document("c.html", b"Three")


def test_text_reader_rejects_binary_but_accepts_one_invalid_byte():
    with pytest.raises(InvalidInputError, match="not text"):
        formats.read_document("photo.txt", bytes(range(256)) * 4)
    assert formats.read_document("server.txt", b"The heron nests. \x81").text.startswith("The heron nests.")
