"""In-memory keyword search of Hitherto's manual. It does not use the database."""

from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from extract.readers.documents.markdown import read_markdown
from graph.documents import manual
from graph.documents.chunking import Chunk, split_into_chunks
from graph.search import analyzer, postings, ranking


class Excerpt(NamedTuple):
    page: str
    chunk: Chunk


def search_manual(text: str, limit: int) -> list[Excerpt]:
    excerpts, corpus, entries = _build_index()
    query = analyzer.parse_query(text)
    scores = ranking.boost_identifier_matches(
        ranking.compute_keyword_scores(corpus, query, entries), query, entries, corpus.visible_mask
    )
    return [
        excerpts[id] for id, _ in islice(ranking.iter_top_passages(scores, corpus.first_passage_ids, limit, 1.0), limit)
    ]


@cache
def _build_index() -> tuple[list[Excerpt], ranking.Corpus, dict[str, bytes]]:
    """Index the manual. Each section is ranked as a document, because a page covers many topics."""
    excerpts = []
    for file in sorted(manual.get_manual_directory().glob("*.md")):
        parsed_page = read_markdown(file.read_text("utf-8"))
        excerpts += [
            Excerpt(file.stem, chunk)
            for chunk in split_into_chunks(parsed_page.text, parsed_page.sections, lambda text: True)
        ]
    starts: dict[tuple[str, str | None], int] = {}
    section_starts = np.array(
        [starts.setdefault((entry.page, entry.chunk.heading), id) for id, entry in enumerate(excerpts)], np.int32
    )
    terms = [postings.analyze_passage(excerpt.chunk.indexed_text) for excerpt in excerpts]
    lengths = np.array([chunk_terms.word_count for chunk_terms in terms], np.float32)
    entries = {term: bytes(packed) for term, packed in postings.build_inverted_index(enumerate(terms)).items()}
    return excerpts, ranking.Corpus(section_starts, lengths, np.ones(len(excerpts), np.bool_)), entries
