import asyncio
import queue
from concurrent.futures import ThreadPoolExecutor

import httpx2
from axe_playwright_python.sync_playwright import Axe
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client
from playwright.sync_api import expect

from tests.support.ledger_client import PASSWORD


def test_official_client_authorizes_in_browser_and_refreshes(blank_page, console_errors, server_url, conn, auth):
    page, opened_urls = blank_page, queue.Queue()
    endpoint = f"{server_url}/api/v1/kbs/{auth.knowledge_base.id}/mcp?tools=documents"

    async def open_url(url):
        opened_urls.put(url)

    async def run_session():
        async with (
            asyncio.timeout(120),
            httpx2.AsyncClient(auth=BrowserAuth("Heron Desktop", open_url=open_url), timeout=60) as http,
            Client(streamable_http_client(endpoint, http_client=http)) as client,
        ):
            tool_names = {tool.name for tool in (await client.list_tools()).tools}
            conn.execute("UPDATE oauth_grants SET access_expires_at = now()")
            return tool_names, await client.call_tool("find_entities", {"name": "Halden"})

    with ThreadPoolExecutor(1) as pool:
        session = pool.submit(asyncio.run, run_session())
        session.add_done_callback(lambda _: opened_urls.put(None))
        page.goto(opened_urls.get() or session.result())
        page.get_by_label("Email").fill(auth.user.email)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("main")).to_contain_text(
            f"Heron Desktop asks to use the knowledge base {auth.knowledge_base.name}"
        )
        assert Axe().run(page).violations_count == 0
        assert console_errors == []
        page.get_by_label("Scope").select_option("write")
        page.get_by_role("button", name="Allow").click()
        tool_names, result = session.result()
    assert "remember" in tool_names and not result.is_error and opened_urls.get() is None
    page.goto(f"{server_url}/account/tokens")
    expect(page.get_by_role("row", name="Heron Desktop (OAuth)")).to_contain_text(auth.knowledge_base.name)
    console_errors.clear()  # the client's callback page has no favicon
