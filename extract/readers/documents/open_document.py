"""Reader for OpenDocument text (ODT) files, with tracked changes accepted."""

import zipfile
from collections.abc import Iterator

from extract.readers.documents.numbering import format_number
from extract.readers.documents.office_xml import Element, find_child, get_attribute, get_local_name, parse_xml
from extract.readers.documents.tables import TableGrid
from extract.readers.documents.text_builder import ParsedDocument, TextBuilder
from extract.readers.documents.text_runs import TextRun, join_runs
from extract.readers.office_package import open_package
from graph.errors import InvalidInputError

_SPECIAL_CHARACTERS = {"s": " ", "tab": " ", "line-break": "\n"}
_BLOCK_NAMES = ("p", "h", "list", "table")


def read_odt(data: bytes) -> ParsedDocument:
    with zipfile.ZipFile(open_package(data)) as package:
        names = package.namelist()
        if "META-INF/manifest.xml" in names and b"encryption-data" in package.read("META-INF/manifest.xml"):
            raise InvalidInputError("The file is encrypted. Add a copy without a password.")
        content = parse_xml(package.read("content.xml"))
        roots = [parse_xml(package.read("styles.xml")), content] if "styles.xml" in names else [content]
    reader = _TextDocumentReader(roots)
    builder = reader.builder
    reader.add_blocks(content.find("{*}body"))
    page_margins = (margin for root in roots for margin in root.iter("{*}header", "{*}footer"))
    for text in [*reader.notes, *dict.fromkeys(map(reader.get_container_text, page_margins))]:
        builder.add_paragraph(text)
    builder.report_unread("Images", len(content.findall(".//{*}image")))
    builder.report_unread("Embedded objects", len(list(content.iter("{*}object", "{*}object-ole"))))
    return builder.build_document()


