"""Use cases that apply one correction to many proposals, and that remove what extraction has learned."""

from dataclasses import replace

from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import InvalidInputError, InvalidStateError
from graph.ledger import entities
from graph.model.ontology import get_class
from graph.query.snapshot import get_transaction_snapshot
from graph.review import decisions, names, pattern_edits, queries
from graph.review.names import NameCorrection
from graph.review.proposals import NEW_ENTITY_ID, EntityReference, store_proposals
from graph.services.results import WriteResult
from graph.services.review import ReviewResult
from graph.services.transactions import write_transaction
from graph.text import validate_entity_name


def correct_name(conn: Connection, auth: AuthContext, name: str, replacement: EntityReference) -> ReviewResult:
    """Give every pending proposal with `name` the name, class and link of `replacement`. They remain pending."""
    replacement = replace(replacement, name=validate_entity_name(replacement.name))
    if replacement.entity_id == NEW_ENTITY_ID:
        raise InvalidInputError("Each proposal would create its own new entity. Confirm one, then link the others.")
    with write_transaction(conn, auth, "review.correct_name") as tx:
        if replacement.entity_id:
            entities.get_entity(tx, replacement.entity_id)
        if replacement.class_key:
            replacement = replace(replacement, class_key=get_class(tx.ontology, replacement.class_key).key)
        proposals = names.build_corrected_proposals(get_transaction_snapshot(tx), NameCorrection(name, replacement))
        if not proposals:
            raise InvalidStateError(f"This would change no pending proposal with the name {name[:60]!r}.")
        store_proposals(tx, proposals)
        tx.detail["proposals"] = [proposal.id for proposal in proposals]
    return ReviewResult(tx.transaction_time, tx.ontology, proposals)


def ignore_name(conn: Connection, auth: AuthContext, name: str) -> ReviewResult:
    """Reject every pending proposal with `name`, and stop queueing extracted facts that use it."""
    name = validate_entity_name(name)
    with write_transaction(conn, auth, "review.ignore_name") as tx:
        proposal_ids = [proposal.id for proposal in names.list_proposals_with_name(get_transaction_snapshot(tx), name)]
        if not proposal_ids:
            raise InvalidStateError(f"No pending proposal has the name {name[:60]!r}.")
        proposals = decisions.reject_proposals(tx, proposal_ids)
        tx.detail["ignored_name"] = names.insert_ignored_name(tx, name)
    return ReviewResult(tx.transaction_time, tx.ontology, proposals)


def remove_ignored_name(conn: Connection, auth: AuthContext, name_id: int) -> WriteResult:
    """Queue extracted facts with the ignored name `name_id` again. Its rejected proposals remain rejected."""
    with write_transaction(conn, auth, "review.unignore_name") as tx:
        names.delete_ignored_name(tx, name_id)
    return WriteResult(tx.transaction_time)


def remove_pattern_edit(conn: Connection, auth: AuthContext, proposal_id: int) -> WriteResult:
    """Reset the extractor's feedback for the pattern of `proposal_id`. Its confirmed facts remain."""
    with write_transaction(conn, auth, "review.reset_pattern") as tx:
        [proposal] = queries.get_proposals(get_transaction_snapshot(tx), [proposal_id])
        pattern_edits.reset_pattern_feedback(tx, proposal.pattern)
        tx.detail["proposals"] = [proposal_id]
    return WriteResult(tx.transaction_time)
