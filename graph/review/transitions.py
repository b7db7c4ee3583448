"""Proposal status transitions caused by changes to documents and facts."""

from dataclasses import replace
from typing import Any, LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger import entities
from graph.ledger.observations import Observation
from graph.ledger.timelines import row_to_triple
from graph.ledger.transaction import WriteTransaction
from graph.model.time_values import parse_optional_time
from graph.review import matching
from graph.review.enqueue import link_if_known
from graph.review.proposals import Proposal, store_proposals
from graph.text import fold_text

_EVIDENCE_DATE_SQL: LiteralString = (
    "(SELECT max(time_prefix(dated, false)) FROM quotes WHERE kb = %(kb)s AND proposal_id = p.id) AS document_date"
)
_ALL_SUPPORT_SQL: LiteralString = (
    "SELECT *, false AS is_rejected FROM proposals WHERE kb = %(kb)s AND status = 'support'"
)
_AFFECTED_SUPPORT_SQL: LiteralString = f"""
    SELECT p.*, p.predicate = ANY(affected.rejected_keys) AS is_rejected FROM (
        SELECT entity, array_agg(DISTINCT predicate) AS invalidated_keys,
               array_agg(DISTINCT predicate) FILTER (WHERE closed_as = 'rejected') AS rejected_keys FROM facts,
        LATERAL (VALUES (subject), (CASE WHEN predicate = ANY(%(symmetric)s::text[]) THEN object END)) ends (entity)
        WHERE kb = %(kb)s AND invalidated_at = %(transaction_time)s GROUP BY entity
    ) affected, LATERAL (
        SELECT entity UNION SELECT id FROM entities WHERE kb = %(kb)s AND canonical = entity AND invalidated_at IS NULL
    ) members (id), LATERAL (
        SELECT * FROM proposals
        WHERE kb = %(kb)s AND subject_id = members.id AND status = 'support' {OPTIMIZATION_FENCE}) p
    WHERE p.predicate = ANY(affected.invalidated_keys) OR p.predicate = ANY(%(mapped)s::text[]) OR p.action = 'end'"""


def sync_with_documents(tx: WriteTransaction, document_ids: list[int]) -> int:
    """Withdraw undecided proposals that lost their last live quote, and restore those that regained one.

    Return the number of proposals changed. After a restore, call it once the document's facts are back.
    """
    rows = tx.execute(
        f"""
        SELECT p.*, {_EVIDENCE_DATE_SQL} FROM (
            SELECT DISTINCT q.proposal_id FROM unnest(%(document_ids)s::bigint[]) n,
            LATERAL (SELECT proposal_id FROM quotes WHERE kb = %(kb)s AND document_id = n {OPTIMIZATION_FENCE}) q
        ) q, LATERAL (
            SELECT * FROM proposals WHERE kb = %(kb)s AND id = q.proposal_id ORDER BY recorded_at DESC LIMIT 1) p
        WHERE p.status IN ('pending', 'support', 'withdrawn') AND (p.status = 'withdrawn') = (
            (SELECT true FROM live_quotes WHERE kb = %(kb)s AND proposal_id = p.id LIMIT 1) IS NOT NULL)
        ORDER BY p.id
        """,
        document_ids=document_ids,
    )
    withdrawn = [replace(Proposal.from_row(row), status="withdrawn") for row in rows if row.status != "withdrawn"]
    store_proposals(tx, withdrawn)
    restored_count = sum(_restore_proposal(tx, row) for row in rows if row.status == "withdrawn")
    _undo_requeueing(tx, document_ids)
    return len(withdrawn) + restored_count


