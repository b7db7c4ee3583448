"""Grammar rules for calendar dates, such as 3 March 2024, Q3 and Easter."""

from datetime import date

from extract.temporal import lexicon
from extract.temporal.grammar import Match, register_period_rule
from extract.temporal.lexicon import (
    DAY_NUMBER,
    MONTH,
    MONTHS,
    ORDINAL,
    YEAR,
    build_alternation,
    parse_number,
    parse_year,
)
from extract.temporal.periods import Anchor, Period, get_containing_period, make_day_period, make_period_from_month
from graph.model.time_values import SEASON_START_MONTHS

_OPTIONAL_YEAR = rf"(?:(?: ?, ?| of | in |[ /.-]|\. |(?='))(?P<year>{YEAR}))?"
_NUMBER_BOUNDARY = r"(?![\d%]|[.,/]\d)"


def _get_month_number(match: Match) -> int:
    return MONTHS.get(match["month"]) or int(match["month"])


@register_period_rule(
    r"(?P<year>[12]\d\d\d)(?P<mark>[-/. ])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)"
    r"(?:t\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:z|[+-]\d\d:?\d\d)?)?",
    r"(?P<year>(?:19|20)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)",
    rf"(?P<year>[12]\d\d\d)[-/. ](?P<month>{MONTH})[-/. ](?P<day>{DAY_NUMBER})",
    rf"(?P<month>{MONTH})[.,]? ?[-/]?(?:the )?(?P<day>{DAY_NUMBER}){_OPTIONAL_YEAR}",
    rf"(?:the )?(?P<day>{DAY_NUMBER})(?: day)?(?: of |\. |[-/. ])?(?P<month>{MONTH}){_OPTIONAL_YEAR}",
    rf"(?P<day>\d\d?)(?P<mark>[-/]?)(?P<month>{MONTH})(?P=mark)(?P<year>\d\d(?:\d\d)?)",
    rf"(?P<month>{MONTH})[-/](?P<day>\d\d?)[-/](?P<year>\d\d)",
    rf"(?P<month>{MONTH})[-/](?P<year>[12]\d\d\d)[-/](?P<day>\d\d?)",
    rf"(?P<day>\d\d?)[-/](?P<year>[12]\d\d\d)[-/](?P<month>{MONTH})",
)
def _parse_date(match: Match, anchor: Anchor) -> Period | None:
    return anchor.resolve_in_year(
        parse_year(match["year"]), lambda y: make_day_period(y, _get_month_number(match), parse_number(match["day"]))
    )


@register_period_rule(
    rf"(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<year>[12]\d\d\d){_NUMBER_BOUNDARY}",
    rf"(?P<a>\d\d?)(?P<mark>[-/])(?P<b>\d\d?)(?P=mark)(?P<year>\d\d){_NUMBER_BOUNDARY}",
    r"(?:(?<=day )|(?<=day, ))(?P<a>\d\d?)(?P<mark>-)(?P<b>\d\d?)(?P<year>)(?![-:.]\d| ?[ap]\.?m)",
    rf"(?!24/7|1/[234]\b|2/3\b|3/4\b)(?P<a>\d\d?)(?P<mark>/)(?P<b>\d\d?){_NUMBER_BOUNDARY}"
    rf"(?! of\b)(?:,? (?P<year>{YEAR}))?",
)
def _parse_numeric_date(match: Match, anchor: Anchor) -> Period | None:
    """Parse in the only valid order, else in the anchor's. Without one, a dotted date is day first."""
    month, day = int(match["a"]), int(match["b"])
    is_day_first = anchor.date_order == "dmy" if anchor.date_order else match["mark"] == "."
    if month > 12 or (is_day_first and day <= 12):
        month, day = day, month
    return anchor.resolve_in_year(parse_year(match["year"]), lambda year: make_day_period(year, month, day))


@register_period_rule(
    rf"(?P<month>{MONTH}){_OPTIONAL_YEAR}",
    rf"(?P<year>(?:19|20)\d\d)[-/](?P<month>0?[1-9]|1[0-2]){_NUMBER_BOUNDARY}",
    rf"(?P<year>(?:19|20)\d\d)[-/ ](?P<month>{MONTH})(?! ?\d)(?!(?<=may) \w)",
    r"(?P<month>\d\d?)[-/](?P<year>(?:19|20)\d\d)",
)
def _parse_month(match: Match, anchor: Anchor) -> Period | None:
    return anchor.resolve_in_year(
        parse_year(match["year"]), lambda year: make_period_from_month(year, _get_month_number(match))
    )


