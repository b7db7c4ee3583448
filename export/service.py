"""The export service: streams one snapshot as RDF in small chunks, ending with a completion marker."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain

from export import filters
from export.derivations import map_derivations, map_rules
from export.entities import map_entities, map_plain_triples
from export.facts import map_conflicts, map_facts
from export.ontology import map_ontology
from export.provenance import map_documents, map_proposals, map_transactions
from export.reader import ExportReader
from export.serializers import SERIALIZERS, Properties, Resource, Serializer
from export.terms import TermFormatter, validate_base_iri
from graph.auth import audit_log
from graph.auth.permissions import AuthContext
from graph.db.connection import Connection
from graph.errors import HithertoError, InvalidInputError
from graph.model.time_values import EARLIEST, MICROSECOND
from graph.query import entity_lookup
from graph.query.snapshot import open_snapshot, parse_start_instant

# One or two milliseconds of work, which bounds how long another thread waits for the GIL.
MAX_RESOURCES_PER_CHUNK = 128
CHUNK_SIZE_CHARS = 256 * 1024
_RESOURCE_MAPPERS = (
    map_entities,
    map_plain_triples,
    map_documents,
    map_proposals,
    map_facts,
    map_conflicts,
    map_rules,
    map_derivations,
    map_transactions,
)


@dataclass(frozen=True)
class ExportOptions:
    format: str = "turtle"
    base: str | None = None
    entity: str | None = None
    as_of: str | None = None
    since: str | None = None


@dataclass(frozen=True)
class Export:
    serializer: Serializer
    until: datetime
    """The exclusive end of the exported transaction time, to pass as `since` to the next export."""
    chunks: Iterator[bytes]


@contextmanager
def open_export(
    conn: Connection, auth: AuthContext, options: ExportOptions, *, is_audited: bool = True
) -> Iterator[Export]:
    """Validate `options`, write an audit entry, and occupy `conn` until the chunks are consumed or abandoned."""
    auth.require_permission("read")
    try:
        serializer, since = _parse_options(options)
        base_iri = validate_base_iri(options.base) if options.base else None
        snapshot = open_snapshot(conn, auth, as_of=options.as_of)
        entity_id = entity_lookup.resolve_entity(snapshot, options.entity).id if options.entity else None
    except HithertoError:
        if is_audited:
            audit_log.record_action(conn, auth, "export", "error")
        raise
    detail = {
        "format": options.format,
        "entity": entity_id,
        "since": since and str(since),
        "as_of": str(snapshot.as_of),
    }
    if is_audited:
        audit_log.record_action(conn, auth, "export", detail={key: value for key, value in detail.items() if value})

    terms = TermFormatter(serializer, auth.knowledge_base, snapshot.ontology, base_iri)
    until = snapshot.as_of + MICROSECOND
    # Only erasure and quarantine change history. REPEATABLE READ keeps them from making an export inconsistent.
    with conn.transaction(), ExitStack() as streams:
        conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        reader = ExportReader(
            snapshot, snapshot.as_of if options.as_of else max(snapshot.as_of, datetime.now(UTC)), streams
        )
        marker: Properties = {
            "rdf:type": terms.format_name("hitherto:Export"),
            "schema:name": terms.format_text(auth.knowledge_base.name),
            "hitherto:about": terms.format_optional_id("entity", entity_id),
            "hitherto:since": terms.format_instant(since),
            "hitherto:asOf": terms.format_instant(snapshot.as_of),
            "hitherto:until": terms.format_instant(until),
            "hitherto:complete": terms.true_literal,
        }
        resources = chain(
            _iter_resources(reader, terms, entity_id, since, base_iri),
            [(serializer.format_iri(terms.root_iri), marker)],
        )
        yield Export(serializer, until, _serialize_chunks(serializer, resources))


def validate_export_options(conn: Connection, auth: AuthContext, options: ExportOptions) -> None:
    """Raise the errors that `open_export` would raise for `options`, without starting an export."""
    _parse_options(options)
    if options.base:
        validate_base_iri(options.base)
    open_snapshot(conn, auth, as_of=options.as_of)


def _parse_options(options: ExportOptions) -> tuple[Serializer, datetime | None]:
    if options.format not in SERIALIZERS:
        raise InvalidInputError(f"format is {options.format[:40]!r}; it must be one of {', '.join(SERIALIZERS)}.")
    if options.entity and options.since:
        raise InvalidInputError("entity and since cannot be combined. Specify only one of them.")
    return SERIALIZERS[options.format](), parse_start_instant(options.since, "since") if options.since else None


def _iter_resources(
    reader: ExportReader, terms: TermFormatter, entity_id: int | None, since: datetime | None, base_iri: str | None
) -> Iterator[Resource]:
    snapshot = reader.snapshot
    if since:
        previous_as_of = min(max(since, EARLIEST + MICROSECOND) - MICROSECOND, snapshot.as_of)
        old_ontology = open_snapshot(snapshot.conn, snapshot.auth, as_of=previous_as_of).ontology
        old_terms = TermFormatter(terms.serializer, snapshot.auth.knowledge_base, old_ontology, base_iri)
        filters.filter_by_changes(reader, since, old_terms, terms)
        if filters.has_ontology_changed(reader, old_terms, terms):
            yield from map_ontology(reader, terms)
        yield from filters.map_tombstones(reader, terms)
    else:
        yield from map_ontology(reader, terms)
        if entity_id:
            filters.filter_by_entity(reader, entity_id)
    for mapper in _RESOURCE_MAPPERS:
        yield from mapper(reader, terms)


def _serialize_chunks(serializer: Serializer, resources: Iterable[Resource]) -> Iterator[bytes]:
    yield serializer.header.encode()
    fragments: list[str] = []
    char_count, serialize = 0, serializer.serialize_resource
    for subject, properties in resources:
        if char_count > CHUNK_SIZE_CHARS or len(fragments) == MAX_RESOURCES_PER_CHUNK:
            yield serializer.separator.join([*fragments, ""]).encode()
            fragments, char_count = [], 0
        fragments.append(serialize(subject, properties))
        char_count += len(fragments[-1])
    yield (serializer.separator.join(fragments) + serializer.footer).encode()
