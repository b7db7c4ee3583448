"""Pages per second of the PDF reader and of OCR: `python -m tests.benchmarks.file_readers DATA [PAGES]`.

Install `markitdown[pdf]` in the same environment first. It has no OCR, so it is compared on the text layer only.
"""

import io
import sys
import time
from pathlib import Path

import pypdfium2
from markitdown import MarkItDown

from extract.readers.documents import formats
from tests.benchmarks.harness import BENCH_HOME, record_result

SCAN_DOTS_PER_INCH = 200


def measure_pages_per_second(read_text, data, page_count):
    """Time the second of two reads, since the first loads libraries."""
    assert "Large language models" in " ".join(read_text(data).split())
    start_time = time.perf_counter()
    read_text(data)
    return page_count / (time.perf_counter() - start_time)


def main(data_directory, page_count="50"):
    BENCH_HOME.mkdir(parents=True, exist_ok=True)
    text_page_count = int(page_count)
    scan_page_count = max(text_page_count // 10, 1)
    source, document = (
        pypdfium2.PdfDocument(Path(data_directory, "documents", "autogen-paper.pdf")),
        pypdfium2.PdfDocument.new(),
    )
    document.import_pages(source, [0] * text_page_count)
    document.save(text_pdf := io.BytesIO())
    image = source[0].render(scale=SCAN_DOTS_PER_INCH / 72, grayscale=True).to_pil()
    copies = [image] * (scan_page_count - 1)
    image.save(scanned_pdf := io.BytesIO(), "PDF", resolution=SCAN_DOTS_PER_INCH, save_all=True, append_images=copies)
    converter = MarkItDown()

    def read_with_hitherto(data):
        return formats.read_document("a.pdf", data).text

    def read_with_markitdown(data):
        return converter.convert_stream(io.BytesIO(data)).markdown

    rate = measure_pages_per_second(read_with_hitherto, text_pdf.getvalue(), text_page_count)
    peer_rate = measure_pages_per_second(read_with_markitdown, text_pdf.getvalue(), text_page_count)
    record_result(
        "Reading files",
        f"PDF with a text layer, {text_page_count} copies of a paper's page",
        f"{rate:.1f} pages/s",
        comparison=f"markitdown: {peer_rate:.1f} pages/s",
    )
    ocr_rate = measure_pages_per_second(read_with_hitherto, scanned_pdf.getvalue(), scan_page_count)
    label = f"OCR of that page, scanned at {SCAN_DOTS_PER_INCH} dpi, on one core"
    record_result("Reading files", label, f"{ocr_rate:.2f} pages/s")


if __name__ == "__main__":
    main(*sys.argv[1:])
