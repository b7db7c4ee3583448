"""Matching a proposal to the facts that it repeats, ends or corrects.

Each function takes an observation with canonical entities and a canonical predicate.
"""

from collections.abc import Collection
from datetime import datetime
from typing import LiteralString, NamedTuple

from psycopg.types.range import Range

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.observations import Observation, get_supporting_observations
from graph.ledger.timelines import row_to_triple
from graph.ledger.transaction import WriteTransaction
from graph.model.extraction import ProposalAction
from graph.model.facts import Triple, are_qualifiers_compatible
from graph.model.literals import Datatype, deserialize_qualifiers
from graph.model.ontology import Predicate
from graph.model.time_values import EARLIEST, LATEST, TimeValue, parse_end_time, parse_optional_time


class FactRow(NamedTuple):
    """A current fact, in the column order of `_CURRENT_FACTS_SQL`."""

    id: int
    subject: int
    predicate: str
    object: int | None
    value: str | None
    datatype: Datatype | None
    unit: str | None
    qualifiers: dict[str, list[str | None]] | None
    valid_from: str | None
    valid_to: str | None
    holds: Range[datetime]
    end_is_stated: bool | None
    """True if a supporting observation states `valid_to`; None if the fact is open or a successor ended it."""


_CURRENT_FACTS_SQL: LiteralString = f"""
    SELECT id, subject, predicate, object, value, datatype, unit, qualifiers, valid_from, valid_to, holds, (
        SELECT true FROM evidence e, LATERAL (
            SELECT valid_to FROM observations WHERE kb = %(kb)s AND id = e.observation_id {OPTIMIZATION_FENCE}) o
        WHERE f.valid_to IS NOT NULL AND e.kb = %(kb)s AND e.fact_id = f.id AND e.invalidated_at IS NULL
        AND o.valid_to IS NOT NULL LIMIT 1) AS end_is_stated
    FROM facts f WHERE kb = %(kb)s AND predicate = ANY(%(keys)s::text[]) AND invalidated_at IS NULL AND"""


def is_already_known(tx: WriteTransaction, action: ProposalAction, observation: Observation) -> bool:
    """Return whether an existing fact covers `observation`, and confirming it would end no fact."""
    if action == "correct":
        return False
    predicate = tx.ontology.predicates[observation.triple.predicate]
    evidence_date = observation.evidence_date if predicate.temporal == "state" else None
    is_covered = any(
        _covers_observation(fact, observation, evidence_date)
        for fact in _find_facts(tx, observation.triple, [predicate.key])
    )
    return is_covered and not (action == "end" and find_ended_predicates(tx, observation))


def find_ended_predicates(tx: WriteTransaction, ending: Observation) -> list[str]:
    """Return the predicates under which `ending` ends a fact.

    An ending also applies to subproperties, such as `ceo_of`.
    """
    ontology, key = tx.ontology, ending.triple.predicate
    state_subproperties = [
        sub_key for sub_key in ontology.get_subproperties(key) if ontology.predicates[sub_key].temporal == "state"
    ]
    keys = [key] if ending.qualifiers else state_subproperties
    return sorted({fact.predicate for fact in _find_facts(tx, ending.triple, keys) if _ends_fact(ending, fact)})


def find_earlier_endings(tx: WriteTransaction, observation: Observation) -> dict[int, Observation]:
    """Return the confirmed superproperty endings that would have ended `observation`, had it existed first."""
    ontology, key = tx.ontology, observation.triple.predicate
    if observation.valid_to or not ontology.predicates[key].parents or ontology.predicates[key].temporal != "state":
        return {}
    superproperties = [
        other_key
        for other_key in ontology.predicates
        if other_key != key and key in ontology.get_subproperties(other_key)
    ]
    start_time = observation.valid_from or observation.evidence_date
    return {
        id: ending
        for fact in _find_facts(tx, observation.triple, superproperties)
        if fact.end_is_stated
        for id, ending in get_supporting_observations(tx, fact.id).items()
        if ending.source.proposal_id and ending.valid_to and not (ending.valid_from or ending.qualifiers)
        if (start_time.start if start_time else EARLIEST) < _get_latest_start(ending, bool(observation.valid_from))
    }


