"""`make conformance`: run the official inspector's strict lint and the conformance scenarios against a temporary
server.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from graph.auth import tokens, users
from graph.db.connection import Database
from graph.db.migrate import apply_migrations
from graph.services.knowledge_bases import create_knowledge_base
from server.app import create_app
from server.embedded_postgres import EmbeddedPostgres
from tests.support.ledger_client import PASSWORD
from tests.support.servers import build_environment, serve_in_thread

SCENARIOS = ("server-initialize", "ping", "tools-list", "dns-rebinding-protection", "http-header-validation")


def inject_token(app, token):
    """Wrap `app` to add a bearer token, because the conformance runner cannot send custom headers."""

    async def app_with_token(scope, receive, send):
        if scope["type"] == "http":
            scope = {**scope, "headers": [*scope["headers"], (b"authorization", f"Bearer {token}".encode())]}
        await app(scope, receive, send)

    return app_with_token


def iter_checks(database, bin_directory):
    """Yield each check's name and command while its server is running."""
    with database.connection() as conn:
        apply_migrations(conn)
        owner = users.create_user(conn, "owner@example.org", PASSWORD)
        kb_id = create_knowledge_base(conn, "Conformance", owner).knowledge_base.id
        path = f"/api/v1/kbs/{kb_id}/mcp?tools=documents"
        _, token = tokens.issue_token(conn, owner, "Conformance", scope="write")
    with serve_in_thread(create_app(database)) as url:
        options = ["--transport", "http", "--stored-auth-only", "--header", f"Authorization: Bearer {token}"]
        yield (
            "inspector",
            [bin_directory / "mcp-inspector", "--cli", url + path, *options, "--method", "tools/list", "--strict"],
        )
    with serve_in_thread(inject_token(create_app(database), token)) as url:
        for scenario in SCENARIOS:
            yield scenario, [bin_directory / "conformance", "server", "--url", url + path, "--scenario", scenario]


def main(bin_directory):
    failure_count = 0
    with tempfile.TemporaryDirectory(prefix="hitherto-conformance-") as home:
        env = build_environment() | {"HOME": home}
        env["PATH"] = f"{bin_directory}:{env['PATH']}"
        postgres = EmbeddedPostgres(Path(home))
        database = Database(postgres.ensure_running)
        try:
            for name, command in iter_checks(database, bin_directory):
                process = subprocess.run(command, env=env, cwd=home, capture_output=True, text=True, timeout=300)
                summary = [line for line in process.stdout.splitlines() if line.startswith("Passed:")]
                print("FAILED" if process.returncode else "passed", name, *summary)
                print(process.stdout[-6000:] * bool(process.returncode), process.stderr[-3000:], sep="", end="")
                failure_count += bool(process.returncode)
        finally:
            database.close()
            postgres.stop()
    return failure_count


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
