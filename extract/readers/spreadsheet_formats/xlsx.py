"""Read an XLSX workbook, one row at a time."""

import re
import warnings
from collections.abc import Generator
from contextlib import ExitStack, closing
from typing import IO, Any

import openpyxl
from openpyxl.comments.comment_sheet import CommentSheet
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import COMMENTS_NS
from openpyxl.xml.functions import fromstring

from extract.readers.spreadsheet_formats.cells import EMPTY_CELL, Cell, MergedRange, make_cell
from graph.errors import InvalidInputError

_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})["']""")
_CHUNK_BYTES = 1 << 20
_MAX_TAG_BYTES = 100


class XlsxReader:
    def __init__(self, file: IO[bytes], resources: ExitStack) -> None:
        self._file, self._resources = file, resources
        self._book = self._load_workbook(data_only=True)
        self.sheet_names = [sheet.title for sheet in self._book.worksheets]

    def iter_rows(self, sheet: str) -> Generator[tuple[int, list[Cell]]]:
        """Yield the rows. A formula with no saved value reads as an empty number, so those are read a second time."""
        with closing(self._iter_formula_rows(sheet)) as formula_rows:
            for row_number, row in _iter_raw_rows(self._book, sheet):
                cells = list(map(_convert_cell, row))
                stored_cells = (cell for cell in row if hasattr(cell, "column"))
                if blank_cells := [cell for cell in stored_cells if cell.value is None and cell.data_type == "n"]:
                    formulas = next(formulas for number, formulas in formula_rows if number == row_number)
                    for cell in blank_cells:
                        if (formula := formulas[cell.column - 1]).data_type == "f":
                            cells[cell.column - 1] = Cell(formula=getattr(formula.value, "text", str(formula.value)))
                yield row_number, cells

    def list_merged_ranges(self, sheet: str) -> list[MergedRange]:
        """Scan the sheet's XML, since the ranges follow the rows and openpyxl's streaming mode does not return them."""
        references: set[bytes] = set()
        with self._book[sheet]._get_source() as source:
            tail = b""
            while chunk := source.read(_CHUNK_BYTES):
                if b"mergeCell" in (chunk := tail + chunk):
                    references.update(_MERGED_RANGE.findall(chunk))
                tail = chunk[-_MAX_TAG_BYTES:]
        bounds = (range_boundaries(reference.decode()) for reference in references)
        return [MergedRange(range(top, bottom + 1), range(left - 1, right)) for left, top, right, bottom in bounds]

    def list_comments(self, sheet: str) -> dict[tuple[int, int], str]:
        archive, relationships_path = self._book._archive, get_rels_path(self._book[sheet]._worksheet_path)
        if relationships_path not in archive.namelist():
            return {}
        comments = {}
        for part in get_dependents(archive, relationships_path).find(COMMENTS_NS):
            for reference, comment in CommentSheet.from_tree(fromstring(archive.read(part.target))).comments:
                column, row, _, _ = range_boundaries(reference)
                comments[row, column - 1] = unescape(comment.text).strip()
        return comments

    def _iter_formula_rows(self, sheet: str) -> Generator[tuple[int, Any]]:
        yield from _iter_raw_rows(self._load_workbook(data_only=False), sheet)

    def _load_workbook(self, *, data_only: bool) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):  # the warnings concern styles and extensions
                book = openpyxl.load_workbook(self._file, read_only=True, data_only=data_only)
        except KeyError, ValueError, TypeError:
            raise InvalidInputError("The ZIP archive is not an XLSX workbook. Save the sheet as XLSX or CSV.") from None
        return self._resources.enter_context(closing(book))


def _iter_raw_rows(book: Any, sheet: str) -> Generator[tuple[int, Any]]:
    book[sheet].reset_dimensions()  # some programs write incorrect dimensions, which would truncate the sheet
    yield from enumerate(book[sheet].iter_rows(), 1)


def _convert_cell(cell: Any) -> Cell:
    value = cell.value
    if value is None:
        return EMPTY_CELL
    return make_cell(unescape(value), "") if isinstance(value, str) else make_cell(value, cell.number_format)
