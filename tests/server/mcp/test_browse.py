"""Tests of the `browse` tool."""

import pytest

from extract.services.documents import Upload, add_text, enqueue_uploads


def browse_rows(mcp_client, mode, list_name=None, **filters):
    return [row for page in mcp_client.get_pages("browse", mode=mode, **filters) for row in page[list_name or mode]]


def test_overview_counts_follow_as_of(mcp_client, company_ledger):
    overview = mcp_client.call_tool("browse", mode="overview")
    assert [overview["counts"][key] for key in ("entities", "facts", "documents")] == [6, 6, 1]
    assert (overview["earliest_start"], overview["latest_start"]) == ("2015", "2024-03")
    company_ledger.assert_fact("Corvane", "headquartered_in", "Lyon", "2015")
    assert mcp_client.call_tool("browse", mode="overview")["counts"]["open_conflicts"] == 1
    assert mcp_client.call_tool("browse", mode="overview", as_of=overview["as_of"]) == overview


def test_ontology_lists_most_used_terms_first(mcp_client, company_ledger):
    predicates = browse_rows(mcp_client, "ontology", "predicates")
    assert len(predicates) == len(company_ledger.open_snapshot().ontology.predicates)
    assert (predicates[0]["key"], predicates[0]["facts"], predicates[0]["inverse_functional"]) == ("cfo_of", 2, True)
    assert [term["key"] for term in browse_rows(mcp_client, "ontology", "predicates", query="HEAD")] == [
        "headcount",
        "headquartered_in",
    ]


def test_entities_mode_filters_by_class(mcp_client, company_ledger):
    people = browse_rows(mcp_client, "entities", type="person")
    assert [(item["name"], item["fact_count"]) for item in people] == [("Ilse Brandt", 2), ("Priya Natarajan", 1)]
    assert "person" in mcp_client.get_error("browse", mode="entities", type="persn")


def test_documents_mode_filters_by_category_and_path(mcp_client, company_ledger):
    add_text(company_ledger.conn, company_ledger.auth, "board/minutes.md", "Agreed.", category="board", extract=False)
    assert [item["path"] for item in browse_rows(mcp_client, "documents")] == ["board/minutes.md", "facts.csv"]
    assert [item["path"] for item in browse_rows(mcp_client, "documents", category="board", query="MIN")] == [
        "board/minutes.md"
    ]
    assert {"category": "board", "documents": 1} in browse_rows(mcp_client, "categories")


def test_proposals_mode_filters_by_token_and_status(mcp_client, create_mcp_client, remember_and_confirm):
    remember_and_confirm("Mara Quill lives in Porto.")
    create_mcp_client(name="Another").call_tool("remember", text="Tomas Rell lives in Ghent.")
    assert [item["subject"] for item in browse_rows(mcp_client, "proposals")] == ["Tomas Rell"]
    token_proposals = browse_rows(mcp_client, "proposals", mine=True, status="any")
    assert [(item["subject"], item["status"]) for item in token_proposals] == [("Mara Quill", "confirmed")]


def test_conflicts_mode_returns_both_facts(mcp_client, company_ledger):
    company_ledger.assert_fact("Corvane", "headquartered_in", "Lyon", "2015")
    [conflict] = browse_rows(mcp_client, "conflicts", entity="Lyon")
    assert conflict["reason"] == "same_start"
    assert "Ghent" in conflict["prior"]["statement"]
    assert browse_rows(mcp_client, "conflicts", entity="Tallow") == []


def test_rules_mode_returns_conclusion_counts(mcp_client, company_ledger):
    assert sum(rule["conclusions"] for rule in browse_rows(mcp_client, "rules")) == 2


def test_jobs_mode_rejects_as_of(mcp_client, ledger):
    enqueue_uploads(ledger.conn, ledger.auth, [Upload("a.txt", b"Text.", None)], extract=False)
    assert [(job["kind"], job["status"]) for job in browse_rows(mcp_client, "jobs")] == [("add", "queued")]
    assert "as they are now" in mcp_client.get_error("browse", mode="jobs", as_of="2024")


@pytest.mark.parametrize("arguments", [{"mode": "rules", "type": "person"}, {"mode": "entities", "status": "pending"}])
def test_browse_rejects_argument_unused_by_mode(mcp_client, arguments):
    assert "does not accept" in mcp_client.get_error("browse", **arguments)
