"""Selection of the passages that may answer a question, split into excerpts with a first-stage relevance."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from graph.documents import passages
from graph.documents.chunking import prepend_headings
from graph.model.question_time import QuestionTime
from graph.model.time_values import EARLIEST, LATEST
from graph.query.snapshot import Snapshot
from graph.search import analyzer, ranking, scoring
from graph.search.excerpts import split_into_excerpts
from graph.search.index_cache import to_epoch_microseconds
from graph.search.scoring import ScoredPassages
from graph.services.recall.items import RecalledPassage, RecallRequest
from graph.services.recall.question import Question

COVERAGE_WEIGHT = 0.3
PERIOD_WEIGHT = 1.25
"""The relevance multiplier of an excerpt in the period of the question. It applies at both stages of ranking."""
_REPORTING_DELAY = timedelta(days=14)
"""A passage dated this soon after a period may report on it."""


def select_passage_ids(snapshot: Snapshot, scored: ScoredPassages, request: RecallRequest, limit: int) -> list[int]:
    """Return the best `limit` passages and, for a question about a period, the best of those dated in it."""
    passage_ids = list_top_ids(scored.scores, limit)
    if request.time.focus == "period":
        dates = scoring.load_passage_dates(snapshot, scored.index_state, scored.corpus)
        start, end = (
            to_epoch_microseconds(bound) for bound in (request.time.start or EARLIEST, request.time.end or LATEST)
        )
        period_mask = (dates >= start) & (dates < end + _REPORTING_DELAY // timedelta(microseconds=1))
        passage_ids += list_top_ids((scored.scores + 1e-6) * (period_mask & scored.corpus.visible_mask), limit // 2)
    return list(dict.fromkeys(passage_ids))


def list_top_ids(scores: ranking.Scores, limit: int) -> list[int]:
    """Return the indexes of the highest positive `scores`, best first, and the later index first among equals."""
    top_ids = np.argpartition(-scores, limit)[:limit] if limit < len(scores) else np.arange(len(scores))
    return sorted(top_ids[scores[top_ids] > 0].tolist(), key=lambda index: (-scores[index], -index))


def load_excerpts(snapshot: Snapshot, passage_ids: Sequence[int]) -> list[RecalledPassage]:
    return [
        RecalledPassage(passage=passage, document=document, start=passage.start + start, text=passage.text[start:end])
        for passage, document in passages.get_passages_with_documents(snapshot, list(passage_ids))
        for start, end in split_into_excerpts(passage.text)
    ]


def score_excerpts(
    excerpts: Sequence[RecalledPassage], question: Question, scored: ScoredPassages, request: RecallRequest
) -> None:
    """Set the relevance of each excerpt from its passage's hybrid score, its own terms and its date."""
    for excerpt in excerpts:
        excerpt.terms = analyzer.count_terms(get_scoring_text(excerpt, question))
        coverage = question.compute_coverage(excerpt.terms)
        passage_score = float(scored.scores[excerpt.passage.id])
        excerpt.relevance = (1 - COVERAGE_WEIGHT) * passage_score + COVERAGE_WEIGHT * coverage
        mark_period(excerpt, request)
    prefer_period(excerpts, request.time)


def prefer_period(excerpts: Sequence[RecalledPassage], time: QuestionTime) -> None:
    """Raise the relevance of the excerpts in the period, unless it is all of time up to some date."""
    for excerpt in excerpts:
        if excerpt.is_in_period and time.start:
            excerpt.relevance *= PERIOD_WEIGHT


def mark_period(excerpt: RecalledPassage, request: RecallRequest) -> None:
    time, date = request.time, excerpt.time
    if time.focus == "period":
        excerpt.is_in_period = bool(date and time.overlaps(date.start, date.end))
        # Nearly any date is in "before June", so a mention counts only for a bounded period or an undated document.
        if not excerpt.is_in_period and ((time.start and time.end) or not date):
            excerpt.is_in_period = any(time.overlaps(*period) for period in request.find_periods(excerpt.text, date))


def get_scoring_text(excerpt: RecalledPassage, question: Question) -> str:
    return question.replace_aliases(prepend_headings(excerpt.passage.heading, excerpt.text))


def remove_repeats(excerpts: Sequence[RecalledPassage], request: RecallRequest) -> list[RecalledPassage]:
    """Keep one excerpt of each text: the latest, preferring one in the question's period or not outdated."""
    preferred_last = sorted(
        excerpts,
        key=lambda excerpt: (
            excerpt.is_in_period, not excerpt.outdated, excerpt.time.start if excerpt.time else EARLIEST,
        ),
    )  # fmt: skip
    if request.time.focus == "earliest":
        preferred_last.reverse()
    kept = set({analyzer.normalize_phrase(excerpt.text): excerpt for excerpt in preferred_last}.values())
    return [excerpt for excerpt in excerpts if excerpt in kept]
