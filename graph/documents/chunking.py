"""Splitting text into chunks at heading, paragraph and sentence boundaries. A chunk is stored as a passage."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

MAX_TEXT_CHARS = 10_000_000
MAX_SECTIONS = 50_000
MAX_PASSAGE_CHARS = 800
"""Equal to the length that a search result displays, so that no passage is truncated there."""
MAX_HEADING_CHARS = 200
HEADING_SEPARATOR = " > "
_MIN_SPLIT_CHARS = 50

# Split points in order of preference: paragraphs, table rows, sentences, lines, clauses, words.
_BOUNDARY_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"\n[ \t\r]*\n\s*",
        r"(?<=\|)\n(?=\|)",
        r"(?<![A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|vs|al)\.)(?<=[.!?])[\"'”’)\]]*\s+(?![a-z])|(?<=[。！？])\s*",
        r"\n\s*",
        r"(?<=[;:,])\s+|(?<=[，、；])",
        r"\s+",
    )
]

_TABLE = re.compile(r"^(?P<header>\|.*)\n\|[-:| ]{2,}\n(?P<rows>(?:\|.*(?:\n|\Z))+)", re.MULTILINE)

type WindowCheck = Callable[[str], bool]


class Section(NamedTuple):
    """A span of text under one heading and on one page. It ends where the next section starts."""

    start: int
    heading: str | None = None
    page: int | None = None


@dataclass(frozen=True, slots=True)
class Chunk:
    start: int
    text: str
    heading: str | None
    page: int | None

    @property
    def indexed_text(self) -> str:
        return prepend_headings(self.heading, self.text)


def prepend_headings(heading: str | None, text: str) -> str:
    """Return the text to index: `text`, preceded by the titles in `heading` that it does not start with."""
    if not heading:
        return text
    text_prefix = text[: 2 * MAX_HEADING_CHARS]
    missing_titles = [title for title in heading.split(HEADING_SEPARATOR) if f"# {title}" not in text_prefix]
    return "\n".join([*missing_titles, text])


def split_into_chunks(text: str, sections: Sequence[Section], fits_window: WindowCheck) -> list[Chunk]:
    """Split `text` into chunks. `fits_window` tests whether the embedding model accepts a text without truncation."""
    chunks: list[Chunk] = []
    pending_start: int | None = None
    for (start, heading, page), (end, _, next_page) in pairwise([Section(0), *sections, Section(len(text))]):
        # A heading without body text is joined to the next section.
        is_bare_heading = heading and text[start : start + 1] == "#" and "\n" not in text[start:end].strip()
        start = start if pending_start is None else pending_start
        pending_start = start if is_bare_heading and end < len(text) and page == next_page else None
        if pending_start is None:
            tables = list(_TABLE.finditer(text, start, end))
            chunker = _Chunker(text, heading and heading[-MAX_HEADING_CHARS:], page, fits_window, tables)
            chunks += chunker.iter_chunks(start, end)
    return chunks


@dataclass
class _Chunker:
    text: str
    heading: str | None
    page: int | None
    fits_window: WindowCheck
    tables: list[re.Match[str]]

    def iter_chunks(self, start: int, end: int, max_chars: int = MAX_PASSAGE_CHARS) -> Iterator[Chunk]:
        for span_start, span_end in _merge_spans(self._split_spans(start, end, max_chars, 0), start, end, max_chars):
            span_text = self.text[span_start:span_end]
            offset = span_end - len(span_text.lstrip())
            chunk = Chunk(offset, span_text.strip(), self._get_heading(offset), self.page)
            if len(span_text) > _MIN_SPLIT_CHARS and not self.fits_window(chunk.indexed_text):
                yield from self.iter_chunks(span_start, span_end, len(span_text) * 2 // 3)
            elif chunk.text:
                yield chunk

    def _get_heading(self, offset: int) -> str | None:
        """Return the heading of a chunk at `offset`. Inside a table, it ends with the table's header row."""
        index = bisect_right(self.tables, offset, key=lambda table: table.end("header")) - 1
        if index < 0 or offset >= self.tables[index].end():
            return self.heading
        header = self.tables[index]["header"].strip("| ")[:MAX_HEADING_CHARS]
        return HEADING_SEPARATOR.join(filter(None, (self.heading, header)))[-MAX_HEADING_CHARS:] or None

    def _split_spans(self, start: int, end: int, max_chars: int, level: int) -> Iterator[tuple[int, int]]:
        """Yield spans of at most `max_chars`, split at the most preferred boundary type that achieves that length."""
        if end - start <= max_chars:
            yield start, end
        elif level == len(_BOUNDARY_PATTERNS):
            yield from ((offset, min(offset + max_chars, end)) for offset in range(start, end, max_chars))
        else:
            boundaries = (match.end() for match in _BOUNDARY_PATTERNS[level].finditer(self.text, start, end))
            for stop in chain(boundaries, [end]):
                yield from self._split_spans(start, stop, max_chars, level + 1)
                start = stop


def _merge_spans(spans: Iterator[tuple[int, int]], start: int, end: int, max_chars: int) -> Iterator[tuple[int, int]]:
    """Merge adjacent spans up to `max_chars`, balancing the last few chunks so that none is very short."""
    for span_start, span_end in spans:
        remaining_chunk_count = math.ceil((end - start) / max_chars)
        target_chars = (end - start) / remaining_chunk_count if 1 < remaining_chunk_count <= 3 else max_chars
        if span_start > start and (span_end - start > max_chars or (span_start + span_end) / 2 - start > target_chars):
            yield start, span_start
            start = span_start
    yield start, end
