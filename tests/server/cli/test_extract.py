import json

import pytest
from typer.testing import CliRunner

from graph.errors import InvalidInputError
from server.cli import app
from tests.support.servers import run_cli_json


def run_extract(*arguments):
    return CliRunner().invoke(app, ["extract", *map(str, arguments)], catch_exceptions=False).stdout


def test_extract_prints_proposals():
    output = run_extract("Ilse Varga left Corvane last month.", "--date", "2024-04-02")
    assert output.startswith("end: Ilse Varga | works_at | Corvane  (until 2024-03, confidence 0.")


def test_extract_jsonl_prints_one_line_per_row_in_order(tmp_path):
    rows = [{"id": "a", "text": "Corvane raised $2M yesterday.", "date": "2024-03-05"}, {"id": 7, "text": ""}]
    (file := tmp_path / "notes.jsonl").write_text("\r\n\r\n".join(map(json.dumps, rows)), "utf-8-sig")
    first, second = map(json.loads, run_extract("--jsonl", file).splitlines())
    [proposal] = first["proposals"]
    assert (proposal["object"], proposal["object_value"]) == ("$2M", {"value": 2000000, "unit": "USD"})
    assert first["times"] == [{"text": "yesterday", "start": "2024-03-04", "end": "2024-03-05"}]
    assert (first["id"], second["id"], second["proposals"]) == ("a", 7, [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{", "Line 2 .* is not JSON"),
        (b'{"id": 1}', "Line 2 .* has no text"),
        (b'{"text": "x", "date": "soon"}', "Line 2 .* is not a time"),
        (b"\xff", "not UTF-8"),
    ],
)
def test_extract_jsonl_reports_invalid_line(tmp_path, line, cause):
    (file := tmp_path / "notes.jsonl").write_bytes(b'{"text": "Fine."}\n' + line)
    with pytest.raises(InvalidInputError, match=cause):
        run_extract("--jsonl", file)


def test_extract_with_kb_resolves_we_to_knowledge_base_name(auth, dsn):
    result = run_cli_json("extract", "We chose Postgres.", "--kb", auth.knowledge_base.id, database_url=dsn)
    assert [proposal["subject"] for proposal in result["proposals"]] == [auth.knowledge_base.name]
