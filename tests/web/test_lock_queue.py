import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from graph.db import clock
from graph.db.connection import connect
from graph.model.time_values import format_rfc3339
from tests.support.mcp_client import McpClient
from tests.support.servers import wait_until
from tests.support.web_client import WebClient

REQUEST_COUNT = 20


@pytest.mark.parametrize(
    ("entry_point", "locked_count"),
    [("page", 1), ("page", REQUEST_COUNT), ("rest", 1), ("mcp_write", 1), ("mcp_read", 1)],
)
def test_waiting_requests_leave_connections_for_others(
    entry_point, locked_count, server_url, ledger_factory, dsn, conn
):
    def send_request(index):
        ledger, mcp_client = ledgers[index % locked_count], mcp_clients[index % locked_count]
        if entry_point == "page":
            return WebClient(http, f"/kb/{ledger.auth.knowledge_base.id}/").post(
                "ontology/term", kind="class", label=f"Kind {index}"
            )
        if entry_point == "rest":
            return http.post(
                mcp_client.endpoint.replace("/mcp", "/documents"), files={"file": (f"{index}.txt", "Text.")}
            )
        name, arguments = (
            ("remember", {"text": "Hello."})
            if entry_point == "mcp_write"
            else ("browse", {"mode": "overview", "as_of": "2999"})
        )
        return mcp_client.send_request("tools/call", {"name": name, "arguments": arguments})

    def count_waiting_connections():
        query = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        return conn.execute(query).rowcount

    ledgers, other_ledger = [ledger_factory() for _ in range(locked_count)], ledger_factory()
    past = format_rfc3339(ledgers[0].last_transaction_time)
    with httpx2.Client(base_url=server_url, timeout=60) as http, ThreadPoolExecutor(REQUEST_COUNT) as threads:
        other_web_client = WebClient.from_ledger(http, other_ledger)
        *mcp_clients, other_client = (
            McpClient.from_ledger(http, server_url, item) for item in (*ledgers, other_ledger)
        )
        other_client.call_tool("remember", text="Load the models.")
        with connect(dsn) as locking_conn, locking_conn.transaction():
            for ledger in ledgers:
                clock.acquire_transaction_time(locking_conn, ledger.auth.kb)
            futures = [threads.submit(send_request, index) for index in range(REQUEST_COUNT)]
            wait_until(lambda: count_waiting_connections() >= 4)
            time.sleep(0.3)
            assert count_waiting_connections() == 4
            assert http.get("/healthz").status_code == 200
            other_client.call_tool("remember", text="Hello.")
            other_web_client.submit_form("ontology/term", kind="class", label="Kind")
            mcp_clients[0].call_tool("browse", mode="overview", as_of=past)
            assert entry_point == "mcp_read" or not any(future.done() for future in futures)
        statuses = {future.result().status_code for future in futures}
    assert statuses == {200} or (entry_point == "mcp_read" and statuses <= {200, 503})  # a read times out after 5 s
