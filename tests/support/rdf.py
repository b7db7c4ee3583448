"""Test support for RDF exports, and a knowledge base that uses every feature."""

import re
from dataclasses import replace
from pathlib import Path

import pyoxigraph as ox

from export.serializers import PREFIXES
from export.service import ExportOptions, open_export
from extract.extractors.agent_facts import AgentFact, convert_agent_facts
from graph.documents import versions
from graph.documents.content import DocumentContent
from graph.ledger import entities, merges, ontology
from graph.ledger.decisions import retract_fact
from graph.model.ontology import Class, Predicate
from graph.model.time_values import parse_time_value
from graph.review import decisions
from graph.review.enqueue import enqueue_proposals
from graph.rules import editing
from graph.search import indexing
from graph.services import documents
from graph.services.transactions import write_transaction

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
VALID_TIME_QUERY, BITEMPORAL_QUERY, PROVENANCE_QUERY, APPLY_CHANGES_UPDATE = re.findall(
    r"```sparql\n(.*?)```", (DOCS_DIRECTORY / "rdf.md").read_text(), re.DOTALL
)
SPECIAL_CHARACTERS = 'Ann "Q" O\'Neil \\n\\\n\r\t<x> {"@id":} 😀 \x01\x7f\x85\u2028 مرحبا """ .'

FORMATS = {"turtle": ox.RdfFormat.TURTLE, "jsonld": ox.RdfFormat.JSON_LD, "ntriples": ox.RdfFormat.N_TRIPLES}


def export_bytes(ledger, auth=None, **options):
    with open_export(ledger.conn, auth or ledger.auth, ExportOptions(**options)) as export:
        return b"".join(export.chunks)


def parse_triples(data, format="turtle"):
    return {quad.triple for quad in ox.parse(data, FORMATS[format])}


def load_store(data):
    store = ox.Store()
    store.load(data, ox.RdfFormat.TURTLE)
    return store


def run_select(data, query):
    """Run a SPARQL query on a store or on Turtle data, and return the rows as sorted tuples of strings."""
    store = data if isinstance(data, ox.Store) else load_store(data)
    rows = [tuple(term and term.value for term in row) for row in store.query(query, prefixes=PREFIXES)]
    return sorted(rows, key=str)


def build_iri(ledger, kind, number):
    knowledge_base = ledger.auth.knowledge_base
    return f"urn:utopia:kb:{knowledge_base.id}:{kind}:{knowledge_base.ids.encode(kind, number)}"


def apply_changes(store, changes):
    """Apply an incremental export to `store`, with the update that the manual documents."""
    store.load(changes, ox.RdfFormat.TURTLE, to_graph=ox.NamedNode("urn:changes"))
    store.update(APPLY_CHANGES_UPDATE, prefixes=PREFIXES)


def get_export_until(data):
    return run_select(data, "SELECT ?until { [] hitherto:until ?until }")[0][0]


def make_agent_fact(subject, predicate, object, valid_from=None, **options):
    return AgentFact(subject, predicate, object=object, valid_from=valid_from, **options)


def add_note(ledger, text, *facts, auth=None, confirm=True):
    """Add a searchable note that proposes exactly `facts`, and return its document id."""
    analyzed = indexing.analyze_document(indexing.get_embedding_model_name(ledger.conn, ledger.auth.kb), text)
    with write_transaction(ledger.conn, auth or ledger.auth, "remember", permission="propose") as tx:
        document = versions.add_document(
            tx, "note", f"notes/{tx.last_id}", text, document_date=parse_time_value("2024-05-02")
        )
        indexing.index_versions(tx, [(document, analyzed)])
    propose_facts(ledger, document, text, *facts, confirm=confirm)
    return document.id


def add_file(ledger, path, text, *facts, auth=None):
    analyzed_contents = documents.analyze_documents(
        ledger.conn, ledger.auth, [DocumentContent(path, text, original=text.encode("utf-8-sig"))]
    )
    with write_transaction(ledger.conn, auth or ledger.auth, "document.add", permission="propose") as tx:
        [result] = documents.store_documents(tx, analyzed_contents)
    propose_facts(ledger, result.document, text, *facts)
    return result.document.id


def propose_facts(ledger, document, text, *facts, confirm=True):
    with ledger.write_transaction() as tx:
        results = enqueue_proposals(tx, document, text, convert_agent_facts(facts, text, tx.ontology))
    if confirm and results:
        with ledger.write_transaction("review.confirm") as tx:
            decisions.confirm_proposals(tx, [result.proposal.id for result in results])


