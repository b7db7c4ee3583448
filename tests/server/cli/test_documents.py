import json
import signal
import subprocess

import pytest

from extract.connectors import filesystem
from extract.services import documents
from graph.review import queries
from tests.support.servers import HITHERTO_EXECUTABLE, build_environment, run_cli, run_cli_json


@pytest.fixture
def write_tree(tmp_path):
    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return write_files


@pytest.fixture
def add_paths(conn, auth):
    def add_and_get_statuses(*paths):
        uploads = filesystem.read_uploads(conn, auth.kb, filesystem.scan_files(paths), None)
        return [(outcome.path, outcome.status) for outcome in documents.add_documents(conn, auth, uploads)]

    return add_and_get_statuses


def test_add_reports_failures_and_extracts_only_explicit_files(write_tree, document_client, ledger, dsn):
    root = write_tree(
        {"docs/a.md": "Tomas Reyes works at Tallow.", "docs/bad.pdf": "?", "memo.txt": "Ilse Varga works at Corvane."}
    )
    paths = [root / "docs", root / "memo.txt", root / "gone.txt"]
    process = run_cli("add", ledger.auth.knowledge_base.id, *paths, "--category", "team", "--json", database_url=dsn)
    report = json.loads(process.stdout)
    assert [(item["filename"], item["status"]) for item in report["documents"]] == [
        ("a.md", "added"),
        ("memo.txt", "added"),
    ]
    assert [item["reason"][:13] for item in report["failed"]] == ["The file is d", "There is no s"]
    assert (process.returncode, "bad.pdf: The file is damaged" in process.stderr) == (1, True)
    assert [
        proposal.statement.subject.name
        for proposal in queries.list_proposals(ledger.open_snapshot(), queries.ProposalFilter())
    ] == ["Ilse Varga"]
    assert document_client.search("employer").notes == []


def test_add_directory_skips_hidden_files_symlinks_and_unsupported_types(write_tree, add_paths):
    root = write_tree(
        {"d/a.md": "A", "d/.env": "B", "d/.git/c.md": "C", "d/node_modules/e.js": "E", "d/f.png": "F", "out.md": "G"}
    )
    (root / "d/link.md").symlink_to(root / "out.md")
    assert add_paths(root / "d") == [("d/a.md", "added")]


def test_add_maps_file_to_same_document_from_any_path_argument(write_tree, add_paths):
    root = write_tree({"d/sub/a.md": "One"})
    assert add_paths(root / "d") + add_paths(root / "d/sub") == [("d/sub/a.md", "added"), ("d/sub/a.md", "unchanged")]
    write_tree({"d/sub/a.md": "Two"})
    assert add_paths(root / "d/sub/a.md") == [("d/sub/a.md", "updated")]


def test_add_keeps_same_filename_from_two_directories(write_tree, add_paths):
    root = write_tree({"a/report.md": "A", "b/report.md": "B", "c/report.md": "C"})
    added = add_paths(root / "a/report.md") + add_paths(root / "b/report.md", root / "c/report.md")
    assert added == [("report.md", "added"), ("b/report.md", "added"), ("c/report.md", "added")]


def test_add_watch_stores_change_as_new_version(write_tree, auth, dsn):
    root = write_tree({"d/a.md": "One", "d/b.md": "Left alone"})
    command = [HITHERTO_EXECUTABLE, "add", str(auth.knowledge_base.id), root / "d", "--watch", "--json"]
    with subprocess.Popen(command, env=build_environment(database_url=dsn), stdout=subprocess.PIPE) as process:
        try:
            assert len(json.loads(process.stdout.readline())["documents"]) == 2
            write_tree({"d/a.md": "Two"})
            assert [
                (document["path"], document["version"])
                for document in json.loads(process.stdout.readline())["documents"]
            ] == [("d/a.md", 2)]
        finally:
            process.send_signal(signal.SIGINT)


def test_reindex_and_evaluate_commands(write_tree, document_client, auth, dsn):
    document_client.upload_files({"a.md": b"Herons wade.", "b.md": b"Owls hunt."})
    cases = write_tree({"cases.jsonl": '{"query": "night predator", "expected": "b.md"}\n'}) / "cases.jsonl"
    assert run_cli_json("reindex", auth.knowledge_base.id, database_url=dsn)["unembedded"] == 0
    assert run_cli_json("evaluate", auth.knowledge_base.id, cases, database_url=dsn)["queries"][0]["rank"] == 1
