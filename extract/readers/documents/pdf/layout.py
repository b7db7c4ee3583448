"""Order a page's fragments into columns, and group them into headings, paragraphs, list items and tables."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from statistics import median
from typing import Literal

from extract.readers.documents.pdf.fragments import Fragment

type Row = list[Fragment]
"""The fragments at one height, from left to right."""

BULLET = re.compile(r"[•◦▪●○■‣\uf0a7\uf0b7\uf0d8]\s*|[-–*] ")
_NUMBER = re.compile(r"(?:\d{1,3}(?:\.\d{1,3})*[.)]|\d{1,2}(?:\.\d{1,2})+|\(?[a-z]\)|\(\w{1,4}\))(?= |$)")
_FIELD_LABEL = re.compile(r"[A-Z][\w ]{0,20}: ")
_MAX_GUTTER_CANDIDATES = 8
_MAX_COLUMN_DEPTH = 8
_MIN_HEADING_RATIO = 1.15
_MAX_HEADING_CHARS = 150


@dataclass
class Block:
    kind: Literal["heading", "paragraph", "table"]
    lines: list[str] = field(default_factory=list)
    """A line that was not wrapped ends with a newline."""
    line_height: float = 0
    rows: list[list[str]] = field(default_factory=list)


def group_rows(fragments: list[Fragment]) -> list[Row]:
    rows: list[Row] = []
    for fragment in sorted(fragments, key=lambda fragment: -fragment.box.middle):
        first = rows[-1][0] if rows else None
        if first and first.box.middle - fragment.box.middle <= min(first.line_height, fragment.line_height) / 2:
            rows[-1].append(fragment)
        else:
            rows.append([fragment])
    return [sorted(row, key=lambda fragment: fragment.box.left) for row in rows]


def build_blocks(rows: list[Row], body_height: float) -> list[Block]:
    """Return the blocks of a page in reading order. `body_height` is the document's most common line height."""
    blocks: list[Block] = []
    for region in _split_columns(rows, 0):
        region_blocks = list(_iter_region_blocks(region, body_height))
        if blocks and region_blocks and is_continuation(blocks[-1], region_blocks[0]):
            blocks[-1].lines += region_blocks.pop(0).lines
        blocks += region_blocks
    return blocks


def is_continuation(block: Block, next_block: Block) -> bool:
    """Return whether `next_block`, at the top of a column or page, continues the sentence that `block` ends in."""
    if block.kind != "paragraph" or next_block.kind != "paragraph":
        return False
    return not block.lines[-1].endswith((".", "!", "?", ":")) and next_block.lines[0][:1].islower()


def _split_columns(rows: list[Row], depth: int) -> list[list[Row]]:
    """Split `rows` recursively at the tallest gutter that has running text beside it. A table's rows stay intact."""
    left_edges = Counter(round(fragment.box.left) for row in rows for fragment in row)
    best: tuple[list[int], float] = ([], 0)
    for edge, _ in left_edges.most_common(_MAX_GUTTER_CANDIDATES) if depth < _MAX_COLUMN_DEPTH else ():
        gutter = edge - 2
        is_clear = [all(not f.box.left < gutter < f.box.right for f in row) for row in rows]
        for is_band, group in groupby(range(len(rows)), is_clear.__getitem__):
            indexes = list(group)
            if is_band and len(indexes) > len(best[0]):
                left, right = _partition_rows(rows[indexes[0] : indexes[-1] + 1], gutter)
                if _are_text_columns(left, right):
                    best = indexes, gutter
    if not best[0]:
        return [rows] if rows else []
    start, end = best[0][0], best[0][-1] + 1
    parts = (rows[:start], *_partition_rows(rows[start:end], best[1]), rows[end:])
    return [region for part in parts for region in _split_columns(part, depth + 1)]


def _partition_rows(rows: list[Row], gutter: float) -> tuple[list[Row], list[Row]]:
    fragments = [fragment for row in rows for fragment in row]
    return group_rows([f for f in fragments if f.box.left < gutter]), group_rows(
        [f for f in fragments if f.box.left >= gutter]
    )


def _are_text_columns(left: list[Row], right: list[Row]) -> bool:
    sides = [[row[-1].text for row in left], [row[0].text for row in right]]
    if any(len(lines) < 2 or median(map(len, lines)) < 15 for lines in sides):
        return False
    # In running text, many lines start in the middle of a sentence. In a table, few cells do.
    wrapped_shares = [
        sum(line[0].isalpha() and not line[0].isupper() for line in lines) / len(lines) for lines in sides
    ]
    return max(wrapped_shares) >= 0.3 and min(wrapped_shares) >= 0.1 and max(map(len, sides)) >= 3


