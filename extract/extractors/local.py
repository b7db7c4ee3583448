"""The local extractor: a trained encoder, rules and one scorer. They load on first use, and run under one lock."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from threading import RLock

from extract.extractors.protocol import ExtractionResult, TextWithDate
from extract.language.markdown.parser import parse_markdown
from extract.language.state import PipelineState
from extract.temporal.tagger import TimeAnnotation, annotate_times
from graph.model.extraction import ExtractionContext
from graph.model.time_values import TimeValue
from graph.text import sanitize_text

_BATCH_CHARACTERS = 2_000
"""Characters processed per lock acquisition. A concurrent note waits for at most one batch."""
_LOCK = RLock()


class LocalExtractor:
    name = "local"

    def extract_facts(self, texts: Iterable[TextWithDate], context: ExtractionContext) -> Iterator[ExtractionResult]:
        return extract_from_texts(texts, context)


def warm_up_pipeline() -> None:
    """Load the models, so that the first note has no extra latency."""
    extract_from_text("Ana Silva joined Acme in March 2024.", None, ExtractionContext())


def extract_from_text(text: str, document_date: TimeValue | None, context: ExtractionContext) -> ExtractionResult:
    """Extract facts and times from the Markdown `text`."""
    return next(extract_from_texts([TextWithDate(text, document_date)], context))


def extract_from_texts(texts: Iterable[TextWithDate], context: ExtractionContext) -> Iterator[ExtractionResult]:
    from extract.language import pipeline  # imports spaCy, which takes seconds

    states = (
        PipelineState(parse_markdown(sanitize_text(text), title and sanitize_text(title)), document_date, context)
        for text, document_date, title in texts
    )
    for batch in _split_into_batches(states):
        with _LOCK:
            pipeline.run_pipeline(batch)
        for state in batch:
            yield ExtractionResult(state.extracted_facts, list(_iter_times(state)), state.is_english)


def _iter_times(state: PipelineState) -> Iterator[TimeAnnotation]:
    for time in annotate_times(state.text, state.times, state.document_date):
        if (time.start or time.end) and (span := state.plain.to_source_span(time.span)):
            yield replace(time, span=span)


def _split_into_batches(states: Iterable[PipelineState]) -> Iterator[list[PipelineState]]:
    batch: list[PipelineState] = []
    character_count = 0
    for state in states:
        batch.append(state)
        character_count += len(state.text) + 20
        if character_count >= _BATCH_CHARACTERS:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch
