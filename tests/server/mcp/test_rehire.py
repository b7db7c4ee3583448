def test_remembered_rehire_follows_unknown_end(mcp_client, remember_and_confirm):
    remember_and_confirm("Cy Lind joined Corvane in 2015.")
    remember_and_confirm("Cy Lind no longer works at Corvane.", occurred_at="2023-05-01")
    remember_and_confirm("Cy Lind rejoined Corvane in 2023.", occurred_at="2023-11-01")
    assert len(mcp_client.call_tool("entity_facts", entity_id="Cy Lind")["facts"]) == 2
    [fact] = mcp_client.call_tool("entity_facts", entity_id="Cy Lind", at="2026-01-01")["facts"]
    assert (fact["valid_from"][:4], fact["valid_to"]) == ("2023", None)
