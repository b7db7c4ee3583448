"""Reader for PowerPoint (PPTX) files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from extract.readers.documents.numbering import format_number
from extract.readers.documents.office_xml import (
    Element,
    add_chart,
    add_shape_text,
    find_child,
    format_equation,
    get_attribute,
    get_local_name,
    parse_xml,
)
from extract.readers.documents.tables import TableGrid
from extract.readers.documents.text_builder import Outline, ParsedDocument, TextBuilder
from extract.readers.documents.text_runs import Script, TextRun, join_runs
from extract.readers.office_package import convert_strict_package, open_package

_NUMBER_STYLES = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}


def read_pptx(data: bytes) -> ParsedDocument:
    import pptx  # slow to load

    builder = TextBuilder()
    image_count = object_count = 0
    for number, slide in enumerate(pptx.Presentation(convert_strict_package(open_package(data))).slides, 1):
        builder.outline = Outline()
        builder.start_page(number)
        _unwrap_alternate_content(slide.element)
        if (title := slide.shapes.title) is not None:
            builder.add_heading(1, _get_container_text(title.element))
        for shape in _flatten_shapes(shape for shape in slide.shapes if shape != title):
            _add_shape(builder, shape)
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_placeholder) is not None:
            builder.add_paragraph(_get_container_text(notes.element))
        for relationship in slide.part.rels.values():
            if relationship.reltype.endswith("/comments"):
                for text in parse_xml(relationship.target_part.blob).iter("{*}text", "{*}t"):
                    builder.add_paragraph(f"Comment: {text.text or ''}")
        image_count += len(slide.element.findall(".//{*}pic"))
        object_count += len(slide.element.findall(".//{*}oleObj"))
    builder.report_unread("Images", image_count)
    builder.report_unread("Embedded objects", object_count)
    return builder.build_document()


def _unwrap_alternate_content(slide: Element) -> None:
    """Replace each `AlternateContent` with its preferred content. python-pptx skips shapes inside one."""
    for wrapper in slide.findall(".//{*}AlternateContent"):
        for child in wrapper.findall("{*}Choice[1]/*"):
            wrapper.addprevious(child)
        wrapper.getparent().remove(wrapper)


def _flatten_shapes(shapes: Iterable[Any]) -> Iterator[Any]:
    """Yield `shapes` from top to bottom, expanding groups."""
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        yield from _flatten_shapes(shape.shapes) if hasattr(shape, "shapes") else [shape]


def _add_shape(builder: TextBuilder, shape: Any) -> None:
    if shape.has_text_frame:
        _add_text_frame(builder, shape.element)
    elif getattr(shape, "has_table", False):
        grid = TableGrid()
        for row in shape.table.rows:
            cells = [cell for cell in row.cells if not cell.is_spanned]
            grid.add_row([(_get_container_text(cell._tc), cell.span_height, cell.span_width) for cell in cells])
        builder.add_table(grid.rows)
    elif (chart := shape.element.find(".//{*}chart")) is not None:
        add_chart(builder, parse_xml(shape.part.related_part(get_attribute(chart, "id")).blob))
    elif (diagram := shape.element.find(".//{*}relIds")) is not None:
        add_shape_text(builder, parse_xml(shape.part.related_part(get_attribute(diagram, "dm")).blob))


def _add_text_frame(builder: TextBuilder, shape: Element) -> None:
    placeholder = shape.find(".//{*}ph")
    has_default_bullets = placeholder is not None and placeholder.get("type", "obj") in ("body", "obj")
    counters: Counter[int] = Counter()
    for paragraph in shape.iter("{*}p"):
        if not (text := _get_paragraph_text(paragraph)).strip():
            continue
        depth = int(get_attribute(find_child(paragraph, "pPr"), "lvl", "0"))
        counters = Counter({level: count for level, count in counters.items() if level <= depth})
        if (numbering := find_child(paragraph, "pPr/buAutoNum")) is not None:
            scheme = numbering.get("type")
            number = format_number(
                int(numbering.get("startAt", 1)) + counters[depth], _NUMBER_STYLES.get(scheme[:7], "")
            )
            counters[depth] += 1
            template = "({})" if scheme.endswith("ParenBoth") else "{})" if scheme.endswith("ParenR") else "{}."
            builder.add_list_item(text, depth, template.format(number))
            continue
        del counters[depth]
        has_bullet = has_default_bullets or find_child(paragraph, "pPr/buChar") is not None
        if has_bullet and find_child(paragraph, "pPr/buNone") is None:
            builder.add_list_item(text, depth)
        else:
            builder.add_paragraph(text)


def _get_container_text(container: Element) -> str:
    return "\n".join(map(_get_paragraph_text, container.iter("{*}p")))


def _get_paragraph_text(paragraph: Element) -> str:
    runs = []
    for child in paragraph:
        name, properties = get_local_name(child), find_child(child, "rPr")
        if name in ("r", "fld"):
            baseline = float(get_attribute(properties, "baseline", "0").removesuffix("%"))
            script: Script = "superscript" if baseline > 0 else "subscript" if baseline < 0 else "normal"
            is_struck = get_attribute(properties, "strike", "noStrike") != "noStrike"
            runs.append(TextRun(child.findtext("{*}t") or "", is_struck, script))
        elif name == "br":
            runs.append(TextRun("\n"))
        elif name == "m":
            runs.append(TextRun("".join(map(format_equation, child))))
    return join_runs(runs)
