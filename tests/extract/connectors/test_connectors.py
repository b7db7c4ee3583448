"""The runner, the schedule, credentials, the command and the page, with the `files` and `git` connectors."""

import base64
import subprocess
from dataclasses import replace

import httpx2
import pytest

from extract.connectors import locations, manifests
from extract.connectors.files import FilesConnector
from extract.services import connector_runs, connectors
from extract.services.documents import add_text
from extract.services.job_handlers import run_job_to_completion
from graph.auth import knowledge_bases
from graph.errors import ForbiddenError, InvalidInputError
from graph.jobs import queue
from graph.services import documents, erasure
from graph.settings import get_settings
from tests.support.connector_client import ConnectorClient, commit_files, serve_responses, write_files
from tests.support.servers import run_cli_json
from tests.support.web_client import WebClient


@pytest.fixture(autouse=True)
def configure_directories(monkeypatch, tmp_path):
    monkeypatch.setattr(get_settings(), "home", tmp_path / "home")
    monkeypatch.setattr(get_settings(), "allowed_directories", str(tmp_path / "allowed"))


@pytest.fixture
def directory(tmp_path):
    return write_files(tmp_path / "allowed/handbook", {"a.md": "Alpha.", "team/b.md": "Beta."})


def test_files_run_is_incremental_and_reports_failures(ledger, directory, tmp_path):
    write_files(directory, {"bad.pdf": "not a PDF", ".hidden.md": "Hidden.", "image.png": "x"})
    (directory / "link").symlink_to(write_files(tmp_path / "outside", {"secret.md": "Secret."}))
    (directory / "link.md").symlink_to(tmp_path / "outside/secret.md")
    client = ConnectorClient.create(ledger, "files", directory)
    assert client.run_connector() == {"added": 2, "failed": 1}
    assert list(client.list_failures()) == ["bad.pdf"]
    write_files(directory, {"bad.pdf": None, "a.md": "Alpha two."})
    assert client.run_connector() == {"updated": 1, "unchanged": 1}
    transaction_time = ledger.last_transaction_time
    assert (client.run_connector(), client.list_failures()) == ({"unchanged": 2}, {})
    assert ledger.last_transaction_time == transaction_time


def test_missing_item_waits_in_review_until_it_returns_or_is_approved(ledger, directory):
    client = ConnectorClient.create(ledger, "files", directory)
    client.run_connector()
    write_files(directory, {"a.md": None})
    assert (client.run_connector(), client.run_connector()) == ({"unchanged": 1, "removed": 1}, {"unchanged": 1})
    write_files(directory, {"a.md": "Alpha."})
    assert (client.run_connector(), client.list_pending_removals()) == ({"unchanged": 2}, [])
    write_files(directory, {"a.md": None})
    client.run_connector()
    [change] = client.list_pending_removals()
    documents.approve_document_change(ledger.conn, ledger.auth, change.id)
    write_files(directory, {"a.md": "Alpha."})
    assert client.run_connector() == {"added": 1, "unchanged": 1}


def test_empty_partial_or_failed_scan_removes_nothing(ledger, directory, monkeypatch):
    client = ConnectorClient.create(ledger, "files", directory)
    client.run_connector()
    write_files(directory, {"a.md": None})
    list_changes = FilesConnector.list_changes
    with monkeypatch.context() as patch:
        patch.setattr(FilesConnector, "list_changes", lambda *args: replace(list_changes(*args), warnings=["Denied."]))
        assert client.run_connector() == {"unchanged": 1}
    write_files(directory, {"team/b.md": None})
    assert (client.run_connector(), client.get_state().warnings) == ({}, [connector_runs.EMPTY_SOURCE_WARNING])
    directory.rename(directory.with_name("moved"))
    assert "is not a directory" in client.run_connector()
    assert client.list_pending_removals() == []


def test_run_resumes_after_crash(ledger, directory, monkeypatch):
    monkeypatch.setattr(connector_runs, "MAX_BATCH_FILES", 1)
    client, fetch_item = ConnectorClient.create(ledger, "files", directory), FilesConnector.fetch_item

    def crash_on_second_item(connector, item, stored_version):
        if item.path != "a.md":
            raise KeyboardInterrupt
        return fetch_item(connector, item, stored_version)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FilesConnector, "fetch_item", crash_on_second_item)
        client.run_connector()
    assert len(client.list_versions()) == 1
    assert (client.run_connector(), len(client.list_versions())) == ({"added": 2}, 2)


