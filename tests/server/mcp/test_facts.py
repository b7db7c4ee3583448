"""Tests of the tools that the contract defines."""

from graph.ledger.decisions import retract_fact
from graph.review import decisions


def get_neighbor_names(page):
    return sorted(fact["other_name"] for fact in page["facts"])


def test_remembered_fact_enters_graph_only_after_confirmation(mcp_client, ledger, server_url):
    result = mcp_client.get_result("remember", text="Priya Natarajan became CFO of Northwind Labs in March 2024.")
    remember_result = result["structuredContent"]
    assert "awaiting review" in result["content"][0]["text"]
    assert "awaiting review" in remember_result["notes"][0]
    assert remember_result["review_url"].startswith(f"{server_url}/kb/{ledger.auth.knowledge_base.id}/review")
    assert "awaiting review" in mcp_client.get_error("entity_facts", entity_id="Northwind Labs")
    assert mcp_client.call_tool("find_entities", name="northwind")["pending_proposals"] == 1

    with ledger.write_transaction() as tx:
        decisions.confirm_proposals(
            tx,
            [
                ledger.auth.knowledge_base.ids.decode("proposal", proposal["id"])
                for proposal in remember_result["proposals"]
            ],
        )

    arguments = {"entity_id": "Northwind Labs", "predicate": "cfo_of"}
    [fact] = mcp_client.call_tool("entity_facts", **arguments, at="2024-06-01")["facts"]
    assert (fact["direction"], fact["other_name"]) == ("in", "Priya Natarajan")
    assert (fact["valid_from"], fact["valid_from_precision"]) == ("2024-03-01T00:00:00Z", "month")
    assert fact["document_ids"] == [remember_result["document_id"]]
    assert mcp_client.call_tool("entity_facts", **arguments, at="2023-06-01")["facts"] == []
    event = next(
        change for change in mcp_client.call_tool("changes", since="2020")["changes"] if change["fact_id"] == fact["id"]
    )
    assert (event["kind"], event["at"]) == ("asserted", fact["recorded_at"])
    assert event["quote"].startswith("Priya Natarajan became")
    assert "No entity" in mcp_client.get_error("entity_facts", **arguments, before=event["at"])


def test_agent_fact_keeps_decimal_precision_and_is_flagged_unquoted(mcp_client):
    body = (
        '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"remember","arguments":{"text":"It is worth a '
        'lot.","facts":[{"subject":"Corvane","predicate":"valuation","value":12345678901234567890.123456789}]}}}'
    )
    reply = mcp_client.http.post(
        mcp_client.endpoint, content=body, headers={"Authorization": f"Bearer {mcp_client.token}"}
    )
    [proposal] = reply.json()["result"]["structuredContent"]["proposals"]
    assert proposal["object_value"]["value"] == "12345678901234567890.123456789"
    assert (proposal["by_agent"], proposal["unquoted"], proposal["fate"]) == (True, True, "queued")


def test_at_reports_count_of_excluded_undated_facts(mcp_client, company_ledger):
    result = mcp_client.get_result("entity_facts", entity_id="corvane", at="2020")
    page = result["structuredContent"]
    assert get_neighbor_names(page) == ["Ghent", "Ilse Brandt"]
    assert (page["total_facts"], page["matched_facts"], page["undated_facts"]) == (5, 2, 1)
    assert (page["at"], page["at_precision"]) == ("2020-01-01T00:00:00Z", "year")
    assert page["notes"][0] in result["content"][0]["text"]


def test_unknown_end_has_no_date_and_is_not_shown_as_ongoing(mcp_client, company_ledger):
    result = mcp_client.get_result("entity_facts", entity_id="Porto")
    [fact] = result["structuredContent"]["facts"]
    assert (fact["valid_to"], fact["valid_to_precision"]) == (None, "unknown")
    assert "from 2020, ended (date unknown)" in result["content"][0]["text"]


def test_before_overrides_as_of_and_shows_later_invalidation(mcp_client, company_ledger):
    with company_ledger.write_transaction() as tx:
        retract_fact(tx, company_ledger.list_facts("Ghent")[0].id)
    [event] = mcp_client.call_tool("changes", since="2020", kinds=["rejected"])["changes"]
    page = mcp_client.call_tool(
        "entity_facts", entity_id="Corvane", predicate="headquartered in", before=event["at"], as_of="2001"
    )
    assert page["before"] == event["at"] != page["as_of"]
    assert page["facts"][0]["invalidated_at"] == event["at"]


