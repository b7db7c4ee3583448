import subprocess
import sys

import pytest
from rdflib import Graph
from rdflib.plugins.stores.sparqlstore import SPARQLStore
from SPARQLWrapper import JSON, POST, SPARQLWrapper

from export.sparql import service
from extract.services.documents import add_text
from graph.auth import audit_log, tokens
from graph.model.time_values import format_rfc3339
from graph.services import erasure, quarantine
from graph.settings import get_settings
from server.rest.sparql import select_media_type
from web.lock_queue import LockQueue
from web.pages.sparql import EXAMPLES

EMPLOYEES_QUERY = "SELECT ?name { ?person relation:works_at [] ; rdfs:label ?name } ORDER BY ?name"
CROSS_JOIN = "{ ?a ?b ?c . ?d ?e ?f . ?g ?h ?i }"


@pytest.fixture
def sample_client(create_api_client, sample_ledger):
    return create_api_client(sample_ledger, scope="read")


def list_employees(client, **parameters):
    response = client.get("/sparql", params={"query": EMPLOYEES_QUERY, **parameters})
    assert response.status_code == 200, response.text
    return [solution["name"]["value"] for solution in response.json()["results"]["bindings"]]


def get_query_error(client, query):
    response = client.post("/sparql", data={"query": query})
    assert response.status_code == 400, response.text[:300]
    return response.json()["detail"]


def test_query_sees_each_write_and_as_of(api_client, ledger):
    ledger.assert_fact("Ana Ruiz", "works_at", "Corvane", "2020")
    as_of = format_rfc3339(ledger.last_transaction_time)
    assert list_employees(api_client) == ["Ana Ruiz"]
    ledger.assert_fact("Bo Lind", "works_at", "Corvane", "2021")
    assert list_employees(api_client) == ["Ana Ruiz", "Bo Lind"]
    assert list_employees(api_client, as_of=as_of) == ["Ana Ruiz"]
    entries = audit_log.list_recent_entries(ledger.conn, ledger.auth)
    assert [entry.action for entry in entries if entry.token_name] == ["sparql"] * 3


def test_store_is_reused_and_matches_export(sample_client, monkeypatch):
    query = {"query": "CONSTRUCT WHERE { ?s ?p ?o }"}
    response = sample_client.get("/sparql", params=query, headers={"Accept": "application/n-triples"})
    exported_graph = Graph().parse(data=sample_client.get("/export").text)
    assert len(Graph().parse(data=response.text, format="nt")) == len(exported_graph)
    monkeypatch.delattr(service, "open_export")
    assert sample_client.get("/sparql", params=query).headers["content-type"].startswith("text/turtle")


def test_rdflib_and_sparqlwrapper_clients(sample_client):
    url, authorization = f"{sample_client.base_url}sparql", sample_client.headers["Authorization"]
    expected = list_employees(sample_client)
    assert expected
    for method in ("GET", "POST", "POST_FORM"):
        store = SPARQLStore(url, method=method, headers={"Authorization": authorization})
        assert [str(row.name) for row in store.query(EMPLOYEES_QUERY)] == expected
    wrapper = SPARQLWrapper(url, returnFormat=JSON)
    wrapper.addCustomHttpHeader("Authorization", authorization)
    wrapper.setMethod(POST)
    wrapper.setQuery(EMPLOYEES_QUERY)
    assert [row["name"]["value"] for row in wrapper.queryAndConvert()["results"]["bindings"]] == expected


