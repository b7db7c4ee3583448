"""Read the positioned text of a PDF page from PDFium: its text layer, form values and annotations."""

import ctypes
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pypdfium2

from extract.readers.documents.text_runs import Script, TextRun, join_runs

pdfium = pypdfium2.raw

_MAX_WORD_GAP = 0.75
"""In line heights. A wider gap may separate columns."""
_LINE_END_HYPHENS = ("\x02", "\ufffe")
_CHECKBOX_VALUES = ("[ ]", "[x]")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_COMMENT_TYPES = (pdfium.FPDF_ANNOT_TEXT, pdfium.FPDF_ANNOT_FREETEXT, pdfium.FPDF_ANNOT_HIGHLIGHT)


class Box(NamedTuple):
    """A rectangle in points, with the y axis pointing up."""

    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def contains_center(self, other: Box) -> bool:
        return self.left <= (other.left + other.right) / 2 <= self.right and self.bottom <= other.middle <= self.top

    def merge_box(self, other: Box) -> Box:
        return Box(
            min(self.left, other.left),
            min(self.bottom, other.bottom),
            max(self.right, other.right),
            max(self.top, other.top),
        )

    def rotate_upright(self, quarter_turns: int) -> Box:
        """Undo a clockwise rotation of the text by `quarter_turns`."""
        box = self
        for _ in range(quarter_turns):
            box = Box(-box.top, box.left, -box.bottom, box.right)
        return box


class Fragment(NamedTuple):
    """Adjacent words on one line."""

    text: str
    box: Box
    line_height: float


@dataclass
class PageText:
    bounds: Box
    fragments: list[Fragment] = field(default_factory=list)
    """`bounds` and their boxes are rotated so that most of the text is upright."""
    word_boxes: list[Box] = field(default_factory=list)
    """In the page's own coordinates."""
    notes: list[str] = field(default_factory=list)
    """Comments, and text in another direction."""
    unmapped_count: int = 0
    """The number of characters whose font has no Unicode mapping."""


class _Word(NamedTuple):
    text: str
    box: Box
    quarter_turns: int
    follows_space: bool


def read_page_text(page: Any) -> PageText:
    text_page = page.get_textpage()
    words = list(_iter_words(text_page.raw))
    text_page.close()
    turns = max((counts := Counter(word.quarter_turns for word in words)), key=counts.__getitem__, default=0)
    result = PageText(Box(*page.get_bbox()).rotate_upright(turns), word_boxes=[word.box for word in words])
    result.unmapped_count = sum(word.text.count("\ufffd") for word in words)
    if rotated_text := " ".join(word.text for word in words if word.quarter_turns != turns):
        result.notes.append(rotated_text)
    struck_boxes, fields = _read_annotations(page, result.notes)
    line: list[tuple[_Word, Box, bool]] = []
    for word in (word for word in words if word.quarter_turns == turns):
        box = word.box.rotate_upright(turns)
        if line and not _is_adjacent(line[-1][1], box):
            result.fragments.append(_build_fragment(line))
            line = []
        line.append((word, box, any(struck.contains_center(word.box) for struck in struck_boxes)))
    result.fragments += [_build_fragment(line)] if line else []
    for name, value, field_box in fields:
        _add_field(result.fragments, name, value, field_box.rotate_upright(turns))
    return result


def _add_field(fragments: list[Fragment], name: str, value: str, box: Box) -> None:
    """Add a form field as `label: value`. The label is the text beside it, or else the field's `name`."""
    neighbors = [fragment for fragment in fragments if box.bottom <= fragment.box.middle <= box.top]
    preceding = [fragment for fragment in neighbors if fragment.box.left < box.left]
    following = [fragment for fragment in neighbors if 0 <= fragment.box.left - box.left <= 3 * box.height]
    if value in _CHECKBOX_VALUES and following:
        label = min(following, key=lambda fragment: fragment.box.left)
        fragments[fragments.index(label)] = label._replace(text=f"{value} {label.text}")
    elif preceding:
        label = max(preceding, key=lambda fragment: fragment.box.left)
        fragments[fragments.index(label)] = label._replace(text=f"{label.text.rstrip(':_ ')}: {value}")
    else:
        line_height = min(box.height, fragments[0].line_height if fragments else 12)
        text = f"{name}: {value}" if name else value
        fragments.append(Fragment(text, box._replace(bottom=box.top - line_height), line_height))


def _iter_words(handle: Any) -> Iterator[_Word]:
    codes = [pdfium.FPDFText_GetUnicode(handle, index) for index in range(pdfium.FPDFText_CountChars(handle))]
    characters = [chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes]
    start = 0
    for index, character in enumerate([*characters, " "]):
        is_hyphen = character in _LINE_END_HYPHENS
        if not is_hyphen and not character.isspace():
            continue
        if (end := index + is_hyphen) > start:
            for word_start, word_end, box in _split_by_size(handle, start, end):
                text = "".join(
                    "-" if c in _LINE_END_HYPHENS else "\ufffd" if c < " " else c
                    for c in characters[word_start:word_end]
                )
                text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace").translate(_LIGATURES)
                quarter_turns = round(pdfium.FPDFText_GetCharAngle(handle, word_start) / (math.pi / 2)) % 4
                yield _Word(text, box, quarter_turns, word_start == start)
        start = index + 1


