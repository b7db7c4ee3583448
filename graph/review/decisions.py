"""Review decisions on proposals. The clock's lock makes each take effect once, even under concurrent requests."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from graph.errors import InvalidInputError, InvalidStateError
from graph.ledger import decisions, observations, ontology
from graph.ledger.attribution import attribute_correction
from graph.ledger.observations import Observation, Source
from graph.ledger.transaction import WriteTransaction
from graph.model.extraction import LiteralMention, validate_action
from graph.model.facts import Triple
from graph.model.literals import deserialize_qualifiers
from graph.model.locale import DateOrder
from graph.model.ontology import Predicate, validate_new_key, validate_observation
from graph.model.time_values import parse_end_time, parse_optional_time
from graph.query.snapshot import get_transaction_snapshot
from graph.review import matching, queries, renames
from graph.review.entity_linking import find_named_member, link_entity
from graph.review.proposals import (
    DECIDED_STATUSES,
    NEW_ENTITY_ID,
    EntityReference,
    Proposal,
    Statement,
    store_proposals,
)
from graph.text import fold_text, validate_entity_name

UNDECIDED_STATUSES = ("pending", "support")


class AmbiguousDateError(InvalidStateError):
    """A proposal cannot be confirmed until its date order is selected."""

    def __init__(self, message: str, proposal_id: int) -> None:
        super().__init__(message)
        self.proposal_id = proposal_id


class _LiveQuote(NamedTuple):
    document_id: int
    version: int
    sentence: str
    start: int
    document_date: str | None


def confirm_proposals(
    tx: WriteTransaction,
    proposal_ids: Collection[int],
    *,
    both_hold: Sequence[int] = (),
    date_order: DateOrder | None = None,
) -> list[Proposal]:
    """Convert proposals to observations.

    `both_hold` lists the ids of facts that they must neither end nor conflict with. A proposal with an ambiguous
    date requires `date_order`.
    """
    confirmed_proposals: list[Proposal] = []
    batch: list[Proposal] = []
    triples: list[Triple] = []
    proposals = _get_proposals_with_status(tx, proposal_ids, UNDECIDED_STATUSES)
    for proposal in _sort_for_confirmation([_apply_date_order(proposal, date_order) for proposal in proposals]):
        if any(_depends_on(tx, proposal.statement, earlier_proposal.statement) for earlier_proposal in batch):
            store_proposals(tx, batch)
            decisions.reconcile_and_retire(tx, triples)
            tx.advance_transaction_time()
            batch, triples = [], []
        batch.append(_confirm_proposal(tx, proposal, both_hold, triples))
        confirmed_proposals.append(batch[-1])
        if renames.is_rename(statement := batch[-1].statement):
            store_proposals(tx, batch)
            decisions.reconcile_and_retire(tx, triples)
            renames.apply_rename(tx, statement)
            batch, triples = [], []
    store_proposals(tx, batch)
    decisions.reconcile_and_retire(tx, triples)
    return confirmed_proposals


def reject_proposals(tx: WriteTransaction, proposal_ids: Collection[int]) -> list[Proposal]:
    rejected_proposals = [
        replace(proposal, status="rejected")
        for proposal in _get_proposals_with_status(tx, proposal_ids, UNDECIDED_STATUSES)
    ]
    store_proposals(tx, rejected_proposals)
    return rejected_proposals


def reopen_proposals(tx: WriteTransaction, proposal_ids: Collection[int]) -> list[Proposal]:
    """Undo confirmations and rejections.

    Each proposal returns to its previous version, or is withdrawn if it has no live quote.
    """
    reopened_proposals = []
    triples = []
    proposals = _get_proposals_with_status(tx, proposal_ids, DECIDED_STATUSES)
    for proposal in sorted(proposals, key=lambda proposal: proposal.recorded_at or tx.transaction_time, reverse=True):
        if proposal.status == "confirmed" and renames.is_rename(proposal.statement):
            renames.revert_rename(tx, proposal)
    for proposal in proposals:
        query = "SELECT * FROM proposals WHERE kb = %(kb)s AND id = %(id)s AND invalidated_at = %(decided_at)s"
        previous_version = Proposal.from_row(
            tx.execute(query, id=proposal.id, decided_at=proposal.recorded_at)[0], proposal.quotes
        )
        reopened_proposals.append(
            replace(previous_version, status="pending" if _get_live_quotes(tx, proposal.id) else "withdrawn")
        )
        if proposal.status == "confirmed":
            triples += observations.withdraw_observations(tx, "proposal_id = %(proposal)s", proposal=proposal.id)
            _remove_learned_aliases(tx, proposal)
    store_proposals(tx, reopened_proposals)
    decisions.reconcile_and_retire(tx, triples)
    return reopened_proposals


def edit_proposal(tx: WriteTransaction, proposal_id: int, statement: Statement) -> Proposal:
    """Replace the statement of an undecided proposal. Confirm it in a later transaction."""
    [proposal] = _get_proposals_with_status(tx, [proposal_id], UNDECIDED_STATUSES)
    statement, old_statement = validate_statement(tx, statement), proposal.statement
    is_swapped = (
        isinstance(old_statement.object, EntityReference)
        and statement.subject.name == old_statement.object.name
        and statement.object_text == old_statement.subject.name
    )
    edited_proposal = replace(
        proposal,
        status="pending",
        statement=statement,
        confidence=1.0,
        swapped=proposal.swapped != is_swapped,
        edited=proposal.edited or is_swapped or statement.predicate != old_statement.predicate,
    )
    store_proposals(tx, [edited_proposal])
    return edited_proposal


def validate_statement(tx: WriteTransaction, statement: Statement) -> Statement:
    """Validate a user-entered `statement`, and resolve its predicate in the ontology or else mark it as inferred."""
    for reference in statement.entity_references:
        validate_entity_name(reference.name)
    if statement.action == "end" and statement.valid_to is None:
        raise InvalidInputError("valid_to is required when action is 'end'. Give a date, or 'unknown'.")
    predicate = _resolve_predicate(tx, statement)
    validate_action(statement.action, predicate)
    object = statement.object.value if isinstance(statement.object, LiteralMention) else statement.object
    validate_observation(predicate, object, statement.valid_from, statement.valid_to)
    return replace(statement, predicate=predicate.key, inferred=not predicate.accepted)


def _get_proposals_with_status(
    tx: WriteTransaction, proposal_ids: Collection[int], statuses: tuple[str, ...]
) -> list[Proposal]:
    """Return the proposals that have one of `statuses`. The others were decided concurrently; raise if all were."""
    proposals = queries.get_proposals(get_transaction_snapshot(tx), proposal_ids)
    matching_proposals = [proposal for proposal in proposals if proposal.status in statuses]
    if proposals and not matching_proposals:
        raise InvalidStateError(f"The proposal is already {proposals[0].status}. Nothing was changed.")
    tx.detail["proposals"] = [proposal.id for proposal in matching_proposals]
    return matching_proposals


def _apply_date_order(proposal: Proposal, date_order: DateOrder | None) -> Proposal:
    if not (interpretations := proposal.statement.date_interpretations):
        return proposal
    if date_order is None:
        day_first, month_first = (interpretations[order].format_dates() for order in ("dmy", "mdy"))
        raise AmbiguousDateError(
            f"The date is ambiguous: {day_first} (dmy) or {month_first} (mdy). Select a date order before confirming.",
            proposal.id,
        )
    return replace(proposal, statement=interpretations[date_order])


def _sort_for_confirmation(proposals: list[Proposal]) -> list[Proposal]:
    """Sort oldest first, but move each ending after the additions that it may end, up to the next correction."""
    sorted_proposals: list[Proposal] = []
    endings: list[Proposal] = []
    for proposal in sorted(proposals, key=lambda proposal: proposal.id):
        if proposal.statement.action == "correct":
            sorted_proposals += endings
            endings = []
        if proposal.statement.action == "end":
            endings.append(proposal)
        else:
            sorted_proposals.append(proposal)
    return sorted_proposals + endings


def _depends_on(tx: WriteTransaction, statement: Statement, earlier_statement: Statement) -> bool:
    """Return whether `statement` may match a fact from `earlier_statement`, which must be reconciled first."""
    if statement.action == "add":
        return False
    key, earlier_key = _resolve_predicate(tx, statement).key, _resolve_predicate(tx, earlier_statement).key
    if statement.action == "correct":
        return key == earlier_key
    subproperties = tx.ontology.get_subproperties(key)
    return earlier_statement.action != "end" and len(subproperties) > 1 and earlier_key in subproperties


def _resolve_predicate(tx: WriteTransaction, statement: Statement) -> Predicate:
    """Return the canonical predicate of `statement`, or a new, unstored and unaccepted one if the ontology has none."""
    if predicate := tx.ontology.find_predicate(statement.predicate):
        return tx.ontology.get_canonical_predicate(predicate.key)
    key = validate_new_key(statement.predicate)
    datatype = statement.object.value.datatype if isinstance(statement.object, LiteralMention) else None
    return Predicate(key, key.replace("_", " "), datatype=datatype, accepted=False)


def _confirm_proposal(
    tx: WriteTransaction, proposal: Proposal, both_hold: Sequence[int], triples: list[Triple]
) -> Proposal:
    """Record one observation for each live quote of `proposal`, and append the triples to reconcile to `triples`."""
    if not (quotes := _get_live_quotes(tx, proposal.id)):
        raise InvalidStateError(
            "The proposal cannot be confirmed: every document that it quotes is deleted or quarantined."
        )
    predicate = _resolve_predicate(tx, proposal.statement)
    validate_action(proposal.statement.action, predicate)
    ontology.save_terms(tx, [predicate])
    statement, canonical_triple, original_triple = _link_statement(tx, proposal.statement, predicate)
    observation = Observation(
        canonical_triple, statement.qualifiers, statement.valid_from, statement.valid_to, confidence=proposal.confidence
    )
    retracted_observations: list[Observation] = []
    original_triples = [original_triple]
    if statement.action == "correct":
        document_ids = {quote.document_id for quote in quotes}
        observation, retracted_observations = _apply_correction(tx, observation, proposal.id, document_ids)
        original_triples = attribute_correction(tx, original_triple, retracted_observations)
    validate_observation(predicate, canonical_triple.object, observation.valid_from, observation.valid_to)
    new_observations: list[Observation] = []
    endings: dict[int, Observation] = {}
    for quote in quotes:
        source = Source(quote.document_id, quote.version, quote.sentence, quote.start, proposal_id=proposal.id)
        quoted_observation = replace(observation, evidence_date=parse_optional_time(quote.document_date), source=source)
        ended_keys = matching.find_ended_predicates(tx, quoted_observation) if statement.action == "end" else []
        keys = ended_keys or [predicate.key]
        new_observations += [
            replace(quoted_observation, triple=triple._replace(predicate=key))
            for triple in original_triples
            for key in keys
        ]
        if statement.action == "add":
            endings |= matching.find_earlier_endings(tx, quoted_observation)
    new_observations += [replace(ending, triple=original_triple, replaces=None) for ending in endings.values()]
    observation_ids = observations.record_observations(tx, new_observations)
    triples += [changed.triple for changed in (*retracted_observations, *new_observations)]
    for fact_id in both_hold:
        conflicting_ids = list(observations.get_supporting_observations(tx, fact_id))[:1]
        observations.record_decisions(tx, "keep", conflicting_ids, other_id=observation_ids[0], proposal_id=proposal.id)
    return replace(proposal, status="confirmed", statement=statement)


def _link_statement(
    tx: WriteTransaction, statement: Statement, predicate: Predicate
) -> tuple[Statement, Triple, Triple]:
    """Return `statement` with its entities linked, its canonical triple, and its triple before merges are applied."""
    subject, original_subject = _link_reference(tx, statement.subject, predicate.domain)
    statement = replace(statement, subject=replace(statement.subject, entity_id=original_subject))
    if isinstance(statement.object, LiteralMention):
        value = statement.object.value
        return statement, Triple(subject, predicate.key, value), Triple(original_subject, predicate.key, value)
    object, original_object = _link_reference(tx, statement.object, predicate.range)
    if object == subject and renames.is_rename(statement):  # a rename merges two entities, which hides its own fact
        object, original_object = _link_reference(tx, replace(statement.object, entity_id=NEW_ENTITY_ID), ())
    statement = replace(statement, object=replace(statement.object, entity_id=original_object))
    return statement, Triple(subject, predicate.key, object), Triple(original_subject, predicate.key, original_object)


def _link_reference(
    tx: WriteTransaction, reference: EntityReference, allowed_classes: tuple[str, ...]
) -> tuple[int, int]:
    """Return the canonical entity id for `reference`, and the id of the entity with that name.

    They differ only after a merge.
    """
    last_id = tx.last_id
    entity_id = link_entity(tx, reference, allowed_classes).id
    return entity_id, entity_id if entity_id > last_id else find_named_member(tx, entity_id, reference.name)


def _apply_correction(
    tx: WriteTransaction, correction: Observation, proposal_id: int, document_ids: set[int]
) -> tuple[Observation, list[Observation]]:
    """Retract the fact that `correction` targets.

    Return `correction` with omitted values copied from that fact, and the retracted observations.
    """
    if (fact := matching.find_corrected_fact(tx, correction)) is None:
        return correction, []
    retracted_observations = decisions.retract_observations(tx, fact.id, proposal_id, document_ids)
    start = correction.valid_from or parse_optional_time(fact.valid_from)
    end = correction.valid_to or (parse_end_time(fact.valid_to) if fact.end_is_stated else None)
    if end and not correction.valid_to and fact.valid_to == fact.valid_from:
        end = start  # a single-period fact remains a single-period fact
    qualifiers = {**deserialize_qualifiers(fact.qualifiers), **correction.qualifiers}
    correction = replace(
        correction, qualifiers=qualifiers, valid_from=start, valid_to=end, replaces=min(retracted_observations)
    )
    return correction, list(retracted_observations.values())


def _get_live_quotes(tx: WriteTransaction, proposal_id: int) -> list[_LiveQuote]:
    query = """
        SELECT document_id, version, sentence, start, dated FROM live_quotes
        WHERE kb = %(kb)s AND proposal_id = %(id)s"""
    return tx.execute(query, _LiveQuote, id=proposal_id)


def _remove_learned_aliases(tx: WriteTransaction, proposal: Proposal) -> None:
    """Remove the aliases that confirming `proposal` added, but not the name of an entity that it created."""
    for reference in proposal.statement.entity_references:
        tx.execute(
            """
            UPDATE names SET invalidated_at = %(transaction_time)s WHERE kb = %(kb)s AND entity_id = %(entity_id)s
            AND folded = %(folded)s AND recorded_at = %(decided_at)s AND invalidated_at IS NULL
            AND recorded_at > (SELECT min(recorded_at) FROM entities WHERE kb = %(kb)s AND id = %(entity_id)s)
            """,
            entity_id=reference.entity_id, folded=fold_text(reference.name), decided_at=proposal.recorded_at,
        )  # fmt: skip
