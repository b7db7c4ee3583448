"""Reader for images of text."""

import io
import math

from extract.readers.documents import ocr
from extract.readers.documents.hyphenation import LineJoiner
from extract.readers.documents.text_builder import ParsedDocument, TextBuilder
from graph.errors import InvalidInputError, UnavailableError

_IMAGE_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_MIN_WIDTH_PIXELS = 1_200
"""A narrower image is enlarged, since Tesseract misreads text at screen resolution."""


def read_image(data: bytes) -> ParsedDocument:
    """Read an image, or each page of a TIFF file, by OCR."""
    from PIL import Image, ImageOps  # slow to load

    builder = TextBuilder()
    builder.add_warning("The text was recognized by OCR, and may contain errors.")
    illegible_word_count = 0
    with Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS) as file:
        page_count = getattr(file, "n_frames", 1) if file.format == "TIFF" else 1
        for index in range(min(page_count, ocr.MAX_OCR_PAGES)):
            file.seek(index)
            frame = ImageOps.exif_transpose(file).convert("LA")
            page = Image.new("L", frame.size, "white")
            page.paste(frame.getchannel("L"), mask=frame.getchannel("A"))
            max_scale = math.sqrt(ocr.MAX_IMAGE_PIXELS / (page.width * page.height))
            try:
                result = ocr.recognize_image(
                    ImageOps.scale(page, min(2 if page.width < _MIN_WIDTH_PIXELS else 1, max_scale))
                )
            except UnavailableError as error:
                raise InvalidInputError(f"The image needs OCR. {error}") from error
            illegible_word_count += result.illegible_word_count
            builder.start_page(index + 1 if page_count > 1 else None)
            builder.add_paragraph(ocr.OCR_MARKER if result.paragraphs else "")
            joiner = LineJoiner(line for lines in result.paragraphs for line in lines)
            for lines in result.paragraphs:
                builder.add_paragraph(joiner.join_lines(lines))
    if not builder.length:
        raise InvalidInputError("OCR found no legible text in the image.")
    builder.report_unread("Illegible words", illegible_word_count)
    builder.report_unread(f"Pages after the OCR limit of {ocr.MAX_OCR_PAGES}", max(page_count - ocr.MAX_OCR_PAGES, 0))
    return builder.build_document()
