"""`recall`: parse the time of a question, and call the recall use case. Tools, pages and commands start here."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from extract.services.question_time import find_mentioned_periods, parse_question_time
from graph.auth.locales import load_locale
from graph.documents.tags import validate_tags
from graph.errors import InvalidInputError
from graph.ledger.entities import Entity
from graph.model.question_time import QuestionTime
from graph.model.time_values import MICROSECOND, parse_time_value
from graph.query.snapshot import Snapshot, parse_time_window
from graph.search import analyzer, scoring
from graph.services.recall.items import DEFAULT_TOKEN_BUDGET, RecallRequest, RecallResult
from graph.services.recall.service import recall_items

# A question with no other terms, such as "What happened last week?", asks for a briefing.
_GENERIC_TERMS = analyzer.get_content_terms(
    "happen happened change changed changes new news going went anything everything things recently recent lately "
    "latest update updates tell summary summarize summarise catch up us week team"
)


def recall_knowledge(
    snapshot: Snapshot,
    query: str | None = None,
    *,
    since: str | None = None,
    until: str | None = None,
    entities: Sequence[Entity] = (),
    tags: Sequence[str] = (),
    category: str | None = None,
    token_budget: int = DEFAULT_TOKEN_BUDGET,
    is_historical: bool = False,
) -> RecallResult:
    """Answer `query` or, without one, return a briefing.

    `snapshot.at`, or `since` and `until`, override a time in the query. If `is_historical`, the caller chose
    `snapshot.as_of`, and "now" and "last week" are relative to it. `category` restricts passages only.
    """
    now = snapshot.as_of if is_historical else datetime.now(UTC)
    time, text, locale = QuestionTime(), "", load_locale(snapshot.conn, snapshot.auth.kb)
    if query and query.strip():
        time, text = parse_question_time(scoring.validate_query(query), now, scoring.load_latest_date(snapshot), locale)
        terms = analyzer.get_content_terms(text)
        if terms <= _GENERIC_TERMS and (terms or time.focus == "period"):
            text = ""
    time = _parse_time_arguments(snapshot, since, until) or time
    find_periods = partial(find_mentioned_periods, locale=locale)
    request = RecallRequest(text, time, now, find_periods, entities, validate_tags(tags), category, token_budget)
    return recall_items(replace(snapshot, at=None), request)


def _parse_time_arguments(snapshot: Snapshot, since: str | None, until: str | None) -> QuestionTime | None:
    if snapshot.at and (since or until):
        raise InvalidInputError("at cannot be combined with since or until. Give one time, or one range.")
    if snapshot.at:
        time_value = parse_time_value(snapshot.at.text, "at")
        end = time_value.end if time_value.is_date else snapshot.at.start + MICROSECOND
        return QuestionTime("period", snapshot.at.text, snapshot.at.start, end, "at")
    if since or until:
        text = " ".join(filter(None, (since and f"since {since}", until and f"until {until}")))
        return QuestionTime("period", text, *parse_time_window(since, until), "range")
    return None
