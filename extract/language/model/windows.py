"""Divide plain text into the windows that the encoder reads: a few sentences, after the context that they need."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from extract.language.markdown.plain_text import PlainText, Span

OWN_ENTITY = "we"
"""Every window starts with this word. It is the subject of a sentence that has none: "Going with SQLite"."""
OWN_ENTITY_SPAN = (0, len(OWN_ENTITY))
OWN_ENTITY_WORDS = frozenset({"we", "us", "our", "ours", "ourselves"})

MAX_BODY_LENGTH = 900
MAX_SENTENCE_LENGTH = 700
MAX_CONTEXT_SENTENCE_LENGTH = 130
MAX_PRECEDING_LENGTH = 220
MAX_PARENT_COUNT = 4

ROLES = ("own_entity", "heading", "front_matter", "paragraph", "list_item", "table_row")

_SENTENCE_BOUNDARY = re.compile(
    r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|Co|Jr|No|vs))(?<!\b(?:Mrs|Inc|Ltd|e\.g|i\.e))(?<!\bCorp)[.!?][\"”)]?(\s+)(?![a-z]+\b[^-])"
)


class Segment(NamedTuple):
    """A sentence or a heading in a window."""

    start: int
    end: int
    role: int
    """An index into `ROLES`."""
    is_context: bool
    """Whether another window reads this segment's facts."""
    text_start: int
    """Where the segment starts in the plain text."""


@dataclass(frozen=True)
class Window:
    text: str
    segments: list[Segment]

    def get_segment(self, offset: int) -> Segment:
        """Return the segment that contains `offset` of the window's text."""
        return next(segment for segment in reversed(self.segments) if segment.start <= offset)

    def to_text_span(self, span: Span) -> Span | None:
        """Map `span` of the window to the plain text. Return None for the leading `OWN_ENTITY`."""
        segment = self.get_segment(span[0])
        shift = segment.text_start - segment.start
        return None if segment.start == 0 else (span[0] + shift, span[1] + shift)


class _Sentence(NamedTuple):
    start: int
    end: int
    block_index: int


def build_windows(plain: PlainText) -> Iterator[Window]:
    """Yield windows whose bodies cover every block but the title exactly once."""
    sentences = [sentence for index in range(len(plain.blocks)) for sentence in _split_block(plain, index)]
    last_sentences = {sentence.block_index: sentence for sentence in sentences}
    opening = next((s for s in sentences if plain.blocks[s.block_index].kind == "paragraph"), None)
    first = sum(plain.blocks[sentence.block_index].kind == "title" for sentence in sentences)
    while first < len(sentences):
        last = first + 1
        while last < len(sentences) and sentences[last].end - sentences[first].start <= MAX_BODY_LENGTH:
            last += 1
        parents = plain.blocks[sentences[first].block_index].parents
        distant = [last_sentences[index] for index in (*parents[:1], *parents[1:][1 - MAX_PARENT_COUNT :])]
        distant += [opening] if opening and opening.start < sentences[first].start else []
        context = {sentence.start: _truncate(plain, sentence) for sentence in distant}
        context |= {sentence.start: sentence for sentence in _list_preceding(plain, sentences, first)}
        yield _join_sentences(plain, sorted(context.values()), sentences[first:last])
        first = last


def build_sentence_window(text: str) -> Window:
    """Return a window that holds `text` verbatim, as one sentence."""
    start = len(OWN_ENTITY) + 1
    sentence = Segment(start, start + len(text), ROLES.index("paragraph"), False, 0)
    return Window(f"{OWN_ENTITY}\n{text}", [Segment(*OWN_ENTITY_SPAN, 0, True, 0), sentence])


def _split_block(plain: PlainText, block_index: int) -> Iterator[_Sentence]:
    block = plain.blocks[block_index]
    start, block_end = block.span
    is_prose = block.kind in ("paragraph", "list_item")
    gaps = [match.span(1) for match in _SENTENCE_BOUNDARY.finditer(plain.text, start, block_end)] if is_prose else []
    for end, next_start in (*gaps, (block_end, block_end)):
        while end - start > MAX_SENTENCE_LENGTH:
            cut = _find_cut(plain.text, start, MAX_SENTENCE_LENGTH)
            yield _Sentence(start, cut, block_index)
            start = cut + plain.text[cut].isspace()
        if start < end:
            yield _Sentence(start, end, block_index)
        start = next_start


def _find_cut(text: str, start: int, max_length: int) -> int:
    """Return the last line break, or else space, in the second half of `max_length` characters from `start`."""
    cuts = (text.rfind(separator, start + max_length // 2, start + max_length) for separator in "\n ")
    return next((cut for cut in cuts if cut >= 0), start + max_length)


def _truncate(plain: PlainText, sentence: _Sentence, max_length: int = MAX_CONTEXT_SENTENCE_LENGTH) -> _Sentence:
    if sentence.end - sentence.start <= max_length:
        return sentence
    return sentence._replace(end=_find_cut(plain.text, sentence.start, max_length))


def _list_preceding(plain: PlainText, sentences: list[_Sentence], index: int) -> list[_Sentence]:
    """Return the sentences just before `index`. A long one keeps its beginning, where its subject usually is."""
    preceding = sentences[max(index - 3, 0) : index]
    near = [sentence for sentence in preceding if sentences[index].start - sentence.start <= MAX_PRECEDING_LENGTH]
    return near or [_truncate(plain, sentence, MAX_PRECEDING_LENGTH) for sentence in preceding[-1:]]


def _join_sentences(plain: PlainText, context: list[_Sentence], body: list[_Sentence]) -> Window:
    text, segments = OWN_ENTITY, [Segment(*OWN_ENTITY_SPAN, 0, True, 0)]
    for index, (start, end, block_index) in enumerate((*context, *body)):
        block = plain.blocks[block_index]
        text += "\n" if start == block.span[0] else " "
        role = ROLES.index("heading" if block.kind == "title" else block.kind)
        segments.append(Segment(len(text), len(text) + end - start, role, index < len(context), start))
        text += plain.text[start:end]
    return Window(text, segments)
