"""A naive in-memory reference ledger that recomputes all facts from scratch, without stored rows or timelines."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import combinations
from typing import NamedTuple

from graph.ledger.conflicts import ConflictPolicy
from graph.ledger.event_intervals import compute_event_intervals
from graph.ledger.observations import Observation
from graph.ledger.state_intervals import compute_state_intervals
from graph.model.facts import ABSENT_LINE, ALWAYS, UNDATED, ResolvedObservation, Triple
from graph.model.time_values import EARLIEST, LATEST, UNKNOWN, TimeValue, serialize_time

YEARS = range(2000, 2006)
OLD_EVIDENCE_YEAR, END_EVIDENCE_YEAR, NEW_EVIDENCE_YEAR = 2008, 2010, 2011
"""In `compute_by_year`, all unknown ends are reported in one year, and other observations before or after it."""


class ModelFact(NamedTuple):
    triple: Triple
    qualifiers: tuple
    valid_from: str | None
    valid_to: str | None
    holds: tuple


@dataclass(eq=False)
class ModelObservation:
    observation: Observation
    origin: object
    """The transaction time of a user's write, or the document id of a fact file."""


@dataclass
class ReferenceModel:
    predicates: dict
    fact_function: object
    records: list = field(default_factory=list)
    decisions: list = field(default_factory=list)
    """Tuples of (origin, kind, record, other record)."""
    withdrawn: set = field(default_factory=set)
    """The origins of undone writes and deleted files."""
    merged_into: dict = field(default_factory=dict)

    def get_canonical_id(self, endpoint):
        return self.get_canonical_id(self.merged_into[endpoint]) if endpoint in self.merged_into else endpoint

    def resolve_triple(self, original_triple):
        subject, object = self.get_canonical_id(original_triple.subject), self.get_canonical_id(original_triple.object)
        if self.predicates[original_triple.predicate].symmetric:
            subject, object = sorted((subject, object))
        return Triple(subject, original_triple.predicate, object)

    def attribute_correction(self, triple, retracted_records):
        """Return `triple` once for each way in which the retracted records name its entities."""
        if self.get_canonical_id(triple.subject) == self.get_canonical_id(triple.object):
            return [triple]

        def get_named_id(endpoint, original_triple):
            candidates = original_triple.subject, original_triple.object
            cluster = self.get_canonical_id(endpoint)
            return next((id for id in candidates if self.get_canonical_id(id) == cluster), endpoint)

        original_triples = [record.observation.triple for record in self.select_asserting_records(retracted_records)]
        return list(
            dict.fromkeys(
                Triple(get_named_id(triple.subject, t), triple.predicate, get_named_id(triple.object, t))
                for t in original_triples
            )
        )

    def select_asserting_records(self, records):
        """Return the `records` that state more than an end, or else all of them, oldest first."""
        records = sorted(records, key=self.records.index)
        return [r for r in records if r.observation.valid_from or not r.observation.valid_to] or records

    def get_effective_decisions(self, kind):
        return [
            (first, second) for origin, k, first, second in self.decisions if k == kind and origin not in self.withdrawn
        ]

    def get_allowed_pairs(self):
        return {
            frozenset(self.resolve_triple(s.observation.triple) for s in pair)
            for pair in self.get_effective_decisions("keep")
        }

    def compute_facts(self):
        """Return each fact with its supporting records."""

        def get_content(o):
            return self.resolve_triple(o.triple), sorted(o.qualifiers.items()), o.valid_from, o.valid_to

        retracted_records = [record for record, _ in self.get_effective_decisions("retract")]
        retracted_contents = [get_content(record.observation) for record in retracted_records]
        excluded_records = retracted_records + [record for record, _ in self.get_effective_decisions("replace")]
        observations = {key: [] for key in self.predicates}
        absent_row_ids = set()
        for index, record in enumerate(self.records):
            o, triple = record.observation, self.resolve_triple(record.observation.triple)
            is_reimported = o.source.line is not None and get_content(o) in retracted_contents
            is_hidden = triple.subject == triple.object and o.triple.subject != o.triple.object
            withdrawn_origins = {record.origin, o.source.document_id} & self.withdrawn
            if not (withdrawn_origins or record in excluded_records or is_reimported or is_hidden):
                observations[triple.predicate].append(
                    ResolvedObservation(index, triple, o.qualifiers, o.valid_from, o.valid_to, o.evidence_date)
                )
                if o.source.line == ABSENT_LINE:
                    absent_row_ids.add(index)
        for key, candidates in observations.items():  # a sync's ending needs a row to end
            stated_triples = {o.triple for o in candidates if o.id not in absent_row_ids}
            observations[key] = [o for o in candidates if o.triple in stated_triples]
        return [
            (fact, [self.records[observation.id] for observation in supporting_observations])
            for key in observations
            if observations[key]
            for fact, supporting_observations in self.fact_function(
                observations[key], self.predicates[key], self.get_allowed_pairs()
            )
        ]

    def find_conflicts(self, facts):
        def is_conflict(first, second):
            predicate = self.predicates[first.triple.predicate]
            if not are_exclusive(first.triple, second.triple, predicate, self.get_allowed_pairs()):
                return False
            if predicate.temporal == "event":
                return first.holds == second.holds
            return max(first.holds[0], second.holds[0]) < min(first.holds[1], second.holds[1])

        return {frozenset(pair) for pair in combinations(facts, 2) if is_conflict(*pair)}


def are_exclusive(first, second, predicate, allowed_pairs):
    if first.predicate != second.predicate or first == second or frozenset((first, second)) in allowed_pairs:
        return False
    if predicate.symmetric and predicate.single_valued:
        return bool({first.subject, first.object} & {second.subject, second.object})
    same_subject, same_object = first.subject == second.subject, first.object == second.object
    return (predicate.functional and same_subject) or (predicate.inverse_functional and same_object)


