"""Lenient parsing of dates and numbers from files and forms. Ambiguous input is rejected."""

import re
from contextlib import suppress
from datetime import UTC, date, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from extract.readers.currencies import (
    CURRENCY_SYMBOLS,
    are_units_compatible,
    has_fewer_than_three_decimals,
    is_currency,
)
from graph.errors import InvalidInputError
from graph.model.literals import Datatype, Value, parse_value
from graph.model.locale import DEFAULT_LOCALE, DOLLAR_CURRENCIES, DateOrder, Locale
from graph.model.time_values import (
    SEASON_START_MONTHS,
    UNKNOWN,
    EndTime,
    TimeValue,
    parse_time_value,
    serialize_local_time,
)

EMPTY_MARKERS = frozenset({"", "-", "--", "–", "—", "n/a", "#n/a"})
"""Lowercase placeholders for an empty cell."""
NULL_MARKERS = EMPTY_MARKERS | {"na", "null", "none", "nan", "nat", "\\n"}
"""Placeholders for an empty date or number, where words such as "none" have no other meaning."""
_OPEN_END_MARKERS = frozenset({"present", "now", "current", "ongoing", "today", "open", "to date", "9999-12-31"})
_UNKNOWN_MARKERS = frozenset({UNKNOWN, "?"})
_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTHS = {name[:length]: n for n, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)}
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4}
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME_OF_DAY = re.compile(
    r"(?:t|,? (?:at )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?(am|pm)? ?(?:z|utc|gmt)?([+-]\d\d(?::?\d\d)?)?$"
)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4})(?!\d)")
_SPREADSHEET_EPOCH = date(1899, 12, 30)

_CURRENCY_SYMBOL = "|".join(map(re.escape, sorted(CURRENCY_SYMBOLS, key=len, reverse=True)))
_SCALES = {"k": 3, "K": 3, "thousand": 3, "M": 6, "million": 6, "B": 9, "bn": 9, "billion": 9, "trillion": 12}
_NUMBER = re.compile(
    rf"(?P<sign>[-+])? ?(?P<before>{_CURRENCY_SYMBOL}|[A-Z]{{3}} )? ?(?P<late_sign>-)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<exponent>[eE][-+]?\d{1,3})?"
    rf"(?:(?P<gap> ?)(?P<scale>{'|'.join(_SCALES)})\b)? ?(?P<after>{_CURRENCY_SYMBOL}|%|[^\W\d][\w/]{{0,19}})?",
    re.ASCII,
)
_ASCII_TRANSLATION = str.maketrans("−’０１２３４５６７８９．", "-'0123456789.")
_GROUPED_DIGITS = r"[1-9]\d{{0,2}}(?:[{0}' ]\d{{2,3}})*[{0}' ]\d{{3}}"
_DIGITS_BY_DECIMAL_MARK = {
    decimal_mark: re.compile(rf"(?:\d*|{_GROUPED_DIGITS.format(other)})(?:[{decimal_mark}]\d+)?")
    for decimal_mark, other in (".,", ",.")
}


class AmbiguousValueError(InvalidInputError):
    """The value cannot be parsed without a date order or a decimal mark."""


class NumberFormat(NamedTuple):
    """How a number is written."""

    digits: str
    decimal_marks: list[str]
    """The decimal marks with which `digits` is valid."""
    unit: str
    has_letters: bool
    """Whether it has a scale, an unsigned exponent or a unit made of letters, as `4B`, `12E3` and `7A` do."""


@lru_cache(maxsize=1 << 16)
def parse_lenient_time(
    text: str, name: str = "The date", order: DateOrder | None = None, *, allow_serial: bool = True, zone: tzinfo = UTC
) -> TimeValue | None:
    """Parse `2024-03`, `March 2024`, `15 Mar 2024`, `15/03/2024 9:30`, `Q1 2024` or a spreadsheet serial date."""
    normalized = _normalize_date(text)
    if normalized in NULL_MARKERS or normalized in _UNKNOWN_MARKERS:
        return None
    time_match = _TIME_OF_DAY.search(normalized)
    day = _convert_to_iso_date(
        normalized[: time_match.start()] if time_match else normalized,
        f"{name} is {text[:60]!r}",
        order,
        allow_serial,
    )
    if day and time_match:
        hour = _convert_to_24_hour(int(time_match[1]), time_match[4], f"{name} is {text[:60]!r}")
        time = ":".join(filter(None, (f"{hour:02}", time_match[2], time_match[3])))
        # A spreadsheet shows a date as midnight. With a time zone, the value is an instant.
        if time.strip("0:") or not normalized.endswith(("0", "m")) or time_match[5]:
            is_utc = normalized.endswith(("z", "utc", "gmt"))
            day += f"T{time}{time_match[5] or ('Z' if is_utc else '')}"
    return parse_time_value(day or text, name, zone)


