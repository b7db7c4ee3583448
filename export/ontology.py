"""OWL mapping of classes and predicates. Only declarations are exported, not their entailments."""

from collections.abc import Iterator, Sequence

from export.reader import ExportReader
from export.serializers import Properties, Resource
from export.terms import TermFormatter
from graph.model.ontology import Predicate

_XSD_DATATYPES = {
    "text": ["xsd:string"],
    "number": ["xsd:decimal"],
    "bool": ["xsd:boolean"],
    "date": ["xsd:gYear", "xsd:gYearMonth", "xsd:date", "xsd:dateTime", "hitherto:period"],
}


def map_ontology(reader: ExportReader, terms: TermFormatter) -> Iterator[Resource]:
    query = """
        SELECT DISTINCT (SELECT predicate FROM facts WHERE kb = %(kb)s AND id = c.prior_id) FROM conflicts c
        WHERE kb = %(kb)s AND status = 'kept_both' AND visible_at(recorded_at, invalidated_at, %(as_of)s)"""
    keys_with_exceptions = set(reader.snapshot.fetch_rows(query, str))
    for term in terms.ontology.classes.values():
        properties: Properties = {
            "rdf:type": terms.format_name("owl:Class"),
            "rdfs:label": terms.format_text(term.label),
            "rdfs:comment": terms.format_text(term.comment),
            "rdfs:subClassOf": _format_classes(terms, term.parents),
            "hitherto:key": terms.format_text(term.key),
        }
        yield _format_classes(terms, [term.key])[0], properties
    for predicate in terms.ontology.predicates.values():
        if predicate.accepted:
            properties = _map_predicate(terms, predicate, has_exceptions=predicate.key in keys_with_exceptions)
            yield terms.format_name(terms.format_relation(predicate.key)), properties


def _map_predicate(terms: TermFormatter, predicate: Predicate, *, has_exceptions: bool) -> Properties:
    # Under OWL, two facts that a user kept would imply that their entities are the same.
    prefix = "hitherto" if has_exceptions else "owl"
    types = {
        "owl:DatatypeProperty" if predicate.datatype else "owl:ObjectProperty": True,
        f"{prefix}:FunctionalProperty": predicate.functional,
        f"{prefix}:InverseFunctionalProperty": predicate.inverse_functional,
        "owl:SymmetricProperty": predicate.symmetric,
        "owl:TransitiveProperty": predicate.transitive,
    }
    domain = _format_classes(terms, predicate.domain)
    range = (
        [terms.format_name(name) for name in _XSD_DATATYPES[predicate.datatype]]
        if predicate.datatype
        else _format_classes(terms, predicate.range)
    )
    return {
        "rdf:type": [terms.format_name(name) for name, applies in types.items() if applies],
        "rdfs:label": terms.format_text(predicate.label),
        "rdfs:comment": terms.format_text(predicate.comment),
        "rdfs:subPropertyOf": [terms.format_name(terms.format_relation(key)) for key in predicate.parents],
        "owl:inverseOf": predicate.inverse_of and terms.format_name(terms.format_relation(predicate.inverse_of)),
        # Multiple rdfs:domain values would mean that every subject belongs to all of those classes.
        "rdfs:domain" if len(domain) == 1 else "schema:domainIncludes": domain,
        "rdfs:range" if len(range) == 1 else "schema:rangeIncludes": range,
        "utopia:temporal": terms.format_text(predicate.temporal),
        "utopia:unit": terms.format_text(predicate.unit),
        "hitherto:key": terms.format_text(predicate.key),
        "hitherto:qualifier": [
            terms.serializer.format_iri(terms.mint_iri("relation", key)) for key in predicate.qualifiers
        ],
        "hitherto:mappedTo": predicate.mapped_to and terms.format_name(terms.format_relation(predicate.mapped_to)),
    }


def _format_classes(terms: TermFormatter, keys: Sequence[str]) -> list[str]:
    return [iri for key in keys if (iri := terms.format_class(key))]
