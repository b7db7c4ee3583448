"""Passage scoring: BM25 fused with cosine similarity. Arrays are indexed by passage id."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graph.search.analyzer import ParsedQuery
from graph.search.postings import POSTING_DTYPE

type Scores = NDArray[np.float64]
type Mask = NDArray[np.bool_]

K1, B = 1.2, 0.75
DOCUMENT_SCORE_WEIGHT = 0.5
"""The weight of the document-level BM25 score in a passage's keyword score."""
SAME_DOCUMENT_DECAY = 0.8
"""The score multiplier for each further passage of one document, which diversifies the top results."""
DEFAULT_ALPHA = 0.6


@dataclass(frozen=True)
class Corpus:
    first_passage_ids: NDArray[np.int32]
    """For each passage, the id of the first passage of its document."""
    word_counts: NDArray[np.float32]
    visible_mask: Mask


def compute_keyword_scores(corpus: Corpus, query: ParsedQuery, postings: Mapping[str, bytes]) -> Scores:
    """Return BM25 scores normalized so that the best passage scores 1.

    Corpus statistics cover only visible passages.
    """
    size = len(corpus.first_passage_ids)
    matched_terms = [matched_term for matched_term in query.weights if matched_term in postings]
    entries = np.frombuffer(b"".join(postings[matched_term] for matched_term in matched_terms), POSTING_DTYPE)
    term_indexes = np.repeat(
        np.arange(len(matched_terms)),
        [len(postings[matched_term]) // POSTING_DTYPE.itemsize for matched_term in matched_terms],
    )
    passage_ids = entries["passage"].astype(np.intp)
    visible_mask = corpus.visible_mask[passage_ids]
    term_indexes, passage_ids, counts = (
        term_indexes[visible_mask],
        passage_ids[visible_mask],
        entries["count"][visible_mask].astype(np.float64),
    )
    if not len(passage_ids):
        return np.zeros(size)
    weights = np.array([query.weights[matched_term] for matched_term in matched_terms])
    lengths = corpus.word_counts * corpus.visible_mask
    passage_scores = _compute_bm25(weights, term_indexes, passage_ids, counts, lengths)

    # Postings are sorted by passage id, so those of one term in one document are contiguous.
    document_ids = corpus.first_passage_ids[passage_ids]
    run_starts = np.flatnonzero(np.diff(term_indexes * size + document_ids, prepend=-1))
    document_lengths = np.bincount(corpus.first_passage_ids, lengths, size)
    document_scores = _compute_bm25(
        weights,
        term_indexes[run_starts],
        document_ids[run_starts],
        np.add.reduceat(counts, run_starts),
        document_lengths,
    )
    passage_part = (1 - DOCUMENT_SCORE_WEIGHT) * passage_scores / passage_scores.max()
    document_part = DOCUMENT_SCORE_WEIGHT * document_scores[corpus.first_passage_ids] / document_scores.max()
    scores = passage_part + document_part * (passage_scores > 0)
    return np.asarray(scores / scores.max())


def fuse_scores(keyword_scores: Scores, cosines: NDArray[np.float32], embedded_mask: Mask, alpha: float) -> Scores:
    """Interpolate keyword and semantic scores by `alpha`. Without a vector, the latter is estimated from the former."""
    semantic_scores = np.maximum(cosines, 0)
    if not embedded_mask[1:].all():
        semantic_scores = np.where(
            embedded_mask, semantic_scores, keyword_scores * max(float(semantic_scores.max()), 0.5)
        ).astype(np.float32)
    return np.asarray((1 - alpha) * keyword_scores + alpha * semantic_scores)


def boost_identifier_matches(
    scores: Scores, query: ParsedQuery, postings: Mapping[str, bytes], visible_mask: Mask
) -> Scores:
    """Rescale `scores` so that passages with more of the query's identifiers rank above all passages with fewer."""
    term_masks = (get_term_mask(postings, term, len(scores)) & visible_mask for term in query.identifiers)
    identifier_masks = [mask for mask in term_masks if mask.any()]
    return (scores + np.sum(identifier_masks, axis=0)) / (1 + len(identifier_masks)) if identifier_masks else scores


def get_term_mask(postings: Mapping[str, bytes], term: str, size: int) -> Mask:
    mask = np.zeros(size, np.bool_)
    mask[np.frombuffer(postings.get(term, b""), POSTING_DTYPE)["passage"]] = True
    return mask


def iter_top_passages(
    scores: Scores, first_passage_ids: NDArray[np.int32], expected_count: int, decay: float = SAME_DOCUMENT_DECAY
) -> Iterator[tuple[int, float]]:
    """Yield `(passage_id, score)` for positive scores, best first. `expected_count` sizes the first partial sort."""
    yielded_ids: set[int] = set()
    depth = 8 * expected_count
    while True:
        top_ids = np.argpartition(-scores, depth)[:depth] if depth < len(scores) else np.arange(len(scores))
        top_ids = top_ids[scores[top_ids] > 0]
        top_ids = top_ids[np.lexsort((top_ids, -scores[top_ids]))]
        next_weights: dict[int, float] = {}
        ranked = []
        for passage_id, score, document_id in zip(
            top_ids.tolist(), scores[top_ids].tolist(), first_passage_ids[top_ids].tolist(), strict=True
        ):
            weight = next_weights.get(document_id, 1.0)
            next_weights[document_id] = max(weight * decay, decay**3)
            ranked.append((-score * weight, passage_id))
        # No passage outside `top_ids` outscores its last element, so the order is final down to that score.
        min_certain_score = scores[top_ids[-1]] if len(top_ids) == depth else 0.0
        for negated_score, passage_id in sorted(ranked):
            if -negated_score >= min_certain_score and passage_id not in yielded_ids:
                yielded_ids.add(passage_id)
                yield passage_id, -negated_score
        if len(top_ids) < depth:
            return
        depth *= 8


def _compute_bm25(
    weights: Scores, term_indexes: NDArray[Any], unit_ids: NDArray[Any], counts: Scores, lengths: NDArray[Any]
) -> Scores:
    """Return the BM25 score of each unit (a passage or a document).

    `term_indexes`, `unit_ids` and `counts` are parallel arrays of term occurrences.
    """
    unit_count = np.count_nonzero(lengths > 0)
    document_frequency = np.bincount(term_indexes, minlength=len(weights))
    weighted_idf = weights * np.log1p(
        (max(unit_count, document_frequency.max()) - document_frequency + 0.5) / (document_frequency + 0.5)
    )
    relative_lengths = lengths[unit_ids] * (unit_count / max(float(lengths.sum()), 1.0))
    term_scores = weighted_idf[term_indexes] * counts / (counts + K1 * (1 - B + B * relative_lengths))
    return np.bincount(unit_ids, term_scores, len(lengths)).astype(np.float64, copy=False)
