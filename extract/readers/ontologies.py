"""Convert an OWL, RDFS or Schema.org graph to classes and predicates that reference each other by IRI."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import cast, get_args

from rdflib import OWL, RDF, RDFS, SKOS, XSD, BNode, Graph, Literal, Namespace, URIRef
from rdflib.term import Node

from extract.readers.rdf import get_local_name
from graph.model.literals import MAX_TEXT_LENGTH, Datatype
from graph.model.ontology import Class, Predicate, Temporal, Term
from graph.text import MAX_NAME_LENGTH, sanitize_text

UTOPIA = Namespace("urn:utopia:ns:")
_SCHEMA_ORG_NAMESPACES = (Namespace("https://schema.org/"), Namespace("http://schema.org/"))
_BUILT_IN_NAMESPACES = (str(RDF), str(RDFS), str(OWL), str(XSD))
_PROPERTY_TYPES = (
    RDF.Property, OWL.ObjectProperty, OWL.DatatypeProperty, OWL.FunctionalProperty, OWL.InverseFunctionalProperty,
    OWL.SymmetricProperty, OWL.TransitiveProperty,
)  # fmt: skip
_DATATYPES: dict[str, Datatype] = {
    **dict.fromkeys(("decimal", "double", "float", "number", "long", "int", "short", "byte"), "number"),
    **dict.fromkeys(("date", "datetime", "datetimestamp", "gyear", "gyearmonth"), "date"),
    "boolean": "bool",
}
_SCHEMA_LITERALS = ("Text", "URL", "Number", "Integer", "Float", "Date", "DateTime", "Time", "Boolean")
_LITERAL_TYPES = {RDFS.Literal, RDF.langString, RDF.XMLLiteral, RDF.HTML, RDF.PlainLiteral} | {
    schema[name] for schema in _SCHEMA_ORG_NAMESPACES for name in _SCHEMA_LITERALS
}
# Where Schema.org allows "Text or DefinedTerm", the class is only a structured form of the literal.
_STRUCTURED_VALUES = {
    schema[name]
    for schema in _SCHEMA_ORG_NAMESPACES
    for name in ("DefinedTerm", "TextObject", "CategoryCode", "PropertyValue", "QuantitativeValue", "MonetaryAmount")
}
_MAX_UNION_MEMBERS = 1_000


@dataclass(frozen=True)
class ParsedOntology:
    terms: list[Term]
    """Each term's key is its IRI."""
    referenced_only: set[str]
    """Terms that the file references but does not define."""


def parse_ontology(graph: Graph) -> ParsedOntology:
    properties = (
        _find_nodes_by_type(graph, _PROPERTY_TYPES)
        | _find_linked_nodes(graph, RDFS.subPropertyOf)
        | _find_linked_nodes(graph, OWL.inverseOf)
    )
    properties |= _filter_custom_iris([*graph.subjects(RDFS.domain), *graph.subjects(RDFS.range)])
    properties -= _find_nodes_by_type(graph, [OWL.AnnotationProperty]) - _find_nodes_by_type(graph, _PROPERTY_TYPES)
    predicates = [_build_predicate(graph, iri, properties) for iri in sorted(properties)]

    classes = _find_nodes_by_type(graph, (OWL.Class, RDFS.Class)) | _find_linked_nodes(graph, RDFS.subClassOf)
    classes |= {URIRef(iri) for predicate in predicates for iri in predicate.domain + predicate.range}
    terms: list[Term] = [
        Class(
            str(iri),
            _get_label(graph, iri),
            _get_parents(graph, iri, RDFS.subClassOf, classes),
            _get_comment(graph, iri),
            str(iri),
        )
        for iri in sorted(classes)
    ]
    defined_terms = {*graph.subjects(RDFS.label), *graph.subjects(RDFS.domain), *graph.subjects(RDFS.range)}
    defined_terms |= _find_nodes_by_type(graph, _PROPERTY_TYPES[3:]) | set(graph.subjects(RDFS.subClassOf))
    return ParsedOntology([*terms, *predicates], set(map(str, (classes | properties) - defined_terms)))


def get_datatype_for_iri(iri: str) -> Datatype:
    name = get_local_name(iri).lower()
    return "number" if name.endswith("integer") or name.startswith("unsigned") else _DATATYPES.get(name, "text")


