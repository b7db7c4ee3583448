"""Tests of what other agents can read after a token is quarantined."""

import json

from graph.auth import tokens
from graph.review import queries
from graph.services import quarantine
from tests.support.servers import run_cli, run_cli_json


def get_token_record(ledger, client):
    [id] = ledger.conn.execute("SELECT id FROM tokens WHERE digest = %s", [tokens.hash_secret(client.token)]).fetchone()
    return tokens.get_manageable_token(ledger.conn, str(id), None)


def test_quarantined_content_is_hidden_at_every_transaction_time(
    mcp_client, create_mcp_client, ledger, remember_and_confirm
):
    remember_result = remember_and_confirm("Mara Quill lives in Porto, says Xanadu.")
    pending = mcp_client.call_tool("remember", text="Tomas Rell lives in Ghent, says Xanadu.")
    reader = create_mcp_client(name="Reader")
    as_of = reader.call_tool("browse", mode="overview")["as_of"]
    calls = [
        ("search_chunks", {"query": "Xanadu", "hybrid_alpha": 0}),
        ("get_document", {"document_id": remember_result["document_id"]}),
        ("changes", {"since": "2020"}),
        ("browse", {"mode": "proposals", "status": "any"}),
        ("entity", {"refs": ["entity:Mara Quill"], "view": "evidence"}),
        ("entity", {"refs": [pending["proposals"][0]["id"]]}),
        ("entity", {"refs": [pending["document_id"]], "view": "content"}),
        ("query_sql", {"sql": "SELECT * FROM evidence"}),
        ("query_sql", {"sql": "SELECT * FROM proposals"}),
    ]

    def check_visibility():
        return ["Xanadu" in json.dumps(reader.get_result(name, **arguments, as_of=as_of)) for name, arguments in calls]

    assert all(check_visibility())
    quarantine.quarantine_token(ledger.conn, get_token_record(ledger, mcp_client), None)
    assert not any(check_visibility())
    assert {event["filename"] for event in reader.call_tool("changes", since="2020")["changes"]} == {None}
    assert ledger.describe_facts("Mara Quill", predicate="lives_in") == ["Mara Quill lives in Porto"]
    quarantine.release_token(ledger.conn, get_token_record(ledger, mcp_client), None)
    assert all(check_visibility())


def test_quarantine_command_withdraws_only_that_tokens_proposals_and_is_undoable(
    mcp_client, create_mcp_client, ledger, dsn
):
    mcp_client.call_tool("remember", text="Mara Quill lives in Porto. Tomas Rell lives in Ghent.")
    other_client = create_mcp_client(name="Other")
    other_client.call_tool("remember", text="Mara Quill lives in Porto.")
    token_id = get_token_record(ledger, mcp_client).id

    report = run_cli_json("token", "quarantine", token_id, database_url=dsn)
    assert report == {"id": str(token_id), "documents": 1, "proposals": 1}
    assert mcp_client.send_request("tools/list").status_code == 401
    assert [item["subject"] for item in other_client.call_tool("browse", mode="proposals")["proposals"]] == [
        "Mara Quill"
    ]

    assert "Released Test agent" in run_cli("token", "quarantine", token_id, "--undo", database_url=dsn).stdout
    assert mcp_client.send_request("tools/list").status_code == 200
    assert queries.count_pending_proposals(ledger.open_snapshot()) == 2
