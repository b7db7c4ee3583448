"""Use cases that decide proposals and stale evidence."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.documents import versions
from graph.documents.versions import Document
from graph.errors import InvalidInputError, InvalidStateError
from graph.ledger import entities
from graph.ledger.transaction import WriteTransaction
from graph.model.extraction import EntityMention, ExtractedFact, LiteralMention
from graph.model.locale import DateOrder
from graph.model.ontology import Ontology
from graph.query.facts import Fact
from graph.query.snapshot import get_transaction_snapshot
from graph.query.write_effects import WriteEffects, get_write_effects
from graph.review import concurrency, decisions, names, queries, stale_evidence
from graph.review.concurrency import ProposalVersions
from graph.review.enqueue import enqueue_proposals
from graph.review.proposals import EntityReference, Proposal, Statement
from graph.services.results import WriteResult
from graph.services.transactions import write_transaction

_MAX_PREVIEW_EFFECTS = 10


@dataclass(frozen=True)
class ReviewResult(WriteResult):
    ontology: Ontology
    """The ontology at the end of the transaction. A confirmation may add an inferred predicate."""
    proposals: list[Proposal]
    """The new versions of the proposals that changed."""


@dataclass(frozen=True)
class ConfirmationPreview:
    effects: WriteEffects
    conflicting_facts: list[Fact]
    """The facts that the confirmation would end or conflict with, unless the reviewer marks both as true."""


def confirm_proposals(
    conn: Connection,
    auth: AuthContext,
    proposal_ids: Collection[int],
    versions: ProposalVersions | None = None,
    *,
    date_order: DateOrder | None = None,
) -> ReviewResult:
    """Confirm the undecided proposals among `proposal_ids`, and reconcile their facts.

    If one has an ambiguous date and `date_order` is None, none is confirmed.
    With `versions`, this and the other decisions fail if a proposal was edited after the reviewer saw it.
    """
    with write_transaction(conn, auth, "review.confirm") as tx:
        concurrency.check_statements_unchanged(tx, versions)
        proposals = decisions.confirm_proposals(tx, proposal_ids, date_order=date_order)
    return ReviewResult(tx.transaction_time, tx.ontology, proposals)


def confirm_keeping_both(
    conn: Connection,
    auth: AuthContext,
    proposal_id: int,
    repeat_ids: Collection[int] = (),
    versions: ProposalVersions | None = None,
) -> ReviewResult:
    """Confirm `proposal_id` and its repeats, and record that the facts it would end or conflict with also hold."""
    conflicting_ids = [fact.id for fact in preview_confirmation(conn, auth, proposal_id).conflicting_facts]
    with write_transaction(conn, auth, "review.confirm") as tx:
        concurrency.check_statements_unchanged(tx, versions)
        proposals = decisions.confirm_proposals(tx, [proposal_id, *repeat_ids], both_hold=conflicting_ids)
    return ReviewResult(tx.transaction_time, tx.ontology, proposals)


def reject_proposals(
    conn: Connection, auth: AuthContext, proposal_ids: Collection[int], versions: ProposalVersions | None = None
) -> ReviewResult:
    """Reject the undecided proposals among `proposal_ids`. The same statement is not queued again."""
    with write_transaction(conn, auth, "review.reject") as tx:
        concurrency.check_statements_unchanged(tx, versions)
        proposals = decisions.reject_proposals(tx, proposal_ids)
    return ReviewResult(tx.transaction_time, tx.ontology, proposals)


def decide_group(
    conn: Connection,
    auth: AuthContext,
    confirmed_ids: Collection[int],
    rejected_ids: Collection[int],
    versions: ProposalVersions | None = None,
) -> ReviewResult:
    """Confirm `confirmed_ids` and reject `rejected_ids` as one decision, which one undo reverts."""
    with write_transaction(conn, auth, "review.decide") as tx:
        concurrency.check_statements_unchanged(tx, versions)
        proposals = decisions.reject_proposals(tx, rejected_ids) + decisions.confirm_proposals(tx, confirmed_ids)
        tx.detail["proposals"] = [proposal.id for proposal in proposals]
    return ReviewResult(tx.transaction_time, tx.ontology, proposals)


def reopen_proposals(
    conn: Connection, auth: AuthContext, proposal_ids: Collection[int], versions: ProposalVersions | None = None
) -> ReviewResult:
    """Undo the confirmation or rejection of `proposal_ids`."""
    with write_transaction(conn, auth, "review.reopen") as tx:
        concurrency.check_decisions_unchanged(tx, versions)
        proposals = decisions.reopen_proposals(tx, proposal_ids)
    return ReviewResult(tx.transaction_time, tx.ontology, proposals)


def undo_last_decision(conn: Connection, auth: AuthContext) -> ReviewResult:
    """Undo the caller's own latest decision that is still in force."""
    with write_transaction(conn, auth, "review.reopen") as tx:
        proposal_ids, audit_detail = concurrency.find_last_own_decision(tx)
        proposals = decisions.reopen_proposals(tx, proposal_ids)
        if name_id := audit_detail.get("ignored_name"):
            names.delete_ignored_name(tx, name_id, missing_ok=True)
    return ReviewResult(tx.transaction_time, tx.ontology, proposals)


