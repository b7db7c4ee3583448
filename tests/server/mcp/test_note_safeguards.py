"""Tests of `remember` and lookups together with approval policies, erasure and a full disk."""

from psycopg.errors import DiskFull

from graph.review import failed_lookups
from graph.review.policies import PolicyCriteria
from graph.services import erasure, review_policies


def test_remember_says_which_proposals_a_policy_matches(mcp_client, ledger):
    criteria = PolicyCriteria(allows_tokens=True, predicates=("works_at",), min_confidence=0)
    review_policies.create_policy(ledger.conn, ledger.auth, "Trusted", criteria, 0.1)
    facts = [
        {"subject": "Ada Lind", "predicate": "works_at", "object": "Corvane"},
        {"subject": "Ada Lind", "predicate": "lives_in", "object": "Ghent"},
    ]
    result = mcp_client.get_result("remember", text="Ada Lind works at Corvane and lives in Ghent.", facts=facts)
    text = result["content"][0]["text"]
    lines = [line for line in text.splitlines() if line.startswith("- add")]
    assert [line.rpartition(": ")[2] for line in lines] == ["queued for an approval policy", "awaiting review"]
    assert "approval policy matches 1" in text and "until a user confirms" not in text


def test_remember_rejects_an_oversized_fact_value_before_scanning_it(mcp_client):
    error = mcp_client.get_error(
        "remember", text="Noted.", facts=[{"subject": "Ada", "predicate": "uses", "object": "-" * 1_000_000}]
    )
    assert "1,000,000 characters" in error


def test_erasing_an_entity_deletes_the_tags_that_name_it(mcp_client, ledger):
    ledger.assert_fact("Ilse Marsh", "works_at", "Corvane")
    mcp_client.call_tool("remember", text="Deploys are frozen.", tags=["Ilse-Marsh", "web"])
    mcp_client.call_tool("remember", text="Ask Ilse Marsh about Tallow.", tags=["marsh-handover"])
    erasure.erase_entity(ledger.conn, ledger.auth, ledger.get_entity("Ilse Marsh").id)
    assert ledger.open_snapshot().fetch_rows("SELECT tag FROM document_tags WHERE kb = %(kb)s", str) == ["web"]


def test_failed_lookup_is_answered_while_the_disk_is_full(mcp_client, monkeypatch):
    def raise_disk_full(*_):
        raise DiskFull

    monkeypatch.setattr(failed_lookups, "_store_failed_lookup", raise_disk_full)
    assert mcp_client.call_tool("find_entities", name="Tallow")["entities"] == []
