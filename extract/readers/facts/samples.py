"""Read the header and first rows of a table whose columns are not known yet."""

import csv
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

from extract.readers import rdf
from extract.readers.facts import files, json_lines, workbook
from extract.readers.facts.delimited import DELIMITERS
from extract.readers.facts.records import MAX_ROWS_ABOVE_HEADER, NumericText
from extract.readers.office_package import COMPOUND_FILE_SIGNATURE, ZIP_SIGNATURE

SAMPLE_ROW_COUNT = 500
_MIN_HEADER_FILL = 0.6
"""The fraction of a typical row's cells that a header has. A title row has fewer."""

type _NumberedRows = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class TableSample:
    sheet: str | None
    header: list[str]
    rows: _NumberedRows
    """The first non-empty rows below the header, each as wide as it."""

    def list_values(self, index: int) -> list[str]:
        return [cells[index] for _, cells in self.rows if cells[index]]


def read_table_samples(path: Path, name: str, is_known_header: Callable[[list[str]], bool]) -> list[TableSample]:
    """Return a sample of each table in the file: one for each worksheet, and none for a format without columns.

    The header is the first row that `is_known_header` accepts, or else the first that looks like one.
    """
    if rdf.get_rdf_syntax(name):
        return []
    with files.open_bytes(path) as file:
        signature = file.read(4)
    tables: dict[str, _NumberedRows]
    if signature in (ZIP_SIGNATURE, COMPOUND_FILE_SIGNATURE):
        tables = workbook.read_first_rows(path, SAMPLE_ROW_COUNT)
    else:
        with closing(files.read_lines(path)) as text:
            lines = list(islice(text, SAMPLE_ROW_COUNT))
        is_json = "".join(lines).lstrip().startswith(("{", "[{", "[\n", "[\r"))
        tables = {"": json_lines.read_first_rows(path, SAMPLE_ROW_COUNT) if is_json else _parse_delimited(lines)}
    samples = (_build_sample(sheet or None, rows, is_known_header) for sheet, rows in tables.items() if rows)
    return [sample for sample in samples if sample]


def _parse_delimited(lines: list[str]) -> _NumberedRows:
    """Parse `lines` with the delimiter that splits the most rows into the same number of cells."""
    candidates: list[_NumberedRows] = []
    for delimiter in DELIMITERS:
        reader = csv.reader(
            (line[: csv.field_size_limit()] for line in lines), delimiter=delimiter, skipinitialspace=True
        )
        try:
            candidates.append([(n, list(map(str.strip, cells))) for n, cells in enumerate(reader, 1) if any(cells)])
        except csv.Error:  # quotation marks pair up only with the right delimiter
            continue
    return max(candidates, key=_score_rows, default=[])


def _score_rows(rows: _NumberedRows) -> tuple[int, int]:
    widths = [len(cells) for _, cells in rows if len(cells) > 1]
    return max(((widths.count(width), width) for width in set(widths)), default=(0, 0))


def _build_sample(
    sheet: str | None, rows: _NumberedRows, is_known_header: Callable[[list[str]], bool]
) -> TableSample | None:
    candidates = [(n, cells) for n, cells in rows if n <= MAX_ROWS_ABOVE_HEADER + 1]
    filled_counts = [count for _, cells in rows if (count := sum(map(bool, cells))) > 1]
    min_name_count = max(2, _MIN_HEADER_FILL * median(filled_counts or [0]))
    headers = [row for row in candidates if is_known_header(row[1])] or [
        (n, cells)
        for n, cells in candidates
        if len({cell for cell in cells if cell and not isinstance(cell, NumericText)}) >= min_name_count
    ]
    if not headers:
        return None
    header_row_number, header = headers[0]
    padding = [""] * len(header)
    return TableSample(
        sheet, header, [(n, (cells + padding)[: len(header)]) for n, cells in rows if n > header_row_number]
    )
