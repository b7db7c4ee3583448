from graph.query.rules import resolve_rule
from graph.services.rules import resume_rule
from tests.support.web_client import get_entity_path, get_public_id


def test_pages_with_derived_facts_warn_of_stopped_rule(web_client, ledger):
    ledger.import_rows(*((f"Unit {number}", "part_of", f"Unit {number + 1}") for number in range(3)))
    rule = resolve_rule(ledger.open_snapshot(), "part_of is transitive")
    resume_rule(ledger.conn, ledger.auth, rule.id, max_conclusions=1)
    fact_id = get_public_id(ledger, "fact", ledger.list_facts("Unit 0")[0].id)
    for path in (f"{get_entity_path(ledger, 'Unit 0')}/derived", f"facts/{fact_id}"):
        assert "Derived facts may be missing" in web_client.get_page_text(path)
