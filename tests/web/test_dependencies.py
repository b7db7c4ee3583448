"""Tests of what all routes share: the Host check, parameter errors, body limits and the connection limit."""

import http.client
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest


@pytest.mark.parametrize("path", ["/sign-in", "/bases", "/api/v1/openapi.json"])
def test_unknown_host_is_rejected(web_client, path):
    assert web_client.http.get(path, headers={"Host": "other.example"}).status_code == 403


@pytest.mark.parametrize(("path", "status"), [("/healthz", 200), ("/metrics", 404)])
def test_monitoring_routes_accept_any_host(anonymous_client, path, status):
    assert anonymous_client.get(path, headers={"Host": "other.example"}).status_code == status


def test_openapi_schema_lists_only_api_routes(anonymous_client):
    paths = anonymous_client.get("/api/v1/openapi.json").json()["paths"]
    assert all(path.startswith("/api/v1/") for path in paths)
    upload_schema = paths["/api/v1/kbs/{kb_id}/documents"]["post"]["requestBody"]["content"]["multipart/form-data"]
    assert upload_schema["schema"]["properties"].keys() == {"file", "folder", "category", "date", "extract"}
    export_parameters = {parameter["name"] for parameter in paths["/api/v1/kbs/{kb_id}/export"]["get"]["parameters"]}
    assert export_parameters == {"kb_id", "format", "base", "entity", "as_of", "since"}


@pytest.mark.parametrize(
    ("path", "name", "value"), [("activity", "before", "-1"), ("review", "status", "lost"), ("documents", "show", "x")]
)
def test_invalid_parameter_error_names_parameter_and_value(web_client, path, name, value):
    response = web_client.http.get(web_client.resolve_path(path), params={name: value}, headers={"HX-Request": "true"})
    assert (response.status_code, response.text.startswith(f"{name} is {value!r}.")) == (400, True)


def test_empty_parameters_take_their_defaults(web_client):
    assert web_client.get("review", status="", agent="", confidence="", after="").status_code == 200
    assert web_client.get("activity", before="").status_code == 200


def test_blank_qualifier_keeps_names_and_values_aligned(web_client, ledger):
    fields = {"subject": "Ilse", "predicate": "works_at", "object": "Corvane"}
    web_client.submit_form("facts/new", **fields, detail=["team", "role"], detail_value=["", "Designer"])
    assert ledger.describe_facts("Ilse") == ["Ilse works at Corvane (role: Designer)"]


def test_upload_may_exceed_form_limit(web_client):
    assert web_client.post("documents", files={"files": ("large.exe", b"x" * (2 << 20))}).status_code == 200


@pytest.mark.parametrize("path", ["documents", "import/facts", "import/ontology"])
def test_anonymous_upload_is_rejected_before_body_is_read(server_url, web_client, path):
    headers = {"Content-Type": "multipart/form-data; boundary=edge", "Content-Length": "5000000"}
    with closing(http.client.HTTPConnection(server_url.removeprefix("http://"), timeout=30)) as client:
        client.request("POST", web_client.resolve_path(path), headers=headers)
        assert client.getresponse().status == 401


def test_more_requests_than_threads_and_connections_all_finish(web_client):
    with ThreadPoolExecutor(80) as executor:
        assert set(executor.map(lambda _: web_client.get("members").status_code, range(80))) == {200}