def test_erased_document_is_not_stored_again_and_uploads_are_not_overwritten(ledger, directory):
    client = ConnectorClient.create(ledger, "files", directory)
    client.run_connector()
    query = "SELECT id FROM documents WHERE kb = %s AND path = 'handbook/a.md'"
    erasure.erase_document(ledger.conn, ledger.auth, ledger.conn.execute(query, [ledger.auth.kb]).fetchone().id)
    add_text(ledger.conn, ledger.auth, "handbook/c.md", "Uploaded.")
    write_files(directory, {"a.md": "Alpha two.", "c.md": "Gamma."})
    assert client.run_connector() == {"unchanged": 2, "failed": 1}
    assert [text for _, _, text in client.list_versions()] == ["Uploaded.", "Beta."]


def test_only_admin_adds_connector_and_only_under_allowed_directory(ledger, directory, tmp_path, user_factory):
    for auth in (replace(ledger.auth, role="editor"), ledger.create_token_auth()):
        with pytest.raises(ForbiddenError):
            connectors.add_connector(ledger.conn, auth, "files", str(directory))
    (directory / "link").symlink_to(tmp_path)
    for location in (tmp_path, directory / "../..", directory / "link"):
        with pytest.raises(ForbiddenError, match="HITHERTO_ALLOWED_DIRECTORIES"):
            ConnectorClient.create(ledger, "files", location)
    client = ConnectorClient.create(ledger, "files", directory)
    knowledge_bases.set_member_role(ledger.conn, ledger.auth, user_factory(), "admin")
    knowledge_bases.set_member_role(ledger.conn, ledger.auth, ledger.auth.user, "editor")
    assert "requires the admin role" in client.run_connector()


def test_schedule_queues_one_run_per_interval_with_extraction(ledger, directory):
    conn, kb = ledger.conn, ledger.auth.kb
    connectors.add_connector(conn, ledger.auth, "files", str(directory), every="15m", extract=True)
    connectors.enqueue_due_runs(conn)
    [job] = queue.list_unfinished_jobs(conn, kb, "sync")
    assert run_job_to_completion(conn, kb, job.id).status == "done"
    connectors.enqueue_due_runs(conn)
    assert queue.list_unfinished_jobs(conn, kb, "sync") == []
    assert [job.total for job in queue.list_unfinished_jobs(conn, kb, "extract")] == [2]


def test_git_stores_history_by_commit_date_and_handles_force_push(ledger, directory):
    commit_files(directory, "2021-03-01", {"notes.txt": "Excluded."})
    commit_files(directory, "2022-04-02", {"a.md": "Alpha two."})
    client = ConnectorClient.create(ledger, "git", directory, include=["*.md"], branch="main")
    assert (client.run_connector(), client.run_connector()) == ({"added": 2, "updated": 1}, {"unchanged": 2})
    commit_files(directory, "2023-05-03", {"a.md": "Alpha three.", "team/b.md": None})
    assert client.run_connector() == {"updated": 1, "removed": 1}
    commit_files(directory, "2024-06-04", {"a.md": "Alpha four."}, "--amend")
    assert client.run_connector() == {"updated": 1}
    assert client.list_versions() == [
        ("a.md", "2021-03-01", "Alpha."),
        ("a.md", "2022-04-02", "Alpha two."),
        ("a.md", "2023-05-03", "Alpha three."),
        ("a.md", "2024-06-04", "Alpha four."),
        ("team/b.md", "2021-03-01", "Beta."),
    ]


def test_git_proposes_owners_and_dependencies(ledger, directory):
    package_json = '{"name": "shop",\n "dependencies": {\n  "react": "19"}}'
    commit_files(directory, "2024-01-01", {".github/CODEOWNERS": "/api/ @acme/core\n", "package.json": package_json})
    assert ConnectorClient.create(ledger, "git", directory).run_connector() == {"added": 4}
    rows = ledger.conn.execute("SELECT p::text AS text FROM proposals p WHERE kb = %s ORDER BY id", [ledger.auth.kb])
    owner_proposal, dependency_proposal = (row.text for row in rows)
    assert all(part in owner_proposal for part in ("@acme/core", "responsible_for", "handbook/api", "pending"))
    assert all(part in dependency_proposal for part in ("shop", "depends_on", "react", "pending"))


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("CODEOWNERS", "# @x\n* @old\n* @a b@c.org # @d\n/free/\n", ["@a responsible_for r", "b@c.org maintains r"]),
        (
            "pyproject.toml",
            '[project]\nname = "p"\ndependencies = ["a[x]>=1", "b"]',
            ["p depends_on a", "p depends_on b"],
        ),
        ("api/requirements.txt", "-r base.txt\n# no\nflask==3\ngit+https://x\n", ["r/api depends_on flask"]),
        ("Cargo.toml", '[package]\nname = "c"\n[dependencies]\nserde = "1"', ["c depends_on serde"]),
        ("go.mod", "module m\nrequire (\n\tx.io/a v1.0.0\n\tx.io/b v1.0.0 // indirect\n)", ["m depends_on x.io/a"]),
    ],
)
def test_read_manifest_facts(path, text, expected):
    facts = manifests.read_manifest_facts("r", path, text)
    assert [f"{fact.subject.name} {fact.predicate} {fact.object.name}" for fact in facts] == expected


