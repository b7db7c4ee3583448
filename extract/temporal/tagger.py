"""Tag the time expressions of a text: periods, closed ranges and open-ended ranges."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime

from extract.temporal import dates, lexicon, relative  # noqa: F401  (the first two register their forms)
from extract.temporal.date_order import infer_text_date_order
from extract.temporal.grammar import parse_period_at
from extract.temporal.lexicon import DAY_NUMBER, MONTH, build_alternation, parse_number
from extract.temporal.periods import DAY, Anchor, Period, get_containing_period, make_period_from_month, to_utc_midnight
from graph.model.extraction import Span
from graph.model.locale import DateOrder
from graph.model.time_values import SEASON_START_MONTHS, TimeValue

_PLACEHOLDER_DATE = date(2000, 1, 1)
"""Anchor for parsing when the document has no date. Results that depend on it are not reported."""

_ASCII_TRANSLATION = str.maketrans("–—‑−’\n\t\xa0\u202fİ", "----'    i")
_LEADING_WORDS = (
    "the a an in within early earlier mid middle late later end close beginning start week weekend w year month "
    "quarter day fiscal calendar financial fy cy q h that today tonight tomorrow tmrw yesterday eod now "
    "immediately final couple few for less eow eom eoq eoy twenties thirties forties fifties sixties seventies "
    "eighties nineties rest remainder half full tmr st"
)
_FIRST_WORDS = {*_LEADING_WORDS.split(), *lexicon.MONTHS, *lexicon.WEEKDAYS, *SEASON_START_MONTHS}
_FIRST_WORDS |= {re.split("[ ']", name)[0] for name in (*lexicon.SHIFTS, *lexicon.HOLIDAYS)}
_EXPRESSION_START = re.compile(
    rf"(?<![\w$€£¥#@/])(?<!\d[.,:])(?:'?\d|(?:{build_alternation(_FIRST_WORDS)}|{lexicon.SPELLED_NUMBER}|{lexicon.ORDINAL})(?![a-z]))"
)
_FUTURE_CUE = re.compile(r"(?:\bwill|'ll|\bgoing to|\bdue|\bdeadline)\b[^.;]*$")
_RANGE_SEPARATOR = re.compile(r" ?(?:-+|~) ?|,? (?:up )?(?:to|until|till|through|thru) | (?P<and>and) ")
_RANGE_PREFIX = re.compile(r"\b(?:from|(?P<between>between)) $")
_DAY_TO_DATE = re.compile(
    rf"(?:the )?({DAY_NUMBER})(?: ?- ?| (?:to|and|through|until|till) )"
    rf"(?=(?:the )?{DAY_NUMBER} (?:of )?(?:{MONTH}|{lexicon.SHIFT} month))"
)
_RANGE_END_DAY = re.compile(rf"(?:the )?({DAY_NUMBER})(?![\w/]|-\d| (?:of )?{MONTH})(?:,? ([12]\d\d\d)\b)?")
_RANGE_END_YEAR = re.compile(r"[-/](\d\d)(?![\w/]|[-.]\d)")
_ON_WEEKDAY = re.compile(rf"\.?,? on ({lexicon.WEEKDAY})")
_PRESENT = re.compile(r"(?:the )?(?:present|date)\b")
_OPEN_RANGE_PREFIX = re.compile(
    r"(?<!\w)(?:(?P<since>since|(?:starting|beginning)(?: from| on| in)?|as of|no earlier than|on or after"
    r"|as early as|> ?=|≥)"
    r"|(?P<until>until|till|by|up to|ending(?: on| in)?|no later than|on or before|as late as|< ?=|≤)"
    r"|(?P<after>after|(?:later|greater|more) than|>)|before|prior to|(?:earlier|less) than|<) ?$"
)
_COMPARISON_PREFIX = re.compile(r"\b(?:(?P<less>less than|under)|more than|over|at least) $")
_OFFSET_DIRECTION = re.compile(r"\b(?:(?P<back>ago|before|earlier)|after|later|from)\b")
_OPEN_RANGE_SUFFIX = re.compile(
    r" (?:(?:or|and) (?:(?P<since>later|after|greater|above|beyond)|earlier|before)(?! \w)"
    r"|(?P<on>onwards?\b|on(?![ \w])))"
)

_AMBIGUOUS_WORDS = {"may", "march", "mar", "august", "sat", "sun", "wed", "mon", "jan", "h1", "h2"}
_TIME_PREFIX = re.compile(
    r"\b(?:in|on|since|until|till|by|from|to|of|for|before|after|during|through|between|and|or|effective|"
    r"starting|due|around|is|circa|c\.)[ :]+(?:the )?$"
)
_IDENTIFIER_PREFIX = re.compile(
    r"\b(?:port|room|suite|flat|unit|invoice|order|po|ticket|issue|pr|bug|build|version|release|rev|no|number|"
    r"id|ext|extension|code|error|page|line|row|item|sku|model|flight|gate|box|rfc|iso|pin|pid|case|route|"
    r"form|batch|lot|serial|desk|locker|score|rated|ratio|request|commit|job|node|seat|account)s?[ .:#]+$|[a-z]-$"
)
_QUANTITY_SUFFIX = re.compile(
    r" (?!(?:was|is|has|as|its|his|this|plus|sales|results|earnings|revenues|figures|numbers|elections|\w+ss|\w+us)\b)"
    r"(?:[a-z]{2,}s|people|staff|men|ms|[kmgt]b|kg|km|px|rpm|usd|eur|gbp|per|bc|bce)\b|\+| ?%"
)
_FINER_UNITS = {
    **dict.fromkeys(("year", "half", "season"), ("day", "week", "month", "quarter")),
    "quarter": ("day", "week", "month"),
    "month": ("day", "week"),
    "week": ("day",),
}
"""The units that a document date of each precision cannot anchor."""
_YEAR_PREFIX = re.compile(r"\b(?:in|since|until|during|the|its|their|his|her) $")


@dataclass(frozen=True)
class TimeAnnotation:
    """The text and bounds of a time expression. The interval is half-open; a bound is None if open or unresolved."""

    text: str
    span: Span
    start: datetime | None
    end: datetime | None


@dataclass(frozen=True)
class TimeExpression:
    """A period, or a range from `first` to `last`. Both are None if they are relative to a missing document date."""

    span: Span
    first: Period | None
    last: Period | None = None
    endpoint_spans: tuple[Span, Span] | None = None
    """The spans of a range's two endpoints. A range "to date" has both spans, and no `last`."""

    @property
    def range_end(self) -> TimeValue | None:
        """Return the end of a range, or of a sequence such as "the first nine months of 2024"."""
        if self.last or self.endpoint_spans or not self.first:
            return self.last.end_time_value if self.last else None
        end = self.first.end_time_value
        return end if end != self.first.time_value else None


