"""Grammar rules for periods relative to the document date or another period: last week, the end of March."""

import re
from dataclasses import replace
from datetime import date

from dateutil.relativedelta import relativedelta, weekday

from extract.temporal.grammar import MAX_DEPTH, Match, parse_period_at, register_period_rule, register_prefix_rule
from extract.temporal.lexicon import (
    COUNT,
    DAY_NUMBER,
    MONTH,
    ORDINAL,
    SHIFT,
    SHIFTS,
    SHORT_UNITS,
    UNIT,
    WEEKDAY,
    WEEKDAYS,
    build_alternation,
    parse_number,
)
from extract.temporal.periods import DAY, UNITS, Anchor, Period, get_containing_period, get_nth_unit, get_period_part

_UNIT = rf"(?:{UNIT}|{build_alternation(SHORT_UNITS)})"
_DURATION = rf"(?P<length>half a year |(?:{COUNT} (?:and a half )?{_UNIT}s?(?: and a half|,| and)? ){{1,3}})"
_HALF_UNITS = {"year": (6, "month"), "month": (2, "week"), "week": (3, "day"), "decade": (5, "year")}


def _parse_duration(match: Match) -> tuple[relativedelta, str]:
    """Return the matched duration and its finest unit."""
    text = match["length"]
    matches = re.findall(rf"({COUNT}) (?:and a half )?({_UNIT})", text.removeprefix("half a year"))
    parts = [(parse_number(count), SHORT_UNITS.get(unit, unit)) for count, unit in matches]
    if "half" in text and (half := _HALF_UNITS.get(parts[-1][1] if parts else "year")):
        parts.append(half)
    return sum((UNITS[unit] * count for count, unit in parts), relativedelta()), parts[-1][1]


_RELATIVE_DAY_OFFSETS = {
    "today": 0, "tonight": 0, "this morning": 0, "this afternoon": 0, "this evening": 0, "eod": 0,
    "yesterday": -1, "last night": -1, "the day before yesterday": -2, "day before yesterday": -2,
    "tomorrow": 1, "tmrw": 1, "tmr": 1, "the day after tomorrow": 2, "day after tomorrow": 2,
}  # fmt: skip


@register_period_rule(build_alternation(_RELATIVE_DAY_OFFSETS))
def _parse_relative_day(match: Match, anchor: Anchor) -> Period | None:
    return get_containing_period(anchor.today, "day", _RELATIVE_DAY_OFFSETS[match[0]])


@register_period_rule(
    r"(?:(?<=and )|(?<=to )|(?<=till )|(?<=until ))now(?! \w)",
    r"(?:(?<=from )|(?<=between ))now",
    r"(?<=effective )immediately",
)
def _parse_now(match: Match, anchor: Anchor) -> Period | None:
    return get_containing_period(anchor.today, "day")


@register_period_rule(
    rf"(?!last day)(?:the )?(?P<shift>{SHIFT}) (?:fiscal |calendar |financial )?(?P<unit>{UNIT}|weekend|work ?week)",
    r"(?:(?<=of )|(?<=in )|(?<=for )|(?<=over )|(?<=during ))"
    r"(?P<shift>the) (?P<unit>day|week|month|quarter|year|weekend)(?! of\b| \d| after\b| before\b)",
    r"(?:(?<=end of )|(?<=start of ))(?P<shift>)(?P<unit>day|week|month|quarter|year)",
)
def _parse_relative_unit(match: Match, anchor: Anchor) -> Period | None:
    unit, shift = match["unit"], SHIFTS.get(match["shift"], 0)
    is_anaphoric = anchor.previous_period and match[0].startswith(("the following", "the next", "the previous"))
    origin = anchor.previous_period.start if anchor.previous_period and is_anaphoric else anchor.today
    period = get_containing_period(origin, unit if unit in UNITS else "week", shift)
    if unit == "weekend":
        if match["shift"].endswith("coming") and anchor.today.weekday() < 5:
            period = get_containing_period(origin, "week")
        period = replace(period, start=period.end - 2 * DAY)
    elif unit not in UNITS:
        period = replace(period, end=period.end - 2 * DAY)
    return (
        period.with_anchoring(anchor.previous_period.anchoring) if anchor.previous_period and is_anaphoric else period
    )


