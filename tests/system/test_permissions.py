"""Authorization tests for every route and tool, with every kind of caller."""

import logging
import uuid
from dataclasses import dataclass

import httpx2
import pytest
from fastapi.routing import iter_route_contexts

from extract.sample import create_sample
from extract.services.documents import add_text
from graph.auth import audit_log, knowledge_bases, sessions, tokens
from graph.auth.users import create_user, set_user_status
from graph.db.connection import connect
from server.app import create_app
from server.mcp import registry
from tests.conftest import make_unique_name
from tests.support.ledger_client import PASSWORD, LedgerClient
from tests.support.mcp_client import McpClient
from tests.support.oauth_client import create_grant

# The requirement of each route. `*` means both GET and POST, `~` a knowledge base's pages and `^` its API.
ROUTES_BY_REQUIREMENT = {
    "nothing": """
        GET /healthz, GET /metrics, GET /api/v1/docs, GET /api/v1/openapi.json, GET /static/{version},
        * /sign-in, POST /sign-out, * /welcome/{secret},
        GET /.well-known/oauth-authorization-server, OPTIONS /.well-known/oauth-authorization-server,
        GET /.well-known/oauth-protected-resource/api/v1/kbs/{kb_id}/mcp,
        OPTIONS /.well-known/oauth-protected-resource/api/v1/kbs/{kb_id}/mcp,
        POST /register, OPTIONS /register, POST /token, OPTIONS /token, POST /revoke, OPTIONS /revoke,
        GET /sign-in/oidc, GET /sign-in/oidc/callback""",
    "an account": """
        GET /, * /bases, POST /bases/sample, GET /docs, GET /docs/{name:path}, GET /account, POST /account/name,
        POST /account/password, * /account/tokens, POST /account/tokens/{token_id}/revoke,
        POST /account/tokens/{token_id}/quarantine, POST /account/tokens/{token_id}/release, * /authorize""",
    "the server's admin": """
        GET /people, POST /people/invite, POST /people/uninvite, POST /people/reset, POST /people/standing""",
    "viewer": """
        GET ~, GET ~/members, GET ~/settings, GET ~/activity, GET ~/review, GET ~/review/cards, GET ~/review/conflicts,
        GET ~/review/predicates, GET ~/review/stale, GET ~/review/documents, GET ~/review/documents/{change_id},
        GET ~/review/learned, GET ~/review/policies, GET ~/documents/{document_id}/review,
        GET ~/review/duplicates, GET ~/graph, GET ~/graph/picture, GET ~/graph/stops, GET ~/graph/entities/{entity_id},
        GET ~/suggestions, GET ~/entities/{entity_id}, GET ~/entities/{entity_id}/derived,
        GET ~/entities/{entity_id}/history, GET ~/facts/{fact_id}, GET ~/derived/{derived_id}, GET ~/changes,
        GET ~/documents, GET ~/documents/shelf, GET ~/documents/{document_id}, GET ~/documents/{document_id}/original,
        GET ~/search, GET ~/ontology, GET ~/rules, GET ~/rules/{rule_id}, GET ~/export,
        GET ~/export/check, * ~/sparql""",
    "editor": """
        POST ~/review, GET ~/review/forecasts, * ~/proposals/{proposal_id}/edit, POST ~/proposals/{proposal_id}/pick,
        POST ~/proposals/{proposal_id}/date-order,
        * ~/proposals/{proposal_id}/missed, POST ~/review/conflicts/keep, POST ~/review/predicates,
        * ~/review/names, POST ~/review/learned/patterns, POST ~/review/learned/names,
        * ~/documents/{document_id}/review/fact,
        POST ~/review/stale, POST ~/review/documents/{change_id}, POST ~/review/duplicates,
        * ~/entities/{entity_id}/edit, * ~/entities/{entity_id}/merge, POST ~/entities/{entity_id}/unmerge,
        * ~/entities/{entity_id}/split, * ~/facts/new, * ~/facts/{fact_id}/correct, * ~/facts/{fact_id}/end,
        * ~/facts/{fact_id}/retract, POST ~/undo, POST ~/documents, * ~/documents/note, * ~/documents/address,
        POST ~/documents/reindex, POST ~/jobs/{job_id}/retry, POST ~/documents/{document_id}/delete,
        POST ~/documents/{document_id}/restore, POST ~/documents/{document_id}/extract,
        * ~/documents/{document_id}/fact, * ~/ontology/term, POST ~/ontology/remove, * ~/rules/edit,
        POST ~/rules/{rule_id}/remove, POST ~/rules/{rule_id}/resume, GET ~/import,
        POST ~/import/facts, POST ~/import/ontology, POST ~/ontology/upgrade""",
    "admin": """
        POST ~/review/policies, GET ~/review/policies/precision, POST ~/review/policies/disable,
        POST ~/review/policies/undo,
        GET ~/sources, * ~/sources/new, POST ~/sources/run, POST ~/sources/approve, POST ~/sources/credential,
        POST ~/sources/remove,
        * ~/webhooks, GET ~/webhooks/deliveries, POST ~/webhooks/remove, POST ~/webhooks/enabled, POST ~/webhooks/test,
        POST ~/webhooks/retry,
        POST ~/members, POST ~/members/remove, POST ~/settings, * ~/documents/{document_id}/erase,
        * ~/entities/{entity_id}/erase, POST ~/delete, POST ~/settings/llm/enable,
        POST ~/settings/llm/disable, POST ~/settings/locale""",
    "reading, by cookie or token": """
        GET ^/export, * ^/sparql, GET ^/recall, GET ^/entities, GET ^/entities/{entity_id}/facts, GET ^/paths,
        GET ^/changes, GET ^/search, GET ^/documents, GET ^/documents/{document_id}, GET ^/proposals, GET ^/conflicts,
        GET ^/ontology, GET ^/rules""",
    "proposing, by cookie or token": "POST ^/documents, POST ^/notes, POST ^/proposals",
    "a token": "POST ^/mcp",
}
REQUIREMENT_BY_ROUTE = {
    (method, path.replace("~", "/kb/{kb_id}").replace("^", "/api/v1/kbs/{kb_id}")): requirement
    for requirement, listed in ROUTES_BY_REQUIREMENT.items()
    for methods, path in map(str.split, listed.split(","))
    for method in (("GET", "POST") if methods == "*" else (methods,))
}

