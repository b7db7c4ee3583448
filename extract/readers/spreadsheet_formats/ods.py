"""Read an OpenDocument spreadsheet (ODS), in which each cell has both its value and its displayed text."""

import re
import zipfile
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from xml.etree.ElementTree import Element, iterparse

from extract.readers.spreadsheet_formats.cells import EMPTY_CELL, MAX_COLUMNS, MAX_ROWS, Cell, MergedRange
from graph.errors import InvalidInputError

MEDIA_TYPE = b"application/vnd.oasis.opendocument.spreadsheet"
MAX_CELLS = 20_000_000
"""A row or cell can be repeated by an attribute, so the file's size does not bound their number."""
_MAX_SPACES = 1_000
_OFFICE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text")
)


@dataclass
class _Sheet:
    rows: list[tuple[range, list[Cell]]] = field(default_factory=list)
    merged_ranges: list[MergedRange] = field(default_factory=list)
    comments: dict[tuple[int, int], str] = field(default_factory=dict)
    row_count: int = 0


class OdsReader:
    def __init__(self, package: zipfile.ZipFile) -> None:
        self._sheets: dict[str, _Sheet] = {}
        if "content.xml" not in package.namelist():
            raise InvalidInputError("The ODS file is encrypted or damaged. Save it without a password.")
        sheet, cell_count = _Sheet(), 0
        with package.open("content.xml") as content:
            for _, element in iterparse(content):
                if element.tag == f"{_TABLE}table-row":
                    cell_count += _add_row(sheet, element)
                    element.clear()
                elif element.tag == f"{_TABLE}table":
                    self._sheets[element.get(f"{_TABLE}name", "")], sheet = sheet, _Sheet()
                if cell_count > MAX_CELLS:
                    raise InvalidInputError(f"The ODS file has more than {MAX_CELLS:,} cells. Save it as CSV.")
        self.sheet_names = list(self._sheets)

    def iter_rows(self, sheet: str) -> Generator[tuple[int, list[Cell]]]:
        for row_numbers, cells in self._sheets[sheet].rows:
            for row_number in row_numbers:
                yield row_number, list(cells)

    def list_merged_ranges(self, sheet: str) -> list[MergedRange]:
        return self._sheets[sheet].merged_ranges

    def list_comments(self, sheet: str) -> dict[tuple[int, int], str]:
        return self._sheets[sheet].comments


def _add_row(sheet: _Sheet, row: Element) -> int:
    """Add `row` with its repetitions to `sheet`, and return the number of cells added."""
    row_number, column = sheet.row_count + 1, 0
    cells: list[Cell] = []
    for element in row:
        if column >= MAX_COLUMNS:
            break
        count = _get_count(element, f"{_TABLE}number-columns-repeated", MAX_COLUMNS)
        if element.tag == f"{_TABLE}table-cell" and (cell := _convert_cell(element)) != EMPTY_CELL:
            cells += [EMPTY_CELL] * (column - len(cells)) + [cell] * count
            height = _get_count(element, f"{_TABLE}number-rows-spanned", MAX_ROWS)
            width = _get_count(element, f"{_TABLE}number-columns-spanned", MAX_COLUMNS)
            if height * width > 1:
                sheet.merged_ranges.append(
                    MergedRange(range(row_number, row_number + height), range(column, column + width))
                )
        if (annotation := element.find(f"{_OFFICE}annotation")) is not None:
            sheet.comments[row_number, column] = _get_paragraphs(annotation)
        column += count
    count = _get_count(row, f"{_TABLE}number-rows-repeated", MAX_ROWS)
    sheet.row_count += count
    if cells:
        sheet.rows.append((range(row_number, row_number + count), cells))
    return len(cells) * count


def _get_count(element: Element, attribute: str, limit: int) -> int:
    text = element.get(attribute, "")
    return min(max(int(text[:12]), 1), limit) if text.isdecimal() else 1


def _convert_cell(element: Element) -> Cell:
    text, value_type = _get_paragraphs(element), element.get(f"{_OFFICE}value-type")
    if text.startswith("Err:") and element.get(f"{_TABLE}formula"):
        return Cell("#ERROR!")
    if value_type == "date":
        return Cell(_format_date(element.get(f"{_OFFICE}date-value", text), text))
    if value_type == "boolean":
        return Cell(element.get(f"{_OFFICE}boolean-value", text))
    if value_type in ("float", "percentage", "currency") and not re.match(r"#|0\d|\(?\d+[-)]", text):
        with suppress(InvalidOperation):
            number = Decimal(element.get(f"{_OFFICE}value", ""))
            if value_type == "percentage":
                return Cell(text or f"{number:%}", number.scaleb(2), "%")
            return Cell(text or str(number), number, element.get(f"{_OFFICE}currency", ""))
    if not (text or value_type) and (formula := element.get(f"{_TABLE}formula")) and not len(element):
        return Cell(formula=formula.removeprefix("of:"))
    return Cell(text or element.get(f"{_OFFICE}string-value", ""))


def _format_date(value: str, displayed_text: str) -> str:
    """Truncate the ISO 8601 `value` to the precision of `displayed_text`."""
    if ":" in displayed_text and value[11:].strip("0:."):
        return value[: 19 if displayed_text.count(":") > 1 else 16]
    parts = re.findall(r"\d+|[^\W\d]+", displayed_text)
    if parts == [value[:4]]:
        return value[:4]
    shows_year = value[:4] in parts or (value[2:4] in parts and value[2:4] != value[8:10])
    return value[:7] if len(parts) == 2 and shows_year else value[:10]


def _get_paragraphs(element: Element) -> str:
    return "\n".join(map(_get_text, element.findall(f"{_TEXT}p"))).strip()


def _get_text(element: Element) -> str:
    if element.tag == f"{_TEXT}s":
        return " " * _get_count(element, f"{_TEXT}c", _MAX_SPACES)
    if whitespace := {f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}.get(element.tag):
        return whitespace
    return (element.text or "") + "".join(_get_text(child) + (child.tail or "") for child in element)
