"""Tests of the MCP endpoint's authentication, audit logging and input handling."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graph.auth import audit_log, knowledge_bases, tokens
from graph.db.connection import Database
from graph.settings import get_settings as configuration
from server.app import create_app
from server.mcp import registry, schemas
from tests.support.servers import serve_in_thread, wait_until

FIND_ENTITIES_CALL = {"name": "find_entities", "arguments": {"name": "Corvane"}}


def get_audit_entries(ledger):
    entries = audit_log.list_recent_entries(ledger.conn, ledger.auth)
    return [(entry.token_name, entry.action, entry.outcome) for entry in reversed(entries) if entry.token_name]


def post_raw_body(mcp_client, body, **headers):
    return mcp_client.http.post(
        mcp_client.endpoint, content=body, headers={"Authorization": f"Bearer {mcp_client.token}", **headers}
    )


@pytest.fixture
def override_setting(monkeypatch):
    return lambda name, value: monkeypatch.setattr(configuration(), name, value)


@pytest.mark.parametrize("method", ["initialize", "tools/list", "tools/call", "ping", "nonsense"])
def test_every_method_requires_valid_token(mcp_client, method):
    response = replace(mcp_client, token="utp_pat_made_up").send_request(method, FIND_ENTITIES_CALL)
    assert (response.status_code, response.headers["WWW-Authenticate"].split()[0]) == (401, "Bearer")


def test_rejected_tokens_get_contract_status_and_are_audited(ledger, create_mcp_client, ledger_factory, user_factory):
    non_member_client = replace(
        create_mcp_client(), token=tokens.issue_token(ledger.conn, user_factory(), "Stranger")[1]
    )
    clients = [
        create_mcp_client(name="Expired", days=0),
        create_mcp_client(name="Narrow", kb_ids=[ledger_factory().auth.knowledge_base.id]),
        non_member_client,
    ]
    assert [mcp_client.send_request("tools/call", FIND_ENTITIES_CALL).status_code for mcp_client in clients] == [
        401,
        403,
        404,
    ]
    assert get_audit_entries(ledger) == [
        (name, "find_entities", "refused") for name in ("Expired", "Narrow", "Stranger")
    ]


def test_remember_is_unlisted_and_forbidden_without_propose_permission(ledger, create_mcp_client, user_factory):
    viewer = user_factory()
    knowledge_bases.set_member_role(ledger.conn, ledger.auth, viewer, "viewer")
    viewer_client = replace(
        create_mcp_client(), token=tokens.issue_token(ledger.conn, viewer, "Viewer", scope="write")[1]
    )
    for mcp_client, expected_reason in (
        (viewer_client, "a viewer"),
        (create_mcp_client(name="Reader", scope="read"), "read scope"),
    ):
        assert "remember" not in mcp_client.list_tools()
        assert expected_reason in mcp_client.get_error("remember", text="Mara Quill lives in Porto.")
    assert get_audit_entries(ledger) == [("Viewer", "remember", "refused"), ("Reader", "remember", "refused")]


def test_each_call_is_audited_once_without_caller_text(mcp_client, ledger):
    mcp_client.list_tools()
    mcp_client.call_tool("find_entities", name="Corvane")
    mcp_client.get_error("timeline", entity="Nobody")
    assert mcp_client.send_request("tools/call", {"name": "my secret"}).json()["error"]["code"] == -32602
    assert mcp_client.send_request("tools/call", {"name": "changes", "arguments": 7}).json()["error"]["code"] == -32602
    assert [entry[1:] for entry in get_audit_entries(ledger)] == [
        ("find_entities", "ok"),
        ("timeline", "error"),
        ("unknown_tool", "error"),
        ("changes", "error"),
    ]


def test_call_rejected_by_protocol_does_not_run(mcp_client):
    params = {"name": "remember", "arguments": {"text": "Mara Quill lives in Porto."}}
    assert mcp_client.send_request("tools/call", params, {"MCP-Protocol-Version": "1999-01-01"}).status_code == 400
    assert mcp_client.call_tool("browse", mode="documents")["documents"] == []


def test_internal_error_is_logged_and_not_exposed(mcp_client, ledger, monkeypatch, caplog):
    monkeypatch.setattr("graph.query.entity_lookup.search_entities", lambda *arguments: {}["inner detail"])
    with caplog.at_level(logging.ERROR):
        assert "inner detail" not in mcp_client.get_error("find_entities", name="Corvane")
    assert "inner detail" in caplog.text
    assert get_audit_entries(ledger)[-1][1:] == ("find_entities", "error")


def test_unavailable_database_returns_503(mcp_client, dsn, server_url):
    database = Database(lambda: dsn)
    with serve_in_thread(create_app(database)) as other_url:
        database.close()
        response = replace(mcp_client, endpoint=mcp_client.endpoint.replace(server_url, other_url)).send_request(
            "tools/call", FIND_ENTITIES_CALL
        )
    assert response.status_code == 503
    assert "database is unavailable" in response.json()["error"]["message"]


def test_rate_limit_and_cursors_are_shared_across_servers(
    mcp_client, create_mcp_client, company_ledger, database, server_url, override_setting
):
    override_setting("rate_limit", 2)
    with serve_in_thread(create_app(database)) as other_url:
        other_client = replace(mcp_client, endpoint=mcp_client.endpoint.replace(server_url, other_url))
        cursor = mcp_client.call_tool("timeline", entity="Corvane", limit=3)["next_cursor"]
        assert len(other_client.call_tool("timeline", entity="Corvane", limit=3, cursor=cursor)["facts"]) == 1
        limited_response = other_client.send_request("tools/call", FIND_ENTITIES_CALL)
    assert limited_response.status_code == 429
    assert 0 < int(limited_response.headers["Retry-After"]) <= 60
    assert get_audit_entries(company_ledger)[-1][1:] == ("find_entities", "refused")
    assert create_mcp_client().send_request("tools/call", FIND_ENTITIES_CALL).status_code == 200
    company_ledger.conn.execute("UPDATE call_counts SET resets_at = now()")
    assert mcp_client.send_request("tools/call", FIND_ENTITIES_CALL).status_code == 200


def test_token_over_daily_write_quota_can_still_read(mcp_client, override_setting):
    override_setting("daily_writes", 1)
    mcp_client.call_tool("remember", text="Mara Quill lives in Porto.")
    assert "1 writes in 24 hours" in mcp_client.get_error("remember", text="Tomas Rell lives in Ghent.")
    assert len(mcp_client.call_tool("browse", mode="documents")["documents"]) == 1


def test_foreign_origin_and_host_are_rejected(mcp_client, ledger, server_url, override_setting):
    def get_status(**headers):
        return mcp_client.send_request("tools/call", FIND_ENTITIES_CALL, headers).status_code

    assert get_status(Origin=server_url) == 200
    assert {
        get_status(Origin="https://other.example"),
        get_status(Origin="null"),
        get_status(Host="other.example"),
    } == {403}
    assert get_audit_entries(ledger)[-1][1:] == ("find_entities", "refused")
    override_setting("public_url", "https://kg.example.org/")
    assert get_status(Host="kg.example.org", Origin="https://kg.example.org") == 200
    assert get_status(Host="other.example", Origin="http://other.example") == 403
    assert mcp_client.call_tool("remember", text="Noted.")["review_url"].startswith("https://kg.example.org/kb/")


def test_get_returns_405_notification_202_and_ping_empty_result(mcp_client):
    assert mcp_client.http.get(mcp_client.endpoint).status_code == 405
    response = post_raw_body(mcp_client, '{"jsonrpc":"2.0","method":"notifications/initialized"}')
    assert (response.status_code, response.content) == (202, b"")
    assert mcp_client.send_request("ping").json()["result"] == {}


def test_missing_accept_null_params_and_id_zero_are_accepted(mcp_client):
    request = mcp_client.http.build_request(
        "POST", mcp_client.endpoint, json={"jsonrpc": "2.0", "id": 0, "method": "tools/list", "params": None}
    )
    del request.headers["Accept"]
    request.headers["Authorization"] = f"bearer {mcp_client.token}"
    reply = mcp_client.http.send(request).json()
    assert reply["id"] == 0
    assert reply["result"]["tools"]


def test_arguments_are_coerced_from_client_encodings(mcp_client, company_ledger):
    page = mcp_client.call_tool(
        "entity_facts", entity_id="Corvane", limit="1", at=2020, predicate="", as_of=None, cursor=""
    )
    assert (page["limit"], page["matched_facts"]) == (1, 2)
    for kinds in ('["asserted"]', "asserted"):
        assert len(mcp_client.call_tool("changes", since="2020", kinds=kinds)["changes"]) == 6
    reply = mcp_client.send_request("tools/call", {"name": "find_entities", "arguments": '{"name": "Corvane"}'}).json()
    assert reply["result"]["structuredContent"]["entities"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": "last spring"}, "at is 'last spring'"),
        ({"limit": "many"}, "limit is 'many'"),
        ({"limit": True}, "limit is 'true'"),
        ({"token_budget": 100}, "token_budget is 100"),
        ({"date": "2020"}, "There is no argument 'date'. The arguments are"),
        ({"entity_id": None}, "entity_id is required"),
    ],
)
def test_invalid_argument_is_named_in_error(mcp_client, company_ledger, arguments, message):
    assert message in mcp_client.get_error("entity_facts", **{"entity_id": "Corvane", **arguments})


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b"null", b"\xff\xfe", b"[" * 100_000, b'{"jsonrpc":"2.0","id":"\\ud800","method":"tools/call"}'],
    ids=range(6),
)
def test_invalid_jsonrpc_body_returns_400(mcp_client, body):
    assert post_raw_body(mcp_client, body).status_code == 400
    assert post_raw_body(replace(mcp_client, token="none"), body).status_code == 401


def test_oversized_request_returns_413(mcp_client):
    assert post_raw_body(mcp_client, b" " * (5 << 20)).status_code == 413


EDGE_CASE_VALUES = st.sampled_from(
    [
        "Corvane",
        "entity:Corvane",
        "headcount",
        "person",
        "2020",
        "0001",
        "9999-12-31T23:59:59Z",
        "\0",
        "%_\\",
        " ",
        "[1",
    ]
) | st.sampled_from([0, 1, -1, 512, 2**31, 2**63, 10**30, 1e308, 0.5, True, None, "<|endoftext|>", "SELECT 1"])
ARBITRARY_JSON = st.recursive(
    EDGE_CASE_VALUES | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner), max_leaves=5,
)  # fmt: skip


def build_strategy(schema):
    """Return a strategy for values that mostly match `schema`, so that many pass validation."""
    if "properties" in schema:
        fields = {name: build_strategy(property_schema) for name, property_schema in schema["properties"].items()}
        required = {name: fields.pop(name) for name in schema.get("required", ())}
        optional_names = st.lists(st.sampled_from(list(fields)), max_size=3) if fields else st.just([])
        return optional_names.flatmap(
            lambda names: st.fixed_dictionaries(required | {name: fields[name] for name in names})
        )
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    return st.lists(build_strategy(schema["items"]), min_size=1, max_size=2) if "items" in schema else EDGE_CASE_VALUES


def test_fuzzed_arguments_cause_no_internal_error(create_mcp_client, company_ledger, override_setting, caplog):
    override_setting("rate_limit", 0)
    mcp_client = create_mcp_client(query="?tools=documents")
    input_schemas = {
        name: schemas.build_input_schema(tool) for name, tool in registry.TOOLS.items() if not tool.open_world
    }

    @settings(max_examples=300)
    @given(st.sampled_from(list(input_schemas)), st.data())
    def check_call(name, data):
        unconstrained = st.dictionaries(
            st.sampled_from(list(input_schemas[name]["properties"])), ARBITRARY_JSON, max_size=3
        )
        arguments = data.draw(
            st.sampled_from([*[build_strategy(input_schemas[name])] * 4, unconstrained, ARBITRARY_JSON]).flatmap(
                lambda strategy: strategy
            )
        )
        assert mcp_client.send_request("tools/call", {"name": name, "arguments": arguments}).status_code in (200, 400)
        assert not [record for record in caplog.records if record.levelno >= logging.ERROR]

    check_call()


def test_reads_succeed_while_blocked_writes_exceed_pool_size(mcp_client, ledger):
    with ThreadPoolExecutor(20) as executor:
        with ledger.write_transaction() as tx:
            futures = [executor.submit(mcp_client.call_tool, "remember", text=f"Noted {n}.") for n in range(20)]
            wait_until(lambda: tx.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")[0][0] >= 4)
            assert mcp_client.call_tool("find_entities", name="Nobody")["entities"] == []
        assert len({future.result()["document_id"] for future in futures}) == 20
