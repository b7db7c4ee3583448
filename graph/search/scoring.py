"""Hybrid scores of all of a knowledge base's passages, from which search and recall select."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from graph.documents import tags
from graph.errors import InvalidInputError, UnavailableError
from graph.query.snapshot import Snapshot
from graph.search import embeddings, ranking
from graph.search.analyzer import ParsedQuery
from graph.search.embeddings import Vectors
from graph.search.index_cache import SearchIndexCache, SearchScope, get_index_cache
from graph.search.indexing import INDEX_COLUMNS, IndexRow
from graph.search.ranking import Corpus
from graph.text import sanitize_text

MAX_QUERY_CHARS = 2_000
MIN_SEMANTIC_ONLY_COSINE = 0.25
"""A query that shares no term with any passage matches nothing unless some passage is at least this similar."""
MIN_NONWORD_COSINE = 0.45
"""The same for a query of words that the model does not know, whose fragments resemble any identifier."""
_MAX_TOKENS_PER_WORD = 2


class IndexState(NamedTuple):
    """What one search reads from the database before ranking, all in one database snapshot."""

    row: IndexRow
    transaction_time: datetime
    hidden_token_ids: set[UUID]
    postings: dict[str, bytes]


@dataclass(frozen=True)
class ScoredPassages:
    """The scores of every passage for one query, in arrays indexed by passage id."""

    index_state: IndexState
    corpus: Corpus
    scores: ranking.Scores
    keyword_scores: ranking.Scores
    cosines: Vectors
    query_vector: Vectors | None
    notes: list[str]
    has_match: bool
    """Whether any passage shares a term with the query or is semantically close to it."""

    @property
    def postings(self) -> dict[str, bytes]:
        return self.index_state.postings


def validate_query(text: str) -> str:
    text = sanitize_text(text).strip()
    if not text:
        raise InvalidInputError("query is empty. Provide the words to search for.")
    if len(text) > MAX_QUERY_CHARS:
        raise InvalidInputError(f"query has {len(text):,} characters; the limit is {MAX_QUERY_CHARS:,}.")
    return text


def score_passages(
    snapshot: Snapshot, text: str, query: ParsedQuery, scope: SearchScope, alpha: float = ranking.DEFAULT_ALPHA
) -> ScoredPassages | None:
    """Score the passages in `scope` by the meaning of `text` and the terms of `query`. Return None without an index."""
    index_state = load_index_state(snapshot, [*query.weights, *query.required_terms])
    if index_state is None:
        return None
    notes, query_vector, min_cosine = [], None, MIN_SEMANTIC_ONLY_COSINE
    if alpha > 0:
        try:
            embedder = embeddings.load_embedder(index_state.row.model, timeout=embeddings.MODEL_LOAD_TIMEOUT_SECONDS)
            query_vector = embedder.embed_query(text)
            token_count = embedder.count_tokens(text) - embedder.count_tokens("")
            if text.isascii() and token_count > _MAX_TOKENS_PER_WORD * len(text.split()):
                min_cosine = MIN_NONWORD_COSINE
        except UnavailableError as error:
            notes.append(f"These are keyword results only. {error}")
    corpus, cosines, embedded_mask = load_corpus_and_cosines(snapshot, index_state, scope, query_vector)
    if any(vars(scope).values()) and not corpus.visible_mask.any():
        has_path_filters_only = not (scope.since or scope.until or scope.tags)
        notes.append(
            "No document is in that category and those folders."
            if has_path_filters_only
            else "No document matches those filters."
        )
    scores = keyword_scores = ranking.compute_keyword_scores(corpus, query, index_state.postings)
    if query_vector is not None:
        scores = ranking.fuse_scores(keyword_scores, cosines, embedded_mask, alpha)
        if unembedded_count := np.count_nonzero(corpus.visible_mask & ~embedded_mask):
            notes.append(f"{unembedded_count:,} passages are not embedded yet, and are found by keyword only.")
    if alpha < 1:
        scores = ranking.boost_identifier_matches(scores, query, index_state.postings, corpus.visible_mask)
    has_match = bool(keyword_scores.any() or cosines.max() >= min_cosine)
    return ScoredPassages(index_state, corpus, scores, keyword_scores, cosines, query_vector, notes, has_match)


def load_passage_dates(snapshot: Snapshot, index_state: IndexState, corpus: Corpus) -> NDArray[np.int64]:
    """Return the document date of each passage of `corpus`, as `SearchIndexCache.get_passage_dates` does."""
    with _lock_index_cache(snapshot, index_state) as index_cache:
        return index_cache.get_passage_dates()[: len(corpus.visible_mask)]


def load_centroid_cosines(snapshot: Snapshot, index_state: IndexState, corpus: Corpus, ids: list[int]) -> Vectors:
    """Return the cosine similarity of each passage of `corpus` to the mean vector of the passages `ids`."""
    size = len(corpus.visible_mask)
    with _lock_index_cache(snapshot, index_state) as index_cache:
        centroid = index_cache.get_centroid(ids)
        return np.zeros(size, np.float32) if centroid is None else index_cache.compute_cosines(centroid)[:size]


def load_latest_date(snapshot: Snapshot) -> datetime | None:
    """Return the latest own date of any document that the caller can read."""
    index_state = load_index_state(snapshot, [])
    if index_state is None:
        return None
    with _lock_index_cache(snapshot, index_state) as index_cache:
        return index_cache.get_latest_date(snapshot.as_of, index_state.hidden_token_ids)


def load_index_state(snapshot: Snapshot, terms: list[str]) -> IndexState | None:
    """Read the index row and the postings of `terms` in one statement. Return None if nothing was ever indexed."""
    terms = list(dict.fromkeys(terms))
    row = snapshot.conn.execute(
        f"""
        SELECT {INDEX_COLUMNS}, (SELECT stamp FROM clocks WHERE kb = s.kb) AS transaction_time,
               ARRAY(SELECT id FROM tokens WHERE quarantined_at IS NOT NULL AND %(is_agent)s) AS hidden_token_ids,
               ARRAY(SELECT (SELECT string_agg(entries, '') FROM (
                                 SELECT entries FROM postings
                                 WHERE kb = s.kb AND generation = s.generation AND term = n ORDER BY first) batches)
                     FROM unnest(%(terms)s::text[]) n) AS postings
        FROM search_indexes s WHERE kb = %(kb)s
        """,
        {"kb": snapshot.auth.kb, "terms": terms, "is_agent": bool(snapshot.auth.token)},
        binary=True,
    ).fetchone()
    if row is None:
        return None
    *index_columns, transaction_time, hidden_token_ids, term_postings = row
    postings = {term: entries for term, entries in zip(terms, term_postings, strict=True) if entries}
    return IndexState(IndexRow(*index_columns), transaction_time, set(hidden_token_ids), postings)


def load_corpus_and_cosines(
    snapshot: Snapshot, index_state: IndexState, scope: SearchScope, vector: Vectors | None
) -> tuple[Corpus, Vectors, ranking.Mask]:
    """Return the corpus, each passage's cosine similarity to `vector` (0 if not visible), and the embedded mask."""
    tagged_ids = tags.list_tagged_document_ids(snapshot, scope.tags) if scope.tags else []
    with _lock_index_cache(snapshot, index_state) as index_cache:
        corpus = Corpus(
            index_cache.first_passage_ids,
            index_cache.word_counts,
            index_cache.get_visible_mask(snapshot.as_of, scope, index_state.hidden_token_ids, tagged_ids),
        )
        cosines = (
            np.zeros(index_cache.size, np.float32)
            if vector is None
            else index_cache.compute_cosines(vector) * corpus.visible_mask
        )
        return corpus, cosines, index_cache.embedded_mask


@contextmanager
def _lock_index_cache(snapshot: Snapshot, index_state: IndexState) -> Iterator[SearchIndexCache]:
    index_cache = get_index_cache(snapshot.conn, index_state.row.epoch, index_state.row.kb)
    with index_cache.lock:
        index_cache.load_new_rows(snapshot.conn, index_state.row, index_state.transaction_time)
        yield index_cache
