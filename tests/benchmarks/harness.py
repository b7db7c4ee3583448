"""Shared benchmark support: deployments, timing and the results table.

BENCH_HOME caches generated knowledge bases, peers and results between runs. BENCH_FACTS sets the size of the large
knowledge base.
"""

import hashlib
import http.client
import json
import os
import statistics
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from psycopg.conninfo import make_conninfo

from graph.auth import knowledge_bases, tokens, users
from graph.db.connection import connect
from graph.db.migrate import apply_migrations, load_migrations
from graph.documents import versions
from graph.ledger import blocking_index
from graph.services.knowledge_bases import create_knowledge_base
from graph.services.transactions import write_transaction
from server.embedded_postgres import EmbeddedPostgres
from tests.benchmarks import graphs
from tests.support import servers
from tests.support.ledger_client import PASSWORD, LedgerClient

BENCH_HOME = Path(os.environ.get("BENCH_HOME") or Path(tempfile.gettempdir()) / "hitherto-bench")
LARGE_FACT_COUNT = int(os.environ.get("BENCH_FACTS", 1_000_000))
EMAIL = "bench@example.org"
KB_NAME = "bench"
RESULTS_PATH = BENCH_HOME / "measurements.json"
UNREACHABLE_LIMITS = {"rate_limit": 10**9, "daily_writes": 10**9}  # calls are still counted


@dataclass
class Deployment:
    """A database with production durability, one user (EMAIL, PASSWORD) and one knowledge base (KB_NAME)."""

    dsn: str
    ledger: LedgerClient
    token: str

    @property
    def kb_id(self):
        return str(self.ledger.auth.knowledge_base.id)

    def run_cli(self, *arguments):
        return servers.run_cli_json(*arguments, database_url=self.dsn)

    @contextmanager
    def start_server(self, *arguments, **settings):
        """Run `hitherto serve`, and yield its process and URL."""
        with servers.serve_in_subprocess(
            BENCH_HOME / "serve.log", *arguments, database_url=self.dsn, **UNREACHABLE_LIMITS, **settings
        ) as process_and_url:
            yield process_and_url

    def create_client(self, url, query=""):
        return BenchmarkClient(url, f"/api/v1/kbs/{self.kb_id}/mcp{query}", self.token)


class BenchmarkClient:
    """A minimal MCP client on one persistent connection, to keep client overhead out of the timings."""

    def __init__(self, url, path, token=""):
        self.http = http.client.HTTPConnection(url.removeprefix("http://"))
        self.path = path
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }

    def call_raw(self, tool, arguments):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        self.http.request("POST", self.path, json.dumps(body).encode(), self.headers)
        return self.http.getresponse().read()

    def call_tool(self, tool, arguments):
        return parse_structured_content(self.call_raw(tool, arguments))

    def wait_for_models(self):
        """Wait for background model loading, which would compete for CPU with the measurement."""
        self.call_tool("remember", {"text": "Noted."})
        self.call_tool("search_chunks", {"query": "noted"})


def parse_structured_content(reply):
    result = json.loads(reply)["result"]
    assert not result.get("isError"), result
    return result.get("structuredContent")


@contextmanager
def open_empty_deployment():
    """Yield a new deployment, and drop it afterwards."""
    name = f"scratch_{uuid.uuid4().hex}"
    try:
        with open_cached_deployment(name, lambda deployment: None) as deployment:
            yield deployment
    finally:
        with connect(_get_admin_dsn()) as conn:
            conn.execute(f"DROP DATABASE IF EXISTS {_get_database_name(name)} WITH (FORCE)")


@contextmanager
def open_copied_deployment(size=LARGE_FACT_COUNT):
    """Yield a disposable copy of `open_generated_deployment(size)`."""
    with open_generated_deployment(size):
        database_name = _get_database_name(f"scratch_{uuid.uuid4().hex}")
    with connect(_get_admin_dsn()) as admin:
        admin.execute(
            f"CREATE DATABASE {database_name} TEMPLATE {_get_database_name(f'graph_{size}')} STRATEGY FILE_COPY"
        )
        try:
            dsn = make_conninfo(_get_admin_dsn(), dbname=database_name)
            with connect(dsn) as conn:
                yield _build_deployment(dsn, conn)
        finally:
            admin.execute(f"DROP DATABASE {database_name} WITH (FORCE)")


