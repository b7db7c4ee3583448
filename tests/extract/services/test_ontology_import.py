import json
import socket

import pytest
import rdflib

from extract.services.ontology_import import import_ontology
from graph.errors import InvalidInputError
from graph.model.starter_ontology import STARTER_ONTOLOGY

PREFIXES = """
    @prefix fleet: <http://example.org/fleet#> . @prefix other: <http://example.org/other/> .
    @prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
    @prefix xsd: <http://www.w3.org/2001/XMLSchema#> . @prefix schema: <https://schema.org/> .
"""
FLEET = (
    PREFIXES
    + """
    fleet:Person a owl:Class ; rdfs:label "Person" ; rdfs:subClassOf other:Agent .
    fleet:Ship a owl:Class ; rdfs:label "Navire"@fr, "Ship"@en ; rdfs:subClassOf owl:Thing, [ a owl:Restriction ] .
    fleet:Q42 a owl:Class ; rdfs:label "Tug boat" ; rdfs:subClassOf fleet:Ship .
    fleet:captainOf a owl:ObjectProperty, owl:InverseFunctionalProperty ; rdfs:domain fleet:Person ;
        rdfs:range [ owl:unionOf (fleet:Ship fleet:Q42) ] ; owl:inverseOf fleet:hasCaptain ;
        rdfs:subPropertyOf fleet:worksAt .
    fleet:worksAt a owl:ObjectProperty, owl:FunctionalProperty ; rdfs:label "works at" .
    fleet:tonnage a owl:DatatypeProperty, owl:FunctionalProperty ; rdfs:range xsd:positiveInteger .
    fleet:launched a <http://www.w3.org/1999/02/22-rdf-syntax-ns#Property> ;
        schema:domainIncludes fleet:Ship ; schema:rangeIncludes schema:Date, schema:DateTime .
"""
)


@pytest.fixture
def import_text(ledger):
    return lambda text, **options: import_ontology(ledger.conn, ledger.auth, text.encode(), "fleet.owl", **options)


@pytest.mark.parametrize("syntax", ["turtle", "xml", "json-ld"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning:rdflib")
def test_ontology_import_preserves_iris_and_relationships(ledger, import_text, syntax):
    import_text(rdflib.Graph().parse(data=FLEET).serialize(format=syntax))
    terms = ledger.open_snapshot().ontology
    assert (terms.classes["ship"].label, terms.classes["ship"].parents) == ("Ship", ())
    assert terms.classes["tug_boat"].iri == "http://example.org/fleet#Q42"
    assert terms.classes["fleet_person"].parents == ("agent",)
    captain = terms.predicates["captain_of"]
    assert (captain.domain, set(captain.range)) == (("fleet_person",), {"ship", "tug_boat"})
    assert (captain.inverse_functional, captain.inverse_of, captain.parents) == (
        True,
        "has_captain",
        ("fleet_works_at",),
    )
    assert [(p.datatype, p.domain) for p in map(terms.predicates.get, ("tonnage", "launched"))] == [
        ("number", ()),
        ("date", ("ship",)),
    ]


def test_ontology_import_does_not_modify_starter_terms(ledger, import_text):
    report = import_text(FLEET)
    terms = ledger.open_snapshot().ontology
    assert sorted(report.prefixed.values()) == ["fleet_person", "fleet_works_at"]
    assert all(term in terms.terms for term in STARTER_ONTOLOGY.terms)
    assert (terms.find_class("Person").key, terms.find_predicate("works at").key) == ("person", "works_at")


def test_ontology_reimport_applies_only_changes(ledger, import_text):
    import_text(FLEET)
    repeated_report = import_text(FLEET)
    assert (repeated_report.classes, repeated_report.predicates, repeated_report.changed) == ([], [], [])
    reference_report = import_text(PREFIXES + "fleet:Ship a owl:Class . other:Yacht rdfs:subClassOf fleet:Q42 .")
    assert (reference_report.classes, reference_report.changed) == (["yacht"], [])
    assert import_text(FLEET.replace('"Tug boat"', '"Tug"')).changed == ["tug_boat"]


def test_ontology_dry_run_writes_nothing(ledger, import_text):
    assert "ship" in import_text(FLEET, dry_run=True).classes
    assert "ship" not in ledger.open_snapshot().ontology.classes


def test_ontology_import_accesses_no_network_or_local_files(ledger, import_text, tmp_path):
    (tmp_path / "private").write_text("private words")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/x"
        for context in (url, [{}, [url]], {"@import": url}, {"a": {"@id": "urn:a", "@context": url}}):
            with pytest.raises(InvalidInputError, match="are not fetched"):
                import_text(json.dumps({"@context": context, "@id": "urn:b", "a": {}}))
        import_text(f"""<?xml version="1.0"?>
            <!DOCTYPE rdf:RDF SYSTEM "{url}" [<!ENTITY web SYSTEM "{url}"> <!ENTITY x "http://example.org/">
                <!ENTITY disk SYSTEM "{(tmp_path / "private").as_uri()}">]>
            <rdf:RDF xmlns:rdf="{rdflib.RDF}" xmlns:rdfs="{rdflib.RDFS}" xmlns:owl="{rdflib.OWL}">
              <owl:Ontology rdf:about="&x;"><owl:imports rdf:resource="{url}"/></owl:Ontology>
              <owl:Class rdf:about="&x;Ship"><rdfs:label>Ship&web;&disk;</rdfs:label></owl:Class>
            </rdf:RDF>""")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert ledger.open_snapshot().ontology.classes["ship"].label == "Ship"


def test_ontology_import_rejects_xml_entity_expansion(import_text):
    levels = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
    with pytest.raises(InvalidInputError, match="expand"):
        import_text(f"""<?xml version="1.0"?><!DOCTYPE r [<!ENTITY e0 "ha">{levels}]>
            <rdf:RDF xmlns:rdf="{rdflib.RDF}">
            <rdf:Description><rdf:value>&e9;</rdf:value></rdf:Description></rdf:RDF>""")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "no classes"), ("<a> <b> <c> .", "no classes"), ("a,b\n1,2", "cannot be read"), ("{", "cannot be read")],
)
def test_ontology_import_rejects_non_ontology_content(import_text, text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        import_text(text)
