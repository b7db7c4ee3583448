"""Splitting a passage into excerpts: a turn of a conversation, a list item, or a few sentences."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

MAX_EXCERPT_CHARS = 400
_MAX_LEAD_IN_CHARS = 100

# A line break inside a hard-wrapped sentence is not a boundary.
_BLOCK_BOUNDARY = re.compile(r"\n(?:[ \t\r]*\n\s*|(?=[ \t]*(?:[-*+•|#>\[]|\d+[.)] |[^\W\d][\w .'-]{0,30}: )))")
_SENTENCE_BOUNDARY = re.compile(r"(?<![A-Z]\.)(?<=[.!?])[\"'”’)\]]*\s+|(?<=[。！？])")


def split_into_excerpts(text: str) -> list[tuple[int, int]]:
    """Return the spans of the excerpts of `text`. A heading or a line that introduces a list joins what follows it."""
    if len(text) <= MAX_EXCERPT_CHARS:
        return [(0, len(text))]
    spans: list[tuple[int, int]] = []
    start = 0
    for end in chain((match.end() for match in _BLOCK_BOUNDARY.finditer(text)), [len(text)]):
        block = text[start:end].strip()
        is_lead_in = len(block) <= _MAX_LEAD_IN_CHARS and (block.startswith("#") or block.endswith(":"))
        if end == len(text) or not is_lead_in:
            spans += _split_block(text, start, end)
            start = end
    stripped_spans = (
        (end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip())) for start, end in spans
    )
    return [(start, end) for start, end in stripped_spans if start < end]


def _split_block(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    boundaries = [start, *(match.end() for match in _SENTENCE_BOUNDARY.finditer(text, start, end)), end]
    for sentence_start, sentence_end in pairwise(boundaries):
        if sentence_end - start > MAX_EXCERPT_CHARS and sentence_start - start > _MAX_LEAD_IN_CHARS:
            yield start, sentence_start
            start = sentence_start
    yield start, end
