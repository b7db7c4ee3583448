"""RDF mapping of provenance: documents, proposal outcomes, and the author of each write transaction."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from export.reader import HIDDEN_VERSIONS_SQL, ExportReader, build_author_sql, build_invalidated_at_sql
from export.serializers import Properties, Resource, quote_string
from export.terms import TermFormatter


@dataclass(slots=True)
class _DocumentRow:
    id: int
    kind: str
    version: int
    path: str
    category: str | None
    document_date: str | None
    source: str | None
    replaces: int | None
    recorded_at: datetime
    invalidated_at: datetime | None
    user_email: str | None
    token_name: str | None
    sha256: str | None


@dataclass(slots=True)
class _ProposalRow:
    id: int
    status: str
    action: str
    recorded_at: datetime
    document_ids: list[int]
    proposed_at: datetime
    decided_by: str | None


@dataclass(slots=True)
class _TransactionRow:
    transaction_time: datetime
    action: str
    reason: str | None
    user_email: str | None
    token_name: str | None


def map_documents(reader: ExportReader, terms: TermFormatter) -> Iterator[Resource]:
    query = f"""
        SELECT d.id, d.kind, d.version, d.path, d.category, d.dated, d.source, d.replaces, d.recorded_at,
            {build_invalidated_at_sql("d")},
               (SELECT email FROM people WHERE id = d.person_id), (SELECT name FROM tokens WHERE id = d.token_id),
               (SELECT encode(sha256, 'hex') FROM contents c
                WHERE c.kb = %(kb)s AND c.document_id = d.id AND c.version = d.version) AS sha256
        FROM documents d
        WHERE d.kb = %(kb)s AND d.recorded_at <= %(as_of)s AND (d.id, d.version) NOT IN {HIDDEN_VERSIONS_SQL}
          AND {reader.build_filter_sql("document", "d.id")}
        ORDER BY d.id, d.recorded_at"""
    for states in reader.stream_row_groups(query, _DocumentRow):
        latest = states[-1]
        history = [
            (terms.format_child_id("document", latest.id, "state", position), _map_document_state(terms, state))
            for position, state in enumerate(states, 1)
        ]
        properties: Properties = {
            "rdf:type": terms.format_name("prov:Entity"),
            "rdfs:label": quote_string(latest.path),
            "schema:datePublished": terms.format_time_value(latest.document_date),
            "hitherto:kind": quote_string(latest.kind),
            "hitherto:category": terms.format_text(latest.category),
            # The source of any other kind is a local path, which must not be exported.
            "hitherto:source": terms.format_text(latest.source) if latest.kind == "import" else None,
            "hitherto:replaces": terms.format_optional_id("document", latest.replaces),
            "prov:generatedAtTime": terms.format_instant(states[0].recorded_at),
            "prov:invalidatedAtTime": terms.format_instant(latest.invalidated_at),
            "hitherto:state": [node for node, _ in history],
        }
        yield terms.format_id("document", latest.id), properties
        yield from history


def _map_document_state(terms: TermFormatter, state: _DocumentRow) -> Properties:
    return {
        "rdf:type": terms.format_name("hitherto:DocumentState"),
        "hitherto:documentVersion": terms.format_integer(state.version),
        "hitherto:name": quote_string(state.path),
        "hitherto:dated": terms.format_time_value(state.document_date),
        "schema:sha256": terms.format_text(state.sha256),
        "hitherto:by": quote_string(state.user_email or "operator"),
        "hitherto:agent": terms.format_text(state.token_name),
        "prov:generatedAtTime": terms.format_instant(state.recorded_at),
        "prov:invalidatedAtTime": terms.format_instant(state.invalidated_at),
    }


def map_proposals(reader: ExportReader, terms: TermFormatter) -> Iterator[Resource]:
    """Yield only the state of each proposal.

    Its content is unreviewed until it becomes a fact, so it is not exported.
    """
    query = f"""
        SELECT p.id, p.status, p.action, p.recorded_at, q.*,
               CASE WHEN p.status IN ('confirmed', 'rejected')
                   THEN {build_author_sql("p.recorded_at")} END AS decided_by
        FROM proposals p, LATERAL (
            SELECT array_agg(DISTINCT document_id) AS document_ids, min(recorded_at) AS proposed_at FROM quotes
            WHERE kb = %(kb)s AND proposal_id = p.id AND recorded_at <= %(as_of)s
              AND (document_id, version) NOT IN {HIDDEN_VERSIONS_SQL}) q
        WHERE p.kb = %(kb)s AND visible_at(p.recorded_at, p.invalidated_at, %(as_of)s) AND q.document_ids IS NOT NULL
          AND {reader.build_filter_sql("proposal", "p.id")}
        ORDER BY p.id"""
    for row in reader.stream_rows(query, _ProposalRow):
        properties: Properties = {
            "rdf:type": terms.format_name("hitherto:Proposal"),
            "hitherto:status": quote_string(row.status),
            "hitherto:action": quote_string(row.action),
            "hitherto:document": [terms.format_id("document", id) for id in row.document_ids],
            "prov:generatedAtTime": terms.format_instant(row.proposed_at),
            "hitherto:decidedBy": terms.format_text(row.decided_by),
            "hitherto:decidedAtTime": row.decided_by and terms.format_instant(row.recorded_at),
        }
        yield terms.format_id("proposal", row.id), properties


def map_transactions(reader: ExportReader, terms: TermFormatter) -> Iterator[Resource]:
    """Yield the write transactions. Every transaction time in the export belongs to one of them."""
    included_times_sql = "ARRAY(SELECT stamp_of(id) FROM export_ids WHERE kind = 'write')"
    query = f"""
        SELECT stamp, action, reason, (SELECT email FROM people WHERE id = w.person_id),
               (SELECT name FROM tokens WHERE id = w.token_id)
        FROM writes w WHERE kb = %(kb)s
            AND stamp <= %(as_of)s {f"AND stamp = ANY({included_times_sql})" if reader.is_filtered else ""}
        ORDER BY stamp"""
    for row in reader.stream_rows(query, _TransactionRow):
        properties: Properties = {
            "rdf:type": terms.format_name("hitherto:Write"),
            "hitherto:atTime": terms.format_instant(row.transaction_time),
            "hitherto:action": quote_string(row.action),
            "hitherto:by": quote_string(row.user_email or "operator"),
            "hitherto:agent": terms.format_text(row.token_name),
            "hitherto:reason": terms.format_text(row.reason),
        }
        yield _format_transaction_iri(terms, row.transaction_time), properties


def _format_transaction_iri(terms: TermFormatter, transaction_time: datetime) -> str:
    return terms.serializer.format_iri(terms.mint_iri("write", f"{transaction_time:%Y%m%dT%H%M%S.%f}Z"))
