"""Proposal queries at a transaction time."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, LiteralString
from uuid import UUID

from graph.db.connection import Connection
from graph.db.planner import OPTIMIZATION_FENCE
from graph.ledger.entities import find_entities_by_names
from graph.model.extraction import PatternFeedback
from graph.model.ids import make_not_found_error
from graph.query.entity_lookup import list_entity_names
from graph.query.facts import Fact
from graph.query.history import TransactionInfo, get_transaction_info
from graph.query.snapshot import Snapshot
from graph.review.proposals import Proposal, ProposalStatus, Quote
from graph.text import fold_text

MAX_QUOTES_PER_PROPOSAL = 20
CONFIDENCE_RANGES = {None: (0.0, 1.0), "high": (0.85, 1.0), "medium": (0.6, 0.85 - 1e-9), "low": (0.0, 0.6 - 1e-9)}
_MAX_FEEDBACK_DECISIONS = 50

IS_FEEDBACK_SQL: LiteralString = """(
    SELECT true FROM feedback_exclusions x
    WHERE x.kb = %(kb)s AND x.proposal_id = p.id AND x.recorded_at >= p.recorded_at LIMIT 1) IS NULL"""

# Quarantine hides a token's quotes from agents at every transaction time. Users still see them.
_QUOTE_VISIBLE_SQL: LiteralString = "q.recorded_at <= %(as_of)s AND NOT (%(is_token)s AND quarantined(q.token_id))"
_HAS_VISIBLE_QUOTE_SQL: LiteralString = (
    f"SELECT true FROM quotes q WHERE q.kb = %(kb)s AND q.proposal_id = p.id AND {_QUOTE_VISIBLE_SQL}"
)


@dataclass(frozen=True)
class ProposalFilter:
    status: ProposalStatus | None = "pending"
    token_id: UUID | None = None
    document_id: int | None = None
    predicate: str | None = None
    min_confidence: float = 0.0
    max_confidence: float = 1.0
    entity_name: str | None = None
    """A subject or object name. It also selects the aliases of, and links to, the entities with that name."""


def list_proposals(snapshot: Snapshot, filters: ProposalFilter, *, after: int = 0, limit: int = 50) -> list[Proposal]:
    """Return proposals oldest first, so that those from one sentence are adjacent.

    `after` is the previous page's last id.
    """
    source, condition, parameters = build_filter_sql(snapshot, filters, after)
    # Both columns give the same order, but the source's own lets its index scan stop at the limit.
    order: LiteralString = "n.proposal_id" if filters.document_id is not None or filters.token_id else "p.id"
    query = f"SELECT p.* FROM {source} WHERE {condition} ORDER BY {order} LIMIT %(limit)s"
    return _attach_quotes(snapshot, snapshot.fetch_rows(query, limit=limit, **parameters))


def build_filter_sql(
    snapshot: Snapshot, filters: ProposalFilter, after: int = 0
) -> tuple[LiteralString, LiteralString, dict[str, Any]]:
    """Return the FROM clause, WHERE condition and parameters that select the proposals `p` that match `filters`."""
    source: LiteralString = "proposals p"
    if filters.document_id is not None or filters.token_id:
        quote_condition: LiteralString = (
            "token_id = %(token_id)s" if filters.document_id is None else "document_id = %(document_id)s"
        )
        source = f"""
            (SELECT DISTINCT proposal_id FROM quotes
             WHERE kb = %(kb)s AND {quote_condition} AND proposal_id > %(after)s ORDER BY 1) n,
            LATERAL (SELECT * FROM proposals WHERE kb = %(kb)s AND id = n.proposal_id {OPTIMIZATION_FENCE}) p"""
    status_condition: LiteralString = "p.status = %(status)s" if filters.status else "true"
    condition = f"""
        p.kb = %(kb)s AND p.id > %(after)s AND {status_condition}
        AND visible_at(p.recorded_at, p.invalidated_at, %(as_of)s)
        AND p.predicate = coalesce(%(predicate)s, p.predicate)
        AND p.confidence BETWEEN %(min_confidence)s AND %(max_confidence)s
        AND ({_HAS_VISIBLE_QUOTE_SQL} AND (%(token_id)s::uuid IS NULL OR q.token_id = %(token_id)s) LIMIT 1)"""
    parameters = {"after": after, "is_token": bool(snapshot.auth.token), **vars(filters)}
    if filters.entity_name:
        folded_name = fold_text(filters.entity_name)
        entities = find_entities_by_names(snapshot.conn, snapshot.auth.kb, [folded_name]).get(folded_name, [])
        aliases = [fold_text(alias.name) for entity in entities for alias in list_entity_names(snapshot, entity.id)]
        parameters |= {"names": [folded_name, *aliases], "entity_ids": [entity.id for entity in entities]}
        condition += """
            AND (ARRAY[p.subject_folded, p.object_folded] && %(names)s::text[]
                 OR ARRAY[p.subject_id, p.object_id] && %(entity_ids)s::bigint[])"""
    return source, condition, parameters


def get_proposals(snapshot: Snapshot, proposal_ids: Collection[int]) -> list[Proposal]:
    rows = snapshot.fetch_rows(
        f"""
        SELECT p.* FROM unnest(%(ids)s::bigint[]) n, LATERAL (
            SELECT * FROM proposals WHERE kb = %(kb)s AND id = n AND recorded_at <= %(as_of)s
            ORDER BY recorded_at DESC LIMIT 1) p
        WHERE ({_HAS_VISIBLE_QUOTE_SQL} LIMIT 1)
        """,
        ids=list(dict.fromkeys(proposal_ids)),
        is_token=bool(snapshot.auth.token),
    )
    if len(rows) < len(set(proposal_ids)):
        raise make_not_found_error("proposal")
    return _attach_quotes(snapshot, rows)


def list_unreviewed_evidence(snapshot: Snapshot, fact: Fact, limit: int = 20) -> list[Proposal]:
    """List the proposals that repeat `fact` and that no user has reviewed."""
    rows = snapshot.fetch_rows(
        f"""
        SELECT p.id FROM unnest(%(endpoint_ids)s::bigint[]) n, LATERAL (
            SELECT n UNION SELECT id FROM entities WHERE kb = %(kb)s AND canonical = n
            AND visible_at(recorded_at, invalidated_at, %(as_of)s)
        ) member (id), LATERAL (
            SELECT * FROM proposals WHERE kb = %(kb)s AND subject_id = member.id AND predicate = ANY(%(keys)s)
            AND status = 'support' AND visible_at(recorded_at, invalidated_at, %(as_of)s) {OPTIMIZATION_FENCE}) p
        WHERE (p.value = %(value)s OR (SELECT coalesce(canonical, id) FROM entity_at(%(kb)s, p.object_id, %(as_of)s))
                                      = CASE n WHEN %(subject)s THEN %(object)s ELSE %(subject)s END::bigint)
          AND starts_with(coalesce(%(valid_from)s, ''), coalesce(p.valid_from, ''))
          AND (SELECT true FROM quotes q WHERE kb = %(kb)s AND proposal_id = p.id AND recorded_at <= %(as_of)s
               AND NOT quarantined(token_id) LIMIT 1)
        ORDER BY p.id LIMIT %(limit)s
        """,
        endpoint_ids=[fact.subject_id, fact.object_id] if fact.predicate.symmetric else [fact.subject_id],
        keys=snapshot.ontology.get_mapped_keys(fact.predicate.key),
        subject=fact.subject_id, object=fact.object_id, value=fact.value and fact.value.text,
        valid_from=fact.valid_from, limit=limit,
    )  # fmt: skip
    return get_proposals(snapshot, [row.id for row in rows]) if rows else []


def list_proposal_history(snapshot: Snapshot, proposal_id: int) -> list[tuple[TransactionInfo, Proposal]]:
    """List every state of `proposal_id`, oldest first."""
    get_proposals(snapshot, [proposal_id])  # raises if the proposal is hidden from this caller
    query = (
        "SELECT * FROM proposals WHERE kb = %(kb)s AND id = %(id)s AND recorded_at <= %(as_of)s ORDER BY recorded_at"
    )
    rows = snapshot.fetch_rows(query, id=proposal_id)
    transactions = get_transaction_info(snapshot, (row.recorded_at for row in rows))
    return [(transactions[row.recorded_at], Proposal.from_row(row)) for row in rows]


def count_pending_proposals(snapshot: Snapshot, limit: int = 1_000) -> int:
    """Return the number of pending proposals, up to `limit`."""
    query = """
        SELECT count(*) FROM (SELECT FROM proposals WHERE kb = %(kb)s AND status = 'pending'
        AND visible_at(recorded_at, invalidated_at, %(as_of)s) LIMIT %(limit)s) p"""
    return snapshot.fetch_rows(query, int, limit=limit)[0]


def load_pattern_feedback(conn: Connection, kb: int, patterns: Collection[str]) -> dict[str, PatternFeedback]:
    """Return the recent reviewer feedback for each of `patterns`."""
    rows = conn.execute(
        f"""
        SELECT requested_pattern, count(*) FILTER (WHERE status = 'confirmed') AS confirmed,
               count(*) FILTER (WHERE status = 'rejected') AS rejected,
               (array_agg(predicate ORDER BY recorded_at DESC) FILTER (WHERE corrected))[1] AS predicate,
               (array_agg(swapped ORDER BY recorded_at DESC) FILTER (WHERE corrected))[1] IS TRUE AS swapped
        FROM unnest(%(patterns)s::text[]) requested_pattern, LATERAL (
            SELECT *, status = 'confirmed' AND edited AS corrected FROM proposals p
            WHERE kb = %(kb)s AND pattern = requested_pattern AND invalidated_at IS NULL
                AND status IN ('confirmed', 'rejected') AND {IS_FEEDBACK_SQL}
            ORDER BY edited DESC, recorded_at DESC LIMIT %(limit)s) p
        GROUP BY requested_pattern
        """,
        {"kb": kb, "patterns": list(set(patterns)), "limit": _MAX_FEEDBACK_DECISIONS},
    )
    return {
        row.requested_pattern: PatternFeedback(row.confirmed, row.rejected, row.predicate, row.swapped) for row in rows
    }


def _attach_quotes(snapshot: Snapshot, rows: list[Any]) -> list[Proposal]:
    if not rows:
        return []
    query = f"""
        SELECT q.proposal_id, q.document_id, q.version, q.start, q.sentence, q.spans, q.dated, q.recorded_at,
               (SELECT email FROM people WHERE id = q.person_id), (SELECT name FROM tokens WHERE id = q.token_id),
               d.path, d.kind
        FROM unnest(%(ids)s::bigint[]) n, LATERAL (
            SELECT * FROM quotes q WHERE kb = %(kb)s AND proposal_id = n AND {_QUOTE_VISIBLE_SQL}
            ORDER BY document_id, version, start LIMIT %(limit)s) q,
        document_at(%(kb)s, q.document_id, %(as_of)s) d"""
    ids = [row.id for row in rows]
    quote_rows = snapshot.fetch_rows(query, ids=ids, limit=MAX_QUOTES_PER_PROPOSAL, is_token=bool(snapshot.auth.token))
    quotes = defaultdict(list)
    for proposal_id, *columns in quote_rows:
        quotes[proposal_id].append(Quote(*columns))
    return [Proposal.from_row(row, quotes[row.id]) for row in rows]
