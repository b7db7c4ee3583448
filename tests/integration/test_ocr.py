"""OCR by the real Tesseract, which the first test downloads."""

import pytest

from extract.readers.documents.isolated_reader import IsolatedReader
from extract.readers.documents.ocr import OCR_MARKER
from graph.errors import InvalidInputError
from tests.support.file_builders import build_pdf_from_streams, draw_lines, draw_scan, draw_text, render_text_image

LINES = ["The north gate is locked at night, and the regular mainte-", "nance of the lock is due in the spring."]
EXPECTED_TEXT = "The north gate is locked at night, and the regular maintenance of the lock is due in the spring."


@pytest.fixture(scope="module")
def reader():
    with IsolatedReader() as isolated_reader:
        yield isolated_reader


def encode_image(image, path):
    image.save(path)
    return path.read_bytes()


def test_stamped_scan_is_read_once_and_marked(reader):
    scan = draw_scan(render_text_image(LINES)) + draw_text("Received on Monday", 72, 320, size=12)
    parsed = reader.read_document("a.pdf", build_pdf_from_streams(draw_lines(["Cover"]), scan))
    assert parsed.text == f"Cover\n\nReceived on Monday\n\n{OCR_MARKER}\n\n{EXPECTED_TEXT}"
    assert parsed.warnings == ["Page 2: Text was recognized by OCR, and may contain errors."]


@pytest.mark.parametrize("image_format", ["png", "jpeg", "tiff"])
def test_image_is_read(reader, image_format, tmp_path):
    parsed = reader.read_document(
        f"a.{image_format}", encode_image(render_text_image(LINES), tmp_path / f"a.{image_format}")
    )
    assert parsed.text == f"{OCR_MARKER}\n\n{EXPECTED_TEXT}"


def test_image_without_text_is_rejected(reader, tmp_path):
    with pytest.raises(InvalidInputError, match="no legible text"):
        reader.read_document("a.png", encode_image(render_text_image([]), tmp_path / "a.png"))
