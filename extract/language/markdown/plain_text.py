"""The result of parsing Markdown: plain text, its blocks, and the mapping back to the source."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

type Span = tuple[int, int]
type BlockKind = Literal["title", "front_matter", "heading", "paragraph", "list_item", "table_row"]

NOT_IN_SOURCE = -1
"""The offset of the characters of a title that was passed beside the source."""


@dataclass(frozen=True)
class Block:
    kind: BlockKind
    span: Span
    """Offsets into the plain text."""
    parents: tuple[int, ...] = ()
    """Indexes of the enclosing headings, the list's lead-in and the enclosing list items, outermost first."""


@dataclass(frozen=True)
class PlainText:
    text: str
    source_offsets: list[int]
    """The source offset of each character of `text`. They never decrease."""
    blocks: list[Block]

    @cached_property
    def _block_starts(self) -> list[int]:
        return [block.span[0] for block in self.blocks]

    def get_block(self, offset: int) -> Block:
        """Return the block that contains `offset` of the plain text."""
        return self.blocks[bisect_right(self._block_starts, offset) - 1]

    def to_source_span(self, span: Span) -> Span | None:
        """Map `span` of the plain text to the source. Return None if it lies in the title."""
        start = self.source_offsets[span[0]]
        return None if start == NOT_IN_SOURCE else (start, self.source_offsets[span[1] - 1] + 1)

    def from_source_span(self, span: Span) -> Span:
        """Return the span of the plain text that `span` of the source produced."""
        return bisect_left(self.source_offsets, span[0]), bisect_left(self.source_offsets, span[1])
