from graph.query import history
from tests.support.servers import run_cli_json


def test_merge_unmerge_and_retract_commands(ledger, dsn):
    kb, ids = ledger.auth.knowledge_base.id, ledger.auth.knowledge_base.ids
    ledger.assert_fact("Tom", "works_at", "Northwind")
    ledger.assert_fact("Thomas", "lives_in", "Ghent")
    source_id = run_cli_json("entity", "merge", kb, "Tom", "Thomas", database_url=dsn)["source_id"]
    assert ledger.describe_facts("Thomas") == ["Thomas lives in Ghent", "Thomas works at Northwind"]
    run_cli_json("entity", "unmerge", kb, source_id, database_url=dsn)
    [fact] = ledger.list_facts("Tom")
    run_cli_json("fact", "retract", kb, ids.encode("fact", fact.id), "--reason", "Wrong company", database_url=dsn)
    transaction = history.list_fact_history(ledger.open_snapshot(), fact.id)[-1].transaction
    assert (transaction.action, transaction.reason) == ("fact.retract", "Wrong company")
