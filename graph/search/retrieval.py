"""Hybrid passage search at a transaction time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal

import numpy as np

from graph.documents import passages, queries
from graph.documents.chunking import prepend_headings
from graph.documents.passages import Passage
from graph.documents.queries import DocumentInfo
from graph.errors import UnavailableError
from graph.query.snapshot import Snapshot
from graph.search import analyzer, ranking, reranker, vectors
from graph.search.index_cache import SearchScope
from graph.search.ranking import DEFAULT_ALPHA, Corpus
from graph.search.scoring import load_corpus_and_cosines, load_index_state, score_passages, validate_query

__all__ = ["SearchHit", "SearchResult", "SearchScope", "find_similar_documents", "search_passages"]

type MatchType = Literal["keyword", "meaning", "both"]

MAX_HITS = 200
RERANK_CANDIDATE_COUNT = 20
_MAX_PHRASE_CANDIDATES = 20_000
_UNFILTERED_SCOPE = SearchScope()


@dataclass(frozen=True)
class SearchHit:
    passage: Passage
    document: DocumentInfo
    score: float
    """From 0 to 1. It ranks the hits of one search and is not a probability."""
    match_type: MatchType
    before: list[Passage] = field(default_factory=list)
    after: list[Passage] = field(default_factory=list)


@dataclass(frozen=True)
class SearchResult:
    hits: list[SearchHit]
    query: analyzer.ParsedQuery
    notes: list[str]
    """User-facing warnings about anything that degraded this search."""
    keyword_only: bool = False

    def get_highlight_spans(self, hit: SearchHit) -> list[tuple[int, int]]:
        """Return the spans of the query's terms in the text of `hit`."""
        return analyzer.find_match_spans(hit.passage.text, self.query)


def search_passages(
    snapshot: Snapshot,
    text: str,
    *,
    limit: int = 6,
    scope: SearchScope = _UNFILTERED_SCOPE,
    alpha: float = DEFAULT_ALPHA,
    min_score: float = 0.0,
    context: int = 0,
    rerank: bool = False,
) -> SearchResult:
    """Search for `text`.

    `alpha` ranges from 0 (keyword only) to 1 (semantic only). `context` is the number of adjacent passages to return on
    each side of a hit.
    """
    text = validate_query(text)
    query = analyzer.parse_query(text)
    if not query.weights:
        return SearchResult([], query, ["The query has no letters or digits to search for."])
    scored = score_passages(snapshot, text, query, scope, alpha)
    if scored is None:
        return SearchResult([], query, [])
    corpus, scores, postings, notes = scored.corpus, scored.scores, scored.postings, scored.notes
    if alpha < 1 and not scored.has_match:
        return SearchResult([], query, notes, scored.query_vector is None)

    candidate_count = max(min(limit, MAX_HITS), RERANK_CANDIDATE_COUNT if rerank else 0)
    if query.phrases:
        top_scores = _rank_phrase_matches(snapshot, corpus, scores, query, postings, candidate_count, notes)
    else:
        # Semantic-only search returns the nearest passages, without diversification.
        decay = ranking.SAME_DOCUMENT_DECAY if alpha < 1 else 1.0
        top_scores = dict(
            islice(ranking.iter_top_passages(scores, corpus.first_passage_ids, candidate_count, decay), candidate_count)
        )
    hits = [
        SearchHit(
            passage,
            document,
            top_scores[passage.id],
            _get_match_type(scored.keyword_scores[passage.id] > 0, scored.cosines[passage.id] > 0),
        )
        for passage, document in passages.get_passages_with_documents(snapshot, list(top_scores))
    ]
    if rerank and hits:
        hits = _rerank_hits(text, hits)
    hits = [hit for hit in hits if hit.score >= min_score][:limit]
    if context:
        hits = [_add_context(snapshot, hit, context) for hit in hits]
    return SearchResult(hits, query, notes, scored.query_vector is None)


