"""Valid-time values: a UTC instant with a precision, written as an ISO 8601 prefix such as `2024-03`.

A quarter, half-year, week or season has no such prefix, and is a *named period*: `2024-Q1`, `2024-H1`, `2024-W11`,
`2024-summer`. Its text does not sort chronologically. Compare `TimeValue` objects, or `time_prefix()` in SQL.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Final, Literal, get_args

from graph.errors import InvalidInputError

type Precision = Literal["year", "half", "season", "quarter", "month", "week", "day", "hour", "minute", "second"]

MICROSECOND = timedelta(microseconds=1)
EARLIEST = datetime.min.replace(tzinfo=UTC)
LATEST = datetime.max.replace(tzinfo=UTC)

SEASON_START_MONTHS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
"""Meteorological seasons of the northern hemisphere. A winter has the year of its December."""

_PRECISIONS: tuple[Precision, ...] = get_args(Precision.__value__)
_PREFIX_PRECISIONS: tuple[Precision, ...] = ("year", "month", "day", "hour", "minute", "second")
_PREFIX_LENGTHS = dict(zip(_PREFIX_PRECISIONS, (4, 7, 10, 13, 16, 19), strict=True))
_MONTH_COUNTS = {"year": 12, "half": 6, "season": 3, "quarter": 3, "month": 1}
_PERIOD_NAME = rf"(?P<name>q[1-4]|h[12]|w\d\d?|{'|'.join(SEASON_START_MONTHS)})"
_NAMED_PERIODS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (rf"(?P<year>\d{{4}})[-/ ]?{_PERIOD_NAME}", rf"{_PERIOD_NAME}[-/ ]?(?P<year>\d{{4}})")
]
_ISO_PREFIX = re.compile(
    r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d)(?::(\d\d)(?::(\d\d)(?:[.,]\d+)?)?)? ?(Z|[+-]\d\d(?::?\d\d)?)?)?)?)?",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True, slots=True, order=True)
class TimeValue:
    """A time with a precision, covering the half-open period from `start` to `end`."""

    start: datetime
    end: datetime
    precision: Precision
    text: str
    utc_offset: timedelta | None = field(default=None, compare=False)
    """The offset in which a clock time was written. None for `Z`, which does not state a local time (RFC 9557)."""

    def __str__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def is_date(self) -> bool:
        return self.precision not in ("hour", "minute", "second")

    @property
    def is_named_period(self) -> bool:
        return self.precision not in _PREFIX_LENGTHS

    @property
    def precision_rank(self) -> int:
        """Return a number that is higher for a finer precision."""
        return _PRECISIONS.index(self.precision)

    @property
    def local_date(self) -> date:
        """Return the calendar date at `utc_offset`, from which "today" and "yesterday" count."""
        return (self.start + (self.utc_offset or timedelta())).date()

    def to_iso_prefix(self, *, is_end: bool = False) -> TimeValue:
        """Return a named period's first month, or its last if `is_end`; for a week, the day. Else return `self`."""
        if not self.is_named_period:
            return self
        instant = self.end - MICROSECOND if is_end else self.start
        return make_time_value(instant, "day" if self.precision == "week" else "month")

    @property
    def effective_end(self) -> datetime:
        """Return when a fact with this end stops holding: the end of a date, or the start of a clock time."""
        return self.end if self.is_date else self.start

    def overlaps(self, other: TimeValue) -> bool:
        """Return whether the two periods overlap, as 2024 and March 2024 do."""
        return self.start < other.end and other.start < self.end

    def choose_more_precise(self, other: TimeValue) -> TimeValue:
        return other if other.precision_rank > self.precision_rank else self


UNKNOWN: Final = "unknown"
type EndTime = TimeValue | Literal["unknown"] | None
"""A stated end, an end at an unknown date, or None for an open end."""


