import re

import pyshacl
import pytest
import rdflib

from export import service
from graph.errors import InvalidInputError
from tests.support.rdf import (
    DOCS_DIRECTORY,
    FORMATS,
    PROVENANCE_QUERY,
    SPECIAL_CHARACTERS,
    VALID_TIME_QUERY,
    build_iri,
    export_bytes,
    parse_triples,
    run_select,
)

# rdflib's parsers call rdflib's own deprecated APIs.
pytestmark = pytest.mark.filterwarnings(r"ignore::DeprecationWarning:(rdflib|pyshacl)")
RDFLIB_FORMATS = {"turtle": "turtle", "jsonld": "json-ld", "ntriples": "nt"}


def parse_graph(data, format="turtle"):
    return rdflib.Graph().parse(data=data, format=RDFLIB_FORMATS[format])


@pytest.fixture(scope="module")
def turtle_export(populated_ledger):
    return export_bytes(populated_ledger)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("base_iri", [None, "https://example.org/"])
def test_all_formats_parse_to_same_graph_in_rdflib_and_oxigraph(populated_ledger, format, base_iri, monkeypatch):
    turtle = export_bytes(populated_ledger, base=base_iri)
    monkeypatch.setattr(service, "CHUNK_SIZE_CHARS", 500)
    serialized = export_bytes(populated_ledger, format=format, base=base_iri)
    assert parse_triples(serialized, format) == parse_triples(turtle)
    oxigraph_ntriples = "".join(f"{triple} .\n" for triple in parse_triples(serialized, format))
    assert set(parse_graph(serialized, format)) == set(parse_graph(oxigraph_ntriples, "ntriples"))
    assert rdflib.Literal(SPECIAL_CHARACTERS) in set(parse_graph(serialized, format).objects(None, rdflib.RDFS.label))


@pytest.mark.parametrize("options", [{}, {"entity": "Tallow"}, {"entity": "Tom Reyes"}])
def test_export_conforms_to_documented_shacl_shapes(populated_ledger, options):
    conforms, _, report = pyshacl.validate(
        parse_graph(export_bytes(populated_ledger, **options)), shacl_graph=str(DOCS_DIRECTORY / "export.shapes.ttl")
    )
    assert conforms, report


def test_shacl_shapes_reject_truncated_export(populated_ledger):
    truncated = export_bytes(populated_ledger, format="ntriples").rpartition(b" .\n<")[0] + b" .\n"
    assert not pyshacl.validate(
        parse_graph(truncated, "ntriples"), shacl_graph=str(DOCS_DIRECTORY / "export.shapes.ttl")
    )[0]


def test_manual_documents_every_exported_term(turtle_export):
    exported_terms = set(
        re.findall(r"\b(?:hitherto|utopia|schema|skos|prov):[A-Za-z]\w+\b(?!:)", turtle_export.decode())
    )
    assert exported_terms - set(re.findall(r"\w+:\w+", (DOCS_DIRECTORY / "rdf.md").read_text())) == set()


def test_export_keeps_falsy_literals_even_for_unaccepted_predicate(turtle_export):
    query = """SELECT ?key ?o (datatype(?o) AS ?type) {
        [] rdf:object ?o ; (rdf:predicate/hitherto:key)|utopia:proposedPredicate ?key FILTER isLiteral(?o) }"""
    objects = {key: (text, type.partition("#")[2]) for key, text, type in run_select(turtle_export, query)}
    assert objects["headcount"] == ("0", "decimal")
    assert objects["audited"] == ("false", "boolean")
    assert objects["status"] == ("", "string")
    assert objects["is rated"][0] == "0"
    assert objects["founding_date"] == ("0950-04", "gYearMonth")


def test_export_includes_open_and_resolved_conflicts(turtle_export):
    query = """SELECT ?one ?other ?reason { [] a utopia:FactConflict ; utopia:status "open" ; utopia:reason ?reason ;
        utopia:priorStatement/rdf:object ?one ; utopia:incomingStatement/rdf:object ?other }"""
    [(*values, reason)] = run_select(turtle_export, query)
    assert (sorted(values), reason) == (["4000000.5", "4200000"], "same_period")
    assert run_select(turtle_export, 'SELECT ?how { [] utopia:status "resolved" ; utopia:resolution ?how }') == [
        ("retracted",)
    ]


def test_confirmed_fact_exports_valid_time_and_provenance_with_public_ids(populated_ledger, turtle_export):
    [row] = populated_ledger.list_facts("Priya Natarajan", predicate="cfo_of")
    query = f"""SELECT ?from (datatype(?from) AS ?type) ?quote ?source ?passage ?start ?end ?who ?agent {{
        <{build_iri(populated_ledger, "fact", row.id)}> rdf:subject
            <{build_iri(populated_ledger, "entity", row.subject_id)}> ; schema:validFrom ?from ;
            rdf:predicate <https://example.org/o#cfo> ; utopia:quote ?quote ; prov:wasDerivedFrom ?source ;
            hitherto:evidence [
                hitherto:passage ?passage ; hitherto:start ?start ; hitherto:end ?end ; hitherto:confirmedBy ?who ] .
        ?source hitherto:state/hitherto:agent ?agent }}"""
    sentence = "Priya Natarajan became CFO of Northwind Labs in March 2024."
    assert run_select(turtle_export, query) == [(
        "2024-03", "http://www.w3.org/2001/XMLSchema#gYearMonth", sentence,
        build_iri(populated_ledger, "document", row.document_ids[0]),
        build_iri(populated_ledger, "passage", 1), "0", str(len(sentence)), "owner@example.org", "Test agent",
    )]  # fmt: skip


