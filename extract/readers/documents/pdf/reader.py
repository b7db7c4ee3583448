"""Reader for PDF files."""

from collections import Counter
from itertools import groupby, pairwise

import pypdfium2

from extract.readers.documents.hyphenation import LineJoiner
from extract.readers.documents.pdf.fragments import PageText, read_page_text
from extract.readers.documents.pdf.layout import BULLET, Block, build_blocks, group_rows, is_continuation
from extract.readers.documents.pdf.margins import remove_repeated_margins
from extract.readers.documents.pdf.scans import ScanReader
from extract.readers.documents.text_builder import SOFT_HYPHEN, ParsedDocument, TextBuilder
from graph.errors import InvalidInputError


def read_pdf(data: bytes) -> ParsedDocument:
    builder, scan_reader = TextBuilder(), ScanReader()
    page_texts, scanned_blocks = [], []
    with _open_pdf(data) as document:
        if document.get_formtype() == pypdfium2.raw.FORMTYPE_XFA_FULL:
            builder.add_warning("The fields of the XFA form were not read. Print the form to a PDF, and add that.")
        else:
            document.init_forms()
        builder.report_unread("Embedded files", document.count_attachments())
        for number, page in enumerate(document, 1):
            page_texts.append(read_page_text(page))
            scanned_blocks.append(scan_reader.read_scanned_blocks(page, number, page_texts[-1]))
            page.close()
    page_rows = [(text.bounds, group_rows(text.fragments)) for text in page_texts]
    if margin_texts := [text for text in remove_repeated_margins(page_rows) if any(map(str.isalpha, text))]:
        builder.add_warning(f"Repeated headers and footers were omitted: {'; '.join(dict.fromkeys(margin_texts))}")
    body_height = _get_body_height(page_texts)
    pages = [
        build_blocks(rows, body_height) + scanned for (_, rows), scanned in zip(page_rows, scanned_blocks, strict=True)
    ]
    _add_pages(builder, pages, page_texts)
    if not builder.length:
        cause = scan_reader.failure or "No legible text was found in its pages"
        raise InvalidInputError(f"The PDF has no text layer: it is scanned or blank. {cause}.")
    for warning, numbers in scan_reader.pages_by_warning.items():
        builder.add_warning(f"{_format_pages(numbers)}: {warning}.")
    return builder.build_document()


def _open_pdf(data: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise InvalidInputError("The PDF is encrypted. Add a copy without a password.") from None
        raise


def _get_body_height(page_texts: list[PageText]) -> float:
    """Return the line height that the most characters have."""
    character_counts: Counter[float] = Counter()
    for text in page_texts:
        for fragment in text.fragments:
            character_counts[round(fragment.line_height, 1)] += len(fragment.text)
    return max(character_counts, key=character_counts.__getitem__, default=0)


def _add_pages(builder: TextBuilder, pages: list[list[Block]], page_texts: list[PageText]) -> None:
    joiner = LineJoiner(line for blocks in pages for block in blocks for line in block.lines)
    heading_heights = {round(block.line_height) for blocks in pages for block in blocks if block.kind == "heading"}
    for blocks, next_blocks in pairwise(pages):  # move the end of a word that a page break splits
        is_split = blocks and next_blocks and is_continuation(blocks[-1], next_blocks[0])
        if is_split and blocks[-1].lines[-1].endswith(("-", SOFT_HYPHEN)):
            word_end, _, next_blocks[0].lines[0] = next_blocks[0].lines[0].partition(" ")
            blocks[-1].lines.append(word_end)
    for number, (blocks, page_text) in enumerate(zip(pages, page_texts, strict=True), 1):
        builder.start_page(number)
        for block in blocks:
            text = joiner.join_lines(block.lines)
            if block.kind == "table":
                builder.add_table(
                    block.rows, has_header=len(block.rows[0]) > 2
                )  # two columns are often keys and values
            elif block.kind == "heading":
                builder.add_heading(sum(height >= round(block.line_height) for height in heading_heights), text)
            elif bullet := BULLET.match(text):
                builder.add_list_item(text[bullet.end() :])
            else:
                builder.add_paragraph(text)
        for note in page_text.notes:
            builder.add_paragraph(note)


def _format_pages(numbers: list[int]) -> str:
    """Return a text such as `Pages 2, 5-7`."""
    ranges = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in ranges)
    return f"{'Pages' if len(numbers) > 1 else 'Page'} {listed}"
