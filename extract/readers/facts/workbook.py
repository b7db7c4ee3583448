"""Read a sheet of an XLSX, XLS or ODS workbook as a `Table`."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import takewhile
from pathlib import Path

from extract.readers.facts.files import open_bytes
from extract.readers.facts.records import MAX_ROWS_ABOVE_HEADER, FormattedNumber, Rows, Table, TableNotFoundError
from extract.readers.spreadsheets import Cell, format_cell_reference, open_workbook
from graph.errors import InvalidInputError


def open_workbook_table(path: Path, is_header: Callable[[list[str]], bool], sheet: str | None) -> Table | None:
    tables = {}
    for title, rows in read_first_rows(path, MAX_ROWS_ABOVE_HEADER + 1, sheet).items():
        for row_number, cells in rows:
            if is_header(cells):
                tables[title] = Table(cells, partial(_iter_sheet_rows, path, title, row_number), None)
                break
    if len(tables) > 1:
        raise InvalidInputError(
            f"Several sheets have a matching header ({', '.join(tables)}). Choose one with --sheet."
        )
    return next(iter(tables.values()), None)


def read_first_rows(path: Path, row_count: int, sheet: str | None = None) -> dict[str, list[tuple[int, list[str]]]]:
    """Return the non-empty rows among the first `row_count` of `sheet`, or of each sheet."""
    with open_bytes(path) as file, open_workbook(file) as book:
        if sheet and sheet not in book.sheet_names:
            titles = ", ".join(book.sheet_names)
            raise TableNotFoundError(f"The workbook has no sheet {sheet!r}. Its sheets are: {titles}.")
        first_rows = {}
        for title in [sheet] if sheet else book.sheet_names:
            with closing(book.iter_rows(title)) as rows:
                first_rows[title] = [
                    (row_number, list(map(_convert_cell, cells)))
                    for row_number, cells in takewhile(lambda row: row[0] <= row_count, rows)
                ]
        return first_rows


def _iter_sheet_rows(path: Path, title: str, header_row_number: int) -> Rows:
    with open_bytes(path) as file, open_workbook(file) as book, closing(book.iter_rows(title)) as rows:
        for row_number, cells in rows:
            # A row that a header cell extends into is part of the header.
            if row_number <= header_row_number or any(
                cell.merged_from and cell.merged_from[0] == header_row_number for cell in cells
            ):
                continue
            for column_index, cell in enumerate(cells):
                if cell.formula:
                    raise InvalidInputError(
                        f"The cell {format_cell_reference(row_number, column_index)} has a formula but no saved "
                        "value. Open the workbook in a spreadsheet program, and save it again."
                    )
            yield row_number, list(map(_convert_cell, cells))


def _convert_cell(cell: Cell) -> str:
    return cell.text if cell.number is None else FormattedNumber(cell.text, cell.number, cell.unit)
