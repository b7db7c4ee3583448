"""Reader for Word (DOCX) files, with tracked changes accepted."""

import zipfile
from collections.abc import Iterator

from extract.readers.documents.numbering import WordNumbering
from extract.readers.documents.office_xml import (
    Element,
    add_chart,
    add_shape_text,
    find_child,
    format_equation,
    get_attribute,
    get_child_value,
    get_local_name,
    load_related_parts,
    parse_xml,
)
from extract.readers.documents.tables import TableGrid
from extract.readers.documents.text_builder import ParsedDocument, TextBuilder
from extract.readers.documents.text_runs import Script, TextRun, join_runs
from extract.readers.office_package import open_package

_SPECIAL_CHARACTERS = {"br": "\n", "cr": "\n", "tab": " ", "ptab": " ", "noBreakHyphen": "-"}
_OMITTED_ELEMENTS = frozenset(("del", "moveFrom", "Fallback", "pPr", "rPr", "rt"))
_NOTE_PREFIXES = {"footnote": "", "endnote": "e"}
_SCRIPTS: dict[str, Script] = {"superscript": "superscript", "subscript": "subscript"}


def read_docx(data: bytes) -> ParsedDocument:
    with zipfile.ZipFile(open_package(data)) as package:
        return _WordReader(package).read_document()