# The routes that declare no methods, because they are ASGI applications. An unlisted one fails the coverage test.
METHODS_BY_ASGI_ROUTE = {"/static/{version}": ["GET"], "/api/v1/kbs/{kb_id}/mcp": ["POST"]}

MEMBER_ROLES = ["viewer", "editor", "admin"]
REJECTED_TOKEN_STATUSES = {
    "outsider's token": 404,
    "narrowed": 403,
    "expired": 401,
    "revoked": 401,
    "deactivated owner": 401,
}
TOKEN_CALLERS = ["read token", "viewer's write token", "write token", "OAuth grant", *REJECTED_TOKEN_STATUSES]
CALLERS = ["anonymous", "deactivated", "outsider", *MEMBER_ROLES, *TOKEN_CALLERS]

READ_TOOL_CALLS = {
    "recall": {"entities": '["{entity_id}"]'},
    "search_chunks": {"query": "Halden"},
    "get_document": {"document_id": "{document_id}"},
    "search_docs": {"query": "token"},
    "find_entities": {"name": "Halden"},
    "entity_facts": {"entity_id": "{entity_id}"},
    "neighbors": {"entity": "{entity_id}"},
    "timeline": {"entity": "{entity_id}"},
    "paths_between": {"from": "{entity_id}", "to": "Porto"},
    "changes": {"since": "2016", "entity_id": "{entity_id}"},
    "browse": {"mode": "proposals", "document_id": "{document_id}"},
    "entity": {"refs": '["fact:{fact_id}"]'},
    "metrics": {"mode": "points", "entities": '["{entity_id}"]', "predicates": '["headcount"]'},
    "query_sql": {"sql": "SELECT count(*) FROM facts"},
    "evaluate_retrieval": {"test_cases": '[{{"query": "founded", "expected_filepath": "minutes/2016-founding.md"}}]'},
}
WRITE_TOOL_CALLS = {
    "remember": {"text": "Noted."},
    "propose_facts": {
        "document_id": "{document_id}",
        "facts": '[{{"subject": "Ana", "predicate": "uses", "object": "Redis", "quote": "e"}}]',
    },
    "add_document": {"filepath": "new.md", "content": "New."},
    "update_document": {"document_id": "{document_id}", "content": "Changed."},
    "remove_document": {"document_id": "{document_id}"},
    "add_from_url": {"url": "not an address"},
    "reindex_documents": {},
}


def get_expected_error_status(requirement, caller):
    """Return the HTTP status with which `caller` must be rejected, or None if it is allowed."""
    if requirement == "nothing":
        return None
    if caller in ("anonymous", "deactivated") or (caller in TOKEN_CALLERS and "token" not in requirement):
        return 401
    if caller == "OAuth grant" and requirement != "a token":
        return 401
    if caller in REJECTED_TOKEN_STATUSES:
        return REJECTED_TOKEN_STATUSES[caller]
    if requirement == "a token":
        return None if caller in TOKEN_CALLERS else 401
    if requirement in ("an account", "the server's admin"):
        return None if requirement == "an account" else 403
    if caller == "outsider":
        return 404
    if requirement.startswith("proposing"):
        return None if caller in ("editor", "admin", "write token") else 403
    return 403 if requirement in MEMBER_ROLES and MEMBER_ROLES.index(caller) < MEMBER_ROLES.index(requirement) else None