def _restore_proposal(tx: WriteTransaction, row: Any) -> bool:
    """Restore the withdrawn proposal `row` unless its statement has been proposed again, and return whether it was."""
    duplicates = tx.execute(
        """
        SELECT id, status FROM proposals WHERE kb = %(kb)s AND fingerprint = %(fingerprint)s AND invalidated_at IS NULL
        AND status <> 'withdrawn' AND (status <> 'confirmed' OR recorded_at > %(withdrawn_at)s)
        ORDER BY recorded_at DESC LIMIT 1
        """,
        fingerprint=row.fingerprint,
        withdrawn_at=row.recorded_at,
    )
    support = _convert_to_support(tx, row)
    if duplicates and duplicates[0].status in ("pending", "support"):
        tx.execute(
            """
            INSERT INTO quotes SELECT (jsonb_populate_record(q, jsonb_build_object(
                'proposal_id', %(duplicate_id)s::bigint, 'recorded_at', %(transaction_time)s::timestamptz))).*
            FROM quotes q WHERE kb = %(kb)s AND proposal_id = %(id)s ON CONFLICT DO NOTHING
            """,
            id=row.id,
            duplicate_id=duplicates[0].id,
        )
        return False
    if duplicates and not support:
        return False
    store_proposals(tx, [support or replace(Proposal.from_row(row), status="pending")])
    return True


def _undo_requeueing(tx: WriteTransaction, document_ids: list[int]) -> None:
    """Return to "support" the proposals that became pending when one of the restored `document_ids` was deleted."""
    rows = tx.execute(
        f"""
        SELECT p.*, {_EVIDENCE_DATE_SQL} FROM proposals p
        WHERE kb = %(kb)s AND status = 'pending' AND invalidated_at IS NULL AND recorded_at < %(transaction_time)s
        AND recorded_at = ANY(ARRAY(
            SELECT d.invalidated_at FROM unnest(%(document_ids)s::bigint[]) n,
            LATERAL (SELECT * FROM documents WHERE kb = %(kb)s AND id = n {OPTIMIZATION_FENCE}) d))
        """,
        document_ids=document_ids,
    )
    store_proposals(tx, [support for row in rows if (support := _convert_to_support(tx, row))])


def _convert_to_support(tx: WriteTransaction, row: Any) -> Proposal | None:
    """Return the proposal `row` with the status "support" if a fact covers its statement, and otherwise None."""
    proposal = Proposal.from_row(row)
    references = proposal.statement.entity_references
    entities_by_name = entities.find_entities_by_names(tx.conn, tx.kb, [fold_text(item.name) for item in references])
    statement = link_if_known(tx, proposal.statement, entities_by_name, parse_optional_time(row.document_date))
    return replace(proposal, status="support", statement=statement) if statement else None


def requeue_orphaned_support(tx: WriteTransaction, *, check_all: bool = False) -> None:
    """Make a "support" proposal pending once no fact covers its statement.

    Unless `check_all` is set, only proposals about the facts that `tx` invalidated are checked.
    """
    if not tx.execute("SELECT 1 FROM proposals WHERE kb = %(kb)s AND status = 'support' LIMIT 1"):
        return
    rows = tx.execute(
        f"""
        SELECT p.*, coalesce(s.canonical, s.id) AS subject, coalesce(o.canonical, o.id) AS object,
               {_EVIDENCE_DATE_SQL}
        FROM ({_ALL_SUPPORT_SQL if check_all else _AFFECTED_SUPPORT_SQL}) p
        LEFT JOIN entity_at(%(kb)s, p.subject_id, %(transaction_time)s) s ON true
        LEFT JOIN entity_at(%(kb)s, p.object_id, %(transaction_time)s) o ON true
        WHERE p.invalidated_at IS NULL AND p.recorded_at < %(transaction_time)s
        """,
        symmetric=[key for key, predicate in tx.ontology.predicates.items() if predicate.symmetric],
        mapped=[key for key, predicate in tx.ontology.predicates.items() if predicate.mapped_to],
    )
    store_proposals(
        tx, [replace(Proposal.from_row(row), status="pending") for row in rows if not _is_still_known(tx, row)]
    )


def _is_still_known(tx: WriteTransaction, row: Any) -> bool:
    is_erased = row.subject is None or (row.object is None and row.value is None)
    if is_erased or row.predicate not in tx.ontology.predicates:
        return False
    statement = Proposal.from_row(row).statement
    triple = row_to_triple(row)._replace(predicate=tx.ontology.get_canonical_predicate(row.predicate).key)
    # A statement that a fact held is not new information just because the fact has since ended.
    evidence_date = parse_optional_time(row.document_date) if row.is_rejected or statement.action == "end" else None
    return matching.is_already_known(
        tx,
        statement.action,
        Observation(triple, statement.qualifiers, statement.valid_from, statement.valid_to, evidence_date),
    )
