"""RDF mapping of entities: names, versions, merges, and the plain triples of their current facts."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import LiteralString

from export.reader import ExportReader, build_invalidated_at_sql
from export.serializers import Properties, Resource, quote_string
from export.terms import TermFormatter

_OPEN_CONFLICTS_SQL: LiteralString = """
    SELECT true FROM conflicts WHERE kb = %(kb)s AND status = 'open'
    AND visible_at(recorded_at, invalidated_at, %(as_of)s)"""


@dataclass(slots=True)
class _EntityRow:
    id: int
    name: str
    class_key: str | None
    disambiguator: str | None
    merged_into: int | None
    retired: bool
    recorded_at: datetime
    invalidated_at: datetime | None
    aliases: list[str] | None
    external_ids: list[str] | None


@dataclass(slots=True)
class _TripleRow:
    subject: int
    predicate: str
    object: int | None
    value: str | None
    datatype: str | None


def map_entities(reader: ExportReader, terms: TermFormatter) -> Iterator[Resource]:
    query = f"""
        SELECT e.id, e.name, e.class_key, e.disambiguator, e.merged_into, e.retired, e.recorded_at,
            {build_invalidated_at_sql("e")}, n.*
        FROM entities e, LATERAL (
            SELECT array_agg(name ORDER BY name) FILTER (WHERE id_source IS NULL AND name <> e.name) AS aliases,
                   array_agg(name ORDER BY name) FILTER (WHERE id_source IS NOT NULL) AS external_ids
            FROM names WHERE kb = %(kb)s AND entity_id = e.id AND visible_at(recorded_at, invalidated_at, %(as_of)s)) n
        WHERE e.kb = %(kb)s AND e.recorded_at <= %(as_of)s AND {reader.build_filter_sql("entity", "e.id")}
        ORDER BY e.id, e.recorded_at"""
    for states in reader.stream_row_groups(query, _EntityRow):
        latest = states[-1]
        history = list(_map_entity_states(terms, states)) if len(states) > 1 else []
        properties: Properties = {
            "rdf:type": terms.format_class(latest.class_key),
            "rdfs:label": quote_string(latest.name),
            "skos:altLabel": [quote_string(alias) for alias in latest.aliases or ()],
            "schema:identifier": [quote_string(id) for id in latest.external_ids or ()],
            "schema:disambiguatingDescription": terms.format_text(latest.disambiguator),
            "hitherto:mergedInto": terms.format_optional_id("entity", latest.merged_into),
            "hitherto:retired": terms.format_flag(latest.retired),
            "prov:generatedAtTime": terms.format_instant(states[0].recorded_at),
            "hitherto:state": [node for node, _ in history],
        }
        yield terms.format_id("entity", latest.id), properties
        yield from history


def _map_entity_states(terms: TermFormatter, states: list[_EntityRow]) -> Iterator[Resource]:
    for position, state in enumerate(states, 1):
        properties: Properties = {
            "rdf:type": terms.format_name("hitherto:EntityState"),
            "hitherto:name": quote_string(state.name),
            "hitherto:class": terms.format_class(state.class_key),
            "hitherto:mergedInto": terms.format_optional_id("entity", state.merged_into),
            "hitherto:retired": terms.format_flag(state.retired),
            "prov:generatedAtTime": terms.format_instant(state.recorded_at),
            "prov:invalidatedAtTime": terms.format_instant(state.invalidated_at),
        }
        yield terms.format_child_id("entity", state.id, "state", position), properties


def map_plain_triples(reader: ExportReader, terms: TermFormatter) -> Iterator[Resource]:
    """Yield the facts that hold at `reader.now` as unreified triples, for consumers that do not model time.

    A fact in an open conflict is omitted: under OWL, both sides together would imply that two entities are the same.
    """
    query = f"""
        SELECT subject, predicate, object, value, datatype FROM facts f
        WHERE kb = %(kb)s AND visible_at(recorded_at, invalidated_at, %(as_of)s) AND holds @> %(now)s::timestamptz
          AND ({_OPEN_CONFLICTS_SQL} AND prior_id = f.id UNION ALL {_OPEN_CONFLICTS_SQL} AND incoming_id = f.id
               LIMIT 1) IS NULL
          AND {reader.build_filter_sql("triple")} ORDER BY id"""
    for row in reader.stream_rows(query, _TripleRow):
        if terms.is_accepted_predicate(row.predicate):
            object_term = terms.format_object(row.object, row.value, row.datatype)
            yield terms.format_id("entity", row.subject), {terms.format_relation(row.predicate): object_term}
