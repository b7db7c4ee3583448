"""Provenance queries: the evidence for a fact, and the facts from a source."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal, LiteralString

from graph.db.planner import OPTIMIZATION_FENCE
from graph.model.time_values import MICROSECOND
from graph.query import facts
from graph.query.facts import Fact
from graph.query.snapshot import Snapshot

QUOTE_CONTEXT_CHARS = 200
"""The number of context characters on each side of a quote."""
_JSON_KEYS = {
    "origin": "how",
    "user_email": "person",
    "evidence_date": "dated",
    "row_number": "row",
    "uploader_email": "brought_by",
    "token_name": "agent",
}


@dataclass(frozen=True, slots=True)
class Evidence:
    """One observation that supports a fact."""

    observation_id: int
    origin: Literal["confirmed", "imported", "typed"]
    user_email: str | None
    """The email address of the user who confirmed, imported or typed it; None for an operator."""
    recorded_at: datetime
    reason: str | None
    valid_from: str | None
    valid_to: str | None
    """With `valid_from`, the valid time that this source stated, which may be only part of the fact's."""
    evidence_date: str | None
    proposal_id: int | None
    document_id: int | None
    version: int | None
    path: str | None
    row_number: int | None
    """The row number in a fact file."""
    quote: str | None
    quote_start: int | None
    passage: str | None
    """The quote with its surrounding text; None if the document contains only the quote."""
    uploader_email: str | None
    token_name: str | None
    """The name of the token through which the user `uploader_email` added the document."""
    quarantined: bool
    """Whether that token is quarantined. If so, agents get no path, quote or passage."""

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are set, under their documented keys. Ids are not encoded."""
        fields = {_JSON_KEYS.get(name, name): value for name, value in asdict(self).items() if value}
        del fields["observation_id"]
        return fields


def list_fact_evidence(snapshot: Snapshot, fact: Fact, *, limit: int = 50, offset: int = 0) -> list[Evidence]:
    """List the evidence for `fact`, oldest first. For an invalidated fact, list the evidence that it last had."""
    return snapshot.fetch_rows(
        f"""
        SELECT o.id, CASE WHEN o.proposal_id IS NOT NULL THEN 'confirmed'
                          WHEN o.document_id IS NOT NULL THEN 'imported' ELSE 'typed' END AS origin,
               (SELECT email FROM people WHERE id = w.person_id), o.recorded_at, w.reason, o.valid_from, o.valid_to,
               o.dated, o.proposal_id, o.document_id, o.version, cited.path, o.line, cited.quote, o.quote_start,
               (SELECT nullif(substr(text, greatest(o.quote_start - %(context)s, 0) + 1,
                              least(o.quote_start, %(context)s) + length(cited.quote) + %(context)s), cited.quote)
                FROM contents WHERE kb = %(kb)s AND document_id = o.document_id AND version = o.version
                AND o.quote_start IS NOT NULL) AS passage,
               (SELECT email FROM people WHERE id = d.person_id) AS uploader_email,
               (SELECT name FROM tokens WHERE id = d.token_id), quarantined(d.token_id)
        FROM (SELECT observation_id FROM evidence WHERE kb = %(kb)s AND fact_id = %(fact)s
              AND visible_at(recorded_at, invalidated_at, %(visible_time)s)
                  ORDER BY 1 LIMIT %(limit)s OFFSET %(offset)s) e
        CROSS JOIN LATERAL (SELECT * FROM observations
            WHERE kb = %(kb)s AND id = e.observation_id {OPTIMIZATION_FENCE}) o
        LEFT JOIN LATERAL (SELECT * FROM writes
            WHERE kb = %(kb)s AND stamp = o.recorded_at {OPTIMIZATION_FENCE}) w ON true
        LEFT JOIN LATERAL (
            SELECT * FROM documents WHERE kb = %(kb)s AND id = o.document_id AND version = o.version
            ORDER BY recorded_at LIMIT 1) d ON true
        LEFT JOIN LATERAL (SELECT o.quote, d.path WHERE NOT (%(is_agent)s AND quarantined(d.token_id))) cited ON true
        ORDER BY o.id
        """,
        Evidence, fact=fact.id, visible_time=_get_last_visible_time(snapshot, fact), context=QUOTE_CONTEXT_CHARS,
        limit=limit, offset=offset,
    )  # fmt: skip


def list_facts_from_source(
    snapshot: Snapshot, source: Literal["document", "proposal"], source_id: int, *, limit: int = 50, offset: int = 0
) -> list[Fact]:
    """List the facts that a document or a confirmed proposal supports at `snapshot.as_of`."""
    fact_ids = list_fact_ids_from_sources(snapshot, source, [source_id], limit=limit, offset=offset)
    return facts.get_facts(snapshot, fact_ids)


def list_fact_ids_from_sources(
    snapshot: Snapshot, source: Literal["document", "proposal"], source_ids: list[int], *, limit: int, offset: int = 0
) -> list[int]:
    column: LiteralString = "document_id" if source == "document" else "proposal_id"
    return snapshot.fetch_rows(
        f"""
        SELECT DISTINCT e.fact_id FROM unnest(%(sources)s::bigint[]) n, LATERAL (
            SELECT id FROM observations WHERE kb = %(kb)s AND {column} = n {OPTIMIZATION_FENCE}) o, LATERAL (
            SELECT fact_id, recorded_at FROM evidence
            WHERE kb = %(kb)s AND observation_id = o.id AND invalidated_at IS NULL
            UNION ALL
            SELECT fact_id, recorded_at FROM evidence
            WHERE kb = %(kb)s AND observation_id = o.id AND invalidated_at > %(as_of)s {OPTIMIZATION_FENCE}) e
        WHERE e.recorded_at <= %(as_of)s
        ORDER BY 1 LIMIT %(limit)s OFFSET %(offset)s
        """,
        int, sources=source_ids, limit=limit, offset=offset,
    )  # fmt: skip


def _get_last_visible_time(snapshot: Snapshot, fact: Fact) -> datetime:
    return min(snapshot.as_of, fact.invalidated_at - MICROSECOND) if fact.invalidated_at else snapshot.as_of