def make_time_value(instant: datetime, precision: Precision = "second") -> TimeValue:
    """Return the period of `precision` that contains `instant`."""
    if precision not in _PREFIX_LENGTHS:
        return _make_named_period(instant.astimezone(UTC), precision)
    text = instant.astimezone(UTC).isoformat()[: _PREFIX_LENGTHS[precision]]
    start = datetime.fromisoformat(text + "0000-01-01T00:00:00Z"[len(text) :])
    return TimeValue(start, _get_next_period_start(start, precision), precision, f"{text}Z" if "T" in text else text)


@lru_cache(maxsize=1 << 16)
def parse_time_value(text: str, name: str = "The time", zone: tzinfo = UTC) -> TimeValue:
    """Parse an ISO 8601 prefix, a named period or an RFC 3339 time. A clock time without an offset is in `zone`."""
    instant, precision = _parse_local_instant(text, name, zone)
    time_value = make_time_value(instant, precision)
    if time_value.is_date or text.rstrip().endswith(("Z", "z")):
        return time_value
    return replace(time_value, utc_offset=instant.utcoffset())


def list_coarser_periods(time_value: TimeValue) -> set[TimeValue]:
    """Return the periods of every coarser precision that overlap `time_value`."""
    periods = set()
    for precision in _PRECISIONS[: time_value.precision_rank]:
        for instant in (time_value.start, time_value.end - MICROSECOND):
            with suppress(ValueError):  # the winter before the year 1
                periods.add(make_time_value(instant, precision))
    return periods


def parse_optional_time(text: str | None, name: str = "The time") -> TimeValue | None:
    return parse_time_value(text, name) if text else None


def parse_end_time(text: str | None, name: str = "The end") -> EndTime:
    return UNKNOWN if text == UNKNOWN else parse_optional_time(text, name)


def parse_instant(text: str, name: str, zone: tzinfo = UTC) -> tuple[datetime, Precision]:
    """Return the first microsecond that `text` denotes, and its precision. Errors begin with `name`."""
    instant, precision = _parse_local_instant(text, name, zone)
    return instant.astimezone(UTC), precision


def _parse_local_instant(text: str, name: str, zone: tzinfo) -> tuple[datetime, Precision]:
    """Parse like `parse_instant`, and keep the offset of `text`."""
    match = _ISO_PREFIX.fullmatch(text.strip())
    if not match:
        if period := _parse_named_period(text, name):
            return period
        raise InvalidInputError(
            f"{name} is {text[:60]!r}, which is not a time. "
            "Write a year (2024), a month (2024-03), a day (2024-03-15) or 2024-03-15T09:30:00Z. "
            "Other periods are 2024-Q1, 2024-H1, 2024-W11 and 2024-summer."
        )
    precision = _PREFIX_PRECISIONS[sum(part is not None for part in match.groups()[:6]) - 1]
    normalized_text = match[0].upper()
    try:
        if match[4] is None:
            return datetime.fromisoformat(normalized_text + "0000-01-01T00Z"[len(normalized_text) :]), precision
        instant = datetime.fromisoformat(normalized_text[:11] + normalized_text[11:].replace(" ", ""))
        instant = instant.replace(tzinfo=instant.tzinfo or zone)
        utc_instant = instant.astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise InvalidInputError(f"{name} is {text!r}, which is not a time: {error}.") from None
    if precision == "hour" and utc_instant.minute:  # an offset such as +05:30
        precision = "minute"
    return instant, precision


def _parse_named_period(text: str, name: str) -> tuple[datetime, Precision] | None:
    match = next(filter(None, (pattern.fullmatch(text.strip()) for pattern in _NAMED_PERIODS)), None)
    if not match:
        return None
    year, period_name = int(match["year"]), match["name"].lower()
    try:
        if period_name in SEASON_START_MONTHS:
            return datetime(year, SEASON_START_MONTHS[period_name], 1, tzinfo=UTC), "season"
        number = int(period_name[1:])
        if period_name[0] == "w":
            return datetime.fromisocalendar(year, number, 1).replace(tzinfo=UTC), "week"
        precision: Precision = "quarter" if period_name[0] == "q" else "half"
        return datetime(year, (number - 1) * _MONTH_COUNTS[precision] + 1, 1, tzinfo=UTC), precision
    except ValueError as error:
        raise InvalidInputError(f"{name} is {text!r}, which is not a time: {error}.") from None


