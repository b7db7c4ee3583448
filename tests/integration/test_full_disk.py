"""A server whose database is on a full tmpfs. Mounting it requires root, or sudo without a password."""

import os
import subprocess
from contextlib import ExitStack, suppress

import httpx2

from graph.auth import users
from graph.db.connection import Database, connect
from graph.db.migrate import apply_migrations
from graph.services.knowledge_bases import create_knowledge_base
from server.app import create_app
from server.embedded_postgres import EmbeddedPostgres
from tests.support.ledger_client import PASSWORD, LedgerClient
from tests.support.mcp_client import McpClient
from tests.support.servers import serve_in_thread, wait_until
from tests.support.web_client import WebClient


def run_as_root(*command):
    subprocess.run([*(["sudo", "-n"] if os.geteuid() else []), *command], check=True)


def test_full_disk_fails_writes_and_health_check_but_not_reads(tmp_path, caplog):
    def fill_disk():
        with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
            while True:
                file.write(bytes(1 << 16))

    def add_class(label):
        return web_client.post("ontology/term", kind="class", label=label, comment=os.urandom(200).hex())

    (disk := tmp_path / "disk").mkdir()
    with ExitStack() as stack:
        run_as_root("mount", "-t", "tmpfs", "-o", "size=120m", "tmpfs", disk)
        stack.callback(run_as_root, "umount", "--lazy", disk)
        stack.callback((postgres := EmbeddedPostgres(disk / "home")).stop)
        stack.callback((database := Database(postgres.ensure_running)).close)
        url = stack.enter_context(serve_in_thread(create_app(database)))
        http = stack.enter_context(httpx2.Client(base_url=url, timeout=120))
        with connect(postgres.ensure_running()) as conn:
            apply_migrations(conn)
            owner = users.create_user(conn, "owner@example.org", PASSWORD)
            ledger = LedgerClient(conn, create_knowledge_base(conn, "Team", owner))
            ledger.assert_fact("Ada", "works_at", "Corvane")
            client, web_client = McpClient.from_ledger(http, url, ledger), WebClient.from_ledger(http, ledger)

        fill_disk()
        failure = next(response for n in range(100) if (response := add_class(f"Kind {n}")).status_code != 200)
        assert (failure.status_code, "disk is full" in failure.text) == (503, True)
        for _ in range(120):  # more audit log entries than a page holds
            assert "Corvane" in client.get_text("entity_facts", entity_id="Ada")
        assert "audit log entry was not stored" in caplog.text
        response = http.get("/healthz")
        assert (response.status_code, "disk is full" in response.text) == (503, True)

        postgres.stop()
        fill_disk()
        wait_until(lambda: "disk is full" in http.get("/healthz").text)

        (disk / "filler").unlink()
        wait_until(lambda: http.get("/healthz").status_code == 200)
        assert add_class("Recovered").status_code == 200
