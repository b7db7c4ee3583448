"""Locating a quote from an agent or an LLM in its source text."""

import re
from dataclasses import replace

from graph.errors import InvalidInputError
from graph.model.extraction import ExtractedFact, Span

MAX_QUOTE_LENGTH = 2_000

_ASCII_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")


def locate_quote(quote: str, text: str) -> Span:
    """Return the first occurrence of `quote` in `text`. Only whitespace and typographic punctuation may differ."""
    if not (quote := quote.strip()):
        raise InvalidInputError("quote is empty. Copy the sentence that states the fact.")
    if len(quote) > MAX_QUOTE_LENGTH:
        raise InvalidInputError(f"quote has {len(quote):,} characters; the limit is {MAX_QUOTE_LENGTH:,}.")
    pattern = r"\s+".join(map(re.escape, quote.translate(_ASCII_PUNCTUATION).split()))
    if match := re.search(pattern, text.translate(_ASCII_PUNCTUATION)):
        return match.span()
    raise InvalidInputError(f"The quote {quote[:80]!r} does not occur in the document. Copy it verbatim.")


def shift_spans(fact: ExtractedFact, offset: int) -> ExtractedFact:
    """Convert the spans of `fact` from offsets into its quote to offsets into a text that has the quote at `offset`."""

    def shift_span(span: Span) -> Span:
        return span[0] + offset, span[1] + offset

    return replace(
        fact,
        sentence=shift_span(fact.sentence),
        subject=replace(fact.subject, span=fact.subject.span and shift_span(fact.subject.span)),
        object=replace(fact.object, span=fact.object.span and shift_span(fact.object.span)),
    )