def find_time_expressions(
    text: str, document_date: TimeValue | None, prefer_future: bool | None = None, date_order: DateOrder | None = None
) -> list[TimeExpression]:
    """Return the periods and ranges in `text`.

    A date without a year is the next occurrence if `prefer_future`, else the previous one. If it is None, cues such as
    "will" decide. `date_order` applies if the text does not determine its own.
    """
    normalized = text.translate(_ASCII_TRANSLATION).lower()
    anchor = Anchor(
        document_date.local_date if document_date else _PLACEHOLDER_DATE,
        date_order=infer_text_date_order(text) or date_order,
    )
    expressions, consumed_offset = [], 0
    for start_match in _EXPRESSION_START.finditer(normalized):
        offset = start_match.start()
        if offset < consumed_offset:
            continue
        anchor = replace(
            anchor,
            prefer_future=bool(_FUTURE_CUE.search(normalized, max(offset - 80, 0), offset))
            if prefer_future is None
            else prefer_future,
        )
        if expression := _parse_expression_at(text, normalized, offset, anchor):
            anchor = replace(anchor, previous_period=expression.last or expression.first)
            consumed_offset = expression.span[1]
            expressions.append(
                expression if _is_resolvable(expression, document_date) else replace(expression, first=None, last=None)
            )
    return expressions


def annotate_times(
    text: str, expressions: list[TimeExpression], document_date: TimeValue | None
) -> list[TimeAnnotation]:
    """Return each expression with its bounds. A range, "since 2019" or "late 2019" is followed by its components."""
    return [
        TimeAnnotation(
            text[start:end],
            (start, end),
            to_utc_midnight(start_date) if start_date else None,
            to_utc_midnight(end_date) if end_date else None,
        )
        for expression in expressions
        for (start, end), start_date, end_date in _iter_bounds(text, expression, document_date)
    ]


