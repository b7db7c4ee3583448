"""A user's direct operations on facts. Each runs in the caller's write transaction."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import InvalidInputError, InvalidStateError, NotFoundError
from graph.ledger import entities, observations
from graph.ledger.attribution import attribute_correction, attribute_ending
from graph.ledger.observations import Observation
from graph.ledger.reconcile import reconcile_triples
from graph.ledger.timelines import row_to_triple
from graph.ledger.transaction import WriteTransaction
from graph.model.facts import Triple
from graph.model.ids import make_not_found_error
from graph.model.literals import deserialize_qualifiers
from graph.model.ontology import get_predicate, validate_observation
from graph.model.time_values import (
    EndTime,
    TimeValue,
    format_rfc3339,
    make_time_value,
    parse_optional_time,
    validate_time_order,
)

UNDOABLE_ACTIONS = ("fact.assert", "fact.correct", "fact.end", "fact.retract", "conflict.keep", "entity.split")
"""The audit actions whose transactions `undo_transaction` accepts."""


def assert_fact(tx: WriteTransaction, observation: Observation) -> None:
    reconcile_and_retire(tx, _record_observations(tx, [_validate_observation(tx, observation)]))


def correct_fact(tx: WriteTransaction, fact_id: int, observation: Observation) -> None:
    """Retract `fact_id` as incorrect and replace it with `observation`."""
    retracted_observations = retract_observations(tx, fact_id)
    correction = _validate_observation(tx, replace(observation, replaces=min(retracted_observations)))
    triples = attribute_correction(tx, correction.triple, retracted_observations.values())
    _record_observations(tx, [replace(correction, triple=triple) for triple in triples])
    reconcile_and_retire(tx, [*triples, *(o.triple for o in retracted_observations.values())])


def retract_fact(tx: WriteTransaction, fact_id: int) -> None:
    """Retract `fact_id` as never having been true."""
    reconcile_triples(tx, [o.triple for o in retract_observations(tx, fact_id).values()])


def end_fact(tx: WriteTransaction, fact_id: int, valid_to: EndTime, evidence_date: TimeValue | None = None) -> None:
    """Record that `fact_id` was true until `valid_to`.

    An unknown end is bounded by `evidence_date`, which defaults to now.
    """
    supporting_observations = _require_supporting_observations(tx, fact_id)
    fact = tx.execute("SELECT * FROM facts WHERE kb = %(kb)s AND id = %(id)s", id=fact_id)[0]
    temporal = tx.ontology.predicates[fact.predicate].temporal
    if temporal != "state":
        raise InvalidStateError(
            f"Only a state can end, and the temporal type of {fact.predicate} is {temporal}. "
            "Correct or retract this fact instead."
        )
    if valid_to is None:
        raise InvalidInputError("The end time is missing. Enter when the fact ended, or mark the date as unknown.")
    if any(isinstance(o.valid_to, TimeValue) for o in supporting_observations.values()):
        raise InvalidStateError(f"This fact is already stated to end in {fact.valid_to}. Correct it instead.")
    start = parse_optional_time(fact.valid_from)
    validate_time_order(start, valid_to)
    triple = supporting_observations[min(supporting_observations)].triple
    # With the current time as its evidence date, the ending of an old interval would absorb a later interval that has
    # no stated start.
    evidence_date = evidence_date or make_time_value(min(tx.transaction_time, fact.holds.upper or tx.transaction_time))
    qualifiers = deserialize_qualifiers(fact.qualifiers)
    ending = Observation(triple, qualifiers, start, valid_to, evidence_date, fact.confidence)
    endings = [_validate_observation(tx, o) for o in attribute_ending(ending, supporting_observations.values())]
    reconcile_and_retire(tx, _record_observations(tx, endings))


def keep_both_facts(tx: WriteTransaction, fact_id: int, other_id: int) -> None:
    """Record that two conflicting facts both hold, so that neither ends or conflicts with the other."""
    first_support = _require_supporting_observations(tx, fact_id)
    second_support = _require_supporting_observations(tx, other_id)
    observations.record_decisions(tx, "keep", [min(first_support)], other_id=min(second_support))
    reconcile_triples(tx, [first_support[min(first_support)].triple, second_support[min(second_support)].triple])


def undo_transaction(tx: WriteTransaction, transaction_time: datetime) -> None:
    """Withdraw the observations and decisions recorded at `transaction_time`. Earlier snapshots still contain them."""
    action_rows = tx.execute(
        "SELECT action FROM writes WHERE kb = %(kb)s AND stamp = %(recorded_at)s", recorded_at=transaction_time
    )
    if not action_rows or action_rows[0].action not in UNDOABLE_ACTIONS:
        raise NotFoundError(
            f"No correction, ending, retraction or split was recorded at {format_rfc3339(transaction_time)}."
        )
    triples = observations.withdraw_observations(tx, "recorded_at = %(recorded_at)s", recorded_at=transaction_time)
    if not triples:
        raise InvalidStateError(f"The change at {format_rfc3339(transaction_time)} has already been undone.")
    triples += _withdraw_repaired_copies(tx)
    reconcile_and_retire(tx, triples, merging=action_rows[0].action == "entity.split")


def retract_observations(
    tx: WriteTransaction, fact_id: int, proposal_id: int | None = None, document_ids: Collection[int] = ()
) -> dict[int, Observation]:
    """Retract the observations that support `fact_id`, and return them for the caller to reconcile.

    With `document_ids`, the retraction applies only while at least one of those documents is live.
    """
    retracted_observations = _require_supporting_observations(tx, fact_id)
    # One observation ("left in 2023") may end two roles. Retracting one role must not reopen the other.
    query = """
        SELECT n FROM unnest(%(ids)s::bigint[]) n WHERE (
            SELECT count(*) FROM evidence WHERE kb = %(kb)s AND observation_id = n AND invalidated_at IS NULL) = 1"""
    exclusive_ids = [row.n for row in tx.execute(query, ids=list(retracted_observations))]
    source_document_ids: list[int | None] = [*document_ids] or [None]
    for document_id in source_document_ids:
        observations.record_decisions(
            tx, "retract", exclusive_ids or retracted_observations, document_id=document_id, proposal_id=proposal_id
        )
    tx.detail["fact"] = fact_id
    return retracted_observations


def reconcile_and_retire(tx: WriteTransaction, triples: list[Triple], *, merging: bool = False) -> None:
    """Reconcile a few `triples`, then retire their unreferenced entities and restore the referenced ones."""
    reconcile_triples(tx, triples, merging=merging)
    entities.update_retired_flags(tx, [e for t in triples for e in (t.subject, t.object) if isinstance(e, int)])


def _withdraw_repaired_copies(tx: WriteTransaction) -> list[Triple]:
    """Withdraw the observations with which an upgrade replaced those that `tx` has withdrawn."""
    rows = tx.execute(
        f"""
        SELECT o.* FROM (
            SELECT * FROM observations WHERE kb = %(kb)s AND replaces IS NOT NULL AND invalidated_at IS NULL
            AND recorded_at = (SELECT repaired_at FROM clocks WHERE kb = %(kb)s) {OPTIMIZATION_FENCE}) o
        WHERE (SELECT invalidated_at FROM observations WHERE kb = %(kb)s AND id = o.replaces) = %(transaction_time)s
        """
    )
    tx.invalidate_rows("observations", [row.id for row in rows])
    return [row_to_triple(row) for row in rows]


def _record_observations(tx: WriteTransaction, new_observations: list[Observation]) -> list[Triple]:
    observations.record_observations(tx, new_observations)
    return [observation.triple for observation in new_observations]


def _validate_observation(tx: WriteTransaction, observation: Observation) -> Observation:
    """Validate `observation`, and return it with its canonical predicate."""
    subject, key, object = observation.triple
    predicate = tx.ontology.get_canonical_predicate(get_predicate(tx.ontology, key).key)
    validate_observation(predicate, object, observation.valid_from, observation.valid_to)
    for entity_id in (subject, object):
        if isinstance(entity_id, int):
            entities.get_entity(tx, entity_id)
    return replace(observation, triple=Triple(subject, predicate.key, object))


def _require_supporting_observations(tx: WriteTransaction, fact_id: int) -> dict[int, Observation]:
    if supporting_observations := observations.get_supporting_observations(tx, fact_id):
        return supporting_observations
    if tx.execute("SELECT 1 FROM facts WHERE kb = %(kb)s AND id = %(id)s", id=fact_id):
        raise InvalidStateError(
            "That fact has since been changed or retracted. Reload its entity for the current facts."
        )
    raise make_not_found_error("fact")
