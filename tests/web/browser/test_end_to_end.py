"""End-to-end test of a new user's path from the first server start to an exported fact."""

import asyncio
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx2
import pytest
import rdflib
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from playwright.sync_api import expect

from tests.support.ledger_client import PASSWORD
from tests.support.servers import serve_in_subprocess

SENTENCE = "Priya Natarajan became CFO of Northwind Labs in March 2024."
QUOTES_QUERY = """
    SELECT ?quote WHERE {
        ?fact rdf:subject/rdfs:label "Priya Natarajan"; rdf:object/rdfs:label "Northwind Labs";
              <urn:utopia:ns:quote> ?quote; prov:wasDerivedFrom/rdf:type prov:Entity }"""


def call_tool(server_config, tool, **arguments):
    """Call `tool` with the official client on another thread, because Playwright owns this thread's event loop."""

    async def run_session():
        async with (
            httpx2.AsyncClient(headers=server_config["headers"], timeout=120) as http,
            Client(streamable_http_client(server_config["url"], http_client=http)) as client,
        ):
            return await client.call_tool(tool, arguments)

    with ThreadPoolExecutor() as executor:
        return executor.submit(asyncio.run, run_session()).result()


def wait_for_welcome_url(log):
    for _ in range(600):
        if link := re.search(r"http\S+/welcome/\S+", log.read_text()):
            return link[0]
        time.sleep(0.05)
    raise AssertionError(log.read_text())


@pytest.mark.filterwarnings("ignore:ConjunctiveGraph:DeprecationWarning")  # inside rdflib's JSON-LD parser
def test_remember_confirm_query_and_export_end_to_end(blank_page, database_factory, tmp_path):
    page, log = blank_page, tmp_path / "log"
    with serve_in_subprocess(log, database_url=database_factory()):
        page.goto(wait_for_welcome_url(log))
        page.get_by_label("Email").fill("first@example.org")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Create account").click()
        page.get_by_label("Name").fill("Team memory")
        page.get_by_role("button", name="Create base").click()
        page.get_by_role("link", name="Connect an agent").click()
        page.get_by_label("Name").fill("My agent")
        page.get_by_label("Scope").select_option("write")
        page.get_by_role("button", name="Create token").click()
        page.get_by_role("button", name="Cursor").click()
        [server_config] = json.loads(page.locator("details pre:visible").inner_text())["mcpServers"].values()

        remember_result = call_tool(server_config, "remember", text=SENTENCE).structured_content
        assert call_tool(server_config, "entity_facts", entity_id="Northwind Labs").is_error
        page.goto(remember_result["review_url"])
        expect(page.locator(".sentence")).to_contain_text(
            [re.compile("Priya.*first@example.org through My agent", re.S)]
        )
        expect(page.locator(".preview")).to_contain_text("Creates")
        before = datetime.now(UTC).isoformat()
        page.get_by_role("button", name="Confirm", exact=True).click()
        expect(page.locator(".card")).to_have_attribute("data-status", "confirmed")

        def get_facts(**times):
            return call_tool(server_config, "entity_facts", entity_id="Northwind Labs", **times)

        assert len(get_facts(at="2024-06-01").structured_content["facts"]) == 1
        assert get_facts(at="2023-06-01").structured_content["facts"] == []
        assert get_facts(as_of=before).is_error
        assert [
            change["kind"] for change in call_tool(server_config, "changes", since=before).structured_content["changes"]
        ] == ["asserted"]

        page.get_by_role("link", name="Export").click()
        for label, syntax in (("Turtle", "turtle"), ("JSON-LD", "json-ld")):
            page.get_by_label("Format").select_option(label=label)
            with page.expect_download() as download:
                page.get_by_role("button", name="Download").click()
            graph = rdflib.Graph().parse(data=download.value.path().read_text(), format=syntax)
            assert [str(row.quote) for row in graph.query(QUOTES_QUERY)] == [SENTENCE]

        page.get_by_role("link", name="Team memory").click()
        page.get_by_role("button", name="Create the sample base").click()
        expect(page.locator(".card").first).to_be_visible(timeout=120_000)
        page.close()  # before the server stops
