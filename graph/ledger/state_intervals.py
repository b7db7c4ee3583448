"""Computing the valid-time intervals of state facts from observations.

A sweep processes the observations of one timeline in valid-time order, so the result does not depend on arrival order.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable
from datetime import datetime
from functools import lru_cache
from itertools import count, islice, takewhile
from typing import Any

from graph.ledger.conflicts import ConflictPolicy
from graph.ledger.interval_builder import StateInterval, get_effective_end, get_effective_start
from graph.ledger.qualifier_index import QualifierIndex, choose_partition_key
from graph.model.facts import ComputedFact, ResolvedObservation, TimeRange, Triple
from graph.model.time_values import EARLIEST, LATEST, UNKNOWN, EndTime, TimeValue

# The order of steps at the same instant. An ending with no interval to close is retried at the end of its period,
# because "joined in March 2019" may still match "left in 2019".
_FINAL_END_STEP, _END_STEP, _EARLY_END_STEP, _START_STEP = range(4)


def compute_state_intervals(observations: list[ResolvedObservation], policy: ConflictPolicy) -> list[ComputedFact]:
    if len(observations) > 1:
        return _TimelineSweep(policy, choose_partition_key(observations)).compute_facts(observations)
    [observation] = observations
    holds = _compute_single_range(observation.valid_from, observation.valid_to, observation.evidence_date)
    return [ComputedFact(observations, observation.qualifiers, observation.valid_from, observation.valid_to, holds)]


@lru_cache(maxsize=1 << 14)
def _compute_single_range(
    valid_from: TimeValue | None, valid_to: EndTime, evidence_date: TimeValue | None
) -> TimeRange:
    """Return the range of a timeline with one observation.

    It is cached because this case is common and dates repeat.
    """
    observation = ResolvedObservation(0, Triple(0, "", 0), {}, valid_from, valid_to, evidence_date)
    return StateInterval.from_observation(observation).to_fact().holds


class _TimelineSweep:
    def __init__(self, policy: ConflictPolicy, partition_key: str | None) -> None:
        self.policy = policy
        self.intervals: dict[Triple, list[StateInterval]] = defaultdict(list)
        self.interval_index = QualifierIndex[StateInterval](partition_key)
        self.latest_intervals = QualifierIndex[StateInterval](partition_key)
        self.start_index = QualifierIndex[ResolvedObservation](partition_key)
        self.ending_index = QualifierIndex[ResolvedObservation](partition_key)
        self.active_intervals: dict[Hashable, dict[StateInterval, datetime]] = defaultdict(dict)
        self.queue: list[tuple[datetime, int, Any, int, ResolvedObservation]] = []
        self.tie_breaker = count()

    def compute_facts(self, observations: list[ResolvedObservation]) -> list[ComputedFact]:
        for observation in observations:
            if observation.valid_from:
                self.start_index.add_item(observation)
            if observation.valid_to:
                self.ending_index.add_item(observation)
        supporting_observations = []
        for observation in observations:
            if self._is_support_only(observation):
                supporting_observations.append(observation)
            elif observation.valid_from or not observation.valid_to:
                self._schedule_step(get_effective_start(observation), _START_STEP, observation)
            elif restart := self._find_restart(observation):
                self._schedule_step(restart, _EARLY_END_STEP, observation)
            else:
                self._schedule_end(observation)
        while self.queue:
            _, step, _, _, observation = heapq.heappop(self.queue)
            if step == _START_STEP:
                self._process_start(observation)
            elif step == _EARLY_END_STEP and not self._find_candidates(observation):
                self._schedule_end(observation)  # there is no earlier interval, so the later start is not a restart
            else:
                self._process_end(observation, is_final_attempt=step != _END_STEP)
        for observation in sorted(supporting_observations, key=ResolvedObservation.get_content_key):
            self._attach_support(observation)

        all_intervals = [interval for intervals in self.intervals.values() for interval in intervals]
        if not any(isinstance(interval.end, TimeValue) for interval in all_intervals):
            return [interval.to_fact() for interval in all_intervals]
        intervals_by_key = self.policy.group_by_uniqueness_key(
            sorted(all_intervals, key=lambda interval: interval.effective_start), lambda interval: interval.triple
        )
        return [interval.to_fact(self._find_successor_start(interval, intervals_by_key)) for interval in all_intervals]

    def _schedule_step(self, instant: datetime, step: int, observation: ResolvedObservation) -> None:
        sort_key = observation.get_content_key(), observation.evidence_date.text if observation.evidence_date else ""
        heapq.heappush(self.queue, (instant, step, sort_key, next(self.tie_breaker), observation))

    def _schedule_end(self, observation: ResolvedObservation) -> None:
        end_time = get_effective_end(observation)
        self._schedule_step(end_time.start if end_time else LATEST, _END_STEP, observation)

    def _find_restart(self, ending: ResolvedObservation) -> datetime | None:
        """Return the start of a period that contains the evidence date of an unknown end, and is reported after it.

        "Rejoined in 2023", written in November, follows "no longer works there", written in May 2023.
        """
        ended_by = ending.evidence_date
        if ending.valid_to != UNKNOWN or ended_by is None:
            return None
        restart, latest_other_start = LATEST, EARLIEST
        for candidate in self.start_index.find_compatible(ending):
            start, end, evidence_date = candidate.valid_from, candidate.valid_to, candidate.evidence_date
            if start is None or start.start > ended_by.start:
                continue
            outlasts_ending = end.start >= ended_by.end if isinstance(end, TimeValue) else end is None
            if start.end > ended_by.end and outlasts_ending and evidence_date and evidence_date.start >= ended_by.end:
                restart = min(restart, start.start)
            else:
                latest_other_start = max(latest_other_start, start.start)
        return restart if latest_other_start < restart < LATEST else None

    def _is_support_only(self, observation: ResolvedObservation) -> bool:
        """Return whether `observation` has no stated times and only supports an interval that other observations date.

        A "works at" dated after an interval's end starts a new one only if it is newer than the evidence for that end.
        """
        if observation.valid_from or observation.valid_to:
            return False
        if observation.evidence_date is None:
            return bool(self.start_index.find_compatible(observation))
        for ending in self.ending_index.find_compatible(observation):
            if end_time := get_effective_end(ending):
                known_until = end_time.effective_end
                if ending.evidence_date and ending.evidence_date.end > end_time.start:
                    known_until = ending.evidence_date.end
                if end_time.start <= observation.evidence_date.start < known_until:
                    return True
        return False

    def _find_candidates(self, observation: ResolvedObservation) -> list[StateInterval]:
        return self.latest_intervals.find_compatible(observation)[::-1]

    def _create_interval(self, observation: ResolvedObservation) -> StateInterval:
        interval = StateInterval.from_observation(observation)
        self.intervals[observation.triple].append(interval)
        self.interval_index.add_item(interval)
        for previous_interval in self._find_candidates(observation):
            self.latest_intervals.remove_item(previous_interval)
        self.latest_intervals.add_item(interval)
        return interval

    def _process_start(self, observation: ResolvedObservation) -> None:
        for interval in self._find_candidates(observation):
            if interval.is_restarted_by(observation):
                interval.restarted_at = min(interval.restarted_at, get_effective_start(observation))
            elif interval.can_include(observation):
                interval.add_observation(observation)
                interval.renewed_at = get_effective_start(observation)
                interval.succeeded_at = LATEST
                interval.successors = []
                return
        new_interval = self._create_interval(observation)
        for uniqueness_key in self.policy.get_uniqueness_keys(new_interval.triple):
            active_intervals = self.active_intervals[uniqueness_key]
            earlier_entries = takewhile(lambda entry: entry[1] < new_interval.effective_start, active_intervals.items())
            for old_interval, _ in list(earlier_entries):
                if old_interval.succeeded_at < new_interval.effective_start or isinstance(old_interval.end, TimeValue):
                    del active_intervals[old_interval]
                elif self._is_successor(new_interval, old_interval):
                    old_interval.succeeded_at = new_interval.effective_start
                    old_interval.successors.append(new_interval)
            active_intervals[new_interval] = new_interval.effective_start

    def _is_successor(self, new_interval: StateInterval, old_interval: StateInterval) -> bool:
        if old_interval.renewed_at == new_interval.effective_start or not self.policy.are_exclusive(
            old_interval.triple, new_interval.triple
        ):
            return False
        if old_interval.effective_start == EARLIEST and new_interval.end is not None:
            return False  # the undated interval could be the later one
        if new_interval.start:
            return not (old_interval.start and old_interval.start.overlaps(new_interval.start))
        # An evidence date is not a start date, so it supersedes only observations with earlier evidence.
        return all(
            observation.evidence_date is None or observation.evidence_date.end <= new_interval.effective_start
            for observation in old_interval.observations
        )

    def _process_end(self, observation: ResolvedObservation, is_final_attempt: bool) -> None:
        end_time, candidates = get_effective_end(observation), self._find_candidates(observation)
        ended_intervals = [interval for interval in candidates if interval.is_open]
        if not ended_intervals:
            matches = (other for other in candidates if _is_already_ended(other, observation, is_final_attempt))
            ended_intervals = list(islice(matches, 1))
        for interval in ended_intervals:
            interval.add_observation(observation)
        if not ended_intervals:
            if is_final_attempt:
                self._create_interval(observation)
            else:
                self._schedule_step(end_time.end if end_time else LATEST, _FINAL_END_STEP, observation)

    def _attach_support(self, observation: ResolvedObservation) -> None:
        intervals = self.interval_index.find_compatible(observation)
        evidence_date = observation.evidence_date
        matching_intervals = [
            interval
            for interval in intervals
            if (interval.effective_start <= evidence_date.start if evidence_date else interval.start)
        ]
        if intervals:
            (matching_intervals or intervals)[-1].add_observation(observation)
        else:
            self._create_interval(observation)

    def _find_successor_start(
        self, interval: StateInterval, intervals_by_key: dict[Hashable, list[StateInterval]]
    ) -> datetime:
        """Return the start of a successor within the period of `interval`'s stated end, else `LATEST`."""
        end = interval.end
        if not isinstance(end, TimeValue):
            return LATEST
        successor_start = LATEST
        for uniqueness_key in self.policy.get_uniqueness_keys(interval.triple):
            competitors = intervals_by_key[uniqueness_key]
            first_index = bisect_left(competitors, end.start, key=lambda competitor: competitor.effective_start)
            for index in range(first_index, len(competitors)):
                competitor = competitors[index]
                if competitor.effective_start >= end.end:
                    break
                if self.policy.are_exclusive(competitor.triple, interval.triple) and _starts_after(
                    competitor, interval
                ):
                    successor_start = min(successor_start, competitor.effective_start)
                    break
        return successor_start


def _starts_after(competitor: StateInterval, interval: StateInterval) -> bool:
    if competitor.start is None and all(observation.valid_to for observation in competitor.observations):
        return False  # only its end is known
    return interval.start is None or competitor.effective_start > interval.effective_start


def _is_already_ended(interval: StateInterval, observation: ResolvedObservation, is_final_attempt: bool) -> bool:
    """Return whether `observation` only repeats that `interval` has ended."""
    interval_end = interval.end if isinstance(interval.end, TimeValue) else interval.end_evidence_date
    observation_end = get_effective_end(observation)
    if interval_end and observation_end and interval_end.overlaps(observation_end):
        return True
    return is_final_attempt and (
        observation.valid_to == UNKNOWN
        or bool(interval_end and observation_end and observation_end.start < interval_end.start)
    )
