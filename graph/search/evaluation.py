"""Search quality evaluation against queries with known relevant documents."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from graph.documents import queries
from graph.errors import InvalidInputError, NotFoundError
from graph.query.snapshot import Snapshot
from graph.search import embeddings, indexing, retrieval
from graph.search.ranking import DEFAULT_ALPHA


class EvaluationCase(NamedTuple):
    query: str
    expected: Sequence[str]
    """The relevant documents, each as a path or a public id."""


@dataclass(frozen=True)
class CaseResult:
    query: str
    rank: int | None
    """The 1-based document rank of the first expected document; None if it is not in the top k."""
    recall: float
    ndcg: float
    top_path: str | None
    """The path of the top-ranked document."""

    def to_json(self) -> dict[str, Any]:
        return {"query": self.query, "rank": self.rank, "recall": self.recall, "ndcg": self.ndcg, "top": self.top_path}


@dataclass(frozen=True)
class Evaluation:
    k: int
    results: list[CaseResult]
    notes: list[str]

    @property
    def mean_metrics(self) -> dict[str, float]:
        return {
            "mrr": round(fmean(1 / result.rank if result.rank else 0 for result in self.results), 4),
            "recall": round(fmean(result.recall for result in self.results), 4),
            "ndcg": round(fmean(result.ndcg for result in self.results), 4),
        }

    def __str__(self) -> str:
        metrics_text = "MRR {mrr:.3f}, recall {recall:.3f}, nDCG {ndcg:.3f}".format(**self.mean_metrics)
        return (
            f"At {self.k}, over {len(self.results):,} {'query' if len(self.results) == 1 else 'queries'}: "
            f"{metrics_text}."
        )


def evaluate_search(
    snapshot: Snapshot,
    cases: Sequence[EvaluationCase],
    *,
    k: int = 10,
    alpha: float = DEFAULT_ALPHA,
    rerank: bool = False,
) -> Evaluation:
    """Run `cases` and compute metrics. All are validated first, so that a mistyped path is an error and not a miss."""
    if not cases:
        raise InvalidInputError("There are no test cases. Provide at least one, with a query and an expected document.")
    relevant_id_sets = [
        _resolve_expected_documents(snapshot, case_number, case) for case_number, case in enumerate(cases, 1)
    ]
    if alpha > 0:  # wait for the model or fail: a keyword-only fallback would invalidate the measurement
        embeddings.load_embedder(indexing.get_embedding_model_name(snapshot.conn, snapshot.auth.kb))
    results, notes = [], dict[str, None]()
    for case, relevant_ids in zip(cases, relevant_id_sets, strict=True):
        search_result = retrieval.search_passages(snapshot, case.query, limit=2 * k, alpha=alpha, rerank=rerank)
        notes |= dict.fromkeys(search_result.notes)
        ranked_ids = list(dict.fromkeys(hit.document.id for hit in search_result.hits))[:k]
        ranks = [rank for rank, id in enumerate(ranked_ids, 1) if id in relevant_ids]
        top_path = search_result.hits[0].document.path if search_result.hits else None
        results.append(
            CaseResult(
                case.query,
                min(ranks, default=None),
                len(ranks) / len(relevant_ids),
                compute_ndcg(ranks, len(relevant_ids), k),
                top_path,
            )
        )
    return Evaluation(k, results, list(notes))


def compute_ndcg(ranks: Sequence[int], relevant_count: int, k: int) -> float:
    ideal_dcg = sum(1 / math.log2(rank + 1) for rank in range(1, min(relevant_count, k) + 1))
    return sum(1 / math.log2(rank + 1) for rank in ranks if rank <= k) / ideal_dcg


def _resolve_expected_documents(snapshot: Snapshot, case_number: int, case: EvaluationCase) -> set[int]:
    if not case.query.strip() or not case.expected:
        raise InvalidInputError(f"Test case {case_number} needs a query and at least one expected document.")
    try:
        return {queries.resolve_document(snapshot, reference).id for reference in case.expected}
    except NotFoundError as error:
        raise InvalidInputError(f"Test case {case_number}: {error}") from None
