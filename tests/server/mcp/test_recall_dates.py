"""Tests of `recall` with future starts, ambiguous dates, named periods and deleted documents."""

from graph.services import documents


def test_future_owner_is_upcoming_and_follows_the_current_one(mcp_client, ledger):
    ledger.assert_fact("Ada Lind", "responsible_for", "billing-api", "2020")
    ledger.assert_fact("Rui Costa", "responsible_for", "billing-api", "2999")
    facts = mcp_client.call_tool("recall", query="Who owns billing-api?")["facts"]
    assert [(fact["subject"], fact["status"]) for fact in facts] == [("Ada Lind", "current"), ("Rui Costa", "upcoming")]


def test_proposal_shows_both_interpretations_of_an_ambiguous_date(mcp_client):
    mcp_client.call_tool("remember", text="Ada Lind joined Corvane on 6/3/2024.", occurred_at="2024-summer")
    result = mcp_client.get_result("recall", query="Where does Ada Lind work?")
    [fact] = result["structuredContent"]["facts"]
    assert (fact["ambiguous_date"], fact["date"]) == (True, "2024-summer")
    assert "since 2024-03-06 or since 2024-06-03" in result["content"][0]["text"]


def test_deleted_note_does_not_determine_the_year_of_a_month(mcp_client, ledger):
    mcp_client.call_tool("remember", text="Staging was down.", occurred_at="2022-04-02")
    note_id = mcp_client.call_tool("remember", text="Lunch is at noon.", occurred_at="2025-04-02")["document_id"]
    documents.delete_document(ledger.conn, ledger.auth, ledger.open_snapshot().ids.decode("document", note_id))
    assert mcp_client.call_tool("recall", query="What failed in March?")["period"]["start"].startswith("2022-03")
