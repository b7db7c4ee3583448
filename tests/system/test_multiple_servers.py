"""Tests of two servers and two workers on the oldest supported Postgres, as a non-superuser role."""

import json
import os
import pwd
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest

from graph.db.connection import connect
from graph.db.migrate import MIN_POSTGRES_VERSION
from graph.downloads import ensure_postgres_binaries
from tests.support.ledger_client import PASSWORD
from tests.support.scenarios import EMAIL, Tenant
from tests.support.servers import (
    HITHERTO_EXECUTABLE,
    build_environment,
    find_free_port,
    serve_in_subprocess,
    wait_until,
)


@pytest.fixture(scope="module")
def managed_database_url():
    """Yield the URL of a database like a managed one: owned by its role, with pgvector installed."""
    programs, port = ensure_postgres_binaries(MIN_POSTGRES_VERSION), find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        account = {"user": "nobody", "cwd": directory} if os.geteuid() == 0 else {}
        if account:
            os.chown(directory, pwd.getpwnam("nobody").pw_uid, -1)

        def run_program(program, *arguments):
            subprocess.run([programs / program, "-D", "data", *arguments], check=True, **{"cwd": directory, **account})

        run_program(
            "initdb", "--username=provider", "--auth-local=trust", "--auth-host=scram-sha-256", "-E", "UTF8", "-N"
        )
        run_program("pg_ctl", "start", "--log=log", f"--options=-p {port} -h 127.0.0.1 -k {directory}")
        try:
            provider_dsn = f"host={directory} port={port} user=provider dbname="
            with connect(provider_dsn + "postgres") as conn:
                conn.execute("CREATE ROLE team LOGIN CREATEROLE PASSWORD 'an unlogged secret'")
                conn.execute("CREATE DATABASE memory OWNER team")
            with connect(provider_dsn + "memory") as conn:
                conn.execute("CREATE EXTENSION vector")
            yield f"postgresql://team:an%20unlogged%20secret@127.0.0.1:{port}/memory"
        finally:
            run_program("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(scope="module")
def tenant(managed_database_url):
    return Tenant.provision(database_url=managed_database_url)


def test_scenario_passes_across_servers_and_after_stopping_one_process(managed_database_url, tenant, tmp_path):
    def start_server():
        return stack.enter_context(serve_in_subprocess(tmp_path / "log", database_url=managed_database_url))

    def start_worker():
        process = stack.enter_context(
            subprocess.Popen([HITHERTO_EXECUTABLE, "worker"], env=build_environment(database_url=managed_database_url))
        )
        stack.callback(process.terminate)
        return process, None

    with ExitStack() as stack, httpx2.Client(timeout=120) as http:
        processes = [start_server(), start_server(), start_worker(), start_worker()]
        first, second = (tenant.create_mcp_client(http, url) for _, url in processes[:2])
        tenant.run_scenario(processes[0][1], processes[1][1])
        page = first.call_tool("browse", mode="ontology", token_budget=512)
        assert second.call_tool("browse", mode="ontology", cursor=page["next_cursor"]) != page
        assert [
            client.call_tool("query_sql", sql="SELECT count(*) FROM facts")["rows"] for client in (first, second)
        ] == [[[1]]] * 2

        # Stop one server and one worker; the other of each is equivalent.
        for process, _ in processes[::2]:
            process.terminate()
            process.wait()
            url = processes[1][1]
            tenant.run_scenario(url)
            files = {
                "file": (f"{process.pid}.md", f"Ilse Varga joined Brightwater Freight in {process.pid % 50 + 1970}.")
            }
            headers = {"Authorization": f"Bearer {tenant.token}"}
            http.post(f"{url}/api/v1/kbs/{tenant.kb}/documents?extract=true", files=files, headers=headers)
            wait_until(lambda year=str(process.pid % 50 + 1970): year in second.get_text("browse", mode="proposals"))
    assert "unlogged" not in (tmp_path / "log").read_text()


def test_links_cookies_and_origins_use_public_url_with_tls_proxy(managed_database_url, tenant, tmp_path):
    public_url = "https://memory.example.org"
    settings = {
        "public_url": public_url,
        "log_format": "json",
        "log_level": "debug",
        "metrics_token": "scraper's secret",
    }
    with (
        serve_in_subprocess(tmp_path / "log", "--workers", "2", database_url=managed_database_url, **settings) as (
            _,
            url,
        ),
        httpx2.Client(timeout=120, headers={"Host": "memory.example.org"}) as proxy,
    ):
        form = {"email": EMAIL, "password": PASSWORD}
        cross_origin_response = proxy.post(
            f"{url}/sign-in", data=form, headers={"Origin": "https://elsewhere.example.org"}
        )
        same_origin_response = proxy.post(f"{url}/sign-in", data=form, headers={"Origin": public_url})
        assert (cross_origin_response.status_code, same_origin_response.status_code) == (403, 303)
        assert "secure" in same_origin_response.headers["set-cookie"].lower()
        assert (
            tenant.create_mcp_client(proxy, url)
            .call_tool("remember", text="Ann uses Tallow.")["review_url"]
            .startswith(public_url)
        )

        assert proxy.get(f"{url}/metrics").status_code == 401
        metrics = proxy.get(f"{url}/metrics", headers={"Authorization": "Bearer scraper's secret"}).text
        assert 'hitherto_request_seconds_count{method="POST",route="/api/v1/kbs/{kb_id}/mcp",status="200"} 1' in metrics
    log = Path(tmp_path / "log").read_text()
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert any((line.get("route"), line.get("status")) == ("/sign-in", 403) for line in lines)
    assert not any(
        secret in log
        for secret in (PASSWORD, tenant.token, "scraper", "unlogged", *same_origin_response.cookies.values())
    )