def edit_proposal(
    conn: Connection,
    auth: AuthContext,
    proposal_id: int,
    statement: Statement,
    *,
    confirm: bool = False,
    versions: ProposalVersions | None = None,
) -> ReviewResult:
    """Replace the statement of `proposal_id`. With `confirm`, also confirm it; a failure then reverts the edit."""
    with conn.transaction():
        with write_transaction(conn, auth, "review.edit") as tx:
            concurrency.check_statements_unchanged(tx, versions)
            proposal = decisions.edit_proposal(tx, proposal_id, statement)
        if confirm:
            return confirm_proposals(conn, auth, [proposal_id])
    return ReviewResult(tx.transaction_time, tx.ontology, [proposal])


def select_proposal_entity(
    conn: Connection, auth: AuthContext, proposal_id: int, role: Literal["subject", "object"], entity_id: int | None
) -> ReviewResult:
    """Link the subject or object of `proposal_id` to `entity_id`, with the meaning of `EntityReference.entity_id`.

    The name stays as in the sentence, and becomes an alias of the entity on confirmation.
    """
    with write_transaction(conn, auth, "review.edit") as tx:
        statement = queries.get_proposals(get_transaction_snapshot(tx), [proposal_id])[0].statement
        if role == "subject":
            statement = replace(statement, subject=replace(statement.subject, entity_id=entity_id))
        elif isinstance(statement.object, EntityReference):
            statement = replace(statement, object=replace(statement.object, entity_id=entity_id))
        else:
            raise InvalidInputError("role is 'object', but this proposal's object is a value, not an entity.")
        proposal = decisions.edit_proposal(tx, proposal_id, statement)
    return ReviewResult(tx.transaction_time, tx.ontology, [proposal])


def select_proposal_date_order(
    conn: Connection, auth: AuthContext, proposal_id: int, date_order: DateOrder
) -> ReviewResult:
    """Replace the ambiguous dates of `proposal_id` with their reading in `date_order`."""
    with write_transaction(conn, auth, "review.edit") as tx:
        [proposal] = queries.get_proposals(get_transaction_snapshot(tx), [proposal_id])
        interpretations = proposal.statement.date_interpretations
        if not interpretations:
            raise InvalidStateError(
                "The proposal's date is not ambiguous, or is already selected. Edit it to change it."
            )
        proposal = decisions.edit_proposal(tx, proposal_id, interpretations[date_order])
    return ReviewResult(tx.transaction_time, tx.ontology, [proposal])


def preview_confirmation(conn: Connection, auth: AuthContext, proposal_id: int) -> ConfirmationPreview:
    """Confirm `proposal_id` in a transaction that is rolled back, and return the effects."""
    with write_transaction(conn, auth, "review.confirm", preview=True) as tx:
        [proposal] = decisions.confirm_proposals(tx, [proposal_id])
        effects = get_write_effects(tx, limit=_MAX_PREVIEW_EFFECTS)
        return ConfirmationPreview(effects, _find_conflicting_facts(tx, proposal.statement, effects))