def _split_by_size(handle: Any, start: int, end: int) -> list[tuple[int, int, Box]]:
    """Return the span and box of the word from `start` to `end`, or two if it ends with smaller characters."""
    first, last = _get_character_box(handle, start), _get_character_box(handle, end - 1)
    size = pdfium.FPDFText_GetFontSize(handle, start)
    if pdfium.FPDFText_GetFontSize(handle, end - 1) >= 0.85 * size:
        return [(start, end, first.merge_box(last))]
    split = next(i for i in range(start + 1, end) if pdfium.FPDFText_GetFontSize(handle, i) < 0.85 * size)
    return [
        (start, split, first.merge_box(_get_character_box(handle, split - 1))),
        (split, end, last.merge_box(_get_character_box(handle, split))),
    ]


def _get_character_box(handle: Any, index: int) -> Box:
    pdfium.FPDFText_GetLooseCharBox(handle, index, rectangle := pdfium.FS_RECTF())
    return Box(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top)


def _is_adjacent(previous: Box, box: Box) -> bool:
    height = max(previous.height, box.height)
    gap = max(box.left - previous.right, previous.left - box.right)
    return abs(box.middle - previous.middle) <= height / 2 and gap <= _MAX_WORD_GAP * height


def _build_fragment(line: list[tuple[_Word, Box, bool]]) -> Fragment:
    runs: list[TextRun] = []
    extent = previous = line[0][1]
    for word, box, is_struck in line:
        is_raised = box.height < 0.85 * previous.height and box.bottom > previous.bottom + 0.2 * previous.height
        script: Script = "superscript" if is_raised else "normal"
        if runs and word.follows_space and not is_raised:
            runs.append(TextRun(" ", is_struck and runs[-1].is_struck))
        runs.append(TextRun(word.text, is_struck, script))
        extent, previous = extent.merge_box(box), box
    return Fragment(join_runs(runs), extent, sorted(box.height for _, box, _ in line)[len(line) // 2])


def _read_annotations(page: Any, notes: list[str]) -> tuple[list[Box], list[tuple[str, str, Box]]]:
    """Return the struck areas, and each filled field's name, value and box. Append comments to `notes`."""
    struck_boxes, fields = [], []
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
        pdfium.FPDFAnnot_GetRect(annotation, rectangle := pdfium.FS_RECTF())
        box = _enclose_points([rectangle.left, rectangle.right], [rectangle.bottom, rectangle.top])
        if subtype == pdfium.FPDF_ANNOT_STRIKEOUT:
            struck_boxes += list(_iter_marked_boxes(annotation)) or [box]
        elif subtype == pdfium.FPDF_ANNOT_WIDGET and page.formenv:
            if value := _read_field_value(page.formenv, annotation):
                name = _read_string(pdfium.FPDFAnnot_GetFormFieldAlternateName, page.formenv, annotation)
                name = name or _read_string(pdfium.FPDFAnnot_GetFormFieldName, page.formenv, annotation)
                fields.append((name, value, box))
        elif subtype in _COMMENT_TYPES and (
            text := _read_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
        ):
            notes.append(f"Comment: {text}")
        pdfium.FPDFPage_CloseAnnot(annotation)
    return struck_boxes, fields


def _iter_marked_boxes(annotation: Any) -> Iterator[Box]:
    for index in range(pdfium.FPDFAnnot_CountAttachmentPoints(annotation)):
        pdfium.FPDFAnnot_GetAttachmentPoints(annotation, index, quad := pdfium.FS_QUADPOINTSF())
        yield _enclose_points([quad.x1, quad.x2, quad.x3, quad.x4], [quad.y1, quad.y2, quad.y3, quad.y4])


def _enclose_points(xs: list[float], ys: list[float]) -> Box:
    return Box(min(xs), min(ys), max(xs), max(ys))


def _read_field_value(form: Any, annotation: Any) -> str:
    field_type = pdfium.FPDFAnnot_GetFormFieldType(form, annotation)
    if field_type in (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON):
        return _CHECKBOX_VALUES[bool(pdfium.FPDFAnnot_IsChecked(form, annotation))]
    selected_labels = [
        _read_string(pdfium.FPDFAnnot_GetOptionLabel, form, annotation, index)
        for index in range(pdfium.FPDFAnnot_GetOptionCount(form, annotation))
        if pdfium.FPDFAnnot_IsOptionSelected(form, annotation, index)
    ]
    return ", ".join(selected_labels) or _read_string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation)


def _read_string(function: Any, *arguments: Any) -> str:
    """Call a PDFium `function` that fills a UTF-16 buffer, first for the length and then for the text."""
    byte_count = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(byte_count)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), byte_count)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())
