"""The result type of document readers, and a builder for its text, sections and date."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from extract.readers.documents.tables import iter_table_blocks
from extract.readers.lenient_parsing import parse_document_date
from graph.documents.chunking import HEADING_SEPARATOR, MAX_TEXT_CHARS, Section
from graph.errors import InvalidInputError
from graph.model.locale import DateOrder

_DATE_LINE = re.compile(r"^[*_ ]*(?:date|dated|published)[*_ ]*:[*_ \"']*(.{4,40}?)[*_ \"'.\r]*$", re.I | re.M)
_DATE_SEARCH_LENGTH = 1_000
_MAX_WARNINGS = 50
_MAX_WARNING_CHARS = 500
SOFT_HYPHEN = "\u00ad"


@dataclass(frozen=True)
class ParsedDocument:
    text: str
    sections: list[Section] = field(default_factory=list)
    document_date: str | None = None
    warnings: list[str] = field(default_factory=list)
    """What was not read, or was read by OCR."""


class Outline:
    """The stack of headings that enclose a position in a text."""

    def __init__(self) -> None:
        self.titles: dict[int, str] = {}

    def push_heading(self, level: int, title: str) -> None:
        self.titles = {depth: ancestor_title for depth, ancestor_title in self.titles.items() if depth < level}
        self.titles[level] = title[:200]

    @property
    def heading_path(self) -> str | None:
        return HEADING_SEPARATOR.join(filter(None, self.titles.values())) or None


class TextBuilder:
    """Accumulates a file's blocks as Markdown: headings, paragraphs, list items, quotes and tables."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.length = 0
        self.sections: list[Section] = []
        self.outline = Outline()
        self.page_number: int | None = None
        self.warnings: list[str] = []
        self.quote_depth = 0
        self._level_offset = 0
        self._list_indents: list[int] = []
        """The content column of each open list item."""

    def start_page(self, number: int | None) -> None:
        self.page_number = number
        self._start_section()

    def add_heading(self, level: int, title: str) -> None:
        if title := " ".join(title.replace(SOFT_HYPHEN, "").split()):
            self.outline.push_heading(self._level_offset + level, title)
            self._start_section()
            self._list_indents = []
            self._append(f"{'#' * min(self._level_offset + level, 6)} {title}\n\n")

    @contextmanager
    def open_subsection(self, title: str) -> Iterator[None]:
        """Nest the blocks that are added inside the context under `title`, and resume the enclosing section after."""
        titles, level_offset, page_number = self.outline.titles, self._level_offset, self.page_number
        self._level_offset = max(titles, default=0)
        self.add_heading(1, title)
        self._level_offset += 1
        yield
        self.outline.titles, self._level_offset = titles, level_offset
        self.start_page(page_number)

    def add_paragraph(self, text: str) -> None:
        if text.strip():
            self._list_indents = []
            self._append_block(text.strip("\n").rstrip())

    def add_list_item(self, text: str, depth: int = 0, label: str = "") -> None:
        """Append an item at the zero-based `depth`. `label` is its number as displayed, such as `3.` or `(b)`."""
        if not text.strip():
            return
        marker, text = (f"{label} ", text.strip()) if re.fullmatch(r"\d{1,9}[.)]", label) else ("- ", f"{label} {text}")
        del self._list_indents[depth:]
        indent = self._list_indents[-1] if self._list_indents else 0
        self._list_indents.append(indent + len(marker))
        self._append_block(" " * indent + marker + text.strip().replace("\n", "\n" + " " * self._list_indents[-1]))

    def add_table(self, rows: Iterable[Iterable[str]], *, has_header: bool = True) -> None:
        for block in iter_table_blocks(rows, has_header):
            self.add_paragraph(block)

    def add_document(self, parsed: ParsedDocument) -> None:
        """Append `parsed` under the current heading, keeping its own headings and pages."""
        for start, heading, page in parsed.sections:
            path = HEADING_SEPARATOR.join(filter(None, (self.outline.heading_path, heading)))
            self.sections.append(Section(self.length + start, path or None, page))
        self._append(parsed.text + "\n\n")

    def add_warning(self, message: str) -> None:
        self.warnings.append(" ".join(message.split())[:_MAX_WARNING_CHARS])

    def report_unread(self, description: str, count: int) -> None:
        """Add a warning that `count` objects were not read. `description` is a plural noun."""
        if count:
            self.add_warning(f"{description} that were not read: {count:,}.")

    def build_document(self, document_date: str | None = None) -> ParsedDocument:
        text, warnings = "".join(self.parts).rstrip(), list(dict.fromkeys(self.warnings))
        if len(warnings) > _MAX_WARNINGS:
            warnings[_MAX_WARNINGS - 1 :] = [f"{len(warnings) - _MAX_WARNINGS + 1:,} more warnings are not listed."]
        sections = [section for section in self.sections if section.start < len(text)]
        return ParsedDocument(text, sections, document_date or find_document_date(text), warnings)

    def _append_block(self, text: str) -> None:
        prefix = "> " * min(self.quote_depth, 10)
        self._append(prefix + text.replace(SOFT_HYPHEN, "").replace("\n", f"\n{prefix}") + "\n\n")

    def _append(self, text: str) -> None:
        self.parts.append(text)
        self.length += len(text)
        validate_text_length(self.length)

    def _start_section(self) -> None:
        if self.sections and self.sections[-1].start == self.length:
            self.sections.pop()
        self.sections.append(Section(self.length, self.outline.heading_path, self.page_number))


def validate_text_length(character_count: int) -> None:
    if character_count > MAX_TEXT_CHARS:
        raise InvalidInputError(f"The document has more than {MAX_TEXT_CHARS:,} characters, the limit. Split it.")


def find_document_date(text: str, order: DateOrder | None = None) -> str | None:
    """Return the date of a line such as `Date: 5 March 2024` near the top.

    File creation and modification times are not used.
    """
    match = _DATE_LINE.search(text[:_DATE_SEARCH_LENGTH])
    return match and parse_document_date(match[1], order)
