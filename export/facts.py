"""RDF mapping of all current and past facts, as reified statements with evidence, and of their conflicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, LiteralString

from export.reader import HIDDEN_VERSIONS_SQL, ExportReader, build_author_sql, build_invalidated_at_sql
from export.serializers import Properties, Resource, quote_string
from export.terms import TermFormatter
from graph.db.planner import OPTIMIZATION_FENCE
from graph.model.time_values import UNKNOWN, parse_time_value, serialize_valid_time

STATEMENT_COLUMNS: LiteralString = f"""
    f.id, f.subject, f.predicate, f.object, f.value, f.datatype, f.unit, f.valid_from, f.valid_to,
    lower(f.holds) AS holds_from, upper(f.holds) AS holds_to, isempty(f.holds) AS undated, f.confidence,
    f.recorded_at, {build_invalidated_at_sql("f")}"""

_PASSAGE_ID_SQL: LiteralString = """(
    SELECT id FROM passages WHERE kb = %(kb)s AND document_id = o.document_id AND version = o.version
    AND start <= o.quote_start ORDER BY start DESC LIMIT 1)"""
_IS_STALE_SQL: LiteralString = """(
    SELECT true FROM dropped_sentences WHERE kb = %(kb)s AND document_id = o.document_id AND version = o.version
    AND start = o.quote_start AND visible_at(recorded_at, invalidated_at, %(as_of)s) AND (
        SELECT true FROM kept_evidence WHERE kb = %(kb)s AND observation_id = o.id AND recorded_at <= %(as_of)s) IS NULL
    LIMIT 1)"""


@dataclass(slots=True)
class StatementRow:
    """The columns of `STATEMENT_COLUMNS`."""

    id: int
    subject: int
    predicate: str
    object: int | None
    value: str | None
    datatype: str | None
    unit: str | None
    valid_from: str | None
    valid_to: str | None
    holds_from: datetime | None
    holds_to: datetime | None
    undated: bool
    confidence: float
    recorded_at: datetime
    invalidated_at: datetime | None


@dataclass(slots=True)
class _FactRow(StatementRow):
    """A fact joined to one row of its evidence, if it has any that is visible."""

    qualifiers: dict[str, Any] | None
    supersedes: int | None
    opened_as: str
    closed_as: str | None
    observation_id: int | None
    cited_at: datetime | None
    dropped_at: datetime | None
    document_id: int | None
    version: int | None
    quote: str | None
    quote_start: int | None
    row_number: int | None
    evidence_date: str | None
    proposal_id: int | None
    confirmed_by: str | None
    passage_id: int | None
    is_stale: bool | None


@dataclass(slots=True)
class _ConflictRow:
    id: int
    prior_id: int
    incoming_id: int
    reason: str
    status: str
    recorded_at: datetime
    invalidated_at: datetime | None
    closed_as: str | None


def map_statement(terms: TermFormatter, row: StatementRow) -> dict[str, str | Sequence[str] | None]:
    """Return the properties shared by asserted and derived facts."""
    is_accepted = terms.is_accepted_predicate(row.predicate)
    proposed_label = None if is_accepted else quote_string(terms.ontology.predicates[row.predicate].label)
    valid_time = serialize_valid_time(row.valid_from, row.valid_to)
    properties: dict[str, str | Sequence[str] | None] = {
        "rdf:type": terms.format_name("rdf:Statement"),
        "rdf:subject": terms.format_id("entity", row.subject),
        "rdf:predicate": terms.format_name(terms.format_relation(row.predicate)) if is_accepted else None,
        "utopia:proposedPredicate": proposed_label,
        "rdf:object": terms.format_object(row.object, row.value, row.datatype),
        "hitherto:unit": row.unit and quote_string(row.unit),
        "schema:validFrom": terms.format_time_value(valid_time["valid_from"]),
        "schema:validThrough": terms.format_time_value(valid_time["valid_to"]),
        "utopia:endedUnknown": terms.true_literal if row.valid_to == UNKNOWN else None,
        "hitherto:holdsFrom": terms.format_instant(row.holds_from),
        "hitherto:holdsUntil": terms.format_instant(row.holds_to),
        "hitherto:undated": terms.true_literal if row.undated else None,
        "prov:generatedAtTime": terms.format_instant(row.recorded_at),
        "prov:invalidatedAtTime": terms.format_instant(row.invalidated_at),
        "utopia:confidence": terms.format_decimal(row.confidence),
    }
    for key, time in (("hitherto:validFromPrecision", row.valid_from), ("hitherto:validToPrecision", row.valid_to)):
        if time and "T" in time:  # xsd:dateTime does not record precision
            properties[key] = quote_string(parse_time_value(time).precision)
    for key, field in (
        ("hitherto:validFromPeriod", "valid_from_period"),
        ("hitherto:validToPeriod", "valid_to_period"),
    ):
        if period := valid_time.get(field):
            properties[key] = quote_string(period)
    return properties


def map_facts(reader: ExportReader, terms: TermFormatter) -> Iterator[Resource]:
    query = f"""
        SELECT {STATEMENT_COLUMNS}, f.qualifiers, f.supersedes, f.opened_as, f.closed_as, e.*
        FROM facts f LEFT JOIN LATERAL (
            SELECT e.observation_id, e.recorded_at AS cited_at,
                   CASE WHEN e.invalidated_at <= %(as_of)s THEN e.invalidated_at END AS dropped_at,
                   o.document_id, o.version, o.quote, o.quote_start, o.line, o.dated, o.proposal_id,
                   CASE WHEN o.line IS NULL THEN {build_author_sql("o.recorded_at")} END AS confirmed_by,
                   CASE WHEN o.quote_start IS NOT NULL THEN {_PASSAGE_ID_SQL} END AS passage_id,
                   o.quote_start IS NOT NULL AND {_IS_STALE_SQL} AS is_stale
            FROM evidence e, LATERAL (SELECT * FROM observations
                WHERE kb = %(kb)s AND id = e.observation_id {OPTIMIZATION_FENCE}) o
            WHERE e.kb = %(kb)s AND e.fact_id = f.id AND e.recorded_at <= %(as_of)s
              AND ((o.document_id, o.version) IN {HIDDEN_VERSIONS_SQL}) IS NOT TRUE {OPTIMIZATION_FENCE}) e ON true
        WHERE f.kb = %(kb)s AND f.recorded_at <= %(as_of)s AND {reader.build_filter_sql("fact", "f.id")}
        ORDER BY f.id, e.cited_at, e.observation_id"""
    for rows in reader.stream_row_groups(query, _FactRow):
        fact = rows[0]
        evidence = [
            (terms.format_child_id("fact", fact.id, "evidence", position), _map_evidence(terms, row))
            for position, row in enumerate(rows, 1)
            if row.observation_id
        ]
        final_evidence_rows = [row for row in rows if row.dropped_at == fact.invalidated_at]
        document_ids = [row.document_id for row in final_evidence_rows if row.document_id]
        quotes = [row.quote for row in final_evidence_rows if row.quote]
        properties = map_statement(terms, fact)
        properties |= {
            "utopia:supersedes": terms.format_optional_id("fact", fact.supersedes),
            "hitherto:openedAs": quote_string(fact.opened_as),
            "hitherto:closedAs": terms.format_text(fact.closed_as) if fact.invalidated_at else None,
            "prov:wasDerivedFrom": [terms.format_id("document", id) for id in dict.fromkeys(document_ids)],
            "utopia:quote": [quote_string(quote) for quote in dict.fromkeys(quotes)],
            "hitherto:evidence": [node for node, _ in evidence],
        }
        if fact.qualifiers:
            for key, (text, datatype, unit) in fact.qualifiers.items():
                properties[f"<{terms.mint_iri('relation', key)}>"] = terms.format_value(text, datatype)
                properties[f"<{terms.mint_iri('unit', key)}>"] = terms.format_text(unit)
        yield terms.format_id("fact", fact.id), properties
        yield from evidence


def _map_evidence(terms: TermFormatter, row: _FactRow) -> Properties:
    properties = {
        "rdf:type": terms.format_name("hitherto:Evidence"),
        "hitherto:document": terms.format_optional_id("document", row.document_id),
        "hitherto:documentVersion": terms.format_integer(row.version),
        "hitherto:row": terms.format_integer(row.row_number),
        "hitherto:quote": terms.format_text(row.quote),
        "hitherto:dated": terms.format_time_value(row.evidence_date),
        "prov:generatedAtTime": terms.format_instant(row.cited_at),
        "prov:invalidatedAtTime": terms.format_instant(row.dropped_at),
    }
    if row.row_number is None:
        quote_end = None if row.quote_start is None else row.quote_start + len(row.quote or "")
        properties |= {
            "hitherto:passage": terms.format_optional_id("passage", row.passage_id),
            "hitherto:stale": terms.format_flag(row.is_stale),
            "hitherto:start": terms.format_integer(row.quote_start),
            "hitherto:end": terms.format_integer(quote_end),
            "hitherto:proposal": terms.format_optional_id("proposal", row.proposal_id),
            "hitherto:confirmedBy": terms.format_text(row.confirmed_by),
        }
    return properties


def map_conflicts(reader: ExportReader, terms: TermFormatter) -> Iterator[Resource]:
    query = f"""
        SELECT id, prior_id, incoming_id, reason, status, recorded_at, {build_invalidated_at_sql("c")}, closed_as
        FROM conflicts c
        WHERE kb = %(kb)s AND recorded_at <= %(as_of)s AND {reader.build_filter_sql("conflict")} ORDER BY id"""
    for row in reader.stream_rows(query, _ConflictRow):
        resolution = None if row.status == "open" else row.status
        if row.invalidated_at:
            resolution = row.closed_as
        properties: Properties = {
            "rdf:type": terms.format_name("utopia:FactConflict"),
            "utopia:priorStatement": terms.format_id("fact", row.prior_id),
            "utopia:incomingStatement": terms.format_id("fact", row.incoming_id),
            "utopia:reason": quote_string(row.reason),
            "utopia:status": quote_string("resolved" if resolution else "open"),
            "utopia:resolution": terms.format_text(resolution),
            "prov:generatedAtTime": terms.format_instant(row.recorded_at),
            "prov:invalidatedAtTime": terms.format_instant(row.invalidated_at),
        }
        yield terms.format_id("conflict", row.id), properties
