"""Determine from a text whether its numeric dates are day first or month first."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from extract.temporal.lexicon import WEEKDAY, WEEKDAYS, parse_year
from graph.model.locale import DateOrder
from graph.model.time_values import TimeValue, parse_time_value

_FORMAT_NOUN = r"(?:date )?(?:format|style|order|dates?)"
_STATED_ORDER = re.compile(
    rf"\b(?:(?P<dmy>dd?[-/.]mm?[-/.]yy(?:yy)?|day[-/]month[-/]year|dmy|(?:uk|british|european|eu)[ -]{_FORMAT_NOUN})"
    rf"|mm?[-/.]dd?[-/.]yy(?:yy)?|month[-/]day[-/]year|mdy|(?:(?-i:US|U\.S\.)|american)[ -]{_FORMAT_NOUN})\b"
    r"|(?:\(|\bdates are )(?:(?P<day_first>day)|month)[ -]first\b",
    re.IGNORECASE,
)
_FULL_DATE = re.compile(
    rf"(?:\b(?P<weekday>{WEEKDAY})\.?,? )?(?<![\w/.-])(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)"
    r"(?P<year>[12]\d\d\d|(?<=/)\d\d)(?![\w/]|[-.]\d)",
    re.IGNORECASE | re.ASCII,
)
_SMALL_NUMBER_PAIR = re.compile(
    r"(?<!\d)(?<!\d{4}[-–‑])0?(?P<first>1[0-2]|[1-9])[-/–‑]0?(?!(?P=first)\b)(?P<second>1[0-2]|[1-9])\b"
)


def infer_text_date_order(text: str) -> DateOrder | None:
    """Return the order that `text` states, as "(UK format)" does, or else the only one in which its dates are valid."""
    orders: set[DateOrder] = {
        "dmy" if match["dmy"] or match["day_first"] else "mdy" for match in _STATED_ORDER.finditer(text)
    }
    orders = orders or set(_iter_implied_orders(text))
    return orders.pop() if len(orders) == 1 else None


def may_depend_on_date_order(text: str) -> bool:
    """Return whether `text` has two numbers such as `6/3`, and nothing that determines their order."""
    return bool(_SMALL_NUMBER_PAIR.search(text)) and not infer_text_date_order(text)


def apply_date_order(time: TimeValue, text: str, order: DateOrder) -> TimeValue:
    """Return `time` in `order` if `text` has its day and month as two numbers such as `6/3`, and otherwise `time`."""
    for match in _SMALL_NUMBER_PAIR.finditer(text) if time.precision == "day" else ():
        first, second = int(match["first"]), int(match["second"])
        if {first, second} == {time.start.month, time.start.day}:
            month, day = (second, first) if order == "dmy" else (first, second)
            return parse_time_value(time.start.date().replace(month=month, day=day).isoformat())
    return time


def _iter_implied_orders(text: str) -> Iterator[DateOrder]:
    """Yield the order of each date that exists, or falls on its stated weekday, in only one order."""
    for match in _FULL_DATE.finditer(text):
        first, second = int(match["first"]), int(match["second"])
        interpretations: dict[DateOrder, tuple[int, int]] = {"dmy": (second, first), "mdy": (first, second)}
        valid_orders = []
        for order, (month, day) in interpretations.items():
            with suppress(ValueError):
                weekday = date(parse_year(match["year"]) or 0, month, day).weekday()
                if not match["weekday"] or WEEKDAYS.get(match["weekday"].lower()) == weekday:
                    valid_orders.append(order)
        if len(valid_orders) == 1:
            yield valid_orders[0]
