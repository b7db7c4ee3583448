"""Running connectors in tests, and the repositories and loopback servers that they read."""

import os
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from extract.connectors import repository
from extract.connectors.protocol import ConnectorOptions
from extract.services import connectors
from extract.services.job_handlers import run_job_to_completion
from graph.review import document_changes
from tests.support.ledger_client import LedgerClient


@dataclass
class ConnectorClient:
    ledger: LedgerClient
    id: str

    @classmethod
    def create(cls, ledger, kind, location, *, credential=None, extract=False, **options):
        connector = connectors.add_connector(
            ledger.conn, ledger.auth, kind, str(location), ConnectorOptions(**options),
            credential=credential, every="never", extract=extract,
        )  # fmt: skip
        return cls(ledger, str(connector.id))

    def get_state(self):
        return repository.get_connector(self.ledger.conn, self.ledger.auth.kb, self.id)

    def run_connector(self):
        """Run the connector, and return its nonzero counts or the error of the run."""
        conn, auth = self.ledger.conn, self.ledger.auth
        job = run_job_to_completion(conn, auth.kb, connectors.start_run(conn, auth, self.id))
        return job.error or {name: count for name, count in self.get_state().counts.items() if count}

    def list_failures(self):
        return dict(repository.list_failures(self.ledger.conn, self.get_state()))

    def list_versions(self):
        """Return the path within the source, date and text of every stored version."""
        query = """
            SELECT DISTINCT ON (path, d.version) path, dated, text FROM documents d JOIN contents c
            ON (c.kb, c.document_id, c.version) = (d.kb, d.id, d.version) WHERE d.kb = %s ORDER BY path, d.version"""
        rows = self.ledger.conn.execute(query, [self.ledger.auth.kb])
        return [(row.path.partition("/")[2], row.dated and row.dated[:10], row.text.strip()) for row in rows]

    def list_pending_removals(self):
        return document_changes.list_pending_changes(self.ledger.open_snapshot())


def write_files(directory, contents_by_path):
    """Write each file, or delete it if its content is None."""
    for path, content in contents_by_path.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (directory / path).unlink()
        else:
            (directory / path).write_text(content)
    return directory


def commit_files(directory, date, contents_by_path, *commit_options):
    write_files(directory, contents_by_path)
    environment = {"PATH": os.environ["PATH"], "GIT_COMMITTER_DATE": f"{date}T12:00:00+02:00"}
    git_command = ["git", "-C", directory, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "-q", "-b", "main"], ["add", "-A"], ["commit", "-q", "-m", date, *commit_options]):
        subprocess.run([*git_command, *arguments], env=environment, check=True)
    return directory


@contextmanager
def serve_responses(build_response):
    """Serve `build_response(path, headers)`, which returns a status, headers and a body. Yield the server's URL."""

    class RequestHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = build_response(self.path, self.headers)
            data = body.encode() if isinstance(body, str) else body
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
