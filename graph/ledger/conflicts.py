"""Conflict detection for single-valued predicates."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from graph.model.facts import UNDATED, ComputedFact, Triple
from graph.model.ontology import Predicate

type ConflictReason = Literal["same_start", "no_dates", "overlap", "same_period"]

# Every conflicting fact is in at least one conflict. The limit avoids a quadratic number of pairs.
MAX_CONFLICTS_PER_FACT = 8


@dataclass(frozen=True, slots=True)
class ConflictPolicy:
    predicate: Predicate
    allowed_pairs: Set[frozenset[Triple]] = frozenset()
    """Pairs of triples that a reviewer has marked as both true."""

    def get_uniqueness_keys(self, triple: Triple) -> list[Hashable]:
        """Return the keys on which `triple` must not overlap another fact in valid time."""
        predicate, (subject, _, object) = self.predicate, triple
        if predicate.symmetric and predicate.single_valued:
            return list({subject, object})
        keys: list[Hashable] = [("subject", subject)] if predicate.functional else []
        return [*keys, ("object", object)] if predicate.inverse_functional else keys

    def is_allowed_pair(self, first: Triple, second: Triple) -> bool:
        return bool(self.allowed_pairs) and frozenset((first, second)) in self.allowed_pairs

    def are_exclusive(self, first: Triple, second: Triple) -> bool:
        return first != second and not self.is_allowed_pair(first, second)

    def group_by_uniqueness_key[T](
        self, items: Iterable[T], get_triple: Callable[[T], Triple]
    ) -> dict[Hashable, list[T]]:
        groups = defaultdict(list)
        for item in items:
            for uniqueness_key in self.get_uniqueness_keys(get_triple(item)):
                groups[uniqueness_key].append(item)
        return groups


class ComputedConflict(NamedTuple):
    first: ComputedFact
    second: ComputedFact
    reason: ConflictReason
    kept_both: bool


def find_conflicts(facts: list[ComputedFact], policy: ConflictPolicy) -> Iterator[ComputedConflict]:
    by_period = policy.predicate.temporal == "event"
    for group in policy.group_by_uniqueness_key(facts, lambda fact: fact.triple).values():
        group.sort(key=lambda fact: (fact.holds, fact.observations[0].get_content_key()))
        earlier_facts: deque[ComputedFact] = deque()
        for fact in group:
            while earlier_facts and not _facts_overlap(earlier_facts[0], fact, by_period):
                earlier_facts.popleft()
            if earlier_facts:
                overlapping_facts = (
                    candidate
                    for candidate in earlier_facts
                    if candidate.triple != fact.triple and _facts_overlap(candidate, fact, by_period)
                )
                for candidate in islice(overlapping_facts, MAX_CONFLICTS_PER_FACT):
                    kept_both = policy.is_allowed_pair(candidate.triple, fact.triple)
                    yield ComputedConflict(candidate, fact, _get_conflict_reason(candidate, fact, by_period), kept_both)
            earlier_facts.append(fact)


def _facts_overlap(earlier: ComputedFact, later: ComputedFact, by_period: bool) -> bool:
    if by_period:  # a year's revenue does not conflict with a quarter's
        return earlier.holds == later.holds
    return later.holds != UNDATED and later.holds[0] < earlier.holds[1]


def _get_conflict_reason(first: ComputedFact, second: ComputedFact, by_period: bool) -> ConflictReason:
    if first.valid_from is None or second.valid_from is None:
        return "no_dates"
    if by_period:
        return "same_period"
    return "same_start" if first.valid_from.overlaps(second.valid_from) else "overlap"
