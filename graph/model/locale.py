"""A knowledge base's conventions for reading dates and amounts that do not state their own."""

from dataclasses import dataclass, replace
from datetime import time
from functools import cache
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from graph.errors import InvalidInputError
from graph.model.time_values import TimeValue

type DateOrder = Literal["dmy", "mdy"]

DOLLAR_CURRENCIES = frozenset(
    "USD AUD BBD BMD BND BSD BZD CAD FJD GYD HKD JMD KYD LRD NAD NZD SBD SGD SRD TTD TWD XCD "  # noqa: SIM905
    "ARS CLP COP CUP DOP MXN UYU".split()
)
"""The currencies that are written with a bare `$`, which include most pesos."""
_DATE_ORDERS: dict[str, DateOrder | None] = {"dmy": "dmy", "mdy": "mdy", "none": None, "": None}


@dataclass(frozen=True, slots=True)
class Locale:
    time_zone: str = "UTC"
    """An IANA time zone name."""
    date_order: DateOrder | None = None
    """The order of day and month in `6/3/2024`. If None, only the text or a reviewer can determine it."""
    dollar_currency: str = "USD"
    """The ISO 4217 code that a bare `$` stands for."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    def localize_time(self, time_value: TimeValue) -> TimeValue:
        """Give a clock time that states no local offset the offset of `time_zone`.

        Midnight UTC is exempt, because clients send it to mean that calendar date.
        """
        if time_value.utc_offset is not None or time_value.start.time() == time():
            return time_value
        try:
            return replace(time_value, utc_offset=time_value.start.astimezone(self.zone).utcoffset())
        except OverflowError:  # the first or last day of the calendar
            return time_value


DEFAULT_LOCALE = Locale()


@cache
def get_time_zone_names() -> dict[str, str]:
    """Return the IANA time zone names in alphabetical order, by lowercase name."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}


def parse_locale(time_zone: str, date_order: str, dollar_currency: str) -> Locale:
    zone_name = get_time_zone_names().get(time_zone.strip().lower())
    if zone_name is None:
        raise InvalidInputError(
            f"The time zone is {time_zone[:60]!r}, where an IANA name such as Europe/London or UTC is expected."
        )
    if date_order not in _DATE_ORDERS:
        raise InvalidInputError(f"The date order is {date_order[:60]!r}, where dmy, mdy or none is expected.")
    if dollar_currency.upper() not in DOLLAR_CURRENCIES:
        raise InvalidInputError(
            f"The currency for $ is {dollar_currency[:60]!r}, where one of "
            f"{', '.join(sorted(DOLLAR_CURRENCIES))} is expected."
        )
    return Locale(zone_name, _DATE_ORDERS[date_order], dollar_currency.upper())


def infer_locale(time_zone: str, date_order: str, region: str) -> Locale:
    """Return the locale for a browser's settings. A value that is missing or unknown gets the default."""
    # An ISO 4217 code starts with its country's ISO 3166 code.
    currency = next((code for code in DOLLAR_CURRENCIES if code[:2] == region.upper()), "USD")
    return Locale(get_time_zone_names().get(time_zone.lower(), "UTC"), _DATE_ORDERS.get(date_order), currency)