@dataclass
class PermissionSetup:
    ledger: LedgerClient
    ids: dict
    foreign_ids: dict
    headers: dict


def collect_path_ids(ledger):
    """Return an existing id for each path parameter."""
    add_text(ledger.conn, ledger.create_token_auth(), "minutes/2016-founding.md", "A change that waits for a person.")

    def get_first_id(kind, table, where="invalidated_at IS NULL"):
        [(id,)] = ledger.open_snapshot().fetch_rows(f"SELECT min(id) FROM {table} WHERE kb = %(kb)s AND {where}")
        return ledger.auth.knowledge_base.ids.encode(kind, id)

    return {
        "kb_id": ledger.auth.knowledge_base.id,
        "entity_id": ledger.auth.knowledge_base.ids.encode("entity", ledger.get_entity("Halden Group").id),
        "fact_id": get_first_id("fact", "facts"),
        "derived_id": get_first_id("derived", "derivations"),
        "document_id": get_first_id("document", "documents"),
        "change_id": get_first_id("change", "document_changes"),
        "proposal_id": get_first_id("proposal", "proposals", "status = 'pending' AND invalidated_at IS NULL"),
        "rule_id": get_first_id("rule", "rules", "kind = 'business'"),
    }


@pytest.fixture(scope="module")
def permission_setup(dsn, owner, server_url):
    with connect(dsn) as conn:
        users = {name: create_user(conn, f"{make_unique_name(name)}@example.org", PASSWORD) for name in CALLERS[1:6]}
        ledger, other_ledger = (
            LedgerClient(conn, create_sample(conn, make_unique_name("sample"), users["admin"])) for _ in range(2)
        )
        for name, role in (("viewer", "viewer"), ("editor", "editor"), ("deactivated", "admin")):
            knowledge_bases.set_member_role(conn, ledger.auth, users[name], role)
        headers = {name: {"Cookie": f"hitherto={sessions.create_session(conn, user)}"} for name, user in users.items()}

        def issue_token(name, user_name="admin", scope="write", **options):
            id, value = tokens.issue_token(conn, users[user_name], name, scope=scope, **options)
            headers[name] = {"Authorization": f"Bearer {value}"}
            return str(id)

        issue_token("read token", scope="read")
        issue_token("viewer's write token", "viewer")
        issue_token("write token")
        access_token = create_grant(conn, ledger.auth, server_url, "read").access_token
        conn.execute(
            "UPDATE tokens SET name = 'OAuth grant' WHERE person_id = %s AND name LIKE '%%(OAuth)'", [users["admin"].id]
        )
        headers["OAuth grant"] = {"Authorization": f"Bearer {access_token}"}
        issue_token("outsider's token", "outsider")
        issue_token("narrowed", kb_ids=[other_ledger.auth.knowledge_base.id])
        issue_token("expired", days=0)
        tokens.revoke_token(conn, tokens.get_manageable_token(conn, issue_token("revoked"), None))
        issue_token("deactivated owner", "deactivated")
        set_user_status(conn, owner, users["deactivated"], admin=False, active=False)
        yield PermissionSetup(
            ledger, collect_path_ids(ledger), collect_path_ids(other_ledger), {"anonymous": {}, **headers}
        )


@pytest.fixture
def http(server_url):
    with httpx2.Client(base_url=server_url, timeout=60) as http:
        yield http


def request_status(http, permission_setup, route, caller, ids):
    placeholder_ids = {"token_id": uuid.uuid4(), "job_id": 0, "secret": "none", "name": "time", "version": "0/none"}
    path = route[1].replace(":path", "").format(**placeholder_ids, **ids)
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"} if path.endswith("/mcp") else None
    http.cookies.clear()
    reply = http.request(route[0], path, headers=permission_setup.headers[caller], json=ping)
    is_sign_in_redirect = reply.headers.get("location", "").startswith("/sign-in")
    return 401 if is_sign_in_redirect and REQUIREMENT_BY_ROUTE[route] != "nothing" else reply.status_code


def iter_application_routes(routes):
    for route in iter_route_contexts(routes):
        yield from ((method, route.path) for method in route.methods or METHODS_BY_ASGI_ROUTE[route.path])


def test_permission_tables_cover_every_route_and_tool(database):
    router = create_app(database).app
    assert set(iter_application_routes([*router.routes, *router.default.routes])) == REQUIREMENT_BY_ROUTE.keys()
    assert {name: tool.is_write for name, tool in registry.TOOLS.items()} == {
        tool_name: tool_name in WRITE_TOOL_CALLS for tool_name in READ_TOOL_CALLS | WRITE_TOOL_CALLS
    }


