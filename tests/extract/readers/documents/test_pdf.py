import pytest

from extract.readers.documents import formats, ocr
from extract.readers.documents.hyphenation import LineJoiner
from graph.errors import InvalidInputError, UnavailableError
from tests.support.file_builders import build_pdf_from_streams, draw_lines, draw_scan, draw_text, render_text_image

COLUMNS = (
    ["The council met in the old", "mill and agreed that the", "bridge must close while"],
    ["engineers replace the deck.", "Buses will take the long", "road past the quarry, and"],
    ["fares will stay as they are", "until the work is finished", "in the autumn."],
)


def read_pdf(*streams, **options):
    return formats.read_document("a.pdf", build_pdf_from_streams(*streams, **options))


@pytest.mark.parametrize(("matrix", "rotation"), [("1 0 0 1 0 0", 0), ("0 1 -1 0 750 0", 90)])
def test_columns_drawn_row_by_row_are_read_in_order(matrix, rotation):
    body = "".join(draw_text(COLUMNS[col][row], 72 + 150 * col, 650 - 13 * row) for row in range(3) for col in range(3))
    title = draw_text("Report on the closure of the river bridge", 72, 690, size=18)
    parsed = read_pdf(f"{matrix} cm {title}{body}", page_entries=f"/Rotate {rotation}")
    expected_body = " ".join(line for column in COLUMNS for line in column)
    assert " ".join(parsed.text.split()) == f"# Report on the closure of the river bridge {expected_body}"


def test_table_is_read_by_rows():
    rows = [("Name", "Team", "Site"), ("Ada Lind", "Research and design", "Ghent"), ("Rui Paz", "", "Porto")]
    stream = "".join(draw_lines([row[column] for row in rows], x=72 + 150 * column) for column in range(3))
    assert read_pdf(stream).text == (
        "| Name | Team | Site |\n|-|-|-|\n| Ada Lind | Research and design | Ghent |\n| Rui Paz |  | Porto |"
    )


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["the inspec-", "tion"], "the inspection"),
        (["a well-", "known fault"], "a well-known fault"),
        (["Ms Okoro-", "Baines"], "Ms Okoro-Baines"),
        (["in 2019-", "2021"], "in 2019-2021"),
        (["pre-", "and post-war"], "pre- and post-war"),
        (["co-operate, co-", "operate"], "co-operate, co-operate"),
        (["Zelvo-", "rania"], "Zelvorania"),
    ],
)
def test_line_end_hyphen_is_kept_only_in_compounds(lines, expected):
    assert LineJoiner(lines).join_lines(lines) == expected


def test_repeated_margins_are_omitted_and_word_is_joined_across_pages():
    bodies = ("The lift needs mainte-", "nance in May.", "Nothing else is due.")
    parsed = read_pdf(
        *(
            draw_text("Corvane internal", 72, 760) + draw_lines([body]) + draw_text(f"Page {number} of 3", 280, 30)
            for number, body in enumerate(bodies, 1)
        )
    )
    assert parsed.text == "The lift needs maintenance\n\nin May.\n\nNothing else is due."
    assert parsed.warnings == ["Repeated headers and footers were omitted: Corvane internal; Page 1 of 3"]


def test_margin_text_that_differs_between_pages_is_kept():
    parsed = read_pdf(*(draw_text(f"Invoice {number}", 72, 760) + draw_lines(["Paid."]) for number in (2041, 2042)))
    assert parsed.text == "Invoice 2041\n\nPaid.\n\nInvoice 2042\n\nPaid."


def test_form_values_comments_and_strikeouts_are_read():
    annotations = [
        "/Subtype /Widget /FT /Tx /T (f1) /V (Ada Lind) /Rect [150 645 300 662]",
        "/Subtype /Widget /FT /Tx /T (Site) /V (Ghent) /Rect [72 500 300 517]",
        "/Subtype /StrikeOut /Rect [70 595 112 612]",
        "/Subtype /Text /Contents (Check this) /Rect [400 400 420 420]",
    ]
    parsed = read_pdf(draw_text("Name:", 72, 650) + draw_text("Monday Friday", 72, 600), annotations=annotations)
    assert parsed.text == "Name: Ada Lind\n\n~~Monday~~ Friday\n\nSite: Ghent\n\nComment: Check this"


def test_scanned_page_is_listed_if_ocr_is_unavailable():
    def raise_unavailable(image, detects_orientation):
        raise UnavailableError("Could not fetch Tesseract.")

    scan = draw_scan(render_text_image(["Signed"]).resize((70, 25)))
    with ocr.ocr_engine.set(raise_unavailable):
        parsed = read_pdf(draw_lines(["Cover"]), scan, scan)
        with pytest.raises(InvalidInputError, match=r"scanned.*Could not fetch Tesseract"):
            read_pdf(scan)
    assert parsed.warnings == ["Pages 2-3: Scanned content was not read. Could not fetch Tesseract."]
