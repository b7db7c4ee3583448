"""Fault injection tests that kill real processes at random. SOAK_KILLS sets the number of kills."""

import itertools
import os
import random
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

import httpx2
import pytest

from graph.auth import knowledge_bases
from graph.db import connection
from graph.db.connection import Database, connect
from graph.errors import UnavailableError
from graph.jobs import queue
from graph.services.consistency import find_violations
from server.embedded_postgres import EmbeddedPostgres
from tests.support.scenarios import Tenant
from tests.support.servers import (
    HITHERTO_EXECUTABLE,
    build_environment,
    find_free_port,
    run_cli,
    serve_in_subprocess,
    wait_until,
    wait_until_healthy,
)

KILL_COUNT = int(os.environ.get("SOAK_KILLS", 4))
IMPORT_ROW_COUNT = 300
PARAGRAPHS = "\n\n".join(f"# Part {part}\n\n" + "The kettle was descaled and logged. " * 40 for part in range(6))


class FaultInjectionHarness:
    """A server, a worker and Postgres, with clients that record each acknowledged write."""

    def __init__(self, directory, stack):
        self.directory, self.stack = directory, stack
        self.settings = {"home": directory / "home", "rate_limit": 0, "daily_writes": 0}
        self.postgres = EmbeddedPostgres(directory / "home")
        stack.callback(self.postgres.stop)
        self.tenant, self.port = Tenant.provision(**self.settings), find_free_port()
        self.start_server()
        self.start_worker()
        self.command, self.stop_event = None, threading.Event()
        self.acknowledged = {kind: [] for kind in ("note", "fact", "merge", "import", "document")}

    def start_server(self):
        self.server, self.url = self.stack.enter_context(
            serve_in_subprocess(self.directory / "log", port=self.port, **self.settings)
        )

    def start_worker(self):
        self.worker = self.stack.enter_context(self.spawn_command("worker"))
        self.stack.callback(self.worker.terminate)

    def spawn_command(self, *arguments):
        with (self.directory / "log").open("ab") as log:
            return subprocess.Popen(
                [HITHERTO_EXECUTABLE, *arguments], env=build_environment(**self.settings), stdout=log, stderr=log
            )

    def wait_for_recovery(self):
        merge_count = len(self.acknowledged["merge"])
        wait_until(lambda: len(self.acknowledged["merge"]) > merge_count)

    def kill_process(self, process_name):
        if process_name == "postgres":
            os.kill(int((self.postgres.data_directory / "postmaster.pid").read_text().split()[0]), signal.SIGKILL)
            time.sleep(0.2)
            wait_until_healthy(self.url, lambda: self.server.poll() is None)
        elif process := getattr(self, process_name):
            process.kill()
            process.wait()
            {"server": self.start_server, "worker": self.start_worker}.get(process_name, int)()

    def remember_confirm_and_merge(self, http, number):
        mcp_client, entity_ids = self.tenant.create_mcp_client(http, self.url), []
        for name in (f"Holder {number}", f"Twin {number}"):
            facts = [{"subject": name, "predicate": "uses", "object": f"Tool of {name}"}]
            remember_result = mcp_client.call_tool("remember", text=f"Note on {name}", facts=facts)
            self.acknowledged["note"].append(f"Note on {name}")
            assert (
                self.tenant.confirm_proposal(http, self.url, remember_result["proposals"][0]["id"]).status_code == 303
            )
            self.acknowledged["fact"].append(f"Tool of {name}")
            entity_ids.append(mcp_client.call_tool("entity_facts", entity_id=name)["entity"]["id"])
        merge_response = http.post(
            f"{self.url}/kb/{self.tenant.kb}/entities/{entity_ids[1]}/merge", data={"into_id": entity_ids[0]}
        )
        assert merge_response.status_code == 303
        self.acknowledged["merge"].append(f"Twin {number}")

    def upload_document(self, http, number):
        files = {"file": (f"{number}.md", f"{PARAGRAPHS}\n\nSigned {number}.")}
        reply = http.post(f"{self.url}/api/v1/kbs/{self.tenant.kb}/documents", files=files, data={"extract": "true"})
        assert reply.status_code == 200
        self.acknowledged["document"].append(f"{number}.md")
        time.sleep(1)

    def import_file(self, http, number):
        file = self.directory / f"{number}.csv"
        rows = (f"Firm {number},headcount,{row},{1700 + row}\n" for row in range(IMPORT_ROW_COUNT))
        file.write_text("subject,predicate,value,valid_from\n" + "".join(rows))
        with self.spawn_command("import", "Team", file) as self.command:
            assert self.command.wait() == 0
        self.acknowledged["import"].append(file.name)

    def run_client(self, workload):
        with httpx2.Client(timeout=60) as http:
            for number in itertools.takewhile(lambda _: not self.stop_event.is_set(), itertools.count()):
                with suppress(AssertionError, httpx2.TransportError):  # a failure acknowledges nothing
                    if not http.cookies:
                        self.tenant.sign_in(http, self.url)
                    workload(http, number)
                time.sleep(0.05)