class _TextDocumentReader:
    def __init__(self, roots: list[Element]) -> None:
        self.builder = TextBuilder()
        self.styles = {get_attribute(style, "name"): style for root in roots for style in root.iter("{*}style")}
        self.list_styles = {get_attribute(node, "name"): node for root in roots for node in root.iter("{*}list-style")}
        self.outline_style = roots[0].find(".//{*}outline-style")
        self.heading_counters: list[int] = []
        self.list_counters: dict[str, list[int]] = {}
        self.notes: list[str] = []

    def add_blocks(self, container: Element) -> None:
        for block in _iter_outermost(container, *_BLOCK_NAMES):
            self._add_block(block)

    def get_container_text(self, container: Element) -> str:
        return "\n".join(map(self._get_paragraph_text, _iter_outermost(container, "p", "h")))

    def _add_block(self, block: Element, label: str = "") -> None:
        match get_local_name(block):
            case "h":
                level = min(max(int(get_attribute(block, "outline-level", "1")), 1), 10)
                label = label or _advance_counter(self.outline_style, self.heading_counters, level - 1)
                self.builder.add_heading(level, f"{label} {self._get_paragraph_text(block)}")
            case "list":
                style_name = get_attribute(block, "style-name")
                if get_attribute(block, "continue-numbering") != "true" and not get_attribute(block, "continue-list"):
                    self.list_counters[style_name] = []
                self._add_list(block, style_name, 0)
            case "table":
                self.builder.add_table(self._read_table(block))
            case _:
                self.builder.add_paragraph(self._get_paragraph_text(block))

    def _add_list(self, element: Element, style_name: str, depth: int) -> None:
        for item in element:
            counters = self.list_counters.setdefault(style_name, [])
            for index, block in enumerate(_iter_outermost(item, *_BLOCK_NAMES)):
                if get_local_name(block) == "list":
                    self._add_list(block, style_name, depth + 1)
                    continue
                label = ""
                if index == 0 and get_local_name(item) == "list-item":
                    start = get_attribute(item, "start-value")
                    label = _advance_counter(self.list_styles.get(style_name), counters, depth, start)
                if get_local_name(block) == "p":
                    self.builder.add_list_item(self._get_paragraph_text(block), depth, label)
                else:
                    self._add_block(block, label)

    def _read_table(self, table: Element) -> list[list[str]]:
        grid = TableGrid()
        for row in _iter_outermost(table, "table-row"):
            cells = []
            for cell in row.iterfind("{*}table-cell"):
                row_span, column_span, repetitions = (
                    int(get_attribute(cell, f"number-{name}", "1"))
                    for name in ("rows-spanned", "columns-spanned", "columns-repeated")
                )
                cells += [(self.get_container_text(cell), row_span, column_span)] * min(repetitions, grid.MAX_SPAN)
            grid.add_row(cells)
        return grid.rows

    def _get_paragraph_text(self, paragraph: Element) -> str:
        return join_runs(self._iter_runs(paragraph, TextRun("")))

    def _iter_runs(self, element: Element, formatting: TextRun) -> Iterator[TextRun]:
        formatting = self._apply_style(get_attribute(element, "style-name"), formatting)
        yield formatting._replace(text=(element.text or "").replace("\n", " "))
        for child in element:
            name = get_local_name(child)
            if name == "note":
                mark = f"[^{child.findtext('{*}note-citation') or len(self.notes) + 1}]"
                self.notes.append(f"{mark}: {self.get_container_text(child)}")
                yield TextRun(mark)
            elif name == "annotation":
                author = child.findtext("{*}creator") or "an unknown author"
                self.notes.append(f"Comment by {author}: {self.get_container_text(child)}")
            elif name in ("frame", "custom-shape"):
                yield TextRun(f"\n{text}\n" if (text := self.get_container_text(child)) else "")
            elif name in _SPECIAL_CHARACTERS:
                yield formatting._replace(text=_SPECIAL_CHARACTERS[name])
            else:
                yield from self._iter_runs(child, formatting)
            yield formatting._replace(text=(child.tail or "").replace("\n", " "))

    def _apply_style(self, style_name: str, formatting: TextRun) -> TextRun:
        style = self.styles.get(style_name)
        for source in (self.styles.get(get_attribute(style, "parent-style-name")), style):
            properties = find_child(source, "text-properties")
            if line_style := get_attribute(properties, "text-line-through-style"):
                formatting = formatting._replace(is_struck=line_style != "none")
            if position := get_attribute(properties, "text-position"):
                is_normal, is_lowered = position.startswith("0"), position.startswith(("sub", "-"))
                formatting = formatting._replace(
                    script="normal" if is_normal else "subscript" if is_lowered else "superscript"
                )
        return formatting


def _advance_counter(list_style: Element | None, counters: list[int], depth: int, start: str = "") -> str:
    """Count an item at `depth` in `counters`, and return its label, which is empty for a bullet."""
    levels = {
        int(get_attribute(level, "level", "1")) - 1: level for level in (() if list_style is None else list_style)
    }
    if depth < len(counters):
        counters[depth:] = [counters[depth] + 1]
    counters += [int(get_attribute(levels.get(index), "start-value", "1")) for index in range(len(counters), depth + 1)]
    if start:
        counters[depth] = int(start)
    level = levels.get(depth)
    if not get_attribute(level, "num-format"):
        return ""
    first_depth = max(depth + 1 - int(get_attribute(level, "display-levels", "1")), 0)
    numbers = (
        format_number(counters[i], get_attribute(levels.get(i), "num-format")) for i in range(first_depth, depth + 1)
    )
    return get_attribute(level, "num-prefix") + ".".join(numbers) + get_attribute(level, "num-suffix")


def _iter_outermost(element: Element, *names: str) -> Iterator[Element]:
    """Yield the outermost descendants called `names`. Deleted text is stored in `tracked-changes`, which is omitted."""
    for child in element:
        if get_local_name(child) in names:
            yield child
        elif get_local_name(child) != "tracked-changes":
            yield from _iter_outermost(child, *names)
