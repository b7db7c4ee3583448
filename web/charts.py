"""Geometry of an entity's timeline and plots. Positions are percentages, so charts scale to any width."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple

from graph.model.time_values import parse_time_value
from graph.query.facts import Fact

_YEAR = timedelta(days=365.25)
_MAX_AXIS_TICKS = 6
_MAX_AXIS_YEAR = 3000
"""Spreadsheets use the year 9999 for "no end", which would compress the rest of the axis."""


class Bar(NamedTuple):
    shape: Literal["span", "point", "always"]
    start: float
    end: float
    is_open_ended: bool


@dataclass(frozen=True)
class TimeScale:
    start: datetime
    end: datetime

    @classmethod
    def from_facts(cls, facts: Iterable[Fact], now: datetime) -> TimeScale:
        times = []
        for fact in facts:
            bounds = [time for time in _get_bounds(fact) if time and time.year < _MAX_AXIS_YEAR]
            times += bounds
            if len(bounds) == 1:
                times.append(now)
        start, end = min(times, default=now), max(times, default=now)
        return cls(start, max(end, start + _YEAR / 6))

    def get_position(self, time: datetime) -> float:
        return round(min(max(4 + 92 * ((time - self.start) / (self.end - self.start)), 0), 100), 2)

    def build_bar(self, fact: Fact) -> Bar | None:
        if fact.undated:
            return None
        since, until = _get_bounds(fact)
        start, end = self.get_position(since) if since else 0, self.get_position(until) if until else 100
        if not (since or until):
            return Bar("always", start, end, True)
        return Bar("point" if end - start < 2 else "span", start, end, until is None)

    def get_ticks(self) -> list[tuple[float, str]]:
        months = (self.end - self.start) / _YEAR * 12
        steps = (1, 2, 3, 6, *(12 * years for years in (1, 2, 5, 10, 20, 50, 100, 200, 500)))
        step = next(step for step in steps if months / step <= (_MAX_AXIS_TICKS if step >= 12 else _MAX_AXIS_TICKS - 2))
        first_month, last_month = (time.year * 12 + time.month - 1 for time in (self.start, self.end))
        label_times = [
            datetime(month_index // 12, month_index % 12 + 1, 1, tzinfo=UTC)
            for month_index in range(first_month + -first_month % step, last_month + 1, step)
        ]
        return [
            (self.get_position(label_time), label_time.isoformat()[: 4 if step >= 12 else 7])
            for label_time in label_times
            if label_time >= self.start
        ]


@dataclass(frozen=True)
class Plot:
    """The values of one attribute in one unit, on an axis that includes zero."""

    facts: Sequence[Fact]
    scale: TimeScale
    min_value: Decimal
    max_value: Decimal

    def get_height(self, number: Decimal) -> float:
        return round(float((number - self.min_value) / ((self.max_value - self.min_value) or 1)), 4)

    def get_points(self) -> list[tuple[Fact, Bar, float]]:
        return [
            (fact, bar, self.get_height(_get_numeric_value(fact)))
            for fact in self.facts
            if (bar := self.scale.build_bar(fact))
        ]

    @property
    def peak(self) -> Fact:
        return max(self.facts, key=_get_numeric_value)


def build_plots(numeric_facts: Iterable[Fact], now: datetime) -> list[Plot]:
    series = defaultdict(list)
    for fact in numeric_facts:
        series[fact.predicate.key, fact.value and fact.value.unit].append(fact)
    return [
        Plot(
            facts,
            TimeScale.from_facts(facts, now),
            min(Decimal(0), *map(_get_numeric_value, facts)),
            max(Decimal(0), *map(_get_numeric_value, facts)),
        )
        for facts in series.values()
        if len(facts) > 1
    ]


def _get_bounds(fact: Fact) -> tuple[datetime | None, datetime | None]:
    """Return the interval to draw. An eternal fact, such as a birthplace, is drawn at its date if it has one."""
    if fact.predicate.temporal == "eternal" and fact.valid_from:
        time_value = parse_time_value(fact.valid_from)
        return time_value.start, time_value.end
    return fact.holds_from, fact.holds_to


def _get_numeric_value(fact: Fact) -> Decimal:
    return Decimal(fact.value.text if fact.value else 0)
