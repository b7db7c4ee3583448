"""Arranging one document's proposals for review: groups by entity, and the text split at their spans."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, pairwise
from typing import NamedTuple

from graph.review.proposals import Proposal
from graph.review.repeats import ReviewItem
from graph.text import fold_text

MAX_GROUP_SIZE = 9
"""A group fits on one screen, and each of its rows has a digit key."""
MIN_ENTITY_GROUP_SIZE = 3


@dataclass(frozen=True)
class EntityGroup:
    name: str | None
    """None for the items whose entities have too few proposals for a group of their own."""
    items: Sequence[ReviewItem]
    part: int
    part_count: int


class TextSpan(NamedTuple):
    start: int
    end: int
    role: str
    """One of sentence, subject, object and time."""
    proposal_id: int


class TextSegment(NamedTuple):
    text: str
    proposal_ids: list[int]
    """The proposals whose sentence contains the segment."""
    role: str | None
    mention_ids: list[int]
    """The proposals whose subject, object or time contains the segment."""


def group_by_entity(items: Sequence[ReviewItem]) -> list[EntityGroup]:
    """Group `items`, repeatedly taking the name that the most ungrouped items have as their subject or object."""
    ungrouped = [
        (item, {fold_text(reference.name): reference.name for reference in item.proposal.statement.entity_references})
        for item in items
    ]
    groups: list[EntityGroup] = []
    while counts := Counter(folded_name for _, names in ungrouped for folded_name in names):
        [(folded_name, count)] = counts.most_common(1)
        if count < MIN_ENTITY_GROUP_SIZE:
            break
        members = [(item, names) for item, names in ungrouped if folded_name in names]
        groups += _split_group(members[0][1][folded_name], [item for item, _ in members])
        ungrouped = [(item, names) for item, names in ungrouped if folded_name not in names]
    return groups + _split_group(None, [item for item, _ in ungrouped])


def locate_spans(proposal: Proposal, document_id: int, text: str) -> list[TextSpan]:
    """Return the spans of `proposal` in the document's current `text`. A quote from an older version may have none."""
    spans = []
    for quote in proposal.quotes:
        if quote.document_id != document_id:
            continue
        start = quote.start if text.startswith(quote.sentence, quote.start) else text.find(quote.sentence)
        if start >= 0:
            spans.append(TextSpan(start, start + len(quote.sentence), "sentence", proposal.id))
            spans += [TextSpan(start + left, start + right, role, proposal.id) for role, left, right in quote.spans]
    return spans


def split_text(text: str, spans: Sequence[TextSpan], start: int, end: int) -> list[TextSegment]:
    """Split `text[start:end]` at every span boundary. Spans may overlap."""
    spans_by_start = defaultdict(list)
    for span in spans:
        spans_by_start[max(span.start, start)].append(span)
    offsets = {start, end} | {offset for span in spans for offset in span[:2] if start < offset < end}
    segments, open_spans = [], list[TextSpan]()
    for left, right in pairwise(sorted(offsets)):
        open_spans = [span for span in open_spans + spans_by_start[left] if span.end > left]
        mentions = [span for span in open_spans if span.role != "sentence"]
        segments.append(
            TextSegment(
                text[left:right],
                sorted({span.proposal_id for span in open_spans}),
                mentions[0].role if mentions else None,
                sorted({span.proposal_id for span in mentions}),
            )
        )
    return segments


def _split_group(name: str | None, items: list[ReviewItem]) -> list[EntityGroup]:
    if not items:
        return []
    part_size = math.ceil(len(items) / math.ceil(len(items) / MAX_GROUP_SIZE))
    parts = list(batched(items, part_size, strict=False))
    return [EntityGroup(name, part, index, len(parts)) for index, part in enumerate(parts, 1)]
