"""Parse Markdown into blocks of plain text. Code, comments and link destinations are omitted."""

import re
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.token import Token

from extract.language.markdown.inline import AlignedText, align_at, align_inline, join_characters, remove_noise
from extract.language.markdown.plain_text import NOT_IN_SOURCE, Block, BlockKind, PlainText

MAX_TITLE_LENGTH = 200
MAX_TITLE_LINES = 7
MAX_HEADER_LENGTH = 40
CELL_SEPARATOR = " | "

# Text from PDF files and filings is often indented, and HTML blocks contain prose, so neither counts as code.
_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable(["code", "html_block", "text_join"])
_FRONT_MATTER = re.compile(r"(?s)\A\s{0,9}(---|\+\+\+)[ \t]*\r?\n(?=[\w#]).{0,8000}?\n\1[ \t]*(?=\r?\n|\Z)")
_FRONT_MATTER_LINE = re.compile(r"(?m)^[ \t-]*(?:(?P<key>[\w -]{1,40}?) ?[:=](?= |\r?$))?(?P<value>[^\r\n]*)")
_COMMENT = re.compile(r"(?s)<!--.*?(?:-->|\Z)|<(script|style)>.*?(?:</\1>|\Z)")
_FILE_NAME = re.compile(r"\S*/\S*|\S+\.(?:png|svg|jpe?g|html|hbs)")


def parse_markdown(source: str, title: str | None = None) -> PlainText:
    """Parse `source`. The lines of `title` become the first blocks, each a parent of all after it."""
    builder = _Builder()
    lines = (title or "").splitlines()[:MAX_TITLE_LINES]
    for level, line in enumerate(lines, -len(lines)):
        builder.add_heading(remove_noise(align_at(line[:MAX_TITLE_LENGTH], NOT_IN_SOURCE)), level, "title")
    if front_matter := _FRONT_MATTER.match(source):
        _add_front_matter(builder, source, front_matter.end(1), front_matter.end() - 3)
        source = _blank_match(front_matter) + source[front_matter.end() :]
    source = _COMMENT.sub(_blank_match, source)
    _add_body(builder, source, _PARSER.parse(source))
    return builder.build()


def _blank_match(match: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", match[0])


class _Builder:
    def __init__(self) -> None:
        self.characters: AlignedText = []
        self.blocks: list[Block] = []
        self.headings: list[tuple[int, int]] = []
        """The level and the block index of each open heading."""
        self.lead_ins: list[int | None] = []
        """For each open list or table, the block that introduces it."""

    def add_block(self, kind: BlockKind, characters: AlignedText) -> bool:
        """Append a block, unless it has no letter or digit. Return whether it was appended."""
        if not any(character.isalnum() for character, _ in characters):
            return False
        if self.characters:
            self.characters += align_at("\n\n", self.characters[-1][1])
        parents = [index for _, index in self.headings] + [index for index in self.lead_ins if index is not None]
        start = len(self.characters)
        self.characters += characters
        self.blocks.append(Block(kind, (start, len(self.characters)), tuple(dict.fromkeys(parents))))
        return True

    def add_heading(self, characters: AlignedText, level: int, kind: BlockKind = "heading") -> None:
        self.headings = [heading for heading in self.headings if heading[0] < level]
        if self.add_block(kind, characters):
            self.headings.append((level, len(self.blocks) - 1))

    def open_container(self) -> None:
        """Open a list or a table, which the paragraph or the list item before it introduces."""
        expected_kind = "list_item" if self.lead_ins else "paragraph"
        has_lead_in = bool(self.blocks) and self.blocks[-1].kind == expected_kind
        self.lead_ins.append(len(self.blocks) - 1 if has_lead_in else None)

    def build(self) -> PlainText:
        return PlainText(join_characters(self.characters), [offset for _, offset in self.characters], self.blocks)


def _add_front_matter(builder: _Builder, source: str, start: int, end: int) -> None:
    for line in _FRONT_MATTER_LINE.finditer(source, start, end):
        if _FILE_NAME.fullmatch(line["value"].strip(" \"'")):
            continue
        value = remove_noise([(source[i], i) for i in range(*line.span("value")) if source[i] not in '"[]'])
        value = value[1:-1] if value and value[0][0] == value[-1][0] == "'" else value
        if not line["key"]:
            builder.add_block("front_matter", value)
        elif line["key"].lower() == "title":
            builder.add_heading(value, 0)
        else:
            key = [(source[i], i) for i in range(*line.span("key"))]
            builder.add_block("front_matter", remove_noise([*key, *align_at(": ", line.end("key")), *value]))


def _add_body(builder: _Builder, source: str, tokens: list[Token]) -> None:
    line_starts = [0, *(match.end() for match in re.finditer(r"\r\n|\r|\n", source)), len(source)]
    cursor = limit = 0
    headers: list[str] = []
    cells: list[AlignedText] = []
    for previous, token in zip([None, *tokens], tokens, strict=False):
        if token.map:
            cursor, limit = max(cursor, line_starts[token.map[0]]), line_starts[token.map[1]]
        if token.type in ("bullet_list_open", "ordered_list_open", "table_open"):
            builder.open_container()
        elif token.type in ("bullet_list_close", "ordered_list_close", "table_close"):
            builder.lead_ins.pop()
            headers = []
        elif token.type == "thead_close":
            headers, cells = [join_characters(cell)[:MAX_HEADER_LENGTH] for cell in cells], []
        elif token.type == "tr_close" and headers:
            builder.add_block("table_row", _join_cells(cells, headers))
            cells = []
        elif token.type == "inline" and previous:
            characters, cursor = align_inline(token.children or (), source, cursor, limit)
            if previous.type == "heading_open":
                builder.add_heading(characters, int(previous.tag[1]))
            elif previous.type == "paragraph_open":
                _add_paragraph(builder, characters)
            else:
                cells.append(characters)


def _add_paragraph(builder: _Builder, characters: AlignedText) -> None:
    text = join_characters(characters)
    if all(line.count("|") >= 2 for line in text.split("\n")):  # a table with no header row
        for line in _split_characters(characters, "\n"):
            builder.add_block("table_row", _join_cells(list(map(remove_noise, _split_characters(line, "|"))), []))
    elif not builder.lead_ins:
        builder.add_block("paragraph", characters)
    elif text.startswith("[ ] "):  # an open task states no fact
        builder.add_block("list_item", [*align_at("TODO:", characters[0][1]), *characters[3:]])
    else:
        builder.add_block("list_item", characters)


def _split_characters(characters: AlignedText, separator: str) -> list[AlignedText]:
    groups = groupby(characters, lambda character: character[0] == separator)
    return [list(group) for is_separator, group in groups if not is_separator]


def _join_cells(cells: list[AlignedText], headers: list[str]) -> AlignedText:
    """Render a row as "Header: cell | Header: cell", so that it can be read without the header row."""
    row: AlignedText = []
    for index, cell in enumerate(cells):
        if cell:
            header = f"{headers[index]}: " if index < len(headers) and headers[index] else ""
            # Inserted text is aligned with the delimiters, so that it lies outside the span of every cell.
            row += align_at(CELL_SEPARATOR, min(row[-1][1] + 1, cell[0][1])) if row else []
            row += align_at(header, max(cell[0][1] - 1, row[-1][1] if row else 0))
            row += [(", " if character == "\n" else character, offset) for character, offset in cell]
    return [(character, offset) for text, offset in row for character in text]
