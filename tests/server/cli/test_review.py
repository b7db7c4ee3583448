from extract.extractors.agent_facts import AgentFact
from tests.graph.review.test_decisions import PRIYA_CFO_FACT, propose_facts
from tests.support.servers import run_cli, run_cli_json


def test_confirm_without_terminal_requires_unattended(ledger, dsn):
    kb = ledger.auth.knowledge_base.id
    propose_facts(ledger, PRIYA_CFO_FACT)
    [proposal] = run_cli_json("review", "list", kb, database_url=dsn)
    process = run_cli("review", "confirm", kb, proposal["id"], database_url=dsn)
    assert (process.returncode, "pass --unattended" in process.stderr) == (1, True)
    [confirmed] = run_cli_json("review", "confirm", kb, proposal["id"], "--unattended", database_url=dsn)
    assert confirmed["status"] == "confirmed"
    assert ledger.describe_facts("Priya") == ["Priya CFO of Northwind (since 2024-03)"]


def test_list_filters_and_edit_changes_only_given_fields(ledger, dsn):
    kb = ledger.auth.knowledge_base.id
    propose_facts(ledger, PRIYA_CFO_FACT, AgentFact("Rui", "works_at", object="Corvane"))
    filters = ("--entity", "northwind", "--agent", "test agent", "--confidence", "medium", "--order", "priority")
    [proposal] = run_cli_json("review", "list", kb, *filters, database_url=dsn)
    options = ("--object", "Tallow Works", "--until", "June 2025", "--confirm", "--unattended")
    run_cli_json("review", "edit", kb, proposal["id"], *options, database_url=dsn)
    assert ledger.describe_facts("Priya") == ["Priya CFO of Tallow Works (2024-03 to 2025-06)"]