def test_acknowledged_writes_survive_kills_exactly_once_and_jobs_finish(tmp_path):
    rng = random.Random(0)
    with ExitStack() as stack:
        harness = FaultInjectionHarness(tmp_path, stack)
        workloads = (harness.remember_confirm_and_merge, harness.upload_document, harness.import_file)
        clients = [threading.Thread(target=harness.run_client, args=(workload,)) for workload in workloads]
        for client in clients:
            client.start()
        try:
            for process_name in itertools.islice(
                itertools.cycle(["postgres", "command", "worker", "server"]), KILL_COUNT
            ):
                harness.wait_for_recovery()
                time.sleep(rng.random())
                harness.kill_process(process_name)
            wait_until(lambda: all(harness.acknowledged.values()))
        finally:
            harness.stop_event.set()
            for client in clients:
                client.join()

        conn = stack.enter_context(connect(harness.postgres.ensure_running()))
        auth = knowledge_bases.open_as_operator(conn, "Team")
        wait_until(lambda: not queue.list_unfinished_jobs(conn, auth.kb), 600)

        def fetch_column(query):
            return [row[0] for row in conn.execute(query)]

        stored = {
            "note": fetch_column("SELECT text FROM contents"),
            "fact": fetch_column(
                "SELECT name FROM facts f JOIN entities e ON e.id = f.object WHERE f.invalidated_at IS NULL"
            ),
            "merge": fetch_column("SELECT name FROM entities WHERE canonical IS NOT NULL"),
            "import": fetch_column("SELECT path FROM documents WHERE kind = 'import'"),
            "document": fetch_column("SELECT path FROM documents WHERE kind = 'file'"),
        }
        for kind, acknowledged in harness.acknowledged.items():
            assert {stored[kind].count(item) for item in acknowledged} == {1}, kind
        imported = fetch_column("SELECT count(*) FROM facts WHERE predicate = 'headcount' GROUP BY subject")
        assert imported == [IMPORT_ROW_COUNT] * len(stored["import"])
        assert fetch_column("SELECT count(*) FROM passages") == fetch_column("SELECT count(*) FROM vectors")
        assert find_violations(conn, auth) == []
        assert harness.tenant.token not in (tmp_path / "log").read_text()
        print({kind: len(item) for kind, item in harness.acknowledged.items()})


def test_in_flight_request_finishes_during_shutdown(tmp_path, ledger, dsn):
    with serve_in_subprocess(tmp_path / "log", database_url=dsn) as (server, url), httpx2.Client(timeout=60) as http:
        mcp_client, replies = (
            Tenant(str(ledger.auth.knowledge_base.id), ledger.issue_token()).create_mcp_client(http, url),
            [],
        )
        request_thread = threading.Thread(
            target=lambda: replies.append(mcp_client.call_tool("changes", since="2000", until="2999"))
        )
        with ledger.write_transaction() as tx:  # a read of the future blocks on this transaction
            request_thread.start()
            wait_until(lambda: tx.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
            server.terminate()
            time.sleep(0.3)
        request_thread.join()
        assert server.wait(30) in (0, -signal.SIGTERM)
    assert [reply["changes"] for reply in replies] == [[]]
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_exhausted_pool_error_names_pool_size_setting(dsn, monkeypatch):
    monkeypatch.setattr(connection, "POOL_TIMEOUT_SECONDS", 1)
    with ExitStack() as stack, pytest.raises(UnavailableError, match="HITHERTO_POOL_SIZE"):
        small_database = Database(lambda: dsn, 2)
        stack.callback(small_database.close)
        for _ in range(3):
            stack.enter_context(small_database.connection())


def test_full_disk_raises_unavailable_and_writes_nothing(ledger):
    before = ledger.last_transaction_time
    with (
        pytest.raises(UnavailableError, match="disk is full"),
        connection.translate_errors(),
        ledger.write_transaction() as tx,
    ):
        ledger.make_observation(tx, "Ann", "uses", "Tallow")
        tx.execute("DO $$ BEGIN RAISE disk_full; END $$")
    assert ledger.last_transaction_time == before


def test_missing_model_download_and_database_errors_are_actionable(tmp_path, monkeypatch):
    closed_address = f"127.0.0.1:{find_free_port()}"
    missing_model_run = run_cli("extract", "Ann joined Corvane.", spacy_model=tmp_path)
    database_down_run = run_cli("kb", "list", database_url=f"postgresql://someone:secret@{closed_address}/none")
    monkeypatch.setenv("HTTPS_PROXY", f"http://{closed_address}")
    offline_run = run_cli("kb", "list", home=tmp_path / "home", cache=tmp_path / "cache")
    for process, expected_text in (
        (missing_model_run, "HITHERTO_SPACY_MODEL"),
        (database_down_run, "unavailable"),
        (offline_run, "Offline, copy"),
    ):
        assert (process.returncode, process.stdout) == (1, "")
        assert expected_text in process.stderr
        assert "Traceback" not in process.stderr
        assert "secret" not in process.stderr