def _iter_bounds(
    text: str, expression: TimeExpression, document_date: TimeValue | None
) -> Iterator[tuple[Span, date | None, date | None]]:
    first, last, (start, end) = expression.first, expression.last, expression.span
    if not first:
        return
    preceding_text = text[max(start - 20, 0) : start].translate(_ASCII_TRANSLATION).lower()
    if expression.endpoint_spans:
        prefix = _RANGE_PREFIX.search(preceding_text)
        day_after_document = document_date.local_date + DAY if document_date and not last else None
        end_date = (last.point or last.end) if last else day_after_document
        yield (start - len(prefix[0] if prefix else ""), end), first.point or first.start, end_date
        for span, period in zip(expression.endpoint_spans, (first, last), strict=True):
            if period:
                yield span, (period.enclosing_period or period).start, (period.enclosing_period or period).end
        return
    if (prefix := _COMPARISON_PREFIX.search(preceding_text)) and (
        direction := _OFFSET_DIRECTION.search(text[start:end].lower())
    ):
        is_later = bool(direction["back"]) == bool(prefix["less"])
        today = document_date.local_date if document_date and prefix["less"] and first.anchoring == "relative" else None
        bounds = sorted((first.start, today)) if today else (first.start, None) if is_later else (None, first.start)
        yield (start - len(prefix[0]), end), bounds[0], bounds[1]
    elif prefix := _OPEN_RANGE_PREFIX.search(preceding_text):
        bound = first.point or (first.end if prefix["after"] or prefix["until"] else first.start)
        is_lower_bound = prefix["since"] or prefix["after"]
        yield (start - len(prefix[0]), end), bound if is_lower_bound else None, None if is_lower_bound else bound
    elif suffix := _OPEN_RANGE_SUFFIX.match(text, end):
        is_onwards = suffix["since"] or suffix["on"]
        yield (start, suffix.end()), first.start if is_onwards else None, None if is_onwards else first.end
    yield expression.span, first.start, first.end
    if first.enclosing_period:
        modifier = re.match(r"(?i)(?:the )?\w+(?: of| in)?[ -]", text[start:end])
        yield (
            (start + len(modifier[0] if modifier else ""), end),
            first.enclosing_period.start,
            first.enclosing_period.end,
        )


def _is_resolvable(expression: TimeExpression, document_date: TimeValue | None) -> bool:
    """Return whether `document_date` exists and is precise enough for the relative periods.

    For example, 2024 cannot anchor "yesterday".
    """
    precision = document_date.precision if document_date else ""
    return all(
        period.anchoring == "stated"
        or (document_date and (period.anchoring == "recurring" or period.unit not in _FINER_UNITS.get(precision, ())))
        for period in (expression.first, expression.last)
        if period
    )


def _parse_expression_at(text: str, normalized: str, offset: int, anchor: Anchor) -> TimeExpression | None:
    if (days := _DAY_TO_DATE.match(normalized, offset)) and (
        end_result := parse_period_at(normalized, days.end(), anchor)
    ):
        last, end = end_result
        if 0 < parse_number(days[1]) < last.start.day:
            first = get_containing_period(last.start.replace(day=parse_number(days[1])), "day").with_anchoring(
                last.anchoring
            )
            return TimeExpression((offset, end), first, last, (days.span(1), (days.end(), end)))
    if not (result := parse_period_at(normalized, offset, anchor)):
        return None
    first, end = result
    if first.unit == "week" and first.start.weekday() == 0 and (day := _ON_WEEKDAY.match(normalized, end)):
        first = get_containing_period(first.start, "day", lexicon.WEEKDAYS[day[1]]).with_anchoring(first.anchoring)
        end = day.end()
    expression = _parse_range(normalized, (offset, end), first, anchor) or TimeExpression((offset, end), first)
    return expression if _is_time_expression(text, normalized, expression.span) else None