def _build_predicate(graph: Graph, iri: URIRef, properties: set[URIRef]) -> Predicate:
    types, datatype = set(graph.objects(iri, RDF.type)), _infer_datatype(graph, iri)
    inverses = [
        *graph.objects(iri, OWL.inverseOf),
        *(o for s in _SCHEMA_ORG_NAMESPACES for o in graph.objects(iri, s.inverseOf)),
    ]
    inverse = min(
        (str(o) for o in _filter_custom_iris(inverses) & properties if not _infer_datatype(graph, o)), default=None
    )
    temporal = str(graph.value(iri, UTOPIA.temporal))
    return Predicate(
        str(iri),
        _get_label(graph, iri),
        cast(Temporal, temporal) if temporal in get_args(Temporal.__value__) else "state",
        domain=_get_class_iris(graph, _get_domain_or_range(graph, iri, "domain")),
        range=() if datatype else _get_class_iris(graph, _get_domain_or_range(graph, iri, "range")),
        datatype=datatype,
        unit=_get_literal_text(graph, iri, [UTOPIA.unit], MAX_NAME_LENGTH),
        functional=OWL.FunctionalProperty in types,
        inverse_functional=OWL.InverseFunctionalProperty in types,
        symmetric=not datatype and (OWL.SymmetricProperty in types or inverse == str(iri)),
        transitive=not datatype and OWL.TransitiveProperty in types,
        inverse_of=None if datatype or inverse == str(iri) else inverse,
        parents=_get_parents(graph, iri, RDFS.subPropertyOf, properties),
        comment=_get_comment(graph, iri),
        iri=str(iri),
    )


def _infer_datatype(graph: Graph, iri: URIRef) -> Datatype | None:
    ranges = _get_domain_or_range(graph, iri, "range")
    literals = {range for range in ranges if _is_literal(graph, range)}
    is_datatype_property = (iri, RDF.type, OWL.DatatypeProperty) in graph
    if not is_datatype_property and (not literals or ranges - literals - _STRUCTURED_VALUES):
        return None
    datatypes = set(map(get_datatype_for_iri, literals))
    return datatypes.pop() if len(datatypes) == 1 else "text"


def _is_literal(graph: Graph, iri: URIRef) -> bool:
    return iri in _LITERAL_TYPES or iri.startswith(str(XSD)) or (iri, RDF.type, RDFS.Datatype) in graph


def _get_domain_or_range(graph: Graph, iri: URIRef, property_name: str) -> set[URIRef]:
    """Return the classes of the domain or range of `iri`, with unions expanded."""
    predicate_iris = [RDFS[property_name], *(schema[f"{property_name}Includes"] for schema in _SCHEMA_ORG_NAMESPACES)]
    declared_nodes = [node for predicate_iri in predicate_iris for node in graph.objects(iri, predicate_iri)]
    members = [
        member for node in declared_nodes if isinstance(node, BNode) for member in _iter_union_members(graph, node)
    ]
    return {node for node in declared_nodes + members if isinstance(node, URIRef)}


def _iter_union_members(graph: Graph, node: Node) -> Iterator[Node]:
    for first in graph.objects(node, OWL.unionOf):
        for cell in islice(graph.transitive_objects(first, RDF.rest), _MAX_UNION_MEMBERS):
            yield from graph.objects(cell, RDF.first)


def _get_class_iris(graph: Graph, allowed: set[URIRef]) -> tuple[str, ...]:
    if allowed & {OWL.Thing, RDFS.Resource}:
        return ()
    return tuple(sorted(str(iri) for iri in _filter_custom_iris(allowed) if not _is_literal(graph, iri)))


def _get_parents(graph: Graph, iri: URIRef, predicate_iri: URIRef, candidates: set[URIRef]) -> tuple[str, ...]:
    return tuple(
        sorted(str(parent) for parent in graph.objects(iri, predicate_iri) if parent in candidates and parent != iri)
    )


def _find_nodes_by_type(graph: Graph, types: Iterable[URIRef]) -> set[URIRef]:
    return _filter_custom_iris(subject for type in types for subject in graph.subjects(RDF.type, type))


def _find_linked_nodes(graph: Graph, predicate_iri: URIRef) -> set[URIRef]:
    return _filter_custom_iris(node for pair in graph.subject_objects(predicate_iri) for node in pair)


def _filter_custom_iris(nodes: Iterable[Node]) -> set[URIRef]:
    """Drop anonymous restrictions and the built-in RDF and OWL terms from `nodes`."""
    return {node for node in nodes if isinstance(node, URIRef) and not str(node).startswith(_BUILT_IN_NAMESPACES)}


def _get_label(graph: Graph, iri: URIRef) -> str:
    return (
        _get_literal_text(graph, iri, [RDFS.label, SKOS.prefLabel], MAX_NAME_LENGTH)
        or get_local_name(iri)[:MAX_NAME_LENGTH]
    )


def _get_comment(graph: Graph, iri: URIRef) -> str | None:
    return _get_literal_text(graph, iri, [RDFS.comment, SKOS.definition], MAX_TEXT_LENGTH)


def _get_literal_text(graph: Graph, iri: URIRef, predicate_iris: list[URIRef], limit: int) -> str | None:
    """Return the text of one of `predicate_iris`, preferring English, truncated to `limit`."""
    texts = [
        text
        for predicate_iri in predicate_iris
        for text in graph.objects(iri, predicate_iri)
        if isinstance(text, Literal) and text.strip()
    ]
    best = min(texts, key=lambda text: (not (text.language or "en").startswith("en"), str(text)), default=None)
    return None if best is None else sanitize_text(" ".join(best.split()))[:limit]
