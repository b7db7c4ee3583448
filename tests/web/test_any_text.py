"""Fuzz tests: no text in any form field causes a server error or unescaped markup."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graph.auth import users
from graph.model.time_values import format_rfc3339
from graph.query import derived, rules
from graph.services.knowledge_bases import create_knowledge_base
from tests.support.ledger_client import PASSWORD, LedgerClient
from tests.support.web_client import HTMX_HEADERS, WebClient, create_proposals, get_public_id
from web.import_form import FactImportFields
from web.pages.documents import UploadFields
from web.pages.rules import CONDITION_FIELDS
from web.router import PAGE_MODULES

MARKUP = "<img src=x onerror=1>\"'"
EDGE_CASE_TEXTS = ["", " ", "\x00", "%", "\\", "-1", "0", "1e999", "9" * 15, "9" * 40, "0001", "9999-12-31", "2024-13",
           "unknown", "new", "²", "\u0301", "\r\n", "🙂", "x" * 3_000, "{{ 1 }}", "../..", "/ü🙂", MARKUP]  # fmt: skip
TEXTS = st.sampled_from(EDGE_CASE_TEXTS) | st.text(max_size=12)

# These routes would end the session, use the network or take seconds.
EXCLUDED_ROUTES = {"sign_out", "add_from_url", "add_webhook", "add_source", "create_sample_knowledge_base"}
ROUTES = [route for module in PAGE_MODULES for route in module.router.routes if route.name not in EXCLUDED_ROUTES]
UNDECLARED_FIELDS = {
    "upload_documents": set(UploadFields.model_fields),
    "import_fact_file": set(FactImportFields.model_fields),
    "import_ontology_file": {"step"},
    "save_rule": {"name", "class", "then.class", "link0.predicate", "link0.entity", *CONDITION_FIELDS},
}


def list_declared_fields(dependant):
    for parameter in dependant.query_params + dependant.body_params:
        if model_fields := getattr(parameter.field_info.annotation, "model_fields", None):
            yield from (field.alias or name for name, field in model_fields.items())
        else:
            yield parameter.alias
    for dependency in dependant.dependencies:
        yield from list_declared_fields(dependency)


def list_field_names(route):
    return sorted({"unknown", *list_declared_fields(route.dependant), *UNDECLARED_FIELDS.get(route.name, ())})


@pytest.fixture
def fuzz_setup(conn, create_http_client, user_factory):
    """Return a web client for a knowledge base whose names are all markup, and a valid value for most fields."""
    user = user_factory()
    conn.execute("UPDATE people SET admin = true WHERE id = %s", [user.id])
    users.rename_user(conn, user, MARKUP)
    ledger = LedgerClient(
        conn,
        create_knowledge_base(conn, f"{MARKUP} {user.id}", users.get_user_by_email(conn, user.email)),
    )
    document = ledger.import_rows(
        (MARKUP, "ceo_of", "Corvane", "2019"), ("Rui", "ceo_of", "Corvane", "2019"), path=MARKUP
    )
    transaction_time = ledger.assert_fact(MARKUP, "status", MARKUP)
    [proposal] = create_proposals(
        ledger, (MARKUP, "lives_in", MARKUP + "2"), auth=(agent_auth := ledger.create_token_auth(MARKUP))
    )
    snapshot, entity = ledger.open_snapshot(), ledger.get_entity(MARKUP).id
    entity_id, other_entity_id = (
        get_public_id(ledger, "entity", entity),
        get_public_id(ledger, "entity", ledger.get_entity("Rui").id),
    )
    valid_values = {
        "kb_id": ledger.auth.knowledge_base.id, "entity_id": entity_id, "e": entity_id, "into_id": other_entity_id,
        "to": other_entity_id, "one": entity_id,
        "other": other_entity_id, "fact_id": get_public_id(ledger, "fact", ledger.list_facts(MARKUP)[0].id),
        "proposal_id": proposal,
        "id": proposal, "document_id": get_public_id(ledger, "document", document), "token_id": agent_auth.token_id,
        "derived_id": get_public_id(ledger, "derived",
            derived.list_entity_derivations(snapshot, entity).derived_facts[0].id),
        "rule_id": get_public_id(ledger, "rule", rules.list_rules(snapshot)[0].id),
        "stamp": format_rfc3339(transaction_time), "q": MARKUP,
        "subject": MARKUP, "predicate": "works_at", "object": "Corvane", "name": MARKUP, "label": MARKUP,
        "text": "Ilse joined Corvane.", "email": "someone@example.org", "password": PASSWORD, "detail": "role",
        "detail_value": MARKUP, "class": "person", "then.class": "topic",
    }  # fmt: skip
    return WebClient.from_ledger(create_http_client(), ledger, user), {
        name: str(value) for name, value in valid_values.items()
    }


def send_and_check(web_client, route, values, fields):
    path = route.path_format.format_map({name: values.get(name, "1") for name in route.param_convertors})
    request_fields = {name: values[name] for name in fields if name in values and name not in route.param_convertors}
    if "POST" in route.methods:
        response = web_client.http.post(path, data=request_fields, headers=HTMX_HEADERS)
    else:
        response = web_client.http.get(path, params=request_fields)
    assert response.status_code < 500, (route.path, request_fields)
    if "html" in response.headers.get("content-type", ""):
        assert "<img src=x" not in response.text, (route.path, request_fields)


def test_fuzzed_fields_cause_no_server_error_or_unescaped_markup(fuzz_setup, monkeypatch):
    monkeypatch.setattr(users, "_HASHER", users.PasswordHasher(1, 8, 1))
    web_client, valid_values = fuzz_setup
    for route in ROUTES:
        if "GET" in route.methods:
            send_and_check(web_client, route, valid_values, set(list_field_names(route)) - {"subject"})

    @settings(max_examples=500)
    @given(st.data())
    def check_request(data):
        route = data.draw(st.sampled_from(ROUTES))
        fields = list_field_names(route)
        fuzzed_values = data.draw(st.dictionaries(st.sampled_from(fields), TEXTS, min_size=1, max_size=2))
        send_and_check(
            web_client,
            route,
            valid_values | {name: value for name, value in fuzzed_values.items() if name not in route.param_convertors},
            fields,
        )

    check_request()
    assert web_client.get("members").url.path.endswith("/members"), "the later requests never reached a page"
