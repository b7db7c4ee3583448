"""The order of results. Relevance selects the items, and time orders those about one topic."""

from collections.abc import Sequence
from datetime import datetime

from graph.model.question_time import QuestionTime
from graph.model.time_values import EARLIEST
from graph.services.recall.items import RecalledFact, RecalledItem, RecalledPassage

BEST_MATCH_RATIO = 0.75
"""A passage with this fraction of the best relevance is a direct answer."""
BEST_FACT_RATIO = 0.85
MAX_BEST_MATCHES = 4
MIN_UPDATE_SCORE = 0.3
MIN_SUCCESSOR_SCORE = 0.4
UPDATE_RATIO = 0.75
"""A later passage with this fraction of the best topic score may update the answers."""
MAX_UPDATES = 3


def select_best_matches(excerpts: Sequence[RecalledPassage], time: QuestionTime) -> list[RecalledPassage]:
    """Return the direct answers among `excerpts`, which are sorted by relevance, leaving out any after the period."""
    excerpts = [excerpt for excerpt in excerpts if not _is_after_period(excerpt, time)]
    return [
        excerpt
        for excerpt in excerpts[:MAX_BEST_MATCHES]
        if excerpt.relevance >= BEST_MATCH_RATIO * excerpts[0].relevance
    ]


def select_lead_items(
    facts: Sequence[RecalledFact], excerpts: Sequence[RecalledPassage], time: QuestionTime
) -> list[RecalledItem]:
    """Return the direct answers and their possible updates, in reading order. The arguments are sorted by relevance.

    A fact precedes the passages of its date, but not a later update: extraction may have missed that change.
    """
    best_matches = [excerpt for excerpt in select_best_matches(excerpts, time) if is_timely(excerpt, time)]
    timely_facts = [item for item in facts if is_timely(item, time)]
    best_facts = [item for item in timely_facts if item.relevance >= BEST_FACT_RATIO * facts[0].relevance]
    best_matches += _select_updates([excerpt for excerpt in excerpts if is_timely(excerpt, time)], best_matches)
    best_facts += [
        item for item in timely_facts if item not in best_facts and any(item in match.facts for match in best_matches)
    ]
    lead: list[RecalledItem] = [*best_facts, *best_matches]
    return sort_by_time(lead, time)


def sort_remaining_items(items: Sequence[RecalledItem], time: QuestionTime) -> list[RecalledItem]:
    """Sort by time, with untimely items last. The excerpts of one document are adjacent, in text order."""
    groups: dict[int, list[RecalledItem]] = {}
    for item in items:
        groups.setdefault(item.id if isinstance(item, RecalledFact) else item.document.id, []).append(item)
    grouped_items = [
        item
        for group in groups.values()
        for item in sorted(group, key=lambda item: item.start if isinstance(item, RecalledPassage) else 0)
    ]
    return sorted(sort_by_time(grouped_items, time), key=lambda item: not is_timely(item, time))


def is_timely(item: RecalledItem, time: QuestionTime) -> bool:
    """Return whether `item` may have been right at the time that the question is about."""
    if isinstance(item, RecalledFact):
        if time.focus == "previous":
            return item.status == "ended" or item.predicate.temporal != "state"
        return time.focus != "current" or item.status not in ("ended", "upcoming")
    return not item.outdated if time.focus == "current" else not _is_after_period(item, time)


def sort_by_time[Item: RecalledItem](items: Sequence[Item], time: QuestionTime) -> list[Item]:
    """Sort the dated `items` newest first, or oldest first for an earlier value. Undated items keep their index."""

    def get_sort_key(item: Item) -> datetime:
        start = _get_start(item)
        if time.end and start >= time.end and isinstance(item, RecalledFact) and item.fact:
            return item.fact.holds_from or EARLIEST  # it was restated after the period
        return start

    is_newest_first = time.focus in ("current", "period")
    sorted_items = iter(sorted((item for item in items if item.time), key=get_sort_key, reverse=is_newest_first))
    return [next(sorted_items) if item.time else item for item in items]


def _select_updates(
    excerpts: Sequence[RecalledPassage], best_matches: Sequence[RecalledPassage]
) -> list[RecalledPassage]:
    """Return the later excerpts closest to the topic of `best_matches`, and those that may update them in turn."""
    latest = max(map(_get_start, best_matches), default=EARLIEST)
    candidates = sorted(
        (excerpt for excerpt in excerpts if _get_start(excerpt) > latest and excerpt.topic_score >= MIN_UPDATE_SCORE),
        key=lambda excerpt: -excerpt.topic_score,
    )
    updates: list[RecalledPassage] = []
    for excerpt in candidates:
        is_successor = _get_start(excerpt) > latest and excerpt.topic_score >= MIN_SUCCESSOR_SCORE
        if is_successor or excerpt.topic_score >= UPDATE_RATIO * candidates[0].topic_score:
            updates.append(excerpt)
            latest = max(latest, _get_start(excerpt))
    return updates[:MAX_UPDATES]


def _is_after_period(excerpt: RecalledPassage, time: QuestionTime) -> bool:
    return bool(time.end and excerpt.time and excerpt.time.start >= time.end and not excerpt.is_in_period)


def _get_start(item: RecalledItem) -> datetime:
    return item.time.start if item.time else EARLIEST