def find_similar_documents(snapshot: Snapshot, document_id: int, *, limit: int = 5) -> list[SearchHit]:
    """Return the documents most semantically similar to `document_id`, each with its nearest passage."""
    document = queries.get_document(snapshot, document_id)
    index_state = load_index_state(snapshot, [])
    if index_state is None:
        return []
    passage_rows = snapshot.fetch_rows(
        """
        SELECT p.id - p.seq AS first, (
            SELECT vector_send(embedding) FROM vectors
            WHERE kb = %(kb)s AND generation = %(generation)s AND passage_id = p.id) AS packed
        FROM passages p WHERE kb = %(kb)s AND document_id = %(id)s AND version = %(version)s ORDER BY start LIMIT 500
        """,
        id=document.id, version=document.version, generation=index_state.row.generation,
    )  # fmt: skip
    if not passage_rows:
        return []
    packed_vectors = [row.packed for row in passage_rows if row.packed]
    if not packed_vectors:
        raise UnavailableError("This document has not been embedded yet. Try again when indexing has finished.")
    centroid = vectors.unpack_vectors(packed_vectors).mean(axis=0)
    corpus, cosines, _ = load_corpus_and_cosines(
        snapshot, index_state, _UNFILTERED_SCOPE, centroid / np.linalg.norm(centroid)
    )
    scores = np.where(corpus.first_passage_ids == passage_rows[0].first, 0.0, cosines.astype(np.float64))
    top_scores = dict(
        islice(
            _deduplicate_by_document(ranking.iter_top_passages(scores, corpus.first_passage_ids, limit, 1.0), corpus),
            limit,
        )
    )
    return [
        SearchHit(passage, similar_document, top_scores[passage.id], "meaning")
        for passage, similar_document in passages.get_passages_with_documents(snapshot, list(top_scores))
    ]


def _add_context(snapshot: Snapshot, hit: SearchHit, count_per_side: int) -> SearchHit:
    before, after = passages.get_adjacent_passages(snapshot, hit.passage, count_per_side)
    return replace(hit, before=before, after=after)


def _rank_phrase_matches(
    snapshot: Snapshot,
    corpus: Corpus,
    scores: ranking.Scores,
    query: analyzer.ParsedQuery,
    postings: Mapping[str, bytes],
    limit: int,
    notes: list[str],
) -> dict[int, float]:
    """Return the best passages that contain the query's phrases. Postings have no positions, so the text is checked."""
    candidate_mask = corpus.visible_mask.copy()
    for term in query.required_terms:
        candidate_mask &= ranking.get_term_mask(postings, term, len(scores))
    ranked = ranking.iter_top_passages(
        np.where(candidate_mask, np.maximum(scores, 1e-6), 0), corpus.first_passage_ids, limit
    )
    top_scores: dict[int, float] = {}
    scanned_count = 0
    while len(top_scores) < limit and (batch := dict(islice(ranked, max(4 * limit, scanned_count)))):
        if scanned_count >= _MAX_PHRASE_CANDIDATES:
            notes.append(f"Only the best {scanned_count:,} passages with the quoted words were checked for the phrase.")
            break
        scanned_count += len(batch)
        texts = {
            passage.id: analyzer.normalize_phrase(passage.text)
            for passage in passages.get_passages(snapshot, list(batch))
        }
        top_scores |= {id: batch[id] for id, text in texts.items() if all(phrase in text for phrase in query.phrases)}
    if not top_scores:
        notes.append("No passage has the quoted words in that order. Search without the quotes for near matches.")
    return dict(islice(top_scores.items(), limit))


def _rerank_hits(text: str, hits: list[SearchHit]) -> list[SearchHit]:
    """Average each score with the cross-encoder's, which alone would ignore identifiers and document-level evidence."""
    scores = reranker.compute_rerank_scores(
        text, [prepend_headings(hit.passage.heading, hit.passage.text) for hit in hits]
    )
    rescored_hits = [replace(hit, score=(hit.score + score) / 2) for hit, score in zip(hits, scores, strict=True)]
    return sorted(rescored_hits, key=lambda hit: -hit.score)


def _deduplicate_by_document(ranked: Iterator[tuple[int, float]], corpus: Corpus) -> Iterator[tuple[int, float]]:
    seen_documents = set()
    for passage_id, score in ranked:
        if corpus.first_passage_ids[passage_id] not in seen_documents:
            seen_documents.add(corpus.first_passage_ids[passage_id])
            yield passage_id, score


def _get_match_type(is_keyword_match: bool, is_semantic_match: bool) -> MatchType:
    if not is_keyword_match:
        return "meaning"
    return "both" if is_semantic_match else "keyword"