@pytest.mark.parametrize("title", EXAMPLES)
def test_page_example_returns_rows(sample_client, title):
    assert sample_client.get("/sparql", params={"query": EXAMPLES[title]}).json()["results"]["bindings"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        # A URN names no host, so these could not connect even if they were accepted.
        ("SELECT * { SERVICE <urn:example:endpoint> { ?s ?p ?o } }", "SERVICE is not allowed"),
        ("ASK { ?s ?p ?o.sErViCe#\n?o{} }", "SERVICE is not allowed"),
        ("SELECT * { SERVICE SILENT <urn:example:endpoint> { ?s ?p ?o } }", "SERVICE clause, which is not allowed"),
        ("LOAD <urn:example:graph>", "read-only"),
        ("INSERT DATA { <urn:a> <urn:b> <urn:c> }", "read-only"),
        ("SELECT {", "not valid SPARQL"),
        (" ", "query is required"),
        pytest.param("#" * 100_001, "the limit is 100,000", id="overlong"),
    ],
)
def test_query_is_rejected(sample_client, query, message):
    assert message in get_query_error(sample_client, query)


def test_update_protocol_is_rejected(sample_client):
    for options in ({"data": {"update": "CLEAR ALL"}}, {"headers": {"Content-Type": "application/sparql-update"}}):
        assert "read-only" in sample_client.post("/sparql", **options).json()["detail"]


def test_service_is_allowed_as_ordinary_word(sample_client):
    query = 'PREFIX service: <urn:service:> SELECT ?service { BIND ("SERVICE" AS ?service) FILTER isIRI(service:a) }'
    response = sample_client.get("/sparql", params={"query": query}, headers={"Accept": "text/csv"})
    assert response.text.split() == ["service", "SERVICE"]


def test_engine_process_cannot_create_socket():
    script = "import socket; from export.sparql import engine; engine.restrict_process(10**9, 60); socket.socket()"
    assert (
        "Too many open files" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


def test_size_time_and_memory_limits(create_api_client, sample_client, ledger, monkeypatch):
    monkeypatch.setattr(get_settings(), "sparql_timeout", 100)
    assert "20,000,000 bytes" in get_query_error(sample_client, f"SELECT * {CROSS_JOIN}")
    monkeypatch.setattr(get_settings(), "sparql_memory", 200)
    assert "memory limit of 200 MB" in get_query_error(create_api_client(ledger), f"SELECT * {CROSS_JOIN} ORDER BY ?c")
    monkeypatch.setattr(get_settings(), "sparql_timeout", 0.2)
    assert "time limit of 0.2 seconds" in get_query_error(sample_client, f"SELECT (COUNT(*) AS ?n) {CROSS_JOIN}")
    monkeypatch.undo()
    assert list_employees(sample_client)


def test_select_media_type_follows_quality():
    media_types = ("text/turtle", "text/csv")
    assert select_media_type("text/turtle;q=0.5, text/csv", media_types) == "text/csv"
    assert select_media_type("text/html, text/csv;q=x", media_types) == "text/turtle"


def test_query_sees_quarantine_release_and_erasure(api_client, ledger):
    def count_documents():
        query = 'SELECT * { ?document rdfs:label "plan.md" }'
        return len(api_client.get("/sparql", params={"query": query}).json()["results"]["bindings"])

    author_auth = ledger.create_token_auth("Author")
    document_id = add_text(ledger.conn, author_auth, "plan.md", "The plan.").document.id
    token = tokens.get_manageable_token(ledger.conn, str(author_auth.token_id), None)
    assert count_documents() == 1
    quarantine.quarantine_token(ledger.conn, token, None)
    assert count_documents() == 0
    quarantine.release_token(ledger.conn, token, None)
    assert count_documents() == 1
    erasure.erase_document(ledger.conn, ledger.auth, document_id)
    assert count_documents() == 0


def test_post_does_not_queue_as_write(sample_client, monkeypatch):
    acquire_slot, write_flags = LockQueue.acquire_slot, []

    def record_slot(queue, kb_id, *, is_write, read_until):
        write_flags.append(is_write)
        return acquire_slot(queue, kb_id, is_write=is_write, read_until=read_until)

    monkeypatch.setattr(LockQueue, "acquire_slot", record_slot)
    assert sample_client.post("/sparql", data={"query": "ASK {}"}).json()["boolean"]
    assert write_flags == [False]
