"""The content of a document before it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass

from graph.documents.chunking import Section
from graph.documents.versions import DocumentKind


@dataclass(frozen=True)
class DocumentContent:
    """The content to store at a path. A new version inherits the previous category unless `category` is set."""

    path: str
    text: str
    sections: Sequence[Section] = ()
    original: bytes | None = None
    kind: DocumentKind = "file"
    document_date: str | None = None
    """May have a UTC offset, which is stored beside the date."""
    category: str | None = None
    source: str | None = None
    warnings: Sequence[str] = ()
    """What the reader could not read, or read by OCR."""