def find_corrected_fact(tx: WriteTransaction, observation: Observation) -> FactRow | None:
    """Return the row of the fact most similar to the correction `observation`, or None if it is already correct."""
    subject, key, object = observation.triple
    predicate = tx.ontology.predicates[key]
    same_triple_ids = {fact.id for fact in _find_facts(tx, observation.triple, [key])}
    unique_object = object if isinstance(object, int) and predicate.inverse_functional else None
    rows = tx.execute(
        f"""
        {_CURRENT_FACTS_SQL} subject = %(subject)s UNION ALL {_CURRENT_FACTS_SQL} object = %(subject)s AND %(symmetric)s
        UNION ALL {_CURRENT_FACTS_SQL} object = %(unique_object)s
        """,
        FactRow, keys=[key], subject=subject, unique_object=unique_object, symmetric=predicate.symmetric,
    )  # fmt: skip
    targets_current_value = predicate.single_valued and not (observation.valid_from or observation.valid_to)

    def rank_fact(fact: FactRow) -> tuple[int, ...]:
        is_open, has_unique_object = fact.valid_to is None, bool(unique_object) and fact.object == unique_object
        has_same_start = _has_same_start(predicate, fact, observation)
        return (
            targets_current_value and is_open,
            fact.id in same_triple_ids,
            has_unique_object,
            has_same_start,
            is_open,
            fact.id,
        )

    # A fact that differs in both content and start time is unrelated, such as last year's revenue or an earlier job.
    candidates = [
        row
        for row in rows
        if row.id in same_triple_ids
        or not (observation.valid_from and row.valid_from)
        or _has_same_start(predicate, row, observation)
    ]
    fact = max(candidates, key=rank_fact, default=None)
    return None if fact and fact.id in same_triple_ids and _covers_observation(fact, observation, None) else fact


def _find_facts(tx: WriteTransaction, triple: Triple, keys: Collection[str]) -> list[FactRow]:
    """Return the current facts between the subject and object of `triple` under the predicates `keys`."""
    subject, key, object = triple
    if not isinstance(object, int):
        rows = tx.execute(
            f"{_CURRENT_FACTS_SQL} subject = %(subject)s AND object IS NULL", FactRow, keys=list(keys), subject=subject
        )
        return [row for row in rows if row_to_triple(row).object == object]
    return tx.execute(
        f"""
        {_CURRENT_FACTS_SQL} subject = %(subject)s AND object = %(object)s UNION ALL
        {_CURRENT_FACTS_SQL} subject = %(object)s AND object = %(subject)s AND %(symmetric)s
        """,
        FactRow, keys=list(keys), subject=subject, object=object, symmetric=tx.ontology.predicates[key].symmetric,
    )  # fmt: skip


def _has_same_start(predicate: Predicate, fact: FactRow, observation: Observation) -> bool:
    fact_start, observation_start = parse_optional_time(fact.valid_from), observation.valid_from
    if predicate.temporal == "event" and predicate.single_valued:  # a year's revenue is not a quarter's
        return bool(fact_start) and fact_start == observation_start
    return bool(fact_start and observation_start and fact_start.overlaps(observation_start))


def _ends_fact(ending: Observation, fact: FactRow) -> bool:
    if fact.end_is_stated or not are_qualifiers_compatible(ending.qualifiers, deserialize_qualifiers(fact.qualifiers)):
        return False
    if (end_time := _get_effective_end(ending)) is None:
        return fact.valid_to is None
    has_started = (fact.holds.lower or EARLIEST) < _get_latest_start(ending, bool(fact.valid_from))
    return bool(has_started and (fact.holds.upper or LATEST) > end_time.end)


def _get_effective_end(ending: Observation) -> TimeValue | None:
    return ending.valid_to if isinstance(ending.valid_to, TimeValue) else ending.evidence_date


def _get_latest_start(ending: Observation, start_is_stated: bool) -> datetime:
    """Return the time before which an interval must start for `ending` to end it.

    An interval with no stated start only needs evidence that predates the ending's.
    """
    if (end_time := _get_effective_end(ending)) is None:
        return LATEST
    return max(end_time.end, ending.evidence_date.end) if ending.evidence_date and not start_is_stated else end_time.end


def _covers_observation(fact: FactRow, observation: Observation, evidence_date: TimeValue | None) -> bool:
    qualifiers = deserialize_qualifiers(fact.qualifiers)
    if not (
        observation.qualifiers.keys() <= qualifiers.keys()
        and are_qualifiers_compatible(observation.qualifiers, qualifiers)
    ):
        return False
    for observation_time, fact_time in (
        (observation.valid_from, parse_end_time(fact.valid_from)),
        (observation.valid_to, parse_end_time(fact.valid_to)),
    ):
        if isinstance(observation_time, TimeValue) and not (
            isinstance(fact_time, TimeValue)
            and fact_time.overlaps(observation_time)
            and fact_time.choose_more_precise(observation_time) == fact_time
        ):
            return False
    if isinstance(observation.valid_to, TimeValue) or evidence_date is None:
        return observation.valid_to is None or fact.valid_to is not None
    holds_on_evidence_date = evidence_date.start in fact.holds
    if observation.valid_to is None:
        return holds_on_evidence_date
    return not holds_on_evidence_date and fact.valid_to is not None  # the observation's end is "unknown"