@register_period_rule(
    rf"(?:(?:the )?(?:fiscal |calendar |financial |full[ -])?year (?:of )?|fiscal )?(?P<year>{YEAR})(?!\.\d)",
    r"[fc]y ?'?(?P<year>\d\d(?:\d\d)?)",
)
def _parse_year(match: Match, anchor: Anchor) -> Period | None:
    year = parse_year(match["year"])
    return (
        anchor.resolve_in_year(year, lambda y: make_period_from_month(y, 1, "year")) if year and year < 2200 else None
    )


@register_period_rule(r"(?:the )?(?P<year>[12]\d\d0|'?[2-9]0)[' ]?s")
def _parse_decade(match: Match, anchor: Anchor) -> Period | None:
    year = parse_number(match["year"])
    if year < 100 and not match[0].startswith(("the", "'")) and not match.string.endswith("in ", 0, match.start()):
        return None
    return make_period_from_month(year if year > 99 else 1900 + year, 1, "decade").with_anchoring("stated")


@register_period_rule(r"(?:the )?(?P<tens>twent|thirt|fort|fift|sixt|sevent|eight|ninet)ies")
def _parse_spelled_decade(match: Match, anchor: Anchor) -> Period | None:
    is_age = match.string.endswith(("his ", "her ", "their ", "my "), 0, match.start())
    return (
        None
        if is_age
        else make_period_from_month(1900 + parse_number(match["tens"] + "y"), 1, "decade").with_anchoring("stated")
    )


@register_period_rule(rf"(?:the )?(?P<n>{ORDINAL})[ -]century")
def _parse_century(match: Match, anchor: Anchor) -> Period | None:
    first_year = (parse_number(match["n"]) - 1) * 100
    return Period(date(first_year or 1, 1, 1), date(first_year + 100, 1, 1), "decade", "stated")


@register_period_rule(
    r"(?P<unit>[qh])(?P<n>[1-4])(?:(?: of |[ ,/-]{0,2})(?:fy ?)?(?P<year>20\d\d|19\d\d|(?<=fy)\d\d|'\d\d))?",
    r"(?:fy ?)?(?P<year>(?:19|20)\d\d|(?<=fy)\d\d)[ -]?(?P<unit>[qh])(?P<n>[1-4])",
    r"(?P<n>[1-4])(?P<unit>[qh]) ?(?P<year>(?:20)?\d\d)",
    rf"(?:the )?(?P<n>{ORDINAL})[ -](?P<unit>q)uarter{_OPTIONAL_YEAR}",
    rf"(?:the )?(?P<n>first|second|1st|2nd)[ -](?P<unit>h)alf(?:[ -]year)?,? (?P<year>{YEAR})",
)
def _parse_quarter(match: Match, anchor: Anchor) -> Period | None:
    unit, month_count = ("quarter", 3) if match["unit"] == "q" else ("half", 6)
    month = (parse_number(match["n"]) - 1) * month_count + 1
    return anchor.resolve_in_year(parse_year(match["year"]), lambda year: make_period_from_month(year, month, unit))


@register_period_rule(
    rf"(?:the )?(?P<season>{build_alternation(SEASON_START_MONTHS)})(?: of|,)? (?P<year>{YEAR})",
    r"(?:the )?(?P<season>winter)(?: of)? (?P<year>[12]\d\d\d)[-/](?:[12]\d)?\d\d",
    rf"(?:(?<=last )|(?<=this )|(?<=next )|(?<=in the ))"
    rf"(?P<season>{build_alternation(SEASON_START_MONTHS)})(?P<year>)(?! of)",
)
def _parse_season(match: Match, anchor: Anchor) -> Period | None:
    """Parse a northern-hemisphere season."""
    month = SEASON_START_MONTHS[match["season"]]
    return anchor.resolve_in_year(parse_year(match["year"]), lambda year: make_period_from_month(year, month, "season"))


@register_period_rule(rf"(?P<name>{build_alternation(lexicon.HOLIDAYS)}){_OPTIONAL_YEAR}")
def _parse_holiday(match: Match, anchor: Anchor) -> Period | None:
    get_holiday_date = lexicon.HOLIDAYS[match["name"]]
    return anchor.resolve_in_year(
        parse_year(match["year"]), lambda year: get_containing_period(get_holiday_date(year), "day")
    )


@register_period_rule(rf"(?:the )?week #?(?P<n>\d\d?){_OPTIONAL_YEAR}", r"(?P<year>20\d\d)-?w(?P<n>\d\d)")
def _parse_week_number(match: Match, anchor: Anchor) -> Period | None:
    year = parse_year(match["year"])
    week = get_containing_period(date.fromisocalendar(year or anchor.today.year, int(match["n"]), 1), "week")
    return week.with_anchoring("stated") if year else week
