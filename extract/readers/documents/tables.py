"""Rendering of tables as Markdown."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

MAX_BLOCK_CHARS = 600
"""Less than a passage, so that a block and the heading above it are not split."""
_MAX_REPEATED_HEADER_CHARS = 400
_LOOKAHEAD_ROWS = 20


def iter_table_blocks(rows: Iterable[Iterable[str]], has_header: bool) -> Iterator[str]:
    """Yield a table as Markdown blocks of about one passage, each starting with the header row.

    A leading row with one cell, above wider rows, is a title and becomes a paragraph.
    """
    remaining_rows = filter(None, map(_normalize_cells, rows))
    first_rows = list(islice(remaining_rows, _LOOKAHEAD_ROWS))
    width = max(map(len, first_rows), default=0)
    if width == len(first_rows) == 1:  # a box around text
        yield first_rows[0][0]
        return
    while width > 1 and len(first_rows) > 2 and len(titles := list(filter(None, first_rows[0]))) == 1:
        if width == 2 and not first_rows[0][0]:  # the header of a column of values, beside a column of labels
            break
        yield titles[0]
        del first_rows[0]
    header = ""
    if has_header and len(first_rows) > 1 and not first_rows[0][0].endswith(":"):
        header_cells = first_rows.pop(0)
        header = f"{_format_row(header_cells + [''] * (width - len(header_cells)))}\n{'|-' * width}|"
    lines, length, row_count = [header], len(header), 0
    for line in map(_format_row, chain(first_rows, remaining_rows)):
        if row_count and length + len(line) >= MAX_BLOCK_CHARS and len(header) <= _MAX_REPEATED_HEADER_CHARS:
            yield "\n".join(lines)
            lines, length = [header], len(header)
        lines.append(line)
        length, row_count = length + len(line) + 1, row_count + 1
    yield "\n".join(lines)


def _normalize_cells(row: Iterable[str]) -> list[str]:
    """Join the lines of each cell with a slash, and remove trailing empty cells."""
    cells = [" / ".join(filter(None, (" ".join(line.split()) for line in cell.splitlines()))) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _format_row(cells: list[str]) -> str:
    return f"| {' | '.join(cell.replace('|', '\\|') for cell in cells)} |"


class TableGrid:
    """Lays out cells that span rows and columns. A merged cell's text is repeated in each position that it covers."""

    MAX_SPAN = 1_000

    def __init__(self) -> None:
        self.rows: list[list[str]] = []
        self._spanning_cells: dict[int, tuple[str, int]] = {}
        """By column index: the text of a cell from an earlier row, and the index of the first row below it."""

    def add_row(self, cells: list[tuple[str, int, int]]) -> None:
        """Append a row of cells, each given as its text, row span and column span."""
        row_index = len(self.rows)
        inherited = {column: text for column, (text, end) in self._spanning_cells.items() if end > row_index}
        row: list[str] = []
        for text, row_span, column_span in cells:
            while len(row) in inherited:
                row.append(inherited[len(row)])
            is_title = len(cells) == 1 and not inherited
            for _ in range(1 if is_title else min(max(column_span, 1), self.MAX_SPAN)):
                self._spanning_cells[len(row)] = (text, row_index + row_span)
                row.append(text)
        row += [inherited.get(column, "") for column in range(len(row), max(inherited, default=-1) + 1)]
        self.rows.append(row)
