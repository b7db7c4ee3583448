"""Read plain RDF triples as records. Labels become entity names, types become classes, and IRIs become ids."""

import codecs
import hashlib
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyoxigraph
from pyoxigraph import BlankNode, Literal, NamedNode, Quad, RdfFormat
from rdflib import DC, DCTERMS, FOAF, OWL, RDF, RDFS, SKOS

from extract.readers import rdf
from extract.readers.facts.files import open_bytes
from extract.readers.facts.records import FactFile, NumericText, Record
from extract.readers.ontologies import get_datatype_for_iri
from graph.errors import InvalidInputError

_RDF_TYPE = str(RDF.type)
_NAME_PREDICATES = (
    RDFS.label,
    SKOS.prefLabel,
    "https://schema.org/name",
    "http://schema.org/name",
    FOAF.name,
    DCTERMS.title,
    DC.title,
)
_NAME_RANKS = {str(iri): rank for rank, iri in enumerate(_NAME_PREDICATES)}
_DATE_WITH_TIMEZONE = re.compile(r"^([\d-]+)(?:Z|[+-]\d\d:\d\d)$")
_TOP_CLASSES = {str(OWL.Thing), str(OWL.NamedIndividual), str(RDFS.Resource)}
_METADATA_NAMESPACES = (str(RDF), str(RDFS), str(OWL), "urn:utopia:ns:", "urn:hitherto:ns:")


@dataclass(slots=True)
class _Resource:
    id: str
    name: str
    name_rank: tuple[bool, int] = (True, len(_NAME_PREDICATES))
    type: str = ""
    has_statements: bool = False
    """Whether it occurs in a triple other than its name and type."""
    is_individual: bool = True
    """False for a class, a property or a reified statement."""


def open_triples(path: Path, name: str) -> FactFile:
    """Open an RDF file as a fact file. A record's `line` is the ordinal of its triple."""
    iter_quads = _make_quad_reader(path, name)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:8]
    resources = _collect_resources(iter_quads(), digest)
    if not resources:
        raise InvalidInputError(f"{name} has no triples.")
    ignored_types = {resource.type for resource in resources.values() if not resource.is_individual}
    return FactFile(
        lambda: _iter_records(iter_quads(), resources),
        tuple(f"resources of type {type}" for type in sorted(ignored_types)),
    )


def _make_quad_reader(path: Path, name: str) -> Callable[[], Iterator[Quad]]:
    if rdf.get_rdf_syntax(name) == "turtle":
        return partial(_parse_turtle, path, name)
    with open_bytes(path) as file:
        ordered_triples = rdf.parse_ordered_triples(file.read(rdf.MAX_RDF_BYTES + 1), name)
    lines = [" ".join(node.n3() for node in triple) + " ." for triple in ordered_triples]
    return partial(_relabel_blank_nodes, partial(pyoxigraph.parse, "\n".join(lines), RdfFormat.TURTLE), name)


def _parse_turtle(path: Path, name: str) -> Iterator[Quad]:
    with open_bytes(path) as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        yield from _relabel_blank_nodes(
            partial(pyoxigraph.parse, file, RdfFormat.TURTLE, base_iri=rdf.make_base_iri(name)), name
        )


def _relabel_blank_nodes(parse: Callable[[], Iterator[Quad]], name: str) -> Iterator[Quad]:
    """Label blank nodes in order of appearance, so that repeated reads of the file agree."""
    blank_nodes: dict[BlankNode, BlankNode] = {}
    try:
        for quad in parse():
            subject, object = (
                blank_nodes.setdefault(node, BlankNode(f"n{len(blank_nodes) + 1}"))
                if isinstance(node, BlankNode)
                else node
                for node in (quad.subject, quad.object)
            )
            yield Quad(subject, quad.predicate, object)  # type: ignore[arg-type]
    except (SyntaxError, MemoryError) as error:
        raise InvalidInputError(f"{name} cannot be read as RDF: {str(error)[:300]}") from None


def _collect_resources(quads: Iterator[Quad], digest: str) -> dict[Hashable, _Resource]:
    resources: dict[Hashable, _Resource] = {}

    def get_resource(node: Hashable) -> _Resource:
        if node not in resources:
            if isinstance(node, NamedNode):
                resources[node] = _Resource(
                    node.value, rdf.get_local_name(node.value).replace("_", " ").strip() or node.value
                )
            else:
                resources[node] = _Resource(f"{node}-{digest}", f"{node}-{digest}")
        return resources[node]

    for quad in quads:
        subject, predicate, object = get_resource(quad.subject), quad.predicate.value, quad.object
        if predicate == _RDF_TYPE and isinstance(object, NamedNode):
            if object.value not in _TOP_CLASSES:
                subject.type = subject.type or object.value
                subject.is_individual &= not object.value.startswith(_METADATA_NAMESPACES)
        elif predicate in _NAME_RANKS and isinstance(object, Literal) and object.value.strip():
            rank = not (object.language or "en").startswith("en"), _NAME_RANKS[predicate]
            if rank < subject.name_rank:
                subject.name, subject.name_rank = object.value.strip(), rank
        else:
            subject.has_statements = True
            if not isinstance(object, Literal):
                get_resource(object).has_statements = True
    return resources


def _iter_records(quads: Iterator[Quad], resources: dict[Hashable, _Resource]) -> Iterator[Record]:
    for line, quad in enumerate(quads, 1):
        subject, predicate, object = resources[quad.subject], quad.predicate.value, quad.object
        record = Record(line, subject.name, predicate, subject_id=subject.id, subject_type=subject.type)
        if not subject.is_individual:
            continue
        if isinstance(object, Literal):
            text, datatype = object.value.strip(), get_datatype_for_iri(object.datatype.value)
            is_name = predicate in _NAME_RANKS and text == subject.name
            if text and not (is_name and (subject.has_statements or subject.type)):
                text = _DATE_WITH_TIMEZONE.sub(r"\1", text) if datatype == "date" else text
                yield record._replace(value=NumericText(text) if datatype == "number" else text, datatype=datatype)
        elif predicate == _RDF_TYPE and isinstance(object, NamedNode):
            # An entity has one class, and is visible only while a fact references it.
            if object.value not in _TOP_CLASSES and not (object.value == subject.type and subject.has_statements):
                yield record._replace(predicate="kind", value=rdf.get_local_name(object.value), datatype="text")
        elif isinstance(object, NamedNode | BlankNode):
            object_resource = resources[object]
            yield record._replace(
                object=object_resource.name,
                object_id=object_resource.id,
                object_type=object_resource.type if object_resource.is_individual else "",
            )
        else:
            yield record._replace(error="The object is a triple term. Only plain triples are supported.")
