"""Reader for HTML."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from extract.readers.documents.numbering import format_number
from extract.readers.documents.tables import TableGrid
from extract.readers.documents.text_builder import ParsedDocument, TextBuilder
from extract.readers.documents.text_runs import Script, TextRun, join_runs
from extract.readers.lenient_parsing import parse_document_date

_IGNORED_SELECTOR = "script, style, template, noscript, svg, iframe, select, nav, [role=navigation], [hidden]"
_PUBLICATION_DATE_SELECTOR = (
    'meta[property="article:published_time"], meta[name="date" i], meta[name="dc.date" i], '
    'meta[itemprop="datePublished"]'
)
_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
_BLOCK_TAGS = frozenset(
    """address article aside blockquote body caption dd details div dl dt fieldset figcaption figure footer form header
    hr li main ol p pre section summary table td th tr ul h1 h2 h3 h4 h5 h6""".split()  # noqa: SIM905
)
_SCRIPTS: dict[str, Script] = {"sup": "superscript", "sub": "subscript"}
_UNFORMATTED = TextRun("")
_WHITESPACE = re.compile(r"\s+")
_LINE_THROUGH = re.compile(r"text-decoration(?:-line)?\s*:[^;]{0,100}line-through", re.IGNORECASE)
_SIMPLE_SELECTOR = re.compile(r"[\w.#\s>-]+")
_CHARSET = re.compile(rb"""<(?:meta\b[^>]{0,300}?charset|\?xml\b[^>]{0,100}?encoding)\s*=\s*["']?([\w:.-]+)""", re.I)


@dataclass(frozen=True)
class _Context:
    """What a node inherits from its ancestors."""

    formatting: TextRun = _UNFORMATTED
    quote_depth: int = 0
    list_depth: int = -1
    number_style: str = ""
    numbers: Iterator[int] = field(default_factory=count)
    pending_labels: list[str] = field(default_factory=list)
    """The label of the enclosing list item, until its first block is added."""


def find_declared_charset(data: bytes) -> str | None:
    """Return the charset that a `meta` element or an XML declaration states."""
    match = _CHARSET.search(data, 0, 8_192)
    return match[1].decode() if match else None


def read_html(text: str) -> ParsedDocument:
    tree, builder = LexborHTMLParser(text), TextBuilder()
    if (title := tree.css_first("head > title")) and not tree.css_first("h1"):
        builder.add_heading(1, title.text())
    builder.report_unread("Embedded frames", len(tree.css("iframe, frame")))
    add_html_body(builder, tree)
    date_element = tree.css_first(_PUBLICATION_DATE_SELECTOR)
    return builder.build_document(
        parse_document_date(date_element.attributes.get("content") or "") if date_element else None
    )


def add_html_body(builder: TextBuilder, tree: LexborHTMLParser) -> None:
    _inline_strikethrough_rules(tree)
    for ignored_node in reversed(tree.css(_IGNORED_SELECTOR)):
        ignored_node.decompose()
    runs: list[TextRun] = []
    # Iterative, because HTML can nest deeper than the recursion limit. None marks the end of a block.
    stack: list[tuple[LexborNode | None, _Context]] = [(tree.body, _Context())]
    while stack:
        node, context = stack.pop()
        tag = node.tag if node else "div"
        if tag in _BLOCK_TAGS:
            _add_text_block(builder, _join_lines(runs), context)
            runs = []
        if node is None:
            continue
        context = _enter_node(node, context)
        if tag in _HEADING_LEVELS:
            builder.add_heading(_HEADING_LEVELS[tag], _get_subtree_text(node, context.formatting))
        elif tag == "pre":
            builder.add_paragraph(join_runs([context.formatting._replace(text=node.text())]))
        elif tag == "table" and not node.css_first("td table, h1, h2, h3, blockquote"):  # others are used for layout
            _add_table(builder, node, context.formatting)
        else:
            runs.append(context.formatting._replace(text=_get_node_text(node)))
            if tag in _BLOCK_TAGS:
                stack.append((None, context))
            stack.extend((child, context) for child in reversed(list(_iter_children(node))))
    builder.quote_depth = 0


