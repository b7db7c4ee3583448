"""One interval of a state, built up from the observations that a sweep assigns to it."""

from dataclasses import dataclass, field
from datetime import datetime

from graph.model.facts import UNDATED, ComputedFact, ResolvedObservation, Triple, make_time_range
from graph.model.literals import Qualifiers
from graph.model.time_values import EARLIEST, LATEST, UNKNOWN, EndTime, TimeValue, serialize_time


@dataclass(slots=True, eq=False)
class StateInterval:
    triple: Triple
    qualifiers: Qualifiers
    observations: list[ResolvedObservation]
    start: TimeValue | None
    effective_start: datetime
    """The stated start, or else the date of the earliest evidence."""
    end: EndTime = None
    end_evidence_date: TimeValue | None = None
    """For an unknown end, the date of the evidence that reports the end."""
    successors: list[StateInterval] = field(default_factory=list, repr=False)
    """The next conflicting intervals, which all start at `succeeded_at`."""
    succeeded_at: datetime = LATEST
    renewed_at: datetime = EARLIEST
    """The latest start of a supporting observation. A conflicting interval that starts then cannot end this one."""
    restarted_at: datetime = LATEST
    """For an unknown end, the start of the same triple's next interval, if that precedes `end_evidence_date`."""

    @classmethod
    def from_observation(cls, observation: ResolvedObservation) -> StateInterval:
        effective_start, end = get_effective_start(observation), observation.valid_to
        if observation.valid_from is None and isinstance(end, TimeValue):
            effective_start = min(effective_start, end.start)
        end_evidence_date = observation.evidence_date if end == UNKNOWN else None
        return cls(
            observation.triple,
            observation.qualifiers,
            [observation],
            observation.valid_from,
            effective_start,
            end,
            end_evidence_date,
        )

    @property
    def is_open(self) -> bool:
        return not isinstance(self.end, TimeValue) and self.end_evidence_date is None

    def is_restarted_by(self, observation: ResolvedObservation) -> bool:
        """Return whether `observation` starts later and outlasts this interval's unknown end, as a rehire does."""
        start, end, ended_by = observation.valid_from, observation.valid_to, self.end_evidence_date
        if self.end != UNKNOWN or not (start and ended_by) or end == UNKNOWN:
            return False
        if not self.effective_start < start.start <= ended_by.start or (self.start and self.start.overlaps(start)):
            return False
        if isinstance(end, TimeValue):
            return end.start >= ended_by.end
        if observation.evidence_date:
            return observation.evidence_date.start >= ended_by.start
        # An ending of an open interval applies to all its undated evidence. A range with an unknown end does not.
        return all(candidate.valid_to for candidate in self.observations)

    def can_include(self, observation: ResolvedObservation) -> bool:
        """Return whether `observation`, which starts no earlier than this interval, can be part of it."""
        observation_start = get_effective_start(observation)
        if observation.valid_from and (
            observation_start == self.renewed_at or (self.start and self.start.overlaps(observation.valid_from))
        ):
            return not isinstance(self.end, TimeValue) or observation_start < self.end.end
        if isinstance(self.end, TimeValue):
            # An end in 2006 followed by an open start in 2006 is a new interval.
            return observation_start < (
                self.end.effective_end if isinstance(observation.valid_to, TimeValue) else self.end.start
            )
        if self.end == UNKNOWN and (
            self.end_evidence_date is None or observation_start >= self.end_evidence_date.start
        ):
            return False
        return observation_start <= self.succeeded_at

    def add_observation(self, observation: ResolvedObservation) -> None:
        self.observations.append(observation)
        self.qualifiers = {**observation.qualifiers, **self.qualifiers}
        if stated_start := observation.valid_from:
            if self.start is None or self.start.overlaps(stated_start):
                self.start = self.start.choose_more_precise(stated_start) if self.start else stated_start
                self.effective_start = self.start.start
        elif self.start is None and observation.evidence_date:
            self.effective_start = min(self.effective_start, observation.evidence_date.start)

        if isinstance(end := observation.valid_to, TimeValue):
            if not isinstance(self.end, TimeValue):
                self.end = end
            else:
                self.end = self.end.choose_more_precise(end) if self.end.overlaps(end) else max(self.end, end)
        elif end == UNKNOWN and self.is_open:
            self.end, self.end_evidence_date = UNKNOWN, observation.evidence_date

    def to_fact(self, successor_start: datetime = LATEST) -> ComputedFact:
        end, holds_until = self.end, LATEST
        successor = min(self.successors, key=_get_successor_sort_key) if self.successors else None
        if isinstance(end, TimeValue):
            is_single_period = self.start is not None and end.start <= self.effective_start
            holds_until = min(end.end if is_single_period else end.effective_end, successor_start)
        elif successor and (
            self.end_evidence_date is None
            or successor.effective_start <= min(self.end_evidence_date.start, self.restarted_at)
        ):
            end, holds_until = successor.start or UNKNOWN, successor.effective_start
        elif self.end_evidence_date:
            has_positive_evidence = any(
                observation.valid_from or not observation.valid_to for observation in self.observations
            )
            holds_until = (
                self.end_evidence_date.end
                if has_positive_evidence and self.end_evidence_date.start <= self.effective_start
                else min(self.end_evidence_date.start, self.restarted_at)
            )
        elif end == UNKNOWN:
            return ComputedFact(self.observations, self.qualifiers, self.start, end, UNDATED)
        return ComputedFact(
            self.observations, self.qualifiers, self.start, end, make_time_range(self.effective_start, holds_until)
        )


def _get_successor_sort_key(interval: StateInterval) -> tuple[datetime, str]:
    return interval.effective_start, serialize_time(interval.start) or UNKNOWN


def get_effective_start(observation: ResolvedObservation) -> datetime:
    time_value = observation.valid_from or observation.evidence_date
    return time_value.start if time_value else EARLIEST


def get_effective_end(observation: ResolvedObservation) -> TimeValue | None:
    return observation.valid_to if isinstance(observation.valid_to, TimeValue) else observation.evidence_date
