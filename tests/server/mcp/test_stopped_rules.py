"""Each read of derived facts says so if a rule is stopped."""

from graph.query.rules import resolve_rule
from graph.services.rules import resume_rule

WARNING = (
    "Derived facts may be missing, because the rule 'part_of is transitive' is stopped. "
    "It would exceed its limit of 1 conclusions."
)


def test_reads_of_derived_facts_warn_while_rule_is_stopped(mcp_client, ledger):
    ledger.import_rows(*((f"Unit {number}", "part_of", f"Unit {number + 1}") for number in range(3)))
    [fact] = (reply := mcp_client.call_tool("entity_facts", entity_id="Unit 0"))["facts"]
    rule = resolve_rule(ledger.open_snapshot(), "part_of is transitive")
    resume_rule(ledger.conn, ledger.auth, rule.id, max_conclusions=1)
    for tool, arguments in (
        ("entity_facts", {"entity_id": "Unit 0"}),
        ("query_sql", {"sql": "SELECT count(*) FROM derived_facts"}),
        ("entity", {"refs": [fact["id"]], "view": "lineage", "direction": "downstream"}),
    ):
        assert WARNING in mcp_client.call_tool(tool, **arguments)["notes"]
        assert WARNING not in mcp_client.call_tool(tool, **arguments, as_of=reply["as_of"]).get("notes", ())
