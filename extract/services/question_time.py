"""Parsing of the time that a question is about."""

import re
from datetime import datetime, timedelta

from extract.temporal import tagger
from extract.temporal.periods import to_utc_midnight
from graph.model.locale import DEFAULT_LOCALE, Locale
from graph.model.question_time import QuestionTime, TimeFocus
from graph.model.time_values import TimeValue, make_time_value

_FOCUS_PATTERNS: dict[TimeFocus, re.Pattern[str]] = {
    "current": re.compile(
        r"\b(?:right now|now|currently|current|these days|at the moment|at present|nowadays|latest)\b", re.IGNORECASE
    ),
    "earliest": re.compile(
        r"\b(?:original(?:ly)?|initial(?:ly)?|at first|to begin with|earliest"
        r"|(?:(?<=was the )|(?<=was our ))first(?! (?:week|half|quarter)))\b",
        re.IGNORECASE,
    ),
    "previous": re.compile(
        r"\b(?:previous(?:ly)?|former(?:ly)?|(?<!is )(?<!are )used to|(?:did|was|were|\w+ed) .*\b(?P<cue>before))\b",
        re.IGNORECASE,
    ),
}
# "before the migration on 3 June" is "before 3 June".
_EVENT_BOUND = re.compile(
    r"\b(?:(?P<before>before|prior to|until)|after|since) (?:[\w'-]+ ){1,6}(?:on|in|of) (?:the )?$", re.IGNORECASE
)
_POINT_PREFIX = re.compile(r"as of\b", re.IGNORECASE)
_PREPOSITION = re.compile(r"\b(?:as of|as at|in|on|during|at|for|of|over|within) (?:the )?$", re.IGNORECASE)
_ORDINALS = ("first", "second", "third", "fourth")
_WEEK_OF_MONTH = re.compile(rf"^(?:the )?({'|'.join(_ORDINALS)}) week (?:of|in) [a-z]{{3}}", re.IGNORECASE)
_PRESENT = re.compile(r"(?:as of )?(?:now|immediately)", re.IGNORECASE)
_PAST_TENSE = re.compile(r"\b(?:did|was|were|had|led|ran|left|took|went|\w+[^e\W]ed)\b", re.IGNORECASE)


def parse_question_time(
    text: str, now: datetime, latest_date: datetime | None, locale: Locale = DEFAULT_LOCALE
) -> tuple[QuestionTime, str]:
    """Return the time that `text` asks about, and `text` without the expression of a period.

    A date without a year is its last occurrence up to `latest_date`, the date of the latest document.
    """
    today = make_time_value(to_utc_midnight(now.astimezone(locale.zone).date()), "day")
    is_past = bool(_PAST_TENSE.search(text))
    prefer_future = False if is_past else None
    for expression in tagger.find_time_expressions(text, today, prefer_future, locale.date_order):
        words = text[slice(*expression.span)]
        if not expression.first or _PRESENT.fullmatch(words) or (words.lower() == "today" and not is_past):
            continue
        anchor = today
        if expression.first.anchoring == "recurring" and latest_date and is_past:
            anchor = make_time_value(min(now, latest_date), "day")
            expression = next(
                (
                    other
                    for other in tagger.find_time_expressions(text, anchor, False, locale.date_order)
                    if other.span == expression.span
                ),
                expression,
            )
        return _convert_expression(text, expression, anchor)
    for focus, pattern in _FOCUS_PATTERNS.items():
        if match := pattern.search(text):
            return QuestionTime(focus, match.groupdict().get("cue") or match[0]), text
    return QuestionTime(), text


def find_mentioned_periods(
    text: str, document_date: TimeValue | None, locale: Locale = DEFAULT_LOCALE
) -> list[tuple[datetime | None, datetime | None]]:
    """Return the bounds of each date or closed range in `text`."""
    return [
        (to_utc_midnight(expression.first.start), to_utc_midnight((expression.last or expression.first).end))
        for expression in tagger.find_time_expressions(text, document_date, date_order=locale.date_order)
        if expression.first
    ]


def _convert_expression(text: str, expression: tagger.TimeExpression, anchor: TimeValue) -> tuple[QuestionTime, str]:
    annotations = tagger.annotate_times(text, [expression], anchor)
    annotation = annotations[1] if _POINT_PREFIX.match(annotations[0].text) else annotations[0]
    (span_start, span_end), start, end = annotation.span, annotation.start, annotation.end
    if start and end and (week := _WEEK_OF_MONTH.search(annotation.text)):  # days 1 to 7, not a calendar week
        week_length = timedelta(days=7)
        start = (start + (end - start) / 2).replace(day=1, hour=0) + _ORDINALS.index(week[1].lower()) * week_length
        end = start + week_length
    description_start = span_start
    if start and end and (bound := _EVENT_BOUND.search(text, 0, span_start)):
        description_start = bound.start()
        start, end = (None, start) if bound["before"] else (start, None)
    if preposition := _PREPOSITION.search(text, 0, span_start):
        span_start = preposition.start()
    remaining_text = f"{text[:span_start].rstrip()}{text[span_end:]}".strip(" ,")
    return QuestionTime("period", text[min(description_start, span_start) : span_end], start, end), remaining_text