@register_period_rule(
    rf"(?:the )?(?P<unit>{UNIT}) (?P<direction>after next|before last)",
    r"the (?P<unit>day|week|month|year) (?P<direction>after|before)(?! \w)",
)
def _parse_unit_before_or_after(match: Match, anchor: Anchor) -> Period | None:
    steps = {"after next": 2, "before last": -2, "after": 1, "before": -1}[match["direction"]]
    reference_period = anchor.previous_period if abs(steps) == 1 else None
    return get_containing_period(
        reference_period.start if reference_period else anchor.today, match["unit"], steps
    ).with_anchoring(reference_period.anchoring if reference_period else "relative")


@register_period_rule(r"(?:the )?eo(?P<unit>[wmqy])")
def _parse_end_of_unit(match: Match, anchor: Anchor) -> Period | None:
    return get_period_part(
        get_containing_period(anchor.today, {"w": "week", "m": "month", "q": "quarter", "y": "year"}[match["unit"]]), 2
    )


@register_period_rule(rf"(?:that(?: same)?|the same) (?P<unit>{UNIT})")
def _parse_same_unit(match: Match, anchor: Anchor) -> Period | None:
    if anchor.previous_period:
        return get_containing_period(anchor.previous_period.start, match["unit"]).with_anchoring(
            anchor.previous_period.anchoring
        )
    return get_containing_period(anchor.today, match["unit"]) if "same" in match[0] else None


@register_period_rule(r"(?:the )?(?P<unit>year|month|quarter)[ -]to[ -]date")
def _parse_unit_to_date(match: Match, anchor: Anchor) -> Period | None:
    return replace(get_containing_period(anchor.today, match["unit"]), end=anchor.today)


@register_period_rule(
    rf"(?:the )?(?P<shift>{SHIFT}|within(?: the next)?) (?P<count>{COUNT}) "
    rf"(?P<working>business |working )?(?P<unit>{UNIT})s?",
    rf"(?P<count>{COUNT}) (?P<shift>{SHIFT}) (?P<working>business |working )?(?P<unit>{UNIT})s",
)
def _parse_unit_sequence(match: Match, anchor: Anchor) -> Period | None:
    unit, count, direction = match["unit"], parse_number(match["count"]), SHIFTS.get(match["shift"], 1) or 1
    near_bound = anchor.today + DAY if direction > 0 else anchor.today
    if unit == "quarter":
        near_bound = get_containing_period(anchor.today, unit, max(direction, 0)).start
    far_bound = near_bound + UNITS[unit] * count * direction
    if match["working"]:
        far_bound = near_bound
        while count:
            count -= min(far_bound, far_bound + DAY * direction).weekday() < 5
            far_bound += DAY * direction
    return Period(min(near_bound, far_bound), max(near_bound, far_bound), unit)


@register_period_rule(
    rf"{_DURATION}(?P<direction>ago|back|earlier|later|from now|hence)",
    rf"(?P<direction>in) (?P<length>{COUNT} {_UNIT}s?)(?:'? time)?",
)
def _parse_offset(match: Match, anchor: Anchor) -> Period | None:
    duration, unit = _parse_duration(match)
    reference_period = anchor.previous_period if match["direction"] in ("earlier", "later") else None
    day = (reference_period.start if reference_period else anchor.today) + (
        -duration if match["direction"] in ("ago", "back", "earlier") else duration
    )
    if reference_period and reference_period.unit in ("year", "month") and unit != "year":
        unit = reference_period.unit
    return Period(day, day + DAY, unit, reference_period.anchoring if reference_period else "relative")


@register_period_rule(
    rf"(?:(?P<shift>{SHIFT}) )?(?P<weekday>{WEEKDAY})",
    rf"(?P<shift>{SHIFT}) week,? (?:on )?(?P<weekday>{WEEKDAY})",
)
def _parse_weekday(match: Match, anchor: Anchor) -> Period | None:
    def get_day_in_week(shift: int) -> Period:
        return get_containing_period(
            get_containing_period(anchor.today, "week", shift).start, "day", WEEKDAYS[match["weekday"]]
        )

    if not match["shift"]:
        return anchor.find_nearest_occurrence(get_day_in_week)
    shift = SHIFTS[match["shift"]]
    if match["shift"].endswith(("past", "coming")) and (get_day_in_week(0).start - anchor.today).days * shift > 0:
        shift = 0
    return get_day_in_week(shift)


