"""XML that Word, PowerPoint and OpenDocument files share: package parts, charts, diagrams and equations.

Elements and attributes are matched by local name, which is the same in Strict and Transitional Open XML.
"""

import posixpath
import re
import zipfile
from typing import Any
from urllib.parse import unquote

from lxml import etree

from extract.readers.documents.text_builder import TextBuilder

type Element = Any

_ATOMIC_OPERAND = re.compile(r"[^\W\d]+|[\d.]+|\([^()]*\)")
_EQUATION_TEMPLATES = {
    "f": "{num}/{den}",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "limLow": "{e}_{lim}",
    "limUpp": "{e}^{lim}",
    "func": "{fName} {e}",
}


def parse_xml(content: bytes) -> Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    return etree.fromstring(content, parser)


def get_local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def get_attribute(element: Element | None, name: str, default: str = "") -> str:
    attributes = () if element is None else element.items()
    return next((str(value) for key, value in attributes if key.rpartition("}")[2] == name), default)


def find_child(element: Element | None, path: str) -> Element | None:
    """Return the first element at `path`, a slash-separated list of local names."""
    return None if element is None else element.find("{*}" + path.replace("/", "/{*}"))


def get_child_value(element: Element | None, path: str, default: str = "") -> str:
    """Return the `val` attribute of the element at `path`."""
    return get_attribute(find_child(element, path), "val", default)


def load_related_parts(package: zipfile.ZipFile, part_name: str, *relationship_types: str) -> dict[str, str]:
    """Return the names of the parts of `relationship_types` that `part_name` refers to, by relationship id."""
    directory, filename = posixpath.split(part_name)
    relationships_name = posixpath.join(directory, "_rels", f"{filename}.rels")
    part_names = set(package.namelist())
    targets = {
        relationship.get("Id"): posixpath.normpath(posixpath.join(directory, unquote(relationship.get("Target"))))
        for relationship in (parse_xml(package.read(relationships_name)) if relationships_name in part_names else ())
        if relationship.get("Type").rpartition("/")[2] in relationship_types
    }
    return {key: name.lstrip("/") for key, name in targets.items() if name.lstrip("/") in part_names}


def add_shape_text(builder: TextBuilder, root: Element | None) -> None:
    """Add the DrawingML paragraphs under `root`, such as a chart's title or the nodes of a SmartArt diagram."""
    for paragraph in () if root is None else root.iter("{*}p"):
        builder.add_paragraph("".join(text.text or "" for text in paragraph.iter("{*}t")))


def add_chart(builder: TextBuilder, chart: Element) -> None:
    """Add a chart's titles, and its cached data as a table with a row per category and a column per series."""
    for title in chart.iter("{*}title"):
        add_shape_text(builder, title)
    tables: dict[tuple[str, ...], list[tuple[str, list[str]]]] = {}
    for number, series in enumerate(chart.iter("{*}ser"), 1):
        name = " ".join(value.text or "" for value in series.iterfind("{*}tx//{*}v")) or f"Series {number}"
        categories, values = _read_points(series, "cat", "xVal"), _read_points(series, "val", "yVal")
        indexes = sorted(categories.keys() | values.keys())
        labels = tuple(categories.get(index, str(index + 1)) for index in indexes)
        tables.setdefault(labels, []).append((name, [values.get(index, "") for index in indexes]))
    for labels, columns in tables.items():
        header = ["Category", *(name for name, _ in columns)]
        builder.add_table([header, *zip(labels, *(cells for _, cells in columns), strict=True)])
    if not any(tables):
        builder.add_warning("A chart was not read, because the file has no cached data for it.")


def format_equation(element: Element) -> str:
    """Return an Office Math element in linear notation, such as `(a+b)/2` or `x^2`."""
    name = get_local_name(element)
    if name == "t":
        return element.text or ""
    if name == "del" or name.endswith("Pr"):
        return ""
    children = [(get_local_name(child), format_equation(child)) for child in element]
    operands = dict.fromkeys(("e", "num", "den", "sub", "sup", "lim", "deg", "fName"), "")
    operands |= {key: text if _ATOMIC_OPERAND.fullmatch(text) else f"({text})" for key, text in children if text}
    arguments = [text for key, text in children if key in ("e", "mr")]
    if name in _EQUATION_TEMPLATES:
        return _EQUATION_TEMPLATES[name].format_map(operands)
    if name == "d":
        opening, closing = get_child_value(element, "dPr/begChr", "("), get_child_value(element, "dPr/endChr", ")")
        return opening + get_child_value(element, "dPr/sepChr", "|").join(arguments) + closing
    if name == "rad":
        return f"{operands['e']}^(1/{operands['deg']})" if operands["deg"] else f"√{operands['e']}"
    if name == "nary":
        limits = "".join(mark + operands[key] for mark, key in (("_", "sub"), ("^", "sup")) if operands[key])
        return f"{get_child_value(element, 'naryPr/chr', '∫')}{limits} {operands['e']}"
    if name in ("m", "mr", "eqArr"):
        return (", " if name == "mr" else "; ").join(arguments)
    return "".join(text for _, text in children)


def _read_points(series: Element, *names: str) -> dict[int, str]:
    """Return the points of a series' child `names` by index. The levels of a nested category are joined."""
    from openpyxl.styles.numbers import is_date_format  # slow to load
    from openpyxl.utils.datetime import from_excel

    points: dict[int, str] = {}
    for source in (child for child in series if get_local_name(child) in names):
        number_format = source.findtext(".//{*}formatCode") or ""
        for point in source.iter("{*}pt"):
            text, index = point.findtext("{*}v") or "", int(point.get("idx"))
            if number_format and text.lstrip("-").replace(".", "", 1).isdigit():
                if is_date_format(number_format):
                    text = from_excel(float(text)).isoformat().removesuffix("T00:00:00")
                else:
                    text = f"{float(text) * 100:.12g}%" if "%" in number_format else f"{float(text):.15g}"
            points[index] = f"{text} {points.get(index, '')}".strip()
    return points