def compute_with_implementation(observations, predicate, allowed_pairs):
    """Apply the production functions to all observations of `predicate` at once. Any observation is supported."""
    if predicate.temporal == "state":
        facts = compute_state_intervals(observations, ConflictPolicy(predicate, allowed_pairs))
    else:
        facts = compute_event_intervals(observations, predicate.temporal == "eternal")
    for f in facts:
        qualifiers = tuple(sorted(f.qualifiers.items()))
        yield (
            ModelFact(f.triple, qualifiers, serialize_time(f.valid_from), serialize_time(f.valid_to), f.holds),
            f.observations,
        )


@dataclass
class ModelInterval:
    triple: Triple
    first_year: int | None
    last_year: int | None
    observations: list
    succeeded_year: int | None = None
    renewed_year: int | None = None
    has_unknown_end: bool = False
    restarted_year: int = END_EVIDENCE_YEAR


def compute_by_year(observations, predicate, allowed_pairs):
    """Compute facts with an independent implementation, for observations with a start year, an end year or both."""
    years = {
        c: tuple(int(time.text) if isinstance(time, TimeValue) else None for time in (c.valid_from, c.valid_to))
        for c in observations
    }
    if predicate.temporal == "event":
        for triple, year in {(observation.triple, years[observation][0]) for observation in observations}:
            supporting_observations = [
                observation
                for observation in observations
                if (observation.triple, years[observation][0]) == (triple, year)
            ]
            yield (
                ModelFact(triple, (), str(year), None, (get_year_start(year), get_year_start(year + 1))),
                supporting_observations,
            )
        return

    intervals = []

    def find_latest_interval(observation):
        return next((interval for interval in reversed(intervals) if interval.triple == observation.triple), None)

    def try_end_interval(observation, year, is_final_attempt):
        interval = find_latest_interval(observation)
        if interval and interval.has_unknown_end and interval.last_year is None and not is_final_attempt:
            return False
        if interval and (
            interval.last_year is None or interval.last_year == year or (is_final_attempt and interval.last_year > year)
        ):
            interval.last_year = interval.last_year or year
            interval.observations.append(observation)
            return True
        return False

    def start_interval(observation, year, last_year):
        interval = find_latest_interval(observation)
        if interval and interval.last_year is None:
            continues = interval.succeeded_year in (None, year)
            is_still_open = observation.valid_to is None and observation.evidence_date.text == str(NEW_EVIDENCE_YEAR)
            if interval.has_unknown_end and is_still_open and year > interval.first_year:
                continues, interval.restarted_year = False, year
        else:
            continues = interval and (
                year in (interval.first_year, interval.renewed_year)
                or year < interval.last_year
                or (last_year and year == interval.last_year)
            )
        if continues:
            interval.last_year = max(interval.last_year or 0, last_year or 0) or None
            interval.observations.append(observation)
            interval.renewed_year, interval.succeeded_year = year, None
            interval.has_unknown_end |= observation.valid_to == UNKNOWN
            return
        for competitor in intervals:
            is_active = (
                competitor.last_year is None and competitor.succeeded_year is None and competitor.renewed_year != year
            )
            if (
                is_active
                and competitor.first_year < year
                and are_exclusive(competitor.triple, observation.triple, predicate, allowed_pairs)
            ):
                competitor.succeeded_year = year
        intervals.append(ModelInterval(observation.triple, year, last_year, [observation]))
        intervals[-1].has_unknown_end = observation.valid_to == UNKNOWN

    for year in YEARS:
        unmatched_endings = [
            observation
            for observation in observations
            if years[observation] == (None, year) and not try_end_interval(observation, year, False)
        ]
        starting_observations = [c for c in observations if years[c][0] == year]
        for observation in sorted(starting_observations, key=lambda c: (str(c.valid_to or ""), c.evidence_date)):
            start_interval(observation, year, years[observation][1])
        for observation in unmatched_endings:
            if not try_end_interval(observation, year, True):
                intervals.append(ModelInterval(observation.triple, None, year, [observation]))

    for interval in intervals:
        end_year, end = interval.succeeded_year, interval.last_year or interval.succeeded_year
        if interval.has_unknown_end and not interval.last_year and (end_year or 9999) > interval.restarted_year:
            end_year, end = interval.restarted_year, UNKNOWN
        if interval.last_year:
            has_successor = interval.first_year != interval.last_year and any(
                competitor.first_year == interval.last_year
                and are_exclusive(competitor.triple, interval.triple, predicate, allowed_pairs)
                for competitor in intervals
            )
            end_year = interval.last_year + (not has_successor)
        holds = (
            get_year_start(interval.first_year) if interval.first_year else EARLIEST,
            get_year_start(end_year) if end_year else LATEST,
        )
        yield (
            ModelFact(interval.triple, (), interval.first_year and str(interval.first_year), end and str(end), holds),
            interval.observations,
        )


def get_year_start(year):
    return datetime(year, 1, 1, tzinfo=UTC)


def to_model_fact(fact):
    """Convert a fact from a query result to a `ModelFact`."""
    endpoints = fact.subject_id, fact.value or fact.object_id
    subject, object = sorted(endpoints) if fact.predicate.symmetric else endpoints
    holds = UNDATED if fact.undated else (fact.holds_from or ALWAYS[0], fact.holds_to or ALWAYS[1])
    qualifiers = tuple(sorted(fact.qualifiers.items()))
    return ModelFact(Triple(subject, fact.predicate.key, object), qualifiers, fact.valid_from, fact.valid_to, holds)