def _iter_region_blocks(rows: list[Row], body_height: float) -> Iterator[Block]:
    rows = [_merge_close_fragments(row) for row in rows]
    start = index = 0
    while index < len(rows):
        end = _find_table_end(rows, index)
        if sum(len(row) > 1 for row in rows[index:end]) > 1:
            yield from _iter_text_blocks(rows[start:index], body_height)
            yield _build_table(rows[index:end])
            start = end
        index = max(end, index + 1)
    yield from _iter_text_blocks(rows[start:], body_height)


def _merge_close_fragments(row: Row) -> Row:
    """Merge fragments that only justification or a list marker separates, so that the remaining ones are cells."""
    merged = row[:1]
    for fragment in row[1:]:
        last = merged[-1]
        is_marker = len(row) == 2 and (BULLET.fullmatch(f"{last.text} ") or _NUMBER.fullmatch(last.text))
        if is_marker or fragment.box.left - last.box.right < last.line_height:
            merged[-1] = Fragment(
                f"{last.text} {fragment.text}", last.box.merge_box(fragment.box), fragment.line_height
            )
        else:
            merged.append(fragment)
    return merged


def _find_table_end(rows: list[Row], start: int) -> int:
    """Return the index after the rows from `start` that have several cells, or that continue a wrapped cell."""
    if len(rows[start]) == 1:
        return start
    end, second_column = start + 1, rows[start][1].box.left
    while end < len(rows):
        first, gap = rows[end][0], rows[end - 1][0].box.bottom - rows[end][0].box.top
        is_wrapped_cell = gap < first.line_height / 2 and not first.box.left < second_column - 2 < first.box.right
        if gap > 3 * first.line_height or (len(rows[end]) == 1 and not is_wrapped_cell):
            break
        end += 1
    return end


def _build_table(rows: list[Row]) -> Block:
    columns = [fragment.box for fragment in max(rows, key=len)]
    table: list[list[str]] = []
    for row in rows:
        cells = [""] * len(columns)
        for fragment in row:
            overlaps = [min(box.right, fragment.box.right) - max(box.left, fragment.box.left) for box in columns]
            index = overlaps.index(max(overlaps))
            cells[index] = f"{cells[index]} {fragment.text}".strip()
        if table and len(row) < len(columns) and all(fragment.text[0].islower() for fragment in row):
            table[-1] = [f"{above} {cell}".strip() for above, cell in zip(table[-1], cells, strict=True)]
        else:
            table.append(cells)
    return Block("table", rows=table)


def _iter_text_blocks(rows: list[Row], body_height: float) -> Iterator[Block]:
    if not rows:
        return
    lines = [
        Fragment(" ".join(f.text for f in row), row[0].box.merge_box(row[-1].box), row[0].line_height) for row in rows
    ]
    right_edge = max(line.box.right for line in lines)
    pitches = sorted(above.box.middle - below.box.middle for above, below in pairwise(lines))
    block = Block("paragraph", [lines[0].text], lines[0].line_height)
    for above, line in pairwise(lines):
        first_word_width = (line.box.right - line.box.left) * (len(line.text.split(" ")[0]) + 6) / len(line.text)
        is_wrapped = above.box.right + first_word_width > right_edge or line.text[0].islower()
        max_pitch = min(max(1.2 * pitches[len(pitches) // 4], 1.2 * line.line_height), 2.2 * line.line_height)
        is_resized = max(above.line_height, line.line_height) > _MIN_HEADING_RATIO * min(
            above.line_height, line.line_height
        )
        starts_item = BULLET.match(line.text) or (
            _NUMBER.match(line.text) and (not is_wrapped or above.text[-1] in ".:;")
        )
        if above.box.middle - line.box.middle > max_pitch or is_resized or starts_item:
            yield _classify_block(block, body_height)
            block = Block("paragraph", [], line.line_height)
        elif (not is_wrapped or _FIELD_LABEL.match(line.text)) and not above.text.endswith(("-", "\u00ad")):
            block.lines[-1] += "\n"
        block.lines.append(line.text)
    yield _classify_block(block, body_height)


def _classify_block(block: Block, body_height: float) -> Block:
    text = "".join(block.lines)
    is_title = len(text) <= _MAX_HEADING_CHARS and text[-1] not in ".," and sum(map(str.isalpha, text)) > 2
    if is_title and block.line_height >= _MIN_HEADING_RATIO * body_height and not BULLET.match(text):
        block.kind = "heading"
    return block
