"""Conversion of a page's time filters, which accept what forms accept, to the strict times that queries take."""

from datetime import UTC
from typing import Literal

from extract.readers.lenient_parsing import parse_lenient_time
from graph.errors import InvalidInputError
from graph.model.locale import Locale
from graph.model.time_values import MICROSECOND, format_rfc3339, make_time_value, parse_instant


def normalize_time_filter(text: str, name: Literal["at", "as_of", "since", "until"], locale: Locale) -> str:
    """Return the filter `name` as ISO text. A date in transaction time is a period of the locale's time zone."""
    if not text:
        return ""
    try:
        instant, precision = parse_instant(text, name, locale.zone)  # keeps the microseconds of a link's time
    except InvalidInputError:
        lenient_time = parse_lenient_time(text, name, locale.date_order, allow_serial=False, zone=locale.zone)
        if lenient_time is None:
            raise
        instant, precision = lenient_time.start, lenient_time.precision
    period = make_time_value(instant, precision)
    if not period.is_date:
        return format_rfc3339(instant)
    if name == "at" or locale.time_zone == "UTC":
        return period.text
    try:
        bound = (period.start if name == "since" else period.end).replace(tzinfo=locale.zone).astimezone(UTC)
    except OverflowError:  # the year 1 or 9999
        return period.text
    return format_rfc3339(bound - MICROSECOND if name == "as_of" else bound)
