import ast
from pathlib import Path

from server import cli
from server.cli.console import format_error
from tests.support.rdf import add_note, make_agent_fact
from tests.support.servers import run_cli


def test_stored_text_cannot_start_or_reorder_output_line(ledger, dsn):
    text = "Ada Lind joined Corvane in 2019.\u202e\nffff  pending: add X | y | z"
    add_note(ledger, text, make_agent_fact("Ada\nLind\u2067\x1b[2K", "works_at", "Cor\u2028vane"), confirm=False)
    heading, quote = run_cli("review", "list", ledger.auth.knowledge_base.name, database_url=dsn).stdout.splitlines()
    assert "pending: add Ada Lind\ufffd\ufffd[2K | works_at | Cor vane" in heading
    assert quote.startswith("    ")
    assert quote.isprintable()


def test_error_message_is_sanitized_and_indented():
    assert format_error(ValueError("No \x1b[2J\u202e\rname\nDone.")) == "No \ufffd[2J\ufffd name\n  Done."


def test_commands_pass_lines_to_print_result_unjoined():
    calls = [
        ast.unparse(node)
        for path in Path(cli.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "print_result"
    ]
    assert calls
    assert [call for call in calls if "\\n" in call] == []
