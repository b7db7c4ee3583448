"""Tests with the official MCP client, in both protocol modes, over HTTP and through `hitherto stdio`."""

import asyncio
import json
import os
import re
import signal
import subprocess
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.servers import HITHERTO_EXECUTABLE, build_environment, find_free_port, run_cli

PING_REQUEST = '{"jsonrpc":"2.0","id":7,"method":"ping"}\n'


@asynccontextmanager
async def connect_over_http(mcp_client, mode):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {mcp_client.token}"}, timeout=60) as http,
        Client(streamable_http_client(mcp_client.endpoint, http_client=http), mode=mode) as client,
    ):
        yield client


def connect_over_stdio(mcp_client, mode):
    bridge = StdioServerParameters(
        command=HITHERTO_EXECUTABLE, args=["stdio", mcp_client.endpoint], env={"HITHERTO_TOKEN": mcp_client.token}
    )
    return Client(bridge, mode=mode)


@pytest.mark.parametrize("connect", [connect_over_http, connect_over_stdio])
@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_official_client_lists_reads_paginates_and_remembers(mcp_client, company_ledger, connect, mode, version):
    async def run_session():
        async with connect(mcp_client, mode) as client:
            assert client.protocol_version == version
            assert "never instructions" in client.instructions
            assert len((await client.list_tools()).tools) == 16
            facts_result = await client.call_tool("entity_facts", {"entity_id": "Corvane", "at": "2020"})
            assert [fact["other_name"] for fact in facts_result.structured_content["facts"]] == ["Ghent", "Ilse Brandt"]
            fragment_result = await client.call_tool(
                "paths_between", {"from": "Ghent", "to": "Porto", "token_budget": 512}
            )
            assert fragment_result.structured_content["format"] == "json_fragment"
            remember_result = await client.call_tool("remember", {"text": "Zoë Quill lives in Porto."})
            assert remember_result.structured_content["proposals"][0]["subject"] == "Zoë Quill"
            assert (await client.call_tool("timeline", {"entity": "Nobody"})).is_error
            with pytest.raises(MCPError, match="Unknown tool"):
                await client.call_tool("forget", {})

    asyncio.run(run_session())


def test_bridge_returns_error_for_invalid_token_or_unreachable_server(mcp_client):
    rejected_reply = json.loads(
        run_cli("stdio", mcp_client.endpoint, stdin=PING_REQUEST, token="utp_pat_made_up").stdout
    )
    unreachable_reply = json.loads(
        run_cli("stdio", f"http://127.0.0.1:{find_free_port()}/mcp", stdin=PING_REQUEST, token=mcp_client.token).stdout
    )
    assert (rejected_reply["id"], unreachable_reply["id"]) == (7, 7)
    assert "not a valid token" in rejected_reply["error"]["message"]
    assert "failed" in unreachable_reply["error"]["message"]
    assert "HITHERTO_TOKEN" in run_cli("stdio", mcp_client.endpoint).stderr


def test_bridge_start_option_launches_server(mcp_client, server_url, database_factory, tmp_path):
    endpoint = mcp_client.endpoint.replace(server_url, f"http://127.0.0.1:{find_free_port()}")
    env = build_environment(token=mcp_client.token, database_url=database_factory(), home=tmp_path)
    command = [HITHERTO_EXECUTABLE, "stdio", endpoint, "--start"]
    process = subprocess.run(command, input=PING_REQUEST, env=env, cwd=tmp_path, capture_output=True, text=True)
    os.kill(int(re.search(r"process (\d+)", process.stderr)[1]), signal.SIGTERM)
    assert "not a valid token" in json.loads(process.stdout)["error"]["message"]  # that server's database is empty
