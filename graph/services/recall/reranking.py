"""Second-stage relevance: the cross-encoder scores the best candidates that fit a time budget."""

from collections.abc import Sequence

from graph.search.reranker import Reranker
from graph.services.recall import fact_candidates, passage_candidates
from graph.services.recall.items import RecalledFact, RecalledItem
from graph.services.recall.question import Question

LOGIT_WEIGHT = 0.04
_MIN_LOGIT = -11.5
"""The default model's score for an unrelated text."""
_MAX_TEXT_CHARS = 600


def rerank_items(reranker: Reranker, question: Question, items: Sequence[RecalledItem], max_chars: int) -> None:
    """Add the cross-encoder's score to the most relevant `items`, up to `max_chars` of model input in all.

    The other items are given the lower quartile of those scores.
    """
    texts: dict[RecalledItem, str] = {}
    for item in sorted(items, key=lambda item: -item.relevance):
        if max_chars <= 0:
            break
        if isinstance(item, RecalledFact):
            texts[item] = fact_candidates.get_scoring_text(item, question)
        else:
            texts[item] = passage_candidates.get_scoring_text(item, question)[:_MAX_TEXT_CHARS]
        max_chars -= len(question.text) + len(texts[item])
    if not texts:
        return
    logits = reranker.compute_logits(question.text, list(texts.values()))
    for item, logit in zip(texts, logits, strict=True):
        item.logit = logit
    default_logit = sorted(logits)[len(logits) // 4]
    for item in items:
        item.relevance += LOGIT_WEIGHT * ((default_logit if item.logit is None else item.logit) - _MIN_LOGIT)
