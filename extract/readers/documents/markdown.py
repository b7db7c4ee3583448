"""Reader for Markdown."""

import re
from itertools import accumulate, pairwise

from markdown_it import MarkdownIt

from extract.readers.documents.text_builder import (
    Outline,
    ParsedDocument,
    find_document_date,
    validate_text_length,
)
from graph.documents.chunking import Section

_FRONT_MATTER = re.compile(r"---\n.{0,5000}?\n---\n", re.DOTALL)
_BLOCK_PARSER = MarkdownIt("commonmark").disable(["inline", "text_join"])


def read_markdown(text: str) -> ParsedDocument:
    """Read Markdown. The text is unchanged, so that offsets and line numbers match the file."""
    validate_text_length(len(text))
    front_matter = _FRONT_MATTER.match(text)
    body_offset = front_matter.end() if front_matter else 0
    line_offsets = list(accumulate((len(line) + 1 for line in text[body_offset:].split("\n")), initial=body_offset))
    tokens, outline, sections = _BLOCK_PARSER.parse(text[body_offset:]), Outline(), []
    for token, title in pairwise(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            outline.push_heading(int(token.tag[1]), " ".join(title.content.split()))
            sections.append(Section(line_offsets[token.map[0]], outline.heading_path))
    return ParsedDocument(text, sections, find_document_date(text))
