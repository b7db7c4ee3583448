"""Find the parts of a PDF page that have no text layer, and read them by OCR."""

import math
from collections import defaultdict
from typing import Any

import pypdfium2

from extract.readers.documents import ocr
from extract.readers.documents.pdf.fragments import Box, PageText
from extract.readers.documents.pdf.layout import Block
from graph.errors import UnavailableError

_DOTS_PER_POINT = 300 / 72
_MIN_REPORTED_IMAGE_SHARE = 0.02
_MIN_SCAN_SHARE = 0.2
_MAX_OVERLAY_WORDS = 30
"""A scan with more words over it already has a text layer."""
_MIN_OUTLINED_GLYPHS = 30


class ScanReader:
    """Reads one document's scanned pages, and records the pages that each warning applies to."""

    def __init__(self) -> None:
        self.pages_by_warning: dict[str, list[int]] = defaultdict(list)
        self.failure: str | None = None
        """Why no more pages can be read."""
        self._page_count = 0

    def read_scanned_blocks(self, page: Any, number: int, text: PageText) -> list[Block]:
        """Return the text that only OCR can read. A text layer that is mostly unmapped is removed from `text`."""
        if text.unmapped_count > len(text.word_boxes):
            text.fragments, text.word_boxes = [], []
        elif text.unmapped_count:
            self.pages_by_warning["Some characters have no Unicode mapping, and were not read"].append(number)
        if not self._needs_ocr(page, number, text):
            return []
        self._page_count += 1
        if self._page_count > ocr.MAX_OCR_PAGES:
            self.failure = self.failure or f"OCR is limited to {ocr.MAX_OCR_PAGES} pages of a file"
        try:
            result = None if self.failure else ocr.recognize_image(_render_without_words(page, text.word_boxes))
        except UnavailableError as error:
            result, self.failure = None, str(error).rstrip(". \n")
        if result is None:
            self.pages_by_warning[f"Scanned content was not read. {self.failure}"].append(number)
            return []
        if result.illegible_word_count or not result.paragraphs:
            self.pages_by_warning["An image, or a part of one, has no legible text"].append(number)
        if not result.paragraphs:
            return []
        self.pages_by_warning["Text was recognized by OCR, and may contain errors"].append(number)
        return [Block("paragraph", lines) for lines in [[ocr.OCR_MARKER], *result.paragraphs]]

    def _needs_ocr(self, page: Any, number: int, text: PageText) -> bool:
        object_types = [pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]
        if not text.word_boxes:
            object_types.append(pypdfium2.raw.FPDF_PAGEOBJ_PATH)
        objects = list(page.get_objects(object_types))
        images = [_get_page_box(item) for item in objects if item.type == pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]
        if not text.word_boxes:
            return bool(images or text.unmapped_count) or len(objects) >= _MIN_OUTLINED_GLYPHS
        image_share = sum(
            (box.right - box.left) * box.height
            for box in images
            if sum(map(box.contains_center, text.word_boxes)) <= _MAX_OVERLAY_WORDS
        ) / max(math.prod(page.get_size()), 1)
        if _MIN_REPORTED_IMAGE_SHARE <= image_share < _MIN_SCAN_SHARE:
            self.pages_by_warning["Small images were not read"].append(number)
        return bool(image_share >= _MIN_SCAN_SHARE)


def _get_page_box(item: Any) -> Box:
    """Return the bounds of a page object, which are relative to the form XObjects that contain it."""
    bounds = item.get_bounds()
    while item := item.container:
        bounds = item.get_matrix().on_rect(*bounds)
    return Box(*bounds)


def _render_without_words(page: Any, word_boxes: list[Box]) -> Any:
    """Render `page` with its text layer painted over, so that OCR does not repeat it."""
    scale = min(_DOTS_PER_POINT, math.sqrt(ocr.MAX_IMAGE_PIXELS / max(math.prod(page.get_size()), 1)))
    bitmap = page.render(scale=scale, grayscale=True, may_draw_forms=False)
    image, converter = bitmap.to_pil().convert("L"), bitmap.get_posconv(page)
    for box in word_boxes:
        xs, ys = zip(converter.to_bitmap(box.left, box.top), converter.to_bitmap(box.right, box.bottom), strict=True)
        image.paste(255, (min(xs), min(ys), max(xs) + 1, max(ys) + 1))
    bitmap.close()
    return image