def _make_named_period(instant: datetime, precision: Precision) -> TimeValue:
    if precision == "week":
        year, week, _ = instant.isocalendar()
        start, period_name = datetime.fromisocalendar(year, week, 1).replace(tzinfo=UTC), f"W{week:02}"
    elif precision == "season":
        year, month = (instant.year, instant.month // 3 * 3) if instant.month > 2 else (instant.year - 1, 12)
        start = datetime(year, month, 1, tzinfo=UTC)
        period_name = next(season for season, start_month in SEASON_START_MONTHS.items() if start_month == month)
    else:
        year, index = instant.year, (instant.month - 1) // _MONTH_COUNTS[precision]
        start = datetime(year, index * _MONTH_COUNTS[precision] + 1, 1, tzinfo=UTC)
        period_name = f"{precision[0].upper()}{index + 1}"
    return TimeValue(start, _get_next_period_start(start, precision), precision, f"{year:04}-{period_name}")


def validate_time_order(valid_from: TimeValue | None, valid_to: EndTime) -> None:
    """Raise `InvalidInputError` if `valid_to` precedes `valid_from`. Equal values mean "during that period"."""
    if valid_from and isinstance(valid_to, TimeValue) and valid_to.end <= valid_from.start:
        raise InvalidInputError(
            f"The fact ends ({valid_to}) before it starts ({valid_from}). Swap or correct the dates."
        )


def serialize_time(time: EndTime) -> str | None:
    """Return the stored text form of `time`."""
    return time.text if isinstance(time, TimeValue) else time


def serialize_local_time(time: TimeValue | None) -> str | None:
    """Return text from which `parse_time_value` restores `time` together with its `utc_offset`."""
    if time is None or time.utc_offset is None:
        return serialize_time(time)
    offset = timedelta(minutes=round(time.utc_offset.total_seconds() / 60))  # historical zones have odd seconds
    return time.start.astimezone(timezone(offset)).isoformat(timespec=f"{time.precision}s")


def serialize_valid_time(valid_from: str | None, valid_to: str | None) -> dict[str, str | None]:
    """Return stored times as JSON fields: ISO prefixes, and a `*_period` field for each named period."""
    fields = {"valid_from": valid_from, "valid_to": valid_to}
    for key, text in list(fields.items()):
        if text and text != UNKNOWN and (time_value := parse_time_value(text)).is_named_period:
            fields |= {key: time_value.to_iso_prefix(is_end=key == "valid_to").text, f"{key}_period": text}
    return fields


@lru_cache(maxsize=1024)  # the rows of one write share a transaction time
def format_rfc3339(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat()[:-6] + "Z"


def format_valid_time(valid_from: str | None, valid_to: str | None, temporal: str) -> str:
    """Format stated times in English, each at its own precision. Return "" if neither is set."""
    if valid_to == UNKNOWN:
        return f"from {valid_from}, ended (date unknown)" if valid_from else "ended (date unknown)"
    if valid_from and valid_to and valid_from != valid_to:
        return f"{valid_from} to {valid_to}"
    if valid_from and (valid_to or temporal != "state"):
        is_longer_than_day = parse_time_value(valid_from).precision_rank < _PRECISIONS.index("day")
        return f"in {valid_from}" if is_longer_than_day else f"on {valid_from}"
    if valid_from:
        return f"since {valid_from}"
    return f"until {valid_to}" if valid_to else ""


def _get_next_period_start(start: datetime, precision: Precision) -> datetime:
    try:
        if precision in _MONTH_COUNTS:
            year_count, month_index = divmod(start.month - 1 + _MONTH_COUNTS[precision], 12)
            return start.replace(year=start.year + year_count, month=month_index + 1)
        return start + timedelta(**{f"{precision}s": 1})
    except ValueError, OverflowError:  # 9999-12-31, which spreadsheets use for "no end"
        return LATEST