@register_period_rule(
    rf"(?P<count>{COUNT}) (?P<day>{build_alternation(WEEKDAYS)}|weekend)s? (?P<direction>ago|from now)"
)
def _parse_weekday_offset(match: Match, anchor: Anchor) -> Period | None:
    target_weekday, direction = WEEKDAYS.get(match["day"], 5), -1 if match["direction"] == "ago" else 1
    day = (
        anchor.today
        + DAY * direction
        + relativedelta(weekday=weekday(target_weekday, parse_number(match["count"]) * direction))
    )
    return Period(day, day + DAY * (2 if match["day"] == "weekend" else 1), "day")


@register_period_rule(
    r"(?:(?<=on )|(?<=by )|(?<=of )|(?<=for )|(?<=since )|(?<=until )|(?<=from )|(?<=to )|(?<=and ))(?P<weekday>)"
    r"the (?P<day>\d\d?(?:st|nd|rd|th))(?! (?!at\b|and\b|to\b|or\b|with\b|as\b|for\b)[a-z]|-[a-z])",
    rf"(?P<weekday>{WEEKDAY}),? (?:the )?(?P<day>{DAY_NUMBER})(?![-./]\d)",
)
def _parse_day_of_month(match: Match, anchor: Anchor) -> Period | None:
    def get_day_in_month(shift: int) -> Period:
        day = get_containing_period(anchor.today, "month", shift).start.replace(day=parse_number(match["day"]))
        if WEEKDAYS.get(match["weekday"], day.weekday()) != day.weekday():
            raise ValueError("the date is not on the stated weekday")
        return get_containing_period(day, "day")

    return anchor.find_nearest_occurrence(get_day_in_month, 14)


@register_prefix_rule(rf"(?:(?:{SHIFT}) )?(?P<weekday>{WEEKDAY})\.?,? (?:of |the )?(?!{WEEKDAY}|{SHIFT} {WEEKDAY})")
def _parse_weekday_prefix(match: Match, period: Period, anchor: Anchor) -> Period | None:
    if period.unit == "week" and period.end - period.start > DAY:
        return get_containing_period(period.start, "day", WEEKDAYS[match["weekday"]]).with_anchoring(period.anchoring)
    return period if period.end - period.start == DAY else None


@register_prefix_rule(rf"(?P<shift>{SHIFT}) (?!{WEEKDAY})")
def _parse_shift_prefix(match: Match, period: Period, anchor: Anchor) -> Period | None:
    """Parse "last March", "next Easter" or "this summer"."""
    shift = SHIFTS[match["shift"]]
    if period.anchoring != "recurring":
        return None
    current = get_containing_period(anchor.today, period.unit if period.unit in ("month", "quarter") else "day")
    origin = (date(anchor.today.year, 1, 1), current.end, current.start - DAY)[shift]
    reparsed = parse_period_at(match.string, match.end(), anchor.move_to(origin, prefer_future=shift >= 0), MAX_DEPTH)
    if reparsed and shift < 0 and reparsed[0].end > anchor.today:
        reparsed = parse_period_at(match.string, match.end(), anchor.move_to(reparsed[0].start - DAY), MAX_DEPTH)
    return reparsed[0].with_anchoring("relative") if reparsed else None


@register_prefix_rule(
    rf"(?P<inner>(?:{DAY_NUMBER} (?:of )?)?{MONTH}(?: {DAY_NUMBER})?|[qh][1-4]|week \d\d?),? (?:of )?"
    rf"(?={SHIFT} year|that year)"
)
def _parse_date_in_relative_year(match: Match, period: Period, anchor: Anchor) -> Period | None:
    inner = parse_period_at(match["inner"], 0, anchor.move_to(period.end - DAY), MAX_DEPTH)
    return inner[0].with_anchoring(period.anchoring) if inner else None


