"""The time that a question is about."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from graph.model.time_values import EARLIEST, LATEST, format_rfc3339

type TimeFocus = Literal["current", "period", "previous", "earliest"]


@dataclass(frozen=True)
class QuestionTime:
    focus: TimeFocus = "current"
    text: str = ""
    """The words or arguments that stated the time. Empty if none did."""
    start: datetime | None = None
    end: datetime | None = None
    """With `start`, the half-open interval of the focus "period". None is unbounded."""
    source: Literal["query", "at", "range"] = "query"
    """Whether the query, the argument `at`, or `since` and `until` stated the time."""

    @property
    def range(self) -> str | None:
        """Return the period as a `tstzrange` literal."""
        return f"[{self.start or ''},{self.end or ''})" if self.focus == "period" else None

    def overlaps(self, start: datetime | None, end: datetime | None) -> bool:
        return (start or EARLIEST) < (self.end or LATEST) and (self.start or EARLIEST) < (end or LATEST)

    def to_json(self) -> dict[str, Any] | None:
        if not self.text:
            return None
        start, end = (bound and format_rfc3339(bound) for bound in (self.start, self.end))
        return {"text": self.text, "focus": self.focus, "start": start, "end": end}

    def __str__(self) -> str:
        if self.focus != "period":
            return {"current": "now", "previous": "earlier values", "earliest": "the earliest value"}[self.focus]
        if self.start is None:
            return f"before {_format_bound(self.end or LATEST)}"
        first = _format_bound(self.start)
        if self.end is None:
            return f"from {first} on"
        if self.source == "at" and "T" in self.text:
            return self.text
        last = _format_bound(self.end if "T" in _format_bound(self.end) else max(self.start, self.end - timedelta(1)))
        return first if first == last else f"{first} to {last}"


def _format_bound(instant: datetime) -> str:
    return format_rfc3339(instant).removesuffix("T00:00:00Z")
