"""Stale evidence: quotes that a later document version no longer contains. Their facts remain until reviewed."""

from dataclasses import dataclass
from datetime import datetime
from typing import LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.errors import InvalidStateError
from graph.ledger import decisions
from graph.ledger.timelines import row_to_triple
from graph.ledger.transaction import WriteTransaction
from graph.query import facts
from graph.query.facts import Fact
from graph.query.snapshot import Snapshot, get_transaction_snapshot

_STALE_EVIDENCE_SQL: LiteralString = f"""
    FROM dropped_sentences s, document_at(%(kb)s, s.document_id, %(as_of)s) d, LATERAL (
        SELECT * FROM observations WHERE kb = %(kb)s AND document_id = s.document_id {OPTIMIZATION_FENCE}) o, LATERAL (
        SELECT fact_id FROM evidence WHERE kb = %(kb)s AND observation_id = o.id AND invalidated_at IS NULL LIMIT 1) e
    WHERE s.kb = %(kb)s AND s.invalidated_at IS NULL AND o.version = s.version AND o.quote_start = s.start
      AND (SELECT true FROM kept_evidence WHERE kb = %(kb)s AND observation_id = o.id) IS NULL"""


@dataclass(frozen=True)
class StaleEvidence:
    observation_id: int
    fact: Fact
    document_id: int
    path: str
    version: int
    """The document version that contained the quote."""
    quote: str
    dropped_at: datetime


def update_dropped_sentences(tx: WriteTransaction, document_id: int, text: str) -> None:
    """Record which quoted sentences the new `text` lacks, and which it restores. Whitespace differences are ignored."""
    rows = tx.execute(
        """
        SELECT q.*, (SELECT true FROM dropped_sentences WHERE kb = %(kb)s AND document_id = %(id)s
                     AND version = q.version AND start = q.start AND invalidated_at IS NULL) AS dropped
        FROM (SELECT version, start, sentence FROM quotes WHERE kb = %(kb)s AND document_id = %(id)s UNION
              SELECT version, quote_start, quote FROM observations
              WHERE kb = %(kb)s AND document_id = %(id)s AND quote_start IS NOT NULL) q
        """,
        id=document_id,
    )
    normalized_text = " ".join(text.split()) if rows else ""
    missing_keys = {(row.version, row.start) for row in rows if " ".join(row.sentence.split()) not in normalized_text}
    dropped_keys = {(row.version, row.start) for row in rows if row.dropped}
    tx.insert_rows(
        "dropped_sentences", "document_id, version, start", [(document_id, *key) for key in missing_keys - dropped_keys]
    )
    for version, start in dropped_keys - missing_keys:
        tx.execute(
            """
            UPDATE dropped_sentences SET invalidated_at = %(transaction_time)s
            WHERE kb = %(kb)s AND document_id = %(id)s
            AND version = %(version)s AND start = %(start)s AND invalidated_at IS NULL
            """,
            id=document_id, version=version, start=start,
        )  # fmt: skip


def list_stale_evidence(snapshot: Snapshot, *, after: int = 0, limit: int = 50) -> list[StaleEvidence]:
    """List currently stale evidence, regardless of `snapshot.as_of`.

    `after` is the previous page's last observation id.
    """
    rows = snapshot.fetch_rows(
        f"""
        SELECT o.id, e.fact_id, o.document_id, d.path, o.version, o.quote, s.recorded_at
        {_STALE_EVIDENCE_SQL} AND o.id > %(after)s ORDER BY o.id LIMIT %(limit)s
        """,
        after=after,
        limit=limit,
    )
    facts_by_id = {fact.id: fact for fact in facts.get_facts(snapshot, list({row.fact_id for row in rows}))}
    return [
        StaleEvidence(
            row.id, facts_by_id[row.fact_id], row.document_id, row.path, row.version, row.quote, row.recorded_at
        )
        for row in rows
        if row.fact_id in facts_by_id
    ]


def count_stale_evidence(snapshot: Snapshot) -> int:
    return snapshot.fetch_rows(f"SELECT count(*) {_STALE_EVIDENCE_SQL}", int)[0]


def keep_stale_evidence(tx: WriteTransaction, observation_id: int) -> None:
    """Mark a stale observation as still valid. If its fact has ended, the caller must also end the fact."""
    document_id = _require_stale_observation(tx, observation_id)
    tx.insert_rows("kept_evidence", "observation_id, document_id", [(observation_id, document_id)])


def withdraw_stale_evidence(tx: WriteTransaction, observation_id: int) -> None:
    """Withdraw a stale observation. Its fact is removed unless another source supports it."""
    _require_stale_observation(tx, observation_id)
    query = (
        "UPDATE observations SET invalidated_at = %(transaction_time)s WHERE kb = %(kb)s AND id = %(id)s RETURNING *"
    )
    decisions.reconcile_and_retire(tx, [row_to_triple(row) for row in tx.execute(query, id=observation_id)])


def _require_stale_observation(tx: WriteTransaction, observation_id: int) -> int:
    """Return the document id of `observation_id`, or raise `InvalidStateError` if it is not stale."""
    tx.detail["observation"] = observation_id
    query = f"SELECT o.document_id {_STALE_EVIDENCE_SQL} AND o.id = %(id)s"
    document_ids = get_transaction_snapshot(tx).fetch_rows(query, int, id=observation_id)
    if not document_ids:
        raise InvalidStateError("The evidence is not stale, or has already been kept or withdrawn.")
    return document_ids[0]
