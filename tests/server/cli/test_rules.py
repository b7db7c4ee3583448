import json

from tests.support.servers import run_cli, run_cli_json

RULE = {
    "name": "Well paid",
    "class": "person",
    "conditions": [{"attribute": "salary", "op": ">", "value": 0.1}],
    "conclusion": {"attribute": "status", "value": "well paid"},
}


def test_rule_commands_preview_add_list_and_remove(ledger, dsn, tmp_path):
    ledger.assert_fact("Ilse", "salary", 95_000)
    kb, file = ledger.auth.knowledge_base.id, tmp_path / "rule.json"
    file.write_text(json.dumps(RULE), "utf-16")
    preview = run_cli_json("rule", "add", kb, file, "--dry-run", database_url=dsn)
    assert preview["examples"] == ["Ilse status well paid"]
    add_process = run_cli("rule", "add", kb, "-", stdin=json.dumps(RULE), database_url=dsn)
    assert "For each person where salary > 0.1: its status is well paid." in add_process.stdout
    [business_rule, *axioms] = run_cli_json("rule", "list", kb, database_url=dsn)
    assert (business_rule["name"], business_rule["version"], business_rule["conclusions"]) == ("Well paid", 1, 1)
    assert "part_of is transitive" in [axiom["name"] for axiom in axioms]
    assert run_cli_json("rule", "remove", kb, "well paid", database_url=dsn) == {"id": business_rule["id"]}


def test_rule_add_reports_position_of_invalid_json(ledger, dsn):
    process = run_cli("rule", "add", ledger.auth.knowledge_base.id, "-", stdin='{"name": }', database_url=dsn)
    assert process.returncode == 1
    assert "line 1 column 10" in process.stderr
