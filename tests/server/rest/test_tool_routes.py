from pathlib import Path

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from jsonschema import Draft202012Validator
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from graph.auth import audit_log
from server.rest.app import create_api_app
from server.rest.openapi import build_openapi_document
from server.rest.operations import OPERATIONS
from server.rest.reference import render_reference
from tests.support.mcp_client import McpClient
from tests.support.web_client import WebClient

READ_ARGUMENTS = {
    "recall": {"query": "Who leads Halden Group?"},
    "find_entities": {"name": "Halden"},
    "list_entity_facts": {"entity_id": "Halden Group"},
    "find_paths": {"from": "Halden Group", "to": "Porto"},
    "list_changes": {"since": "2016", "kinds": ["asserted", "corrected"]},
    "search_passages": {"query": "Halden", "context": 1},
}


@pytest.fixture(scope="module")
def openapi_document():
    return build_openapi_document(create_api_app())


def validate_response(openapi_document, operation_name, body):
    reference = f"#/components/schemas/{operation_name.title().replace('_', '')}Response"
    validator = Draft202012Validator({"$ref": reference, "components": openapi_document["components"]})
    assert [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(body)][:5] == []


@pytest.mark.parametrize("operation", [item for item in OPERATIONS if item.method == "GET"], ids=lambda item: item.name)
def test_read_route_matches_its_tool_and_schema(create_api_client, sample_ledger, openapi_document, operation):
    client = create_api_client(sample_ledger, scope="read")
    arguments = READ_ARGUMENTS.get(operation.name, {})
    if operation.name == "get_document":
        arguments = {"document_id": client.get("/documents").json()["documents"][0]["document_id"]}
    query = {name: value for name, value in arguments.items() if not operation.is_path_parameter(name)}
    response = client.get(operation.path.format(**arguments), params=query)
    assert response.status_code == 200, response.text
    [entry] = audit_log.list_recent_entries(sample_ledger.conn, sample_ledger.auth, limit=1)
    assert (entry.action, entry.outcome) == (operation.tool_name, "ok")
    validate_response(openapi_document, operation.name, response.json())
    if not operation.mode:  # `browse` has a small token budget, so its pages are shorter
        mcp_client = McpClient(client, "/mcp", client.headers["Authorization"].split()[1])
        assert response.json() == mcp_client.call_tool(operation.tool_name, **arguments)


def test_cursor_pins_transaction_time(api_client, ledger):
    ledger.import_rows(*[(f"Person {index}", "works_at", "Corvane", "2020") for index in range(3)])
    first_page = api_client.get("/entities/Corvane/facts", params={"limit": 2}).json()
    ledger.assert_fact("Late Hire", "works_at", "Corvane", "2021")
    last_page = api_client.get(
        "/entities/Corvane/facts", params={"limit": 2, "cursor": first_page["next_cursor"]}
    ).json()
    names = [fact["other_name"] for fact in first_page["facts"] + last_page["facts"]]
    assert (sorted(names), last_page["next_cursor"]) == (["Person 0", "Person 1", "Person 2"], None)
    assert api_client.get("/entities/Corvane/facts", params={"at": "2019"}).json()["facts"] == []
    assert api_client.get("/entities/Corvane/facts", params={"as_of": first_page["as_of"]}).json()["total_facts"] == 3


def test_session_cookie_can_read(api_client, ledger, server_url):
    ledger.assert_fact("Ana Ruiz", "works_at", "Corvane")
    path = f"{api_client.base_url.path}entities"
    del api_client.headers["Authorization"]
    api_client.base_url = server_url
    WebClient.from_ledger(api_client, ledger)
    assert api_client.get(path, params={"name": "Ana"}).json()["entities"][0]["name"] == "Ana Ruiz"


def test_write_routes_only_propose(api_client, openapi_document):
    fact = {"subject": "Ana Ruiz", "predicate": "works_at", "object": "Corvane"}
    note = api_client.post("/notes", json={"text": "Ana Ruiz works at Corvane.", "facts": [fact]}).json()
    validate_response(openapi_document, "add_note", note)
    quoted_fact = {**fact, "predicate": "founded", "quote": "Ana Ruiz works at Corvane"}
    result = api_client.post("/proposals", json={"document_id": note["document_id"], "facts": [quoted_fact]}).json()
    validate_response(openapi_document, "propose_facts", result)
    assert [proposal["status"] for proposal in api_client.get("/proposals").json()["proposals"]] == ["pending"] * 2
    assert api_client.get("/changes", params={"since": "2000"}).json()["changes"] == []


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "message"),
    [
        ("GET", "/entities", None, 400, "name is required"),
        ("GET", "/entities?name=a&name=b", None, 400, "given 2 times"),
        ("GET", "/documents?mode=jobs", None, 400, "no parameter 'mode'"),
        ("GET", "/entities?name=a&cursor=x", None, 400, "cursor is not valid"),
        ("GET", "/entities/Nobody/facts", None, 404, "Nobody"),
        ("GET", "/unknown", None, 404, "no GET route"),
        ("DELETE", "/notes", None, 405, "no DELETE route"),
        ("POST", "/notes", b"[", 400, "JSON object"),
        ("POST", "/notes", b'{"\\ud800": 1}', 400, "no parameter"),
    ],
)
def test_errors_are_problem_details(api_client, method, path, body, status, message):
    response = api_client.request(method, path, content=body)
    problem = response.json()
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert (problem["type"], problem["status"], problem["error"]) == ("about:blank", status, problem["detail"])
    assert message in problem["detail"]


def test_generated_requests_conform_to_openapi_document(ledger, server_url, openapi_document):
    ledger.assert_fact("Ana Ruiz", "works_at", "Corvane", "2020")
    headers = {"Authorization": f"Bearer {ledger.issue_token()}"}
    checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
    statuses = set()
    for result in schemathesis.openapi.from_dict(openapi_document).get_all_operations():

        @given(case=result.ok().as_strategy())
        @settings(max_examples=8, phases=[Phase.generate])
        def send_request(case):
            case.path_parameters["kb_id"] = str(ledger.auth.knowledge_base.id)
            response = case.call(base_url=server_url, headers=headers, timeout=120)
            case.validate_response(response, checks=checks)
            statuses.add(response.status_code)

        send_request()
    assert {200, 400} <= statuses <= {200, 400, 404}


def test_reference_page_is_current():
    assert (Path(__file__).parents[3] / "docs/rest-api.md").read_text() == render_reference()