@lru_cache(maxsize=1 << 16)
def parse_lenient_end(
    text: str, name: str = "The end", order: DateOrder | None = None, *, zone: tzinfo = UTC
) -> EndTime:
    """Parse like `parse_lenient_time`, and also accept `present` and `unknown`."""
    normalized = text.strip().lower()
    if normalized in _UNKNOWN_MARKERS:
        return UNKNOWN
    end = None if normalized in _OPEN_END_MARKERS else parse_lenient_time(text, name, order, zone=zone)
    return None if end and end.text in _OPEN_END_MARKERS else end


def parse_document_date(text: str, order: DateOrder | None = None) -> str | None:
    """Parse the date that a document states. Return None if `text` is not a date, or is ambiguous like 01/02/2024."""
    with suppress(InvalidInputError):
        return serialize_local_time(parse_time_value(text))  # keeps the exact precision of an ISO 8601 time
    with suppress(InvalidInputError):
        return serialize_local_time(parse_lenient_time(text, order=order, allow_serial=False))
    return None


def parse_lenient_value(
    text: str,
    datatype: Datatype,
    unit: str | None = None,
    *,
    order: DateOrder | None = None,
    decimal_mark: str | None = None,
    default_decimal_mark: str | None = ".",
    default_unit: str | None = None,
    locale: Locale = DEFAULT_LOCALE,
) -> Value:
    """Parse `1,200.50`, `1.200,50 €`, `$40M`, `March 2024` or `yes`.

    `unit` must agree with a unit in `text`, whereas `default_unit` yields to one. `1.234` is read with `decimal_mark`,
    else as 1234 if it is an amount of money, else with `default_decimal_mark`.
    """
    if datatype == "number":
        if not unit and default_unit not in DOLLAR_CURRENCIES and _has_bare_dollar(text):
            default_unit = locale.dollar_currency
        text, unit = _parse_number(text, unit, default_unit, decimal_mark, default_decimal_mark)
    elif datatype == "date":
        time_value = parse_lenient_time(text, "The value", order or locale.date_order, zone=locale.zone)
        text = time_value.text if time_value else text
    return parse_value(text, datatype, unit or default_unit)


def infer_date_order(text: str) -> DateOrder | None:
    """Return the order of day and month, if only one is valid for `text`."""
    match = _DAY_AND_MONTH.match(_normalize_date(text))
    if match and (int(match[1]) > 12) != (int(match[3]) > 12):
        return "dmy" if int(match[1]) > 12 else "mdy"
    return None


def depends_on_date_order(text: str) -> bool:
    """Return whether `text` is a different date in each order, as `03.04.2021` is."""
    match = _DAY_AND_MONTH.match(_normalize_date(text))
    return bool(match and int(match[1]) != int(match[3]) and max(int(match[1]), int(match[3])) <= 12)


def infer_number_format(text: str) -> NumberFormat | None:
    """Return the format of `text`, or None if it is not a number with either decimal mark."""
    match = _match_number(text)
    if not (match and (marks := _list_decimal_marks(match["digits"]))):
        return None
    unit = (match["after"] or match["before"] or "").strip()
    has_letters = bool(match["scale"] or unit.strip("%") or (match["exponent"] or "")[1:].isdigit())
    return NumberFormat(match["digits"], marks, unit, has_letters)


def _normalize_date(text: str) -> str:
    return _WEEKDAY.sub("", " ".join(text.lower().split()).removeprefix("'"))


def _convert_to_24_hour(hour: int, meridiem: str | None, error_prefix: str) -> int:
    if not meridiem:
        return hour
    if hour > 12 or (hour == 0 and meridiem == "pm"):
        raise InvalidInputError(f"{error_prefix}, which is not a time: with {meridiem}, the hour must be 1 to 12.")
    return hour % 12 + (12 if meridiem == "pm" else 0)


def _convert_to_iso_date(normalized: str, error_prefix: str, order: DateOrder | None, allow_serial: bool) -> str | None:
    if match := re.fullmatch(r"(\d{4})(?:[.,]0+)?", normalized):
        return match[1]
    if match := re.fullmatch(r"(\d{5})(?:[.,]0+)?", normalized):
        return str(_SPREADSHEET_EPOCH + timedelta(int(match[1]))) if allow_serial else None
    if match := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", normalized):
        return _format_iso_date(*match.groups())
    if period := _convert_to_named_period(normalized):
        return period
    if match := _DAY_AND_MONTH.fullmatch(normalized):
        first, separator, second, year = match.groups()
        order = (
            infer_date_order(normalized) or order or ("dmy" if separator == "." or int(first) == int(second) else None)
        )
        if order is None and int(first) <= 12:
            raise AmbiguousValueError(
                f"{error_prefix}, which could be day first or month first. Write it as year-month-day."
            )
        return _format_iso_date(year, first, second) if order == "mdy" else _format_iso_date(year, second, first)

    parts = re.split(r"[-/., ]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|the) ", "", normalized).rstrip("."))
    months = [_MONTHS[part] for part in parts if part in _MONTHS]
    numbers = [part for part in parts if part.isascii() and part.isdigit() and len(part) in (1, 2, 4)]
    years = [number for number in numbers if len(number) == 4]
    if len(months) + len(numbers) != len(parts) or not 2 <= len(parts) <= 3 or len(months) > 1 or len(years) > 1:
        return None
    if not years:
        raise InvalidInputError(f"{error_prefix}, which has no four-digit year. Write all four digits.")
    numbers.remove(years[0])
    return _format_iso_date(years[0], *months, *numbers) if months or len(parts) == 2 or parts[0] == years[0] else None


