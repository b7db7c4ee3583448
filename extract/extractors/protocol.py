"""The interface between the services and an extractor."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from extract.temporal.tagger import TimeAnnotation
from graph.model.extraction import ExtractedFact, ExtractionContext
from graph.model.time_values import TimeValue


class TextWithDate(NamedTuple):
    text: str
    """Markdown. The spans of the extracted facts are offsets into it."""
    document_date: TimeValue | None = None
    """Relative times resolve against it, and stay unresolved without it."""
    title: str | None = None
    """The title and the headings that `text` is under, one a line. They give context, and are not read for facts."""


@dataclass(frozen=True)
class ExtractionResult:
    facts: list[ExtractedFact]
    times: list[TimeAnnotation]
    is_english: bool
    """False if the text was skipped because the extractor supports only English."""
    warning: str | None = None
    """Why a fallback extractor produced this result."""


class Extractor(Protocol):
    """Turns text into facts. It is slow, so it is never called inside a write transaction."""

    name: str

    def extract_facts(self, texts: Iterable[TextWithDate], context: ExtractionContext) -> Iterator[ExtractionResult]:
        """Yield one result for each of `texts`, in order."""
