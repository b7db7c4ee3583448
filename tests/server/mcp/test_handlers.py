"""Tests that the fast path for plain calls matches the SDK."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from mcp_types import methods
from mcp_types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION, SUPPORTED_PROTOCOL_VERSIONS

from graph.settings import get_settings
from server.mcp import jsonrpc

REQUEST_METHODS = sorted({*methods.SPEC_CLIENT_METHODS, "subscriptions/listen", "unknown/method"})
NOTIFICATION_METHODS = sorted(methods.SPEC_CLIENT_NOTIFICATION_METHODS)
CLIENT_INFO = {"name": "test", "version": "1"}
CALL = {"name": "find_entities", "arguments": {"name": "Corvane", "as_of": "2020"}}
PARAMS_BY_METHOD = {
    "initialize": {"protocolVersion": LATEST_HANDSHAKE_VERSION, "capabilities": {}, "clientInfo": CLIENT_INFO},
    "subscriptions/listen": {"notifications": {"toolsListChanged": True}},
    "tools/call": CALL,
}


def post_message(agent, version, method, *, token):
    params = dict(PARAMS_BY_METHOD.get(method, {}))
    headers = {"MCP-Protocol-Version": version}
    if version == LATEST_MODERN_VERSION:
        headers |= {"Mcp-Method": method} | ({"Mcp-Name": params["name"]} if "name" in params else {})
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    if token:
        headers["Authorization"] = f"Bearer {token}"
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    if method in REQUEST_METHODS:
        message["id"] = 1
    return agent.http.post(agent.endpoint, json=message, headers=headers, timeout=30)


@pytest.mark.parametrize("version", SUPPORTED_PROTOCOL_VERSIONS)
@pytest.mark.parametrize("has_token", [True, False])
def test_every_method_ends_while_other_requests_are_served(mcp_client, server_url, version, has_token):
    token = mcp_client.token if has_token else None
    with ThreadPoolExecutor(4) as threads:
        futures = {
            method: threads.submit(post_message, mcp_client, version, method, token=token)
            for method in REQUEST_METHODS + NOTIFICATION_METHODS
        }
        for method, future in futures.items():
            assert mcp_client.http.get(f"{server_url}/healthz").status_code == 200
            response = future.result()
            if not has_token:
                assert response.status_code == 401, method
            elif method in NOTIFICATION_METHODS:
                assert response.status_code == 202, method
            else:
                assert response.status_code < 500, method
                assert response.json()["id"] == 1
                assert ("result" in response.json()) or ("error" in response.json())
    assert mcp_client.call_tool("find_entities", name="Corvane")["entities"] == []
    if has_token:
        assert futures["tools/call"].result().json()["result"]["isError"] is False
        assert futures["subscriptions/listen"].result().json()["error"]["code"] == -32601


HEADERS = [{}, {"MCP-Protocol-Version": LATEST_HANDSHAKE_VERSION}]
IDS = [0, -1, 2**63, 2**70, "", "é", 1.0, True, None]
METAS = [1, {}, {"progressToken": 1, "client/id": []}, {"progressToken": []}]
METAS += [{"io.modelcontextprotocol/protocolVersion": LATEST_MODERN_VERSION}]
PARAMS = [CALL, {"name": "a"}, {"name": 1}, {"name": "timeline", "arguments": {"b": 1}}, {"name": "a", "arguments": []}]
PARAMS += [CALL | {"_meta": meta} for meta in METAS]


def test_shortcut_for_plain_calls_replies_as_the_sdk_does(mcp_client, monkeypatch):
    monkeypatch.setattr(get_settings(), "rate_limit", 0)

    def collect_replies():
        replies = []
        for headers, id, params in product(HEADERS, IDS, PARAMS):
            message = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
            authorization = {"Authorization": f"Bearer {mcp_client.token}"}
            response = mcp_client.http.post(mcp_client.endpoint, json=message, headers=headers | authorization)
            replies.append((message, response.status_code, response.json() if response.content else None))
        return replies

    shortcut_replies = collect_replies()
    monkeypatch.setattr(jsonrpc, "is_plain_tool_call", lambda headers, body: False)
    assert shortcut_replies == collect_replies()
    assert any("structuredContent" in (reply or {}).get("result", {}) for _, _, reply in shortcut_replies)