@pytest.mark.parametrize("caller", CALLERS)
def test_routes_reject_unauthorized_callers_and_write_nothing(http, permission_setup, caller):
    before = permission_setup.ledger.last_transaction_time
    expected = {
        route: status
        for route, requirement in REQUIREMENT_BY_ROUTE.items()
        if (status := get_expected_error_status(requirement, caller))
    }
    assert {
        route: request_status(http, permission_setup, route, caller, permission_setup.ids) for route in expected
    } == expected
    assert permission_setup.ledger.last_transaction_time == before


def test_foreign_id_is_not_found_even_for_admin_of_both(http, permission_setup):
    before, ids = (
        permission_setup.ledger.last_transaction_time,
        {**permission_setup.foreign_ids, "kb_id": permission_setup.ids["kb_id"]},
    )
    routes = [
        route for route in REQUIREMENT_BY_ROUTE if any(f"{{{name}}}" in route[1] for name in ids.keys() - {"kb_id"})
    ]
    assert {route: request_status(http, permission_setup, route, "admin", ids) for route in routes} == dict.fromkeys(
        routes, 404
    )
    mcp_client = McpClient(
        http, f"/api/v1/kbs/{ids['kb_id']}/mcp?tools=documents", permission_setup.ledger.issue_token()
    )
    unknown_ids = dict.fromkeys(ids, "7c9e6679-7425-40de-944b-e07fc1f90ae7")
    for tool, arguments in (READ_TOOL_CALLS | WRITE_TOOL_CALLS).items():
        if "_id}" in str(arguments):
            foreign_error, unknown_error = (
                mcp_client.get_error(tool, **substitute_ids(arguments, id_map)) for id_map in (ids, unknown_ids)
            )
            assert foreign_error.replace(ids["fact_id"], unknown_ids["fact_id"]) == unknown_error
    assert permission_setup.ledger.last_transaction_time == before


@pytest.mark.parametrize("caller", TOKEN_CALLERS)
def test_tools_enforce_token_permissions_and_are_audited(http, permission_setup, caller, caplog):
    caplog.set_level(logging.DEBUG, "hitherto")
    token = permission_setup.headers[caller]["Authorization"].split()[1]
    mcp_client, ledger = (
        McpClient(http, f"/api/v1/kbs/{permission_setup.ids['kb_id']}/mcp?tools=documents", token),
        permission_setup.ledger,
    )
    facts_before = ledger.describe_facts("Halden Group")
    for tool, arguments in (READ_TOOL_CALLS | WRITE_TOOL_CALLS).items():
        reply = mcp_client.send_request(
            "tools/call", {"name": tool, "arguments": substitute_ids(arguments, permission_setup.ids)}
        )
        is_allowed = caller not in REJECTED_TOKEN_STATUSES and (tool in READ_TOOL_CALLS or caller == "write token")
        outcome = "refused" if not is_allowed else "error" if tool == "add_from_url" else "ok"
        [entry] = audit_log.list_recent_entries(ledger.conn, ledger.auth, limit=1)
        assert (entry.token_name, entry.action, entry.outcome) == (caller, tool, outcome), reply.text
        assert reply.status_code == REJECTED_TOKEN_STATUSES.get(caller, 200)
    if caller not in REJECTED_TOKEN_STATUSES:
        assert (
            mcp_client.list_tools().keys()
            == (READ_TOOL_CALLS | WRITE_TOOL_CALLS if caller == "write token" else READ_TOOL_CALLS).keys()
        )
    assert ledger.describe_facts("Halden Group") == facts_before
    assert token not in caplog.text


def test_routes_accept_least_privileged_allowed_caller(http, permission_setup):
    """Use a separate knowledge base, because even an empty form can delete data.

    GET requests run before POST requests.
    """
    conn, admin = permission_setup.ledger.conn, permission_setup.ledger.auth.user
    ledger = LedgerClient(conn, create_sample(conn, make_unique_name("sample"), admin))
    for user, role in knowledge_bases.list_members(conn, permission_setup.ledger.auth):
        knowledge_bases.set_member_role(conn, ledger.auth, user, role)
    ids = collect_path_ids(ledger)
    for route in sorted(REQUIREMENT_BY_ROUTE.keys() - {("POST", "/sign-out"), ("POST", "/bases/sample")}):
        minimal_caller = next(
            (caller for caller in CALLERS if not get_expected_error_status(REQUIREMENT_BY_ROUTE[route], caller)), None
        )
        if minimal_caller and REQUIREMENT_BY_ROUTE[route] != "nothing":
            status = request_status(http, permission_setup, route, minimal_caller, ids)
            assert status < 500 and status not in (401, 403) and (status != 404 or route[0] == "POST"), route


def substitute_ids(arguments, ids):
    return {name: value.format(**ids) for name, value in arguments.items()}
