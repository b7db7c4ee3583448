"""Calendar periods and their arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Literal

from dateutil.relativedelta import relativedelta

from graph.model.locale import DateOrder
from graph.model.time_values import Precision, TimeValue, make_time_value

type Anchoring = Literal["stated", "relative", "recurring"]
"""Whether an expression states its year, is relative to a date ("last week"), or recurs ("in March")."""

DAY = timedelta(days=1)
UNITS = {
    "day": relativedelta(days=1),
    "week": relativedelta(days=7),
    "fortnight": relativedelta(days=14),
    "month": relativedelta(months=1),
    "quarter": relativedelta(months=3),
    "season": relativedelta(months=3),
    "half": relativedelta(months=6),
    "year": relativedelta(years=1),
    "decade": relativedelta(years=10),
}
_MONTHS_PER_UNIT = {"month": 1, "quarter": 3, "half": 6, "year": 12}
_PRECISION_BY_UNIT: dict[str, Precision] = {
    "day": "day", "week": "week", "fortnight": "week", "month": "month", "quarter": "quarter", "season": "season",
    "half": "half", "year": "year",
}  # fmt: skip


@dataclass(frozen=True)
class Period:
    start: date
    end: date
    unit: str
    """The expression's granularity. For "two years ago" it is coarser than the resulting one-day period."""
    anchoring: Anchoring = "relative"
    enclosing_period: Period | None = None
    """The period that "early" or "the end of" narrowed."""
    point: date | None = None
    """The date of "the start of", "the middle of" or "the end of" a period, for use as a range bound."""

    def with_anchoring(self, anchoring: Anchoring) -> Period:
        return replace(self, anchoring=anchoring)

    @property
    def time_value(self) -> TimeValue | None:
        """Return the period as a ledger time value. For a sequence of units, return the first."""
        return self.enclosing_period.time_value if self.enclosing_period else self._make_time_value(self.start)

    @property
    def end_time_value(self) -> TimeValue | None:
        """Like `time_value`, but return the last of a sequence: "until the weekend" lasts through Sunday."""
        if self.enclosing_period:
            return self.enclosing_period.end_time_value
        return self._make_time_value(max(self.start, self.end - DAY))

    def _make_time_value(self, day: date) -> TimeValue | None:
        precision = _PRECISION_BY_UNIT.get(self.unit)
        is_partial_week = self.end - self.start > DAY and (self.start.weekday() or self.end.weekday())
        if precision == "week" and is_partial_week:
            precision = "day"
        return make_time_value(to_utc_midnight(day), precision) if precision else None


@dataclass(frozen=True)
class Anchor:
    """The reference date, and the direction in which to resolve a date without a year."""

    today: date
    prefer_future: bool = False
    previous_period: Period | None = None
    """The previously mentioned period, to which "that year" and "two weeks later" are relative."""
    date_order: DateOrder | None = None

    def move_to(self, today: date, *, prefer_future: bool = False) -> Anchor:
        """Return an anchor at `today` with the same date order, for parsing part of an expression again."""
        return Anchor(today, prefer_future, date_order=self.date_order)

    def find_nearest_occurrence(self, build_occurrence: Callable[[int], Period], max_steps: int = 8) -> Period | None:
        """Return the latest occurrence that has started or, if `prefer_future`, the first that has not ended."""
        for step in range(-1, max_steps + 1):
            try:
                period = build_occurrence(step if self.prefer_future else -step)
            except ValueError:  # no 29 February in that year, or no 31st in that month
                continue
            if period.end > self.today if self.prefer_future else period.start <= self.today:
                return period.with_anchoring("recurring")
        return None

    def resolve_in_year(self, year: int | None, build: Callable[[int], Period]) -> Period | None:
        return (
            build(year).with_anchoring("stated")
            if year
            else self.find_nearest_occurrence(lambda n: build(self.today.year + n))
        )


def to_utc_midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def get_containing_period(day: date, unit: str, shift: int = 0) -> Period:
    """Return the calendar `unit` that contains `day`, moved by `shift` units. Weeks start on Monday."""
    if unit in _MONTHS_PER_UNIT:
        day = date(day.year, day.month - (day.month - 1) % _MONTHS_PER_UNIT[unit], 1)
    elif unit == "decade":
        day = date(day.year // 10 * 10, 1, 1)
    elif unit != "day":
        day -= DAY * day.weekday()
    start = day + UNITS[unit] * shift
    return Period(start, start + UNITS[unit], unit)


def make_day_period(year: int, month: int, day: int) -> Period:
    return get_containing_period(date(year, month, day), "day")


def make_period_from_month(year: int, month: int, unit: str = "month") -> Period:
    start = date(year, month, 1)
    return Period(start, start + UNITS[unit], unit)


def get_period_part(period: Period, part_index: int) -> Period:
    """Return the early (0), middle (1) or late (2) part of `period`: a third of a long stated period, else a half."""
    if period.unit == "day":
        return period
    length = period.end - period.start
    in_thirds = part_index == 1 or (length.days > 360 and period.anchoring == "stated")
    fractions = (part_index / 3, (part_index + 1) / 3) if in_thirds else (part_index / 4, part_index / 4 + 0.5)
    start, end = (period.start + length * fraction for fraction in fractions)
    if length.days > 360:
        start, end = ((boundary + DAY * 15).replace(day=1) for boundary in (start, end))
    return replace(period, start=start, end=end, enclosing_period=period)


def get_nth_unit(period: Period, unit: str, ordinal: int, count: int = 1) -> Period:
    """Return `count` units from position `ordinal` of `period`, or the last ones for -1.

    A week's Thursday determines its period.
    """
    inset = DAY * 3 if unit == "week" else timedelta()
    if ordinal < 0:
        start = get_containing_period(period.end - DAY - inset, unit, 1 - count).start
    else:
        start = get_containing_period(period.start + inset, unit, ordinal - 1).start
    return Period(start, start + UNITS[unit] * count, unit, period.anchoring)
