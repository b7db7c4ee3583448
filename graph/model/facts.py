"""The input and output types of reconciliation."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from graph.model.literals import Qualifiers, Value
from graph.model.time_values import EARLIEST, LATEST, EndTime, TimeValue, serialize_time
from graph.text import fold_text


class Triple(NamedTuple):
    subject: int
    predicate: str
    object: int | Value


type TimeRange = tuple[datetime, datetime]
"""A half-open range. `EARLIEST` and `LATEST` mean unbounded."""

ALWAYS: TimeRange = (EARLIEST, LATEST)
UNDATED: TimeRange = (LATEST, LATEST)

ABSENT_LINE = 0
"""The `line` of an ending that a fact file implies by omitting a previously imported row."""


@dataclass(slots=True, eq=False)
class ResolvedObservation:
    """An observation, with merges and predicate mappings applied to its triple."""

    id: int
    triple: Triple
    qualifiers: Qualifiers
    valid_from: TimeValue | None
    valid_to: EndTime
    evidence_date: TimeValue | None
    confidence: float = 1.0
    document_id: int | None = None
    replaces: int | None = None
    is_reversed: bool = False
    """Whether subject and object were swapped to put the triple of a symmetric predicate in canonical order."""

    def get_content_key(self) -> tuple[Any, ...]:
        """Return a sort key that depends only on content, never on arrival order. More qualifiers sort first."""
        subject, predicate, object = self.triple
        qualifiers: tuple[tuple[str, ...], ...] = ()
        if self.qualifiers:
            qualifiers = tuple(sorted((key, *map(str, value)) for key, value in self.qualifiers.items()))
        times = self.valid_from.text if self.valid_from else "", serialize_time(self.valid_to) or ""
        return -len(qualifiers), qualifiers, times, f"{subject} {predicate} {object!r}"


@dataclass(slots=True, eq=False)
class ComputedFact:
    """A fact computed from its supporting observations."""

    observations: list[ResolvedObservation]
    qualifiers: Qualifiers
    valid_from: TimeValue | None
    valid_to: EndTime
    holds: TimeRange

    @property
    def triple(self) -> Triple:
        return self.observations[0].triple


def are_qualifiers_compatible(first: Qualifiers, second: Qualifiers) -> bool:
    """Return whether every qualifier present in both `first` and `second` has the same value."""
    return not (first and second) or all(
        (fold_text(value.text), value.unit) == (fold_text(second[key].text), second[key].unit)
        for key, value in first.items()
        if key in second
    )


def make_time_range(start: datetime, end: datetime) -> TimeRange:
    return (start, end) if start < end else UNDATED


def format_time_range(holds: TimeRange) -> str:
    start, end = holds
    if holds == UNDATED:
        return "empty"
    return f"[{start if start > EARLIEST else ''},{end if end < LATEST else ''})"
