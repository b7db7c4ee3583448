"""Computing facts from observations of event and eternal predicates, where no fact ends another."""

from collections import defaultdict

from graph.model.facts import ALWAYS, UNDATED, ComputedFact, ResolvedObservation, Triple, are_qualifiers_compatible
from graph.model.time_values import TimeValue, list_coarser_periods


def compute_event_intervals(observations: list[ResolvedObservation], is_eternal: bool) -> list[ComputedFact]:
    """Create facts from the most precise observations. A less precise one supports the first fact within its period."""
    facts = []
    facts_by_period: dict[tuple[Triple, TimeValue | None], list[ComputedFact]] = defaultdict(list)
    if len(observations) > 1:
        observations = sorted(observations, key=_get_sort_key)
    has_mixed_precisions = len({date.precision for date in map(_get_date, observations) if date}) > 1
    for observation in observations:
        date = None if is_eternal else _get_date(observation)
        fact = next(
            (fact for fact in facts_by_period[observation.triple, date] if _can_join(fact, observation, is_eternal)),
            None,
        )
        if fact is None:
            fact = ComputedFact([], {}, observation.valid_from, _get_stated_end(observation), ALWAYS)
            facts.append(fact)
            coarser_periods = list_coarser_periods(date) if date and has_mixed_precisions else ()
            for period in {date, None, *coarser_periods}:  # None matches an undated observation
                facts_by_period[observation.triple, period].append(fact)
        fact.observations.append(observation)
        fact.qualifiers = {**observation.qualifiers, **fact.qualifiers}
        end = _get_range_end(observation)
        if end and fact.valid_from and end.end > fact.valid_from.start:
            if isinstance(fact.valid_to, TimeValue) and fact.valid_to != fact.valid_from:
                end = fact.valid_to.choose_more_precise(end)
            fact.valid_to = end

    if not is_eternal:
        for fact in facts:
            last_period = fact.valid_to if isinstance(fact.valid_to, TimeValue) else fact.valid_from
            fact.holds = ((fact.valid_from or last_period).start, last_period.end) if last_period else UNDATED
    return facts


def _get_stated_end(observation: ResolvedObservation) -> TimeValue | None:
    return observation.valid_to if isinstance(observation.valid_to, TimeValue) else None


def _get_range_end(observation: ResolvedObservation) -> TimeValue | None:
    is_range = observation.valid_from and observation.valid_to != observation.valid_from
    return _get_stated_end(observation) if is_range else None


def _get_date(observation: ResolvedObservation) -> TimeValue | None:
    return observation.valid_from or _get_stated_end(observation)


def _get_sort_key(observation: ResolvedObservation) -> tuple[object, ...]:
    """Sort the finest precision first, and undated observations last."""
    date = _get_date(observation)
    return -date.precision_rank if date else 1, date.text if date else "", observation.get_content_key()


def _can_join(fact: ComputedFact, observation: ResolvedObservation, is_eternal: bool) -> bool:
    if not are_qualifiers_compatible(observation.qualifiers, fact.qualifiers):
        return False
    fact_end, observation_end = fact.valid_to, _get_range_end(observation)
    if is_eternal or observation_end is None:
        return True
    if isinstance(fact_end, TimeValue) and fact_end != fact.valid_from:
        return fact_end.overlaps(observation_end)
    return fact.valid_from is not None and fact.valid_from.start < observation_end.end
