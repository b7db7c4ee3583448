"""Reader for CSV and TSV files that are added as documents."""

import csv
import io
import re

from extract.readers.documents.text_builder import (
    ParsedDocument,
    TextBuilder,
)
from graph.documents.chunking import MAX_TEXT_CHARS


def read_delimited(text: str) -> ParsedDocument:
    text = text.partition("\n")[2] if re.match(r"sep=.\n", text) else text
    csv.field_size_limit(MAX_TEXT_CHARS)
    sample = text[:65_536]
    delimiter = max(",;\t|", key=lambda d: sum(len(row) > 1 for row in csv.reader(io.StringIO(sample), delimiter=d)))
    builder = TextBuilder()
    builder.add_table(csv.reader(io.StringIO(text), delimiter=delimiter))
    return builder.build_document()