def _convert_to_named_period(normalized: str) -> str | None:
    """Convert `1Q 2024`, `first half of 2024`, `week 11, 2024` or `winter 2023/24` to the form `2024-Q1`."""
    if match := re.fullmatch(r"winter (?:of )?(\d{4})[-/–](\d\d)?(\d\d)", normalized):
        return f"{match[1]}-winter" if (int(match[1]) + 1) % 100 == int(match[3]) else None
    match = re.fullmatch(r"(?:the )?(?P<name>.+?)(?: of |, |[-/ ])?(?P<year>\d{4})", normalized) or re.fullmatch(
        r"(?P<year>\d{4})(?:, |[-/ ])?(?P<name>.+)", normalized
    )
    if not match:
        return None
    name = match["name"]
    if name in SEASON_START_MONTHS:
        return f"{match['year']}-{name}"
    name = re.sub("|".join(_ORDINALS), lambda ordinal: str(_ORDINALS[ordinal[0]]), name)
    if part := re.fullmatch(r"(?P<unit>q|quarter|h|half|w|wk|week|cw|kw) ?(?P<number>\d\d?)", name) or re.fullmatch(
        r"(?P<number>\d)(?:st|nd|rd|th)?[ -]?(?P<unit>q|quarter|h|half|half-year)", name
    ):
        return f"{match['year']}-{part['unit'].lstrip('ck')[0]}{part['number']}"
    return None


def _format_iso_date(year: str, *rest: str | int) -> str:
    return "-".join([year, *(f"{int(part):02}" for part in rest)])


def _match_number(text: str) -> re.Match[str] | None:
    text = " ".join(text.translate(_ASCII_TRANSLATION).split())
    return _NUMBER.fullmatch(f"-{text[1:-1]}" if text.startswith("(") and text.endswith(")") else text)


def _has_bare_dollar(text: str) -> bool:
    match = _match_number(text)
    return match is not None and {match["before"], match["after"]} - {None} == {"$"}


def _list_decimal_marks(digits: str) -> list[str]:
    return [mark for mark, pattern in _DIGITS_BY_DECIMAL_MARK.items() if pattern.fullmatch(digits)]


def _parse_number(
    text: str, unit: str | None, default_unit: str | None, decimal_mark: str | None, default_decimal_mark: str | None
) -> tuple[str, str | None]:
    """Return the number in plain notation, and its unit."""
    match = _match_number(text)
    marks = _list_decimal_marks(match["digits"]) if match else []
    if not (match and marks) or (match["after"] == "m" and match["before"]):
        raise InvalidInputError(f"The value is {text[:60]!r}, where a number such as 1200.50 is expected.")
    scale, written_units = match["scale"], [part.strip() for part in (match["after"], match["before"]) if part]
    expected_unit = unit or default_unit
    # In "300 K", the letter is a unit and not a scale.
    if scale in ("K", "M", "B") and not written_units and (scale == expected_unit if expected_unit else match["gap"]):
        scale, written_units = None, [scale]
    unit = _resolve_unit(text, written_units, unit, default_unit)

    digits_by_mark = {mark: re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(mark, ".") for mark in marks}
    if len(set(digits_by_mark.values())) == 1:
        digits = digits_by_mark[marks[0]]
    elif not decimal_mark and not (scale or match["exponent"]) and has_fewer_than_three_decimals(unit):
        digits = min(digits_by_mark.values(), key=len)
    elif mark := decimal_mark or default_decimal_mark:
        digits = digits_by_mark[mark]
    else:
        raise AmbiguousValueError(
            f"The value is {text[:60]!r}, which could be {' or '.join(digits_by_mark.values())}. Write one."
        )
    sign = match["sign"] or match["late_sign"] or ""
    exponent = int((match["exponent"] or "e0")[1:]) + _SCALES.get(scale or "", 0)
    return str(Decimal(f"{sign}{digits}e{exponent}")), unit


def _resolve_unit(text: str, written_units: list[str], unit: str | None, default_unit: str | None) -> str | None:
    """Return the unit of the number `text`, rejecting a written unit that contradicts `unit` or another written one."""
    if not written_units:
        return unit or default_unit
    resolved_unit = unit or written_units[0]
    for written_unit in written_units:
        if not are_units_compatible(written_unit, resolved_unit):
            code = CURRENCY_SYMBOLS.get(written_unit, written_unit) if written_unit != "$" else written_unit
            raise InvalidInputError(f"The value {text[:60]!r} is written in {code}, and its unit is {resolved_unit}.")
    if not unit and default_unit and is_currency(default_unit) and are_units_compatible(resolved_unit, default_unit):
        resolved_unit = default_unit
    return unit or CURRENCY_SYMBOLS.get(resolved_unit, resolved_unit)
