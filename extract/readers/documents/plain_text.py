"""Readers for plain text and source code."""

from extract.readers.documents.text_builder import (
    ParsedDocument,
    find_document_date,
    validate_text_length,
)


def read_source_code(text: str) -> ParsedDocument:
    validate_text_length(len(text))
    return ParsedDocument(text)


def read_plain_text(text: str) -> ParsedDocument:
    validate_text_length(len(text))
    return ParsedDocument(text, [], find_document_date(text))