class _WordReader:
    def __init__(self, package: zipfile.ZipFile) -> None:
        self.package = package
        [self.part_name] = load_related_parts(package, "", "officeDocument").values()
        self.builder = TextBuilder()
        self.numbering = WordNumbering(next(self._iter_parts("numbering"), None))
        self.styles = {
            get_attribute(style, "styleId"): style
            for part in self._iter_parts("styles")
            for style in part.iterfind("{*}style")
        }
        self.graphic_parts = load_related_parts(package, self.part_name, "chart", "diagramData")
        self.note_labels: dict[tuple[str, str], str] = {}

    def read_document(self) -> ParsedDocument:
        body = find_child(parse_xml(self.package.read(self.part_name)), "body")
        if body is None:
            raise ValueError("the main part has no document body")
        self._add_blocks(body)
        for part in self._iter_parts("footnotes", "endnotes"):
            for note in part:
                if label := self.note_labels.get((get_local_name(note), get_attribute(note, "id"))):
                    self.builder.add_paragraph(f"{label}: {self._get_container_text(note).strip()}")
        for part in self._iter_parts("comments"):
            for comment in part:
                author = get_attribute(comment, "author") or "an unknown author"
                self.builder.add_paragraph(f"Comment by {author}: {self._get_container_text(comment).strip()}")
        for text in dict.fromkeys(map(self._get_container_text, self._iter_parts("header", "footer"))):
            self.builder.add_paragraph(text)
        for description, *names in (
            ("Images", "pic"),
            ("Embedded objects", "object", "altChunk"),
            ("Symbol font characters", "sym"),
        ):
            self.builder.report_unread(description, sum(1 for _ in _iter_visible(body, *names)))
        return self.builder.build_document()

    def _iter_parts(self, *relationship_types: str) -> Iterator[Element]:
        for name in load_related_parts(self.package, self.part_name, *relationship_types).values():
            yield parse_xml(self.package.read(name))

    def _add_blocks(self, container: Element) -> None:
        for block in _iter_visible(container, "p", "tbl"):
            if get_local_name(block) == "tbl":
                self.builder.add_table(self._read_table(block))
            else:
                self._add_paragraph(block)
                for text_box in _iter_visible(block, "txbxContent"):
                    self._add_blocks(text_box)

    def _add_paragraph(self, paragraph: Element) -> None:
        styles = self._list_styles(get_child_value(paragraph, "pPr/pStyle"))
        text = self._get_paragraph_text(paragraph)
        label, depth = self._advance_numbering(paragraph, styles)
        style_names = [get_child_value(style, "name").lower() for style in styles]
        if level := _get_heading_level([paragraph, *styles], style_names):
            self.builder.add_heading(level, f"{label or ''} {text}" if text.strip() else "")
        elif label is not None:
            self.builder.add_list_item(text, depth, label)
        else:
            self.builder.quote_depth = int("quote" in style_names or "intense quote" in style_names)
            self.builder.add_paragraph(text)
            self.builder.quote_depth = 0
        for graphic in _iter_visible(paragraph, "chart", "relIds"):
            self._add_graphic(graphic)

    def _add_graphic(self, graphic: Element) -> None:
        if name := self.graphic_parts.get(get_attribute(graphic, "id") or get_attribute(graphic, "dm")):
            add_graphic = add_chart if get_local_name(graphic) == "chart" else add_shape_text
            add_graphic(self.builder, parse_xml(self.package.read(name)))
        else:
            self.builder.add_warning("A chart or diagram was not read, because its type is not supported.")

    def _advance_numbering(self, paragraph: Element, styles: list[Element]) -> tuple[str | None, int]:
        """Return the paragraph's list label, or None if it is not a list item, and its depth."""
        list_id = _get_inherited_value([paragraph, *styles], "pPr/numPr/numId")
        if not list_id or find_child(paragraph, "pPr/rPr/del") is not None:
            return None, 0
        depth = int(_get_inherited_value([paragraph, *styles], "pPr/numPr/ilvl") or 0)
        return self.numbering.advance_counter(list_id, depth), depth

    def _read_table(self, table: Element) -> list[list[str]]:
        grid = TableGrid()
        for row in _iter_visible(table, "tr"):
            if find_child(row, "trPr/del") is not None:
                continue
            cells = [("", 1, 1)] * min(int(get_child_value(row, "trPr/gridBefore", "0")), TableGrid.MAX_SPAN)
            for cell in _iter_visible(row, "tc"):
                text = "" if find_child(cell, "tcPr/cellDel") is not None else self._get_container_text(cell)
                merge = find_child(cell, "tcPr/vMerge")
                if merge is not None and get_attribute(merge, "val") != "restart" and grid.rows:
                    column = sum(span for _, _, span in cells)
                    text = "".join(grid.rows[-1][column : column + 1])
                cells.append((text, 1, int(get_child_value(cell, "tcPr/gridSpan", "1"))))
            grid.add_row(cells)
        for graphic in _iter_visible(table, "chart", "relIds"):
            self._add_graphic(graphic)
        return grid.rows

    def _get_container_text(self, container: Element) -> str:
        """Return a line for each paragraph in `container`, including those of nested tables and text boxes."""
        lines = []
        for paragraph in _iter_visible(container, "p"):
            label, _ = self._advance_numbering(paragraph, self._list_styles(get_child_value(paragraph, "pPr/pStyle")))
            lines.append(f"{label or ''} {self._get_paragraph_text(paragraph)}".strip())
            lines += map(self._get_container_text, _iter_visible(paragraph, "txbxContent"))
        return "\n".join(filter(None, lines))

    def _get_paragraph_text(self, paragraph: Element) -> str:
        paragraph_styles = self._list_styles(get_child_value(paragraph, "pPr/pStyle"))
        runs = []
        for run in _iter_visible(paragraph, "r", "oMath"):
            if get_local_name(run) == "oMath":
                runs.append(TextRun(format_equation(run)))
                continue
            sources = [run, *self._list_styles(get_child_value(run, "rPr/rStyle")), *paragraph_styles]
            properties = {
                get_local_name(setting): get_attribute(setting, "val", "1")
                for source in reversed(sources)
                for setting in source.iterfind("{*}rPr/*")
            }
            enabled = {name for name, value in properties.items() if value not in ("0", "false", "off")}
            text = "".join(map(self._get_run_content, run))
            if "vanish" not in enabled:
                script = _SCRIPTS.get(properties.get("vertAlign", ""), "normal")
                runs.append(TextRun(text, not enabled.isdisjoint(("strike", "dstrike")), script))
            elif text.strip():
                self.builder.add_warning("Text that is formatted as hidden was not read.")
        return join_runs(runs)

    def _get_run_content(self, element: Element) -> str:
        name = get_local_name(element)
        if name in ("footnoteReference", "endnoteReference"):
            kind = name.removesuffix("Reference")
            number = 1 + sum(key[0] == kind for key in self.note_labels)
            return self.note_labels.setdefault(
                (kind, get_attribute(element, "id")), f"[^{_NOTE_PREFIXES[kind]}{number}]"
            )
        if name == "ruby":
            return "".join(text.text or "" for text in _iter_visible(element, "t"))
        return (element.text or "") if name == "t" else _SPECIAL_CHARACTERS.get(name, "")

    def _list_styles(self, style_id: str) -> list[Element]:
        """List a style and those that it is based on."""
        styles = []
        while (style := self.styles.get(style_id)) is not None and style not in styles:
            styles.append(style)
            style_id = get_child_value(style, "basedOn")
        return styles


def _get_inherited_value(sources: list[Element], path: str) -> str:
    return next(filter(None, (get_child_value(source, path) for source in sources)), "")


def _get_heading_level(sources: list[Element], style_names: list[str]) -> int | None:
    """Return a paragraph's heading level. Title is level 1, above all numbered headings."""
    if outline_level := _get_inherited_value(sources, "pPr/outlineLvl"):
        return int(outline_level) + 2 if int(outline_level) < 9 else None
    for style_name in style_names:
        name, _, number = style_name.partition(" ")
        if name == "heading" and number.isdigit():
            return int(number) + 1
    return 1 if style_names[:1] == ["title"] else None


def _iter_visible(element: Element, *names: str) -> Iterator[Element]:
    """Yield the outermost descendants called `names`, omitting deletions and the fallback copies of drawings."""
    for child in element:
        name = get_local_name(child)
        if name in names:
            yield child
        elif name not in _OMITTED_ELEMENTS and len(child):
            yield from _iter_visible(child, *names)
