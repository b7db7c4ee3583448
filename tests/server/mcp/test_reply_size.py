"""No default reply exceeds 20,000 tokens, and a reply that was cut says so."""

import json

import pytest

from server.mcp import registry
from server.mcp.token_budget import MAX_REPLY_TOKENS, count_tokens


def count_reply_tokens(result):
    return count_tokens(json.dumps(result, separators=(",", ":"), ensure_ascii=False))


@pytest.fixture
def hierarchy(ledger):
    teams = [(f"Team {number}", "part_of", "Sales", "2019") for number in range(400)]
    ledger.import_rows(*teams, ("Sales", "part_of", "Corvane"), ("Ada Lind", "works_at", "Corvane", "2020"))


def test_every_tool_has_a_default_budget_within_the_limit():
    assert max(tool.default_token_budget for tool in registry.TOOLS.values()) == MAX_REPLY_TOKENS == 20_000


def test_entity_facts_pages_derived_facts(mcp_client, hierarchy):
    results = list(mcp_client.iter_results("entity_facts", entity_id="Corvane"))
    assert max(map(count_reply_tokens, results)) <= 20_000
    pages = [result["structuredContent"] for result in results]
    assert [page["derived_truncated"] for page in pages] == [True] * (len(pages) - 1) + [False]
    assert "Truncated. For more, add cursor=" in results[0]["content"][0]["text"]
    derived_ids = [row["id"] for page in pages for row in page["derived_facts"]]
    assert len(derived_ids) == len(set(derived_ids)) == pages[0]["matched_derived_facts"] == 400


@pytest.mark.parametrize(
    ("arguments", "expected_count"),
    [
        ({"predicate": "works_at"}, 400),
        ({"derived": "none"}, 0),
        ({"derived": "matching", "predicate": "works_at"}, 0),
        ({"derived": "matching", "predicate": "part of"}, 400),
        ({"derived": "matching", "object_type": "person"}, 0),
        ({"derived": "matching", "since": "2020"}, 400),
        ({"derived": "matching", "until": "2018"}, 0),
    ],
)
def test_derived_argument_selects_derived_facts(mcp_client, hierarchy, arguments, expected_count):
    assert (
        mcp_client.call_tool("entity_facts", entity_id="Corvane", **arguments)["matched_derived_facts"]
        == expected_count
    )


def test_large_limit_is_cut_to_the_default_budget(mcp_client, hierarchy):
    results = list(mcp_client.iter_results("entity_facts", entity_id="Sales", limit=300))
    assert max(map(count_reply_tokens, results)) <= 20_000
    assert sum(len(result["structuredContent"]["facts"]) for result in results) == 401


def test_document_of_rare_characters_is_cut_to_the_default_budget(mcp_client, document_client):
    text = " ".join(chr(0x3400 + number % 6_000) * 3 for number in range(6_000))
    document_client.add_text("rare.txt", text)
    document_id = mcp_client.call_tool("browse", mode="documents")["documents"][0]["document_id"]
    results = list(mcp_client.iter_results("get_document", document_id=document_id))
    assert max(map(count_reply_tokens, results)) <= 20_000
    assert "".join(result["structuredContent"]["text"] for result in results) == text


def test_cut_list_of_paths_is_marked_truncated(mcp_client, ledger):
    ledger.import_rows(
        *((name, "member_of", f"Club {number}") for name in ("Ada Lind", "Bo Lind") for number in range(12))
    )
    pages = mcp_client.get_pages("paths_between", **{"from": "Ada Lind", "to": "Bo Lind"})
    summaries = [(len(page["paths"]), page["truncated"], page["exhaustive"]) for page in pages]
    assert summaries == [(10, True, False), (2, False, True)]