@register_prefix_rule(
    r"(?:the )?(?:(?P<early>early|earlier|beginning of|start of)|(?P<mid>mid|middle of)|late|later|end of|close of)"
    r"(?: in)?[ -]"
)
def _parse_part_prefix(match: Match, period: Period, anchor: Anchor) -> Period | None:
    part_index = 0 if match["early"] else 1 if match["mid"] else 2
    narrowed = get_period_part(period, part_index)
    if " of" in match[0]:
        return replace(narrowed, point=period.start + (period.end - period.start) * part_index / 2)
    if period.start < anchor.today < period.end and narrowed.enclosing_period:
        if match[0].startswith("earlier"):
            return replace(narrowed, end=min(narrowed.end, anchor.today))
        if match[0].startswith("later"):
            return replace(narrowed, start=max(narrowed.start, anchor.today))
    return narrowed


@register_prefix_rule(
    rf"(?:the )?(?P<ordinal>{ORDINAL}|last|final) (?:(?P<count>{COUNT}) )?(?P<unit>{UNIT}|half)s? (?:of|in) "
)
def _parse_nth_unit(match: Match, period: Period, anchor: Anchor) -> Period | None:
    ordinal = -1 if match["ordinal"] in ("last", "final") else parse_number(match["ordinal"])
    inner = get_nth_unit(period, match["unit"], ordinal, parse_number(match["count"] or "1"))
    return inner if inner.start < period.end and inner.end - inner.start < period.end - period.start else period


@register_prefix_rule(
    rf"(?:the )?(?P<ordinal>{ORDINAL}|last|final) (?P<weekday>{WEEKDAY}) (?:of |in |(?={SHIFT} month))"
)
def _parse_nth_weekday(match: Match, period: Period, anchor: Anchor) -> Period | None:
    ordinal = -1 if match["ordinal"] in ("last", "final") else parse_number(match["ordinal"])
    boundary = period.start if ordinal > 0 else period.end - DAY
    day = boundary + relativedelta(weekday=weekday(WEEKDAYS[match["weekday"]], ordinal))
    return (
        get_containing_period(day, "day").with_anchoring(period.anchoring) if period.start <= day < period.end else None
    )


@register_prefix_rule(r"(?:the )?(?:rest|remainder) of ")
def _parse_remainder(match: Match, period: Period, anchor: Anchor) -> Period | None:
    return (
        replace(period, start=anchor.today, enclosing_period=period)
        if period.start <= anchor.today < period.end
        else period
    )


@register_period_rule(rf"(?P<shift>{SHIFT}) month,? (?:on )?(?:the )?(?P<day>{ORDINAL})")
def _parse_relative_month_and_day(match: Match, anchor: Anchor) -> Period | None:
    month = get_containing_period(anchor.today, "month", SHIFTS[match["shift"]])
    return get_containing_period(month.start.replace(day=parse_number(match["day"])), "day")


@register_prefix_rule(
    rf"(?:the )?(?P<day>{ORDINAL}|(?:(?<=\d-)|(?<=\d to )|(?<=\d and ))\d\d?) (?:of )?(?=(?:{SHIFT}|the) month)"
)
def _parse_day_prefix(match: Match, period: Period, anchor: Anchor) -> Period | None:
    return get_containing_period(period.start.replace(day=parse_number(match["day"])), "day")


@register_prefix_rule(r"(?:(?:the )?week(?P<end>end)? (?:of|beginning|commencing|starting)(?: on)?|w/c) ")
def _parse_week_prefix(match: Match, period: Period, anchor: Anchor) -> Period | None:
    week = get_containing_period(period.start, "week").with_anchoring(period.anchoring)
    return replace(week, start=week.end - 2 * DAY) if match["end"] else week


@register_prefix_rule(
    rf"(?:in |(?P<lasting>for |within |less than ))?{_DURATION}"
    r"(?P<direction>after|before|from|since|starting(?: on| from)?|beginning) "
)
def _parse_offset_from_period(match: Match, period: Period, anchor: Anchor) -> Period | None:
    duration, _ = _parse_duration(match)
    if period.unit != "day":
        return None
    if match["lasting"] and match["direction"] == "before":
        return replace(period, start=period.start - duration, end=period.start)
    if match["lasting"] or match["direction"].startswith(("starting", "beginning")):
        return replace(period, end=period.start + duration)
    return get_containing_period(
        period.start + (-duration if match["direction"] == "before" else duration), "day"
    ).with_anchoring(period.anchoring)
