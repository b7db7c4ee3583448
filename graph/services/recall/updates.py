"""Later passages on the topic of the best answers.

An update seldom repeats the question's words ("the basket timer is now 8 minutes"), so neither keywords nor the
cross-encoder rank it. It does resemble the statement that it replaces.
"""

import re
from collections.abc import Sequence

import numpy as np

from graph.model.time_values import EARLIEST, LATEST
from graph.query.snapshot import Snapshot
from graph.search import ranking, scoring
from graph.search.index_cache import to_epoch_microseconds
from graph.search.scoring import ScoredPassages
from graph.services.recall.items import RecalledPassage, RecallRequest
from graph.services.recall.question import Question

MAX_ANCHORS = 3
ANCHOR_WEIGHT = 0.75
KEYWORD_WEIGHT = 0.15
CHANGE_BONUS = 0.07
ENTITY_BONUS = 0.07

_CHANGE_WORDS = re.compile(
    r"\b(?:(?:now|no longer|instead|anymore|from (?:today|tomorrow|this|next)|as of|since|going forward|starting"
    r"|effective|cut|t(?:akes?|ook) over)\b|switch|swap|mov(?:e|ing)|migrat|replac|supersed|chang|renam|rais|lower"
    r"|increas|reduc|bump|shift|upgrad)|->|→",
    re.IGNORECASE,
)


def compute_topic_scores(
    snapshot: Snapshot, scored: ScoredPassages, anchors: Sequence[RecalledPassage], request: RecallRequest
) -> ranking.Scores:
    """Score each passage by its similarity to the question and to `anchors`, the best dated answers.

    A passage scores 0 unless it is later than an anchor, and earlier than the end of the question's period.
    """
    start = min(anchor.time.start if anchor.time else EARLIEST for anchor in anchors)
    dates = scoring.load_passage_dates(snapshot, scored.index_state, scored.corpus)
    mask = (dates > to_epoch_microseconds(start)) & (dates < to_epoch_microseconds(request.time.end or LATEST))
    anchor_cosines = scoring.load_centroid_cosines(
        snapshot, scored.index_state, scored.corpus, [anchor.passage.id for anchor in anchors]
    )
    scores = ANCHOR_WEIGHT * anchor_cosines + (1 - ANCHOR_WEIGHT) * scored.cosines
    return np.asarray((scores + KEYWORD_WEIGHT * scored.keyword_scores) * (mask & scored.corpus.visible_mask))


def assign_topic_scores(
    excerpts: Sequence[RecalledPassage], passage_scores: ranking.Scores, question: Question
) -> None:
    """Give each passage's score to its most relevant excerpt. `excerpts` must be sorted by relevance."""
    for excerpt in {excerpt.passage.id: excerpt for excerpt in reversed(excerpts)}.values():
        if (score := float(passage_scores[excerpt.passage.id])) > 0:
            excerpt.topic_score = score + (CHANGE_BONUS if _CHANGE_WORDS.search(excerpt.text) else 0.0)
            if question.mentions:
                excerpt.topic_score += ENTITY_BONUS if question.is_entity_named(excerpt.terms) else -ENTITY_BONUS