def exercise_all_features(ledger):
    """Use each feature once, yielding after each step."""
    agent_auth = ledger.create_token_auth()
    text = "Priya Natarajan became CFO of Northwind Labs in March 2024."
    yield add_note(
        ledger, text, make_agent_fact("Priya Natarajan", "cfo_of", "Northwind Labs", "2024-03"), auth=agent_auth
    )
    yield ledger.import_rows(("Tom Reyes", "cfo_of", "Northwind Labs", "2019"), ("Northwind Labs", "headcount", 0))
    yield ledger.assert_fact(
        SPECIAL_CHARACTERS,
        "works_at",
        "Northwind Labs",
        "2020-01-02T09Z",
        "unknown",
        evidence_date="2022",
        role=SPECIAL_CHARACTERS,
    )
    yield ledger.import_rows(*[("Northwind Labs", "revenue", revenue, "2023") for revenue in ("4000000.5", "4200000")])
    yield ledger.import_rows(
        ("Tallow", "subsidiary_of", "Corvane", "2001"), ("Corvane", "subsidiary_of", "Northwind Labs")
    )
    yield ledger.import_rows(("Corvane", "acquired", "Tallow"), ("Corvane", "founding_date", "0950-04"))
    yield add_note(ledger, "Tallow sponsors Ghent FC.", make_agent_fact("Tallow", "sponsors", "Ghent FC"))
    yield add_note(ledger, "Tallow is rated 0.", AgentFact("Tallow", "is rated", value="0"))
    yield add_note(
        ledger, "Unheard Of joined Tallow.", make_agent_fact("Unheard Of", "works_at", "Tallow"), confirm=False
    )
    with ledger.write_transaction("ontology.save") as tx:
        ontology.save_terms(tx, [
            Class("lab", "Lab", ("organization",), SPECIAL_CHARACTERS, "https://example.org/o#Lab"),
            Predicate("audited", "is audited", datatype="bool", iri="not an IRI"),
            Predicate("owned_by", "is owned by", inverse_of="owns", iri="https://example.org/o#ownedBy"),
            Predicate("née à/x", "odd key", domain=("person", "lab")),
        ])  # fmt: skip
    yield
    rule_id = None
    for threshold in ("4100000", "4150000"):
        condition = {"attribute": "revenue", "op": ">", "value": threshold}
        definition = {
            "name": "Large",
            "class": "organization",
            "conditions": [condition],
            "conclusion": {"class": "lab"},
        }
        with ledger.write_transaction("rule.save") as tx:
            rule_id = editing.save_rule(tx, definition, rule_id)
        yield
    yield ledger.import_rows(
        ("Tallow", "audited", "false"), ("Tallow", "status", ""), ("Tallow", "owned_by", "Corvane")
    )
    investment = AgentFact("Corvane", "invested_in", object="Tallow", qualifiers={"amount": "5000 EUR"})
    yield add_note(ledger, "Corvane put 5000 EUR into Tallow.", investment)
    yield add_note(ledger, "Corvane is worth 9 USD.", AgentFact("Corvane", "valuation", value="9", unit="USD"))
    yield add_file(ledger, "memo.md", "Tom Reyes lives in Porto.", make_agent_fact("Tom Reyes", "lives_in", "Porto"))
    yield add_file(ledger, "memo.md", "Nothing is known.")
    yield ledger.assert_fact("T. Reyes", "studied_at", "Ghent University", "1999-09-01", "2003")
    with ledger.write_transaction("entity.merge", reason="One man") as tx:
        merges.merge_entities(tx, ledger.get_entity("T. Reyes").id, ledger.get_entity("Tom Reyes").id)
    yield
    with ledger.write_transaction("entity.edit") as tx:
        entities.edit_entity(
            tx, ledger.get_entity("Corvane").id, name="Corvane NV", class_key="lab", disambiguator="Ghent"
        )
        entities.add_names(tx, [(ledger.get_entity("Tallow").id, "ORG-7")], id_source="crm")
    yield
    with ledger.write_transaction("fact.retract", reason=SPECIAL_CHARACTERS) as tx:
        retract_fact(tx, ledger.list_facts("Northwind Labs", predicate="headcount")[0].id)
    yield
    document_id = ledger.import_rows(("Tallow", "headquartered_in", "Ghent"), ("Tallow", "headquartered_in", "Porto"))
    yield
    with ledger.write_transaction("document.delete") as tx:
        versions.delete_document(tx, document_id)
    yield
    with ledger.write_transaction("ontology.save") as tx:
        cfo_predicate = replace(tx.ontology.predicates["cfo_of"], iri="https://example.org/o#cfo")
        sponsors = replace(tx.ontology.predicates["sponsors"], accepted=True)
        ontology.save_terms(
            tx, [cfo_predicate, sponsors, replace(tx.ontology.classes["place"], iri="urn:example:Place")]
        )
    yield


def populate_ledger(ledger):
    list(exercise_all_features(ledger))
    return ledger