def load_generated_graph(deployment, size):
    graph = graphs.generate_graph(size)
    for withdrawn in (False, True):
        with tempfile.TemporaryDirectory() as directory:
            file = Path(directory, "edges.csv")
            graphs.write_csv(file, graph.names, (edge for edge in graph.edges if edge.withdrawn == withdrawn))
            deployment.run_cli("import", KB_NAME, file)
    with write_transaction(deployment.ledger.conn, deployment.ledger.auth, "document.delete") as tx:
        versions.delete_document(tx, tx.execute("SELECT max(id) FROM documents WHERE kb = %(kb)s")[0][0])
    blocking_index.drain_queue(deployment.ledger.conn, deployment.ledger.auth.kb)
    deployment.ledger.conn.execute("VACUUM ANALYZE")


@contextmanager
def open_generated_deployment(size=LARGE_FACT_COUNT):
    """Yield a cached deployment of `generate_graph(size)`. A benchmark may add facts only about its own entities."""
    with open_cached_deployment(
        f"graph_{size}", lambda deployment: load_generated_graph(deployment, size)
    ) as deployment:
        yield deployment


@contextmanager
def open_cached_deployment(name, populate):
    """Yield a cached deployment. `populate` runs on first use and after a schema change."""
    database = _get_database_name(name)
    dsn = make_conninfo(_get_admin_dsn(), dbname=database)
    with FileLock(BENCH_HOME / f"{name}.lock"), connect(_get_admin_dsn()) as admin:
        query = "SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = %s"
        schema_hash = hashlib.sha256(repr(load_migrations()).encode()).hexdigest()
        if admin.execute(query, [database]).fetchone() != (schema_hash,):
            admin.execute(f"DROP DATABASE IF EXISTS {database} WITH (FORCE)")
            admin.execute(f"CREATE DATABASE {database}")
            with connect(dsn) as conn:
                apply_migrations(conn)
                create_knowledge_base(conn, KB_NAME, users.create_user(conn, EMAIL, PASSWORD, admin=True))
                populate(_build_deployment(dsn, conn))
            admin.execute(f"COMMENT ON DATABASE {database} IS '{schema_hash}'")
    with connect(dsn) as conn:
        yield _build_deployment(dsn, conn)


def time_calls(operation, inputs):
    """Call `operation` on each input, and return the times in milliseconds and the results."""
    times, results = [], []
    for item in inputs:
        start_time = time.perf_counter()
        results.append(operation(item))
        times.append((time.perf_counter() - start_time) * 1000)
    return times, results


def get_p50(times):
    return statistics.median(times)


def get_p95(times):
    return sorted(times)[min(len(times) - 1, int(len(times) * 0.95))]


def format_latency(times):
    return f"{get_p50(times):.2f} / {get_p95(times):.2f} ms"


def get_resident_megabytes(pid, field="VmRSS"):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024


def record_result(section, label, measurement, *, comparison="", target="", is_target_met=None, ratios=None):
    """Print one row of the results table, and store it for docs/performance.md, replacing its previous value.

    `target` and `is_target_met` are only printed. `ratios` maps plot labels to the speedup over a peer.
    """
    target_text = f"target {target}" if target else ""
    if is_target_met is not None:
        target_text += ": met" if is_target_met else ": missed"
    print(*filter(None, (section, label, measurement, comparison, target_text)), sep=" | ", flush=True)
    results = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}
    results.setdefault(section, {})[label] = {"result": measurement, "comparison": comparison, "ratios": ratios or {}}
    RESULTS_PATH.write_text(json.dumps(results, indent=1))


def _get_admin_dsn():
    return EmbeddedPostgres(BENCH_HOME).ensure_running()


def _get_database_name(name):
    return f"bench_{name}"


def _build_deployment(dsn, conn):
    user = users.get_user_by_email(conn, EMAIL)
    auth = knowledge_bases.open_as_user(
        conn, user, str(knowledge_bases.open_as_operator(conn, KB_NAME).knowledge_base.id)
    )
    return Deployment(dsn, LedgerClient(conn, auth), tokens.issue_token(conn, user, "Benchmark", scope="write")[1])
