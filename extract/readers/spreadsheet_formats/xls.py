"""Read an Excel 97-2003 (XLS) workbook."""

import io
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import xlrd

from extract.readers.spreadsheet_formats.cells import EMPTY_CELL, Cell, MergedRange, make_cell
from graph.errors import InvalidInputError


class XlsReader:
    def __init__(self, content: bytes) -> None:
        try:
            self._book = xlrd.open_workbook(file_contents=content, formatting_info=True, logfile=io.StringIO())
        except Exception as error:  # xlrd raises arbitrary exceptions for a damaged file, including IndexError
            raise InvalidInputError(
                f"The file is encrypted, damaged or not an XLS workbook ({str(error)[:100]}). "
                "Save it as XLSX or CSV without a password."
            ) from error
        self.sheet_names: list[str] = self._book.sheet_names()

    def iter_rows(self, sheet: str) -> Generator[tuple[int, list[Cell]]]:
        for row_number, row in enumerate(self._book.sheet_by_name(sheet).get_rows(), 1):
            yield row_number, list(map(self._convert_cell, row))

    def list_merged_ranges(self, sheet: str) -> list[MergedRange]:
        return [
            MergedRange(range(top + 1, bottom + 1), range(left, right))
            for top, bottom, left, right in self._book.sheet_by_name(sheet).merged_cells
        ]

    def list_comments(self, sheet: str) -> dict[tuple[int, int], str]:
        notes = self._book.sheet_by_name(sheet).cell_note_map
        return {(row + 1, column): note.text.strip() for (row, column), note in notes.items()}

    def _convert_cell(self, cell: Any) -> Cell:
        if cell.ctype in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
            return EMPTY_CELL
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return Cell(xlrd.error_text_from_code.get(cell.value, "#ERROR!"))
        value = bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
        number_format = self._book.format_map.get(self._book.xf_list[cell.xf_index].format_key)
        format_text = (number_format and number_format.format_str) or "General"
        if cell.ctype == xlrd.XL_CELL_DATE:
            with suppress(OverflowError, ValueError):
                instant = xlrd.xldate_as_datetime(value, self._book.datemode)
                return make_cell(instant.time() if 0 <= value < 1 else instant, format_text)
            return Cell("#VALUE!")
        return make_cell(value, format_text)