def test_plain_triples_include_only_current_facts_valid_now(turtle_export):
    query_template = "SELECT ?name {{ ?s ?p [] ; rdfs:label ?name . ?p hitherto:key '{}' }}"
    assert run_select(turtle_export, query_template.format("cfo_of")) == [("Priya Natarajan",)]
    assert run_select(turtle_export, query_template.format("founding_date")) == [("Corvane NV",)]
    for ended_retracted_undated_or_derived_key in ("works_at", "headcount", "acquired", "owns"):
        assert run_select(turtle_export, query_template.format(ended_retracted_undated_or_derived_key)) == []


def test_pending_proposal_exports_status_without_content(turtle_export):
    assert b"Unheard" not in turtle_export
    assert len(run_select(turtle_export, 'SELECT ?p { ?p a hitherto:Proposal ; hitherto:status "pending" }')) == 1


def test_export_includes_transaction_authors_reasons_and_stale_quotes(turtle_export):
    query = """SELECT ?action ?by { { [] hitherto:closedAs "rejected" ; prov:invalidatedAtTime ?t } UNION
        { [] a hitherto:EntityState ; hitherto:mergedInto/rdfs:label "Tom Reyes" ; prov:generatedAtTime ?t }
        [] hitherto:atTime ?t ; hitherto:action ?action ; hitherto:by ?by ; hitherto:reason [] }"""
    assert run_select(turtle_export, query) == [
        ("entity.merge", "owner@example.org"),
        ("fact.retract", "owner@example.org"),
    ]
    assert run_select(turtle_export, "SELECT ?q { [] hitherto:stale true ; hitherto:quote ?q }") == [
        ("Tom Reyes lives in Porto.",)
    ]


def test_ontology_export_uses_imported_iris_and_only_declared_axioms(populated_ledger, turtle_export):
    owns_iri = f"urn:utopia:kb:{populated_ledger.auth.knowledge_base.id}:relation:owns"
    assert run_select(turtle_export, "SELECT ?p ?q { ?p owl:inverseOf ?q }") == [
        ("https://example.org/o#ownedBy", owns_iri)
    ]
    assert run_select(turtle_export, "SELECT ?name { [] a <https://example.org/o#Lab> ; rdfs:label ?name }") == [
        ("Corvane NV",)
    ]


def test_derivation_references_rule_and_premises(turtle_export):
    query = """SELECT ?kind ?on ?premise { [] utopia:derived true ; rdf:predicate/hitherto:key "owns" ;
        prov:used/rdf:predicate/hitherto:key ?premise ; prov:wasGeneratedBy [
            a prov:Activity, utopia:AxiomRule ; utopia:axiomKind ?kind ; utopia:declaredOn/hitherto:key ?on ] }"""
    assert run_select(turtle_export, query) == [("inverse", "owned_by", "owned_by")]


def test_derivation_references_criteria_of_its_rule_version(turtle_export):
    query = """SELECT ?version ?criteria (bound(?closed) AS ?over) {
        ?d rdf:predicate rdf:type ; rdf:object <https://example.org/o#Lab> ;
           prov:wasGeneratedBy/rdf:type utopia:BusinessRule ;
           hitherto:ruleVersion [ hitherto:version ?version ; hitherto:criteria ?criteria ] .
        OPTIONAL { ?d prov:invalidatedAtTime ?closed } }"""
    first, second = run_select(turtle_export, query)
    assert (first[0], "4100000" in first[1], first[2]) == ("1", True, "true")
    assert (second[0], "4150000" in second[1], second[2]) == ("2", True, "false")


def test_documented_sparql_queries_return_expected_rows(turtle_export):
    assert run_select(turtle_export, VALID_TIME_QUERY) == [("Priya Natarajan",)]
    assert run_select(turtle_export, VALID_TIME_QUERY.replace("2024-06", "2023-06")) == [("Tom Reyes",)]
    [(quote, _, confirmed_by)] = run_select(turtle_export, PROVENANCE_QUERY)
    assert (quote[:15], confirmed_by) == ("Priya Natarajan", "owner@example.org")


def test_iri_prefix_option_applies_to_iris_and_rejects_invalid_urls(populated_ledger):
    entity = populated_ledger.auth.knowledge_base.ids.encode("entity", populated_ledger.get_entity("Tallow").id)
    assert (
        f"<https://a.example/x/kb/{populated_ledger.auth.knowledge_base.id}/entity/{entity}>".encode()
        in export_bytes(populated_ledger, base="https://a.example/x")
    )
    for invalid_url in (
        "example.org",
        "https://a.example/> <x",
        "https://a.example/#",
        "schema:x",
        'http://a"b/',
        "http://[",
    ):
        with pytest.raises(InvalidInputError, match="base is"):
            export_bytes(populated_ledger, base=invalid_url)
