"""Reader for XLSX, XLS and ODS workbooks that are added as documents."""

import io
import zipfile
from collections.abc import Iterator

from extract.readers.documents.text_builder import ParsedDocument, TextBuilder
from extract.readers.office_package import MAX_UNCOMPRESSED_BYTES, ZIP_SIGNATURE
from extract.readers.spreadsheets import Workbook, format_cell_reference, open_workbook


def read_workbook(data: bytes) -> ParsedDocument:
    builder = TextBuilder()
    with open_workbook(io.BytesIO(data), MAX_UNCOMPRESSED_BYTES) as workbook:
        for sheet in workbook.sheet_names:
            builder.add_heading(1, sheet)
            comments = workbook.list_comments(sheet)
            commented_texts: dict[tuple[int, int], str] = dict.fromkeys(comments, "")
            builder.add_table(_iter_row_texts(builder, workbook, sheet, commented_texts))
            for position, comment in sorted(comments.items()):
                cell_text = f" ({commented_texts[position][:100]})" if commented_texts[position] else ""
                builder.add_paragraph(f"Comment on {format_cell_reference(*position)}{cell_text}: {comment}")
    if data.startswith(ZIP_SIGNATURE):
        with zipfile.ZipFile(io.BytesIO(data)) as package:
            names = [name for name in package.namelist() if not name.endswith("/")]
        builder.report_unread("Images", sum(name.startswith(("xl/media/", "Pictures/")) for name in names))
    return builder.build_document()


def _iter_row_texts(
    builder: TextBuilder, workbook: Workbook, sheet: str, commented_texts: dict[tuple[int, int], str]
) -> Iterator[list[str]]:
    """Yield the text of each row's cells, and store those whose positions are keys of `commented_texts`."""
    formula_references = []
    for row_number, cells in workbook.iter_rows(sheet):
        for column, cell in enumerate(cells):
            if cell.formula:
                formula_references.append(format_cell_reference(row_number, column))
            if (row_number, column) in commented_texts:
                commented_texts[row_number, column] = cell.text
        yield [f"={cell.formula.removeprefix('=')}" if cell.formula else cell.text for cell in cells]
    if formula_references:
        builder.add_warning(
            f"In the sheet {sheet!r}, formulas without a saved value are shown as formulas "
            f"({len(formula_references):,}, the first in {formula_references[0]}). To calculate them, open and save "
            "the file in a spreadsheet program."
        )
