"""Manual entry of a fact, with entities referenced by name as in a proposal."""

from graph.ledger import decisions
from graph.ledger.observations import Observation
from graph.ledger.transaction import WriteTransaction
from graph.model.extraction import LiteralMention
from graph.model.facts import Triple
from graph.model.literals import Value
from graph.model.ontology import get_predicate
from graph.model.time_values import make_time_value
from graph.query import facts
from graph.query.snapshot import get_transaction_snapshot
from graph.review.entity_linking import find_named_member, link_entity
from graph.review.proposals import Statement


def record_manual_fact(tx: WriteTransaction, statement: Statement, *, corrected_fact_id: int | None = None) -> int:
    """Record `statement` and return its subject's id.

    The evidence date is now or, for a correction, the time at which the corrected fact held.
    """
    predicate = tx.ontology.get_canonical_predicate(get_predicate(tx.ontology, statement.predicate).key)
    subject = link_entity(tx, statement.subject, predicate.domain).id
    object: int | Value
    if isinstance(statement.object, LiteralMention):
        object = statement.object.value
    else:
        object = find_named_member(tx, link_entity(tx, statement.object, predicate.range).id, statement.object.name)
    triple = Triple(find_named_member(tx, subject, statement.subject.name), predicate.key, object)
    observation = Observation(
        triple, statement.qualifiers, statement.valid_from, statement.valid_to, make_time_value(tx.transaction_time)
    )
    if corrected_fact_id is None:
        decisions.assert_fact(tx, observation)
        return subject
    corrected_fact = facts.get_fact(get_transaction_snapshot(tx), corrected_fact_id)
    evidence_time = (
        corrected_fact.holds_to
        if statement.valid_to == corrected_fact.valid_to == "unknown"
        else corrected_fact.holds_from
    )
    if statement.valid_to != "unknown" or corrected_fact.valid_to == "unknown":
        observation.evidence_date = make_time_value(evidence_time) if evidence_time else None
    decisions.correct_fact(tx, corrected_fact_id, observation)
    return subject
