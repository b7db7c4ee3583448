"""Read a CSV or TSV file as a `Table`."""

import csv
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

from extract.readers.facts.files import read_lines
from extract.readers.facts.records import MAX_ROWS_ABOVE_HEADER, Rows, Table
from graph.errors import InvalidInputError

DELIMITERS = ",;\t|"


def open_delimited(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """Open a delimited file, using the delimiter with which one of the first lines parses as the header."""
    with closing(read_lines(path)) as text:
        first_lines = list(islice(text, MAX_ROWS_ABOVE_HEADER + 1))
    for line_index, line in enumerate(first_lines):
        for delimiter in DELIMITERS:
            header = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(header):
                mark = None if delimiter == ";" else "."
                return Table(header, partial(_iter_delimited_rows, path, delimiter, line_index + 1), mark)
    return None


def _iter_delimited_rows(path: Path, delimiter: str, skip_count: int) -> Rows:
    row_number = skip_count
    with closing(read_lines(path)) as text:
        reader = csv.reader(islice(text, skip_count, None), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for row_number, cells in enumerate(reader, skip_count + 1):
                yield row_number, list(map(str.strip, cells))
        except csv.Error as error:
            raise InvalidInputError(
                f"Row {row_number + 1} cannot be read ({error}). Check it for an unclosed quotation mark; "
                "a quotation mark inside a quoted cell must be doubled."
            ) from None