def add_missed_fact(conn: Connection, auth: AuthContext, document_id: int, sentence: str, statement: Statement) -> int:
    """Propose and confirm `statement` in one step, and return the proposal's id.

    The fact quotes `sentence` from `document_id`, and can be undone like any other confirmation.
    """
    with conn.transaction():
        with write_transaction(conn, auth, "review.add") as tx:
            document, start = _locate_sentence(tx, document_id, sentence)
            document = replace(document, user_id=auth.user_id, token_id=None)
            statement = decisions.validate_statement(tx, statement)
            extracted_facts = [_build_extracted_fact(statement, sentence)]
            [(proposal, outcome)] = enqueue_proposals(tx, document, sentence, extracted_facts, start)
        if outcome == "rejected_before":
            reopen_proposals(conn, auth, [proposal.id])
            with write_transaction(conn, auth, "review.add") as tx:
                enqueue_proposals(tx, document, sentence, extracted_facts, start)
        edit_proposal(conn, auth, proposal.id, statement, confirm=True)
    return proposal.id


def keep_stale_evidence(conn: Connection, auth: AuthContext, observation_id: int) -> WriteResult:
    """Keep `observation_id` as evidence, although its document no longer contains its quote."""
    with write_transaction(conn, auth, "evidence.keep") as tx:
        stale_evidence.keep_stale_evidence(tx, observation_id)
    return WriteResult(tx.transaction_time)


def withdraw_stale_evidence(conn: Connection, auth: AuthContext, observation_id: int) -> WriteResult:
    """Withdraw the stale `observation_id`. Its fact is removed unless another source supports it."""
    with write_transaction(conn, auth, "evidence.withdraw") as tx:
        stale_evidence.withdraw_stale_evidence(tx, observation_id)
    return WriteResult(tx.transaction_time)


def _find_conflicting_facts(tx: WriteTransaction, statement: Statement, effects: WriteEffects) -> list[Fact]:
    """Return the facts from before `tx` that the confirmed `statement` ended or conflicts with."""
    if statement.action != "add":
        return []
    endpoint_ids = {
        entities.get_canonical_entity(tx, reference.entity_id).id
        for reference in statement.entity_references
        if reference.entity_id
    }
    previous_versions = {new_fact.id: old_fact for old_fact, new_fact in effects.revised}
    ended_facts = [
        old_fact
        for old_fact, new_fact in effects.revised
        if (old_fact.valid_to, old_fact.holds_to) != (new_fact.valid_to, new_fact.holds_to)
    ]
    conflict_members = [previous_versions.get(fact.id, fact) for pair in effects.conflicts for fact in pair]
    facts_by_id = {
        fact.id: fact
        for fact in ended_facts + conflict_members
        if fact.recorded_at < tx.transaction_time and not _matches_statement(fact, statement, endpoint_ids)
    }
    return list(facts_by_id.values())


def _matches_statement(fact: Fact, statement: Statement, endpoint_ids: set[int]) -> bool:
    if isinstance(statement.object, EntityReference):
        return {fact.subject_id, fact.object_id} == endpoint_ids
    return fact.subject_id in endpoint_ids and fact.value == statement.object.value


def _locate_sentence(tx: WriteTransaction, document_id: int, sentence: str) -> tuple[Document, int]:
    """Return the current version of `document_id`, and the offset of `sentence` in its text."""
    document, is_deleted = versions.get_latest_document(tx, document_id)
    if is_deleted:
        raise InvalidStateError(f"The document {document.path!r} is deleted. Restore it first.")
    query = """
        SELECT strpos(text, %(sentence)s) - 1 FROM contents
        WHERE kb = %(kb)s AND document_id = %(id)s AND version = %(version)s"""
    [start] = tx.execute(query, int, sentence=sentence, id=document_id, version=document.version)
    if not sentence or start < 0:
        raise InvalidInputError(
            f"The quote {sentence[:80]!r} does not occur in the current text of {document.path!r}. "
            "Copy it from the document word for word."
        )
    return document, start


def _build_extracted_fact(statement: Statement, sentence: str) -> ExtractedFact:
    def locate_mention(reference: EntityReference) -> EntityMention:
        start = sentence.find(reference.name)
        span = (start, start + len(reference.name)) if start >= 0 else None
        return EntityMention(reference.name, reference.class_key, span)

    object = statement.object if isinstance(statement.object, LiteralMention) else locate_mention(statement.object)
    return ExtractedFact(
        statement.action, locate_mention(statement.subject), statement.predicate, object, (0, len(sentence)), 1.0,
        statement.inferred, statement.qualifiers, statement.valid_from, statement.valid_to, extractor="user",
    )  # fmt: skip