def _inline_strikethrough_rules(tree: LexborHTMLParser) -> None:
    """Copy `line-through` from the style sheets to the elements that it applies to."""
    for sheet in tree.css("style"):
        for rule in re.sub(r"(?s)/\*.*?(?:\*/|\Z)|<!--", "", sheet.text()).split("}"):
            selectors, _, declarations = rule.rpartition("{")
            for selector in selectors.split(",") if _LINE_THROUGH.search(declarations) else ():
                try:
                    nodes = tree.css(selector.strip()) if _SIMPLE_SELECTOR.fullmatch(selector) else []
                except SelectolaxError:  # a browser also ignores a rule with an invalid selector
                    continue
                for node in nodes:
                    node.attrs["style"] = "text-decoration: line-through"


def _enter_node(node: LexborNode, context: _Context) -> _Context:
    if (formatting := _apply_formatting(node, context.formatting)) != context.formatting:
        context = replace(context, formatting=formatting)
    match node.tag:
        case "blockquote":
            return replace(context, quote_depth=context.quote_depth + 1)
        case "ol" | "ul":
            style = (node.attributes.get("type") or "1") if node.tag == "ol" else ""
            numbers = count(_get_integer_attribute(node, "start"))
            return replace(context, list_depth=context.list_depth + 1, number_style=style, numbers=numbers)
        case "li":
            label = f"{format_number(next(context.numbers), context.number_style)}." if context.number_style else ""
            return replace(context, pending_labels=[label])
    return context


def _apply_formatting(node: LexborNode, formatting: TextRun) -> TextRun:
    if not node.is_element_node:
        return formatting
    is_struck = node.tag in ("del", "s", "strike") or bool(_LINE_THROUGH.search(node.attributes.get("style") or ""))
    return TextRun("", is_struck or formatting.is_struck, _SCRIPTS.get(node.tag or "", formatting.script))


def _add_text_block(builder: TextBuilder, text: str, context: _Context) -> None:
    builder.quote_depth = context.quote_depth
    if text and context.pending_labels:
        builder.add_list_item(text, max(context.list_depth, 0), context.pending_labels.pop())
    else:
        builder.add_paragraph(text)


def _add_table(builder: TextBuilder, table: LexborNode, formatting: TextRun) -> None:
    if caption := table.css_first("caption"):
        builder.add_paragraph(_get_subtree_text(caption, formatting))
    grid = TableGrid()
    first_cell_tags: list[str | None] = []
    for row in table.css("tr"):
        row_formatting, cells = _apply_formatting(row, formatting), row.css("td, th")
        if len(cells) > 1 and not first_cell_tags:
            first_cell_tags = [cell.tag for cell in cells]
        grid.add_row(
            [
                (
                    _get_subtree_text(cell, row_formatting),
                    _get_integer_attribute(cell, "rowspan"),
                    _get_integer_attribute(cell, "colspan"),
                )
                for cell in cells
            ]
        )
    has_row_headers_only = first_cell_tags[:2] == ["th", "td"]
    builder.add_table(grid.rows, has_header=bool(first_cell_tags) and not has_row_headers_only)


def _get_integer_attribute(node: LexborNode, name: str) -> int:
    value = (node.attributes.get(name) or "").strip()
    return int(value) if value.isdecimal() and len(value) < 10 else 1


def _get_subtree_text(root: LexborNode, formatting: TextRun) -> str:
    runs = []
    stack: list[tuple[LexborNode | None, TextRun]] = [(root, formatting)]
    while stack:
        node, formatting = stack.pop()
        if node is None or node.tag in _BLOCK_TAGS:
            runs.append(TextRun("\n"))
        if node is not None:
            formatting = _apply_formatting(node, formatting)
            runs.append(formatting._replace(text=_get_node_text(node)))
            if node.tag in _BLOCK_TAGS:
                stack.append((None, formatting))
            stack.extend((child, formatting) for child in reversed(list(_iter_children(node))))
    return _join_lines(runs)


def _get_node_text(node: LexborNode) -> str:
    if node.is_text_node:
        return _WHITESPACE.sub(" ", node.text_content or "")
    return "\n" if node.tag == "br" else ""


def _iter_children(node: LexborNode) -> Iterator[LexborNode]:
    child = node.first_child
    while child:
        yield child
        child = child.next


def _join_lines(runs: list[TextRun]) -> str:
    return "\n".join(" ".join(line.split()) for line in join_runs(runs).split("\n")).strip()
