"""Detection of running headers, footers and page numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator

from extract.readers.documents.pdf.fragments import Box
from extract.readers.documents.pdf.layout import Row

_MARGIN_SHARE = 0.13
_MAX_MARGIN_ROWS = 3
_MIN_PAGE_SHARE = 0.4
"""Less than half, because odd and even pages may have different headers."""
_NUMBER = re.compile(r"\d{1,6}")


def remove_repeated_margins(pages: list[tuple[Box, list[Row]]]) -> list[str]:
    """Remove the rows that repeat in the margins of `pages`, given as bounds and rows. Return one text for each."""
    margin_rows: dict[tuple[str, int], dict[int, Row]] = defaultdict(dict)
    for page_index, (bounds, rows) in enumerate(pages):
        for row in _iter_margin_rows(bounds, rows):
            text = _get_row_text(row)
            margin_rows[text, 0][page_index] = row
            # Only a number that advances with the page may differ, so that "Invoice 2041" and "Invoice 2077" are kept.
            for number in _NUMBER.finditer(text):
                template = f"{text[: number.start()]}\0{text[number.end() :]}"
                if abs(offset := int(number[0]) - page_index) < 20 or template == "\0":
                    margin_rows[template, offset][page_index] = row
    removed_texts = []
    for rows_by_page in margin_rows.values():
        if len(rows_by_page) >= max(2, _MIN_PAGE_SHARE * len(pages)):
            removed_texts.append(_get_row_text(next(iter(rows_by_page.values()))))
            for page_index, row in rows_by_page.items():
                pages[page_index][1][:] = [other for other in pages[page_index][1] if other is not row]
    return removed_texts


def _iter_margin_rows(bounds: Box, rows: list[Row]) -> Iterator[Row]:
    """Yield the first and last rows, if they are near the page's edge and a blank line separates them from the body."""
    for edge, ordered_rows in ((bounds.top, rows), (bounds.bottom, rows[::-1])):
        for index in range(min(_MAX_MARGIN_ROWS, len(rows) - 1)):
            fragment, next_fragment = ordered_rows[index][0], ordered_rows[index + 1][0]
            if abs(edge - fragment.box.middle) > _MARGIN_SHARE * bounds.height:
                break
            if abs(fragment.box.middle - next_fragment.box.middle) > 1.9 * fragment.line_height:
                yield from ordered_rows[: index + 1]
                break


def _get_row_text(row: Row) -> str:
    return " ".join(fragment.text for fragment in row)