def test_git_rejects_options_and_other_transports(ledger, directory):
    commit_files(directory, "2024-01-01", {})
    for location in ("ext::true", "--upload-pack=true", "ssh://host.test/r", "git@host.test:r", f"file://{directory}"):
        with pytest.raises(InvalidInputError):
            ConnectorClient.create(ledger, "git", location)
    for branch in ("--upload-pack=true", "main:refs/x", "a b", "a..b", "*"):
        with pytest.raises(InvalidInputError, match="The branch is"):
            ConnectorClient.create(ledger, "git", directory, branch=branch)


def test_git_over_http_checks_address_and_keeps_credential_secret(ledger, directory, monkeypatch, caplog):
    subprocess.run(["git", "-C", commit_files(directory, "2024-01-01", {}), "update-server-info"], check=True)
    requested_paths = []

    def build_response(path, headers):
        requested_paths.append(path)
        if path.startswith("/moved"):
            return 302, {"Location": path.removeprefix("/moved")}, ""
        if headers["Authorization"] != f"Basic {base64.b64encode(b'ana:s3cr3t').decode()}":
            return 401, {}, ""
        file = directory / path.partition("?")[0].lstrip("/")
        return (200, {}, file.read_bytes()) if file.is_file() else (404, {}, "")

    with serve_responses(build_response) as url:
        client = ConnectorClient.create(ledger, "git", f"{url.replace('//', '//ana:s3cr3t@')}/.git")
        assert ("HITHERTO_ALLOWED_HOSTS" in client.run_connector(), requested_paths) == (True, [])
        monkeypatch.setattr(get_settings(), "allowed_hosts", url.removeprefix("http://"))
        assert client.run_connector() == {"added": 2}
        assert "302" in ConnectorClient.create(ledger, "git", f"{url}/moved/.git").run_connector()
        monkeypatch.setattr(get_settings(), "credential_key", "k" * 32)
        assert "enter the credential again" in client.run_connector()
    assert "s3cr3t" not in str(ledger.conn.execute("SELECT c::text FROM connectors c").fetchall()) + caplog.text
    assert (get_settings().home / "credential.key").stat().st_mode & 0o777 == 0o600


def test_sources_page_adds_runs_and_removes_connector(ledger, directory, server_url):
    write_files(directory, {"<b>.pdf": "not a PDF"})
    with httpx2.Client(base_url=server_url, timeout=60) as http:
        web_client = WebClient.from_ledger(http, ledger)
        assert "S3 endpoint" in web_client.get_page_text("sources/new", kind="files")
        fields = {"kind": "files", "location": str(directory), "credential": "key:s3cr3t", "every": "never"}
        assert "Queued" in web_client.submit_form("sources/new", **fields)
        client = ConnectorClient(ledger, str(connectors.list_connectors(ledger.conn, ledger.auth)[0].id))
        client.run_connector()
        write_files(directory, {"a.md": None})
        client.run_connector()
        assert "<b>.pdf: " in web_client.get_page_text("sources")
        assert "s3cr3t" not in web_client.get("sources").text
        assert "No longer in its source" in web_client.get_page_text("review/documents")
        assert "connector" in web_client.get_page_text("activity").lower()
        assert "No sources yet" in web_client.submit_form("sources/remove", id=client.id)


def test_connector_command_reads_any_directory(ledger, dsn, directory, tmp_path):
    kb, settings = ledger.auth.knowledge_base.id, {"database_url": dsn, "home": tmp_path / "home"}
    options = ("--include", "team/**", "--every", "never")
    connector_id = run_cli_json("connector", "add", kb, "files", directory, *options, **settings)["id"]
    expected = {"added": 1, "updated": 0, "unchanged": 0, "removed": 0, "failed": 0}
    assert run_cli_json("connector", "run", kb, connector_id, **settings) == expected
    assert run_cli_json("connector", "list", kb, **settings)[0]["last_run"]["status"] == "done"


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [("*.md", "a/b.md", True), ("docs/*.md", "docs/a/b.md", False), ("docs/**/*.md", "docs/b.md", True),
     ("team/**", "team/b.md", True), ("docs/", "docs/a/b.md", True), ("/a.md", "x/a.md", False),
     ("*a" * 30 + "*b", "a" * 250, False)],
)  # fmt: skip
def test_include_pattern_matching(pattern, path, expected):
    assert locations.compile_include_patterns([pattern])(path) is expected
