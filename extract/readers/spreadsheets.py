"""Read XLSX, XLS and ODS workbooks as their cells display, for both fact files and documents."""

import zipfile
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import IO

from extract.readers.office_package import COMPOUND_FILE_SIGNATURE, convert_strict_package, get_uncompressed_size
from extract.readers.spreadsheet_formats import ods
from extract.readers.spreadsheet_formats.cells import EMPTY_CELL, MAX_ROWS, Cell, MergedRange, WorkbookReader
from graph.errors import InvalidInputError

__all__ = ["Cell", "Workbook", "format_cell_reference", "open_workbook"]

MAX_WORKBOOK_BYTES = 2 << 30
MAX_XLS_BYTES = 200 << 20


class Workbook:
    def __init__(self, reader: WorkbookReader) -> None:
        self._reader = reader
        self.sheet_names = reader.sheet_names

    def iter_rows(self, sheet: str) -> Generator[tuple[int, list[Cell]]]:
        """Yield each non-empty row with its number, with a merged cell's content in all cells of its range.

        A row that has only one merged cell is a title, so it keeps a single copy.
        """
        ranges_by_first_row = defaultdict(list)
        for merged_range in self._reader.list_merged_ranges(sheet):
            ranges_by_first_row[merged_range.rows.start].append(merged_range)
        open_ranges: list[tuple[MergedRange, Cell]] = []
        with closing(self._reader.iter_rows(sheet)) as rows:
            for row_number, cells in rows:
                if row_number > MAX_ROWS:
                    raise InvalidInputError(f"The sheet {sheet!r} has more than {MAX_ROWS:,} rows, which is the limit.")
                filled_count = len(cells) - cells.count(EMPTY_CELL)
                open_ranges = [(merged, cell) for merged, cell in open_ranges if row_number in merged.rows]
                is_title = filled_count == 1 and not open_ranges
                for merged in ranges_by_first_row.get(row_number, ()):
                    first = merged.columns.start
                    if first < len(cells) and cells[first].text:
                        columns = merged.columns[:1] if is_title else merged.columns
                        copy = cells[first]._replace(merged_from=(row_number, first))
                        open_ranges.append((merged._replace(columns=columns), copy))
                if filled_count:
                    yield row_number, _fill_merged_cells(row_number, cells, open_ranges)

    def list_comments(self, sheet: str) -> dict[tuple[int, int], str]:
        """Return the comments by row number and zero-based column index."""
        return self._reader.list_comments(sheet)


@contextmanager
def open_workbook(file: IO[bytes], max_bytes: int = MAX_WORKBOOK_BYTES) -> Iterator[Workbook]:
    """Open a workbook, detecting its format by content. `max_bytes` limits its uncompressed size."""
    with ExitStack() as resources:
        yield Workbook(_open_reader(file, max_bytes, resources))


def format_cell_reference(row_number: int, column_index: int) -> str:
    """Return a reference such as `B3`."""
    letters, remaining = "", column_index + 1
    while remaining:
        remaining, letter_index = divmod(remaining - 1, 26)
        letters = chr(ord("A") + letter_index) + letters
    return f"{letters}{row_number}"


def _open_reader(file: IO[bytes], max_bytes: int, resources: ExitStack) -> WorkbookReader:
    """Return the reader for `file`. Its library is imported here, because it is slow to load and rarely needed."""
    signature = file.read(len(COMPOUND_FILE_SIGNATURE))
    if signature == COMPOUND_FILE_SIGNATURE:
        from extract.readers.spreadsheet_formats.xls import XlsReader

        if len(content := signature + file.read(MAX_XLS_BYTES)) > MAX_XLS_BYTES:
            raise InvalidInputError(f"The XLS workbook is larger than {MAX_XLS_BYTES >> 20} MB. Save it as CSV.")
        return XlsReader(content)
    if get_uncompressed_size(file) > max_bytes:
        raise InvalidInputError(f"The workbook unpacks to more than {max_bytes // 10**6:,} MB. Save it as CSV.")
    with zipfile.ZipFile(file) as package:
        if "mimetype" in package.namelist() and package.read("mimetype").startswith(ods.MEDIA_TYPE):
            return ods.OdsReader(package)
    from extract.readers.spreadsheet_formats.xlsx import XlsxReader

    return XlsxReader(convert_strict_package(file), resources)


def _fill_merged_cells(row_number: int, cells: list[Cell], ranges: list[tuple[MergedRange, Cell]]) -> list[Cell]:
    for merged, copy in ranges:
        cells += [EMPTY_CELL] * (merged.columns.stop - len(cells))
        for column in merged.columns:
            if (row_number, column) != copy.merged_from:
                cells[column] = copy
    return cells