def _parse_range(normalized: str, span: Span, first: Period, anchor: Anchor) -> TimeExpression | None:
    offset, end = span
    if first.unit == "year" and (short_year := _RANGE_END_YEAR.match(normalized, end)):
        year = first.start.year // 100 * 100 + int(short_year[1])
        if first.start.year < year < first.start.year + 13:
            return TimeExpression(
                (offset, short_year.end()),
                first,
                make_period_from_month(year, 1, "year").with_anchoring("stated"),
                (span, short_year.span(1)),
            )
    separator = _RANGE_SEPARATOR.match(normalized, end)
    if not separator or (separator["and"] and not normalized.endswith("between ", 0, offset)):
        return None
    if present := _PRESENT.match(normalized, separator.end()):
        return TimeExpression((offset, present.end()), first, None, (span, present.span()))
    end_result = parse_period_at(normalized, separator.end(), anchor)
    day = _RANGE_END_DAY.match(normalized, separator.end()) if first.unit == "day" else None
    if day and (not end_result or end_result[1] <= day.end()):
        end_result = _parse_range_end_day(first, day)
    if not end_result:
        return None
    last, end_offset = end_result
    if anchor.prefer_future and first.anchoring == last.anchoring == "recurring" and last.start < first.start:
        # The range is in progress.
        first = (parse_period_at(normalized, offset, anchor.move_to(last.start)) or (first, end))[0]
    if first.anchoring == "recurring" and (last.anchoring == "stated" or last.start < first.start):
        reparsed = (
            parse_period_at(normalized, offset, anchor.move_to(last.start)) if last.anchoring != "recurring" else None
        )
        first = reparsed[0].with_anchoring(last.anchoring) if reparsed else first
    if last.anchoring == "recurring" and (
        reparsed := parse_period_at(normalized, separator.end(), anchor.move_to(first.start, prefer_future=True))
    ):
        last = reparsed[0].with_anchoring(first.anchoring) if reparsed[1] == end_offset else last
    return (
        TimeExpression((offset, end_offset), first, last, (span, (separator.end(), end_offset)))
        if last.end > first.start
        else None
    )


def _parse_range_end_day(first: Period, day: re.Match[str]) -> tuple[Period, int] | None:
    """Parse the end day of a range, such as 19 in "November 18-19"."""
    try:
        last = get_containing_period(
            first.start.replace(year=int(day[2] or first.start.year), day=parse_number(day[1])), "day"
        )
    except ValueError:
        return None
    return last.with_anchoring("stated" if day[2] else first.anchoring), day.end()


def _is_time_expression(text: str, normalized: str, span: Span) -> bool:
    """Return False for false positives: the verb "may", April Jones, port 2019 and 2019 units."""
    start, end = span
    phrase, preceding_text = normalized[start:end], normalized[max(start - 24, 0) : start]
    if phrase in lexicon.MONTHS or phrase in lexicon.WEEKDAYS or phrase in _AMBIGUOUS_WORDS:
        if (
            phrase == "may"
            and text[start] == "m"
            and not re.search(r"\b(?:in|since|until|of|from|by) $", preceding_text)
        ):
            return False
        has_time_prefix = bool(_TIME_PREFIX.search(preceding_text))
        starts_name = re.match(r" [A-Z][a-z]|['’]s\b|\.com", text[end : end + 4])
        if starts_name and not re.search(r"\b(?:in|on|since|until) $", preceding_text):
            return False
        follows_name = re.search(r"\w [A-Z][a-z]+ $", text[max(start - 24, 0) : start]) and phrase in lexicon.MONTHS
        return has_time_prefix or not (phrase in _AMBIGUOUS_WORDS or follows_name)
    if re.fullmatch(rf"{DAY_NUMBER} (?:may|march)|(?:this|last) may", phrase) and text[start:end].split()[-1].islower():
        return bool(_TIME_PREFIX.search(preceding_text))
    if re.fullmatch(r"[\d/ .-]+", phrase):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", phrase):
            return True
        if _IDENTIFIER_PREFIX.search(preceding_text) or re.search(r"\d ?- ?$|\d\) $", preceding_text):
            return False
        if phrase.isdigit() and re.match(r" ?- ?\d+\b(?! \w)|/\d", normalized[end : end + 8]):
            return False
        if _QUANTITY_SUFFIX.match(text, end) and not _YEAR_PREFIX.search(preceding_text):
            return False
        if len(phrase) == 4 and phrase.isdigit() and not "1800" <= phrase < "2100":
            return bool(
                re.search(
                    r"(?:\b(?:in|since|until|by|from|born|died|circa|c\.|of|and|the|for|as) |[(-] ?)$", preceding_text
                )
            )
    return True