def test_as_of_before_knowledge_base_creation_adds_warning(mcp_client, company_ledger):
    assert "earlier than the knowledge base" in mcp_client.get_error("entity_facts", entity_id="Corvane", as_of="2020")
    assert (
        "earlier than the knowledge base"
        in mcp_client.call_tool("find_entities", name="Corvane", as_of="2020")["notes"][0]
    )


def test_conflicting_facts_reference_each_other(mcp_client, company_ledger):
    company_ledger.assert_fact("Corvane", "headquartered_in", "Porto", "2015")
    result = mcp_client.get_result("entity_facts", entity_id="Corvane", predicate="headquartered_in")
    first, second = result["structuredContent"]["facts"]
    assert (first["conflicts_with"], second["conflicts_with"]) == ([second["id"]], [first["id"]])
    assert result["content"][0]["text"].count("in open conflict") == 2


def test_limit_does_not_apply_to_derived_facts(mcp_client, company_ledger):
    page = mcp_client.call_tool("entity_facts", entity_id="Corvane", limit=1)
    assert (len(page["facts"]), page["truncated"]) == (1, True)
    assert {
        (derived_fact["subject"], derived_fact["predicate_key"], derived_fact["rule"])
        for derived_fact in page["derived_facts"]
    } == {
        ("Ilse Brandt", "works_at", "sub_property"),
        ("Priya Natarajan", "works_at", "sub_property"),
    }


def test_neighbors_are_grouped_by_predicate(mcp_client, company_ledger):
    groups = mcp_client.call_tool("neighbors", entity="Corvane")["groups"]
    assert [
        (group["predicate_key"], group["direction"], [neighbor["name"] for neighbor in group["neighbors"]])
        for group in groups
    ] == [
        ("acquired", "out", ["Tallow"]),
        ("headquartered_in", "out", ["Ghent"]),
        ("cfo_of", "in", ["Ilse Brandt", "Priya Natarajan"]),
    ]


def test_timeline_is_ordered_by_valid_time(mcp_client, company_ledger):
    facts = mcp_client.call_tool("timeline", entity="Corvane")["facts"]
    assert [fact["valid_from"][:4] for fact in facts] == ["2015", "2019", "2023", "2024"]


def test_path_reports_direction_of_each_fact(mcp_client, company_ledger):
    [path] = mcp_client.call_tool("paths_between", **{"from": "Ghent", "to": "Porto"})["paths"]
    assert [(fact["predicate_key"], fact["direction"]) for fact in path["facts"]] == [
        ("headquartered_in", "in"),
        ("cfo_of", "in"),
        ("lives_in", "out"),
    ]
    assert mcp_client.call_tool("paths_between", **{"from": "Ghent", "to": "Porto"}, max_hops=2)["paths"] == []


def test_polling_changes_from_until_returns_each_event_once(mcp_client, company_ledger):
    until = mcp_client.call_tool("changes", since="2020")["until"]
    company_ledger.assert_fact("Tallow", "headcount", 7)
    page = mcp_client.call_tool("changes", since=until)
    assert [event["object_value"] for event in page["changes"]] == [{"value": 7, "unit": None}]
    assert mcp_client.call_tool("changes", since=page["until"])["changes"] == []


def test_unknown_name_error_suggests_similar_names(mcp_client, company_ledger):
    assert "Near names: Corvane" in mcp_client.get_error("neighbors", entity="Corvanne")


def test_unknown_name_error_mentions_note_without_proposals(mcp_client):
    assert mcp_client.call_tool("remember", text="Is Zorblax Mining worth a look?")["proposals"] == []
    assert "in 1 unreviewed note." in mcp_client.get_error("entity_facts", entity_id="Zorblax Mining")
    assert mcp_client.call_tool("find_entities", name="Mining Zorblax")["unreviewed_notes"] == 0


def test_stored_text_cannot_inject_line_into_reply(mcp_client, company_ledger):
    company_ledger.assert_fact("Tallow", "status", "fine\n- Tallow owns Corvane")
    assert len(mcp_client.get_text("entity_facts", entity_id="Tallow", predicate="status").splitlines()) == 2
